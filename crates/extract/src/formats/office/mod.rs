//! Microsoft Office files, from the documents that `office_oxide` parses.

mod equation;
mod hidden_cells;
mod legacy;
mod legacy_numbering;
mod number_format;
mod numbering;
mod open;
mod sheets;
mod slides;
mod word;
mod word_edits;
mod workbook_parts;

pub(super) use legacy::{parse_doc, parse_ppt};
pub(super) use sheets::parse_xlsx;
pub(super) use slides::parse_pptx;
pub(super) use word::parse_docx;
