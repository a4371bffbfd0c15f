//! The text of each format. Most files are built here; those in `tests/files` were converted by LibreOffice.

#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod detection;
mod fixtures;
mod html;
mod mail;
mod other_formats;
mod pdf;
mod sheets;
mod slides;
mod word;
