//! The parsers, which run only in a worker process.

mod context;
mod converted;
mod counter;
mod epub;
mod html;
mod mail;
mod notebook;
mod ocr;
mod office;
mod package;
mod parse;
mod pdf;
mod reading_order;

pub(crate) use context::ParseContext;
pub(crate) use parse::parse_file;
