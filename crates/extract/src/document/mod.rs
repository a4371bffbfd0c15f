//! The model that every parser produces, and its one Markdown renderer.

mod block;
mod inline;
pub(crate) mod math;
mod render;
mod symbols;
mod table;
mod title;

pub(crate) use block::{Block, BlockBuilder, Document, flatten_blocks, visit_texts};
pub(crate) use inline::{InlineText, Script, Style, format_link_target, format_script, normalize_text};
pub(crate) use render::render_document;
pub(crate) use symbols::map_symbol_font;
pub(crate) use table::Table;
