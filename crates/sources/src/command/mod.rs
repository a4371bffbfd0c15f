//! A program that prints records.

mod config;
mod source;

pub(crate) use config::CommandSettings;
