//! Tests the embedders through their public interface.

#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod fixture;
mod hub;
mod model_files;
mod models;
mod providers;
mod real_models;
mod server;
mod truncation;
mod validation;
