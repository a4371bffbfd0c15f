//! OpenDocument, RTF and binary Excel files, from the documents that `anydoc` parses.

mod open_document;
mod rtf;
mod slide_order;
mod walk;

pub(super) use open_document::parse_open_document;
pub(super) use rtf::parse_rtf;
pub(super) use walk::{list_markers, parse_binary_workbook};
