//! PDF files.
//!
//! `unpdf` infers headings, columns and tables, but takes time that grows with the number of pages for each page,
//! and reads glyphs as they are drawn. So each page is decoded to glyphs (`content`), corrected (`repairs`,
//! `annotations`, `orientation`), and given to the library as a small PDF of its own (`encode`, `layout`).

mod annotations;
mod compaction;
mod content;
mod encode;
mod fonts;
mod hyphens;
mod layout;
mod legibility;
mod mapping;
mod orientation;
mod page;
mod parse;
mod repairs;
mod scans;
mod source;

pub(super) use hyphens::join_hyphenated_words;
pub(super) use parse::parse_pdf;
