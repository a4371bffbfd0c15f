//! Converts `anydoc`'s model.
//!
//! That model has bold and italics, which are not stored, but no superscripts, subscripts or hidden text. A file is
//! therefore edited first, so that italics mean a superscript, bold means a subscript, and both mean hidden text.

use anydoc::{
    ConvertError, Format,
    model::{self, CellSlot, Inline, LinkTarget, List, TableKind},
};
use foldhash::HashMap;

use crate::{
    ExtractError,
    document::{Block, Document, InlineText, Script, Style, Table, flatten_blocks, format_link_target},
    error::make_corrupt_error,
};

pub(in crate::formats) fn parse_binary_workbook(bytes: &[u8]) -> Result<Document, ExtractError> {
    convert_file(bytes, Format::Excel)
}

pub(super) fn convert_file(bytes: &[u8], format: Format) -> Result<Document, ExtractError> {
    let document = anydoc::to_document(bytes, format).map_err(|error| match error {
        ConvertError::Encrypted => ExtractError::PasswordProtected,
        ConvertError::ResourceLimit { detail, .. } => ExtractError::LimitExceeded(format!("{detail:.200}")),
        other => make_corrupt_error(other),
    })?;
    let note_numbers = document.notes.iter().map(|note| &*note.id).zip(1..).collect();
    let walker = Walker { format, note_numbers };
    let mut blocks = walker.convert_blocks(&document.blocks);
    for (note, number) in document.notes.iter().zip(1..) {
        blocks.push(Block::ListItem {
            marker: format!("^{number}"),
            depth: 0,
            blocks: walker.convert_blocks(&note.blocks),
        });
    }
    Ok(blocks.into())
}

pub(in crate::formats) fn list_markers(list: &List) -> impl Iterator<Item = String> {
    list.items.iter().zip(0..).map(|(item, index)| {
        item.marker_label.clone().unwrap_or_else(|| list.marker.label(list.start.saturating_add(index)))
    })
}

struct Walker<'a> {
    format: Format,
    note_numbers: HashMap<&'a str, usize>,
}

impl Walker<'_> {
    fn convert_blocks(&self, source: &[model::Block]) -> Vec<Block> {
        let mut blocks = Vec::new();
        for block in source {
            match block {
                model::Block::Heading { level, content, .. } => {
                    blocks.push(Block::Heading { level: *level, text: self.format_inlines(content) });
                }
                model::Block::Paragraph(content) => {
                    blocks.push(Block::Paragraph(self.format_inlines(content)))
                }
                model::Block::List(list) => {
                    for (item, marker) in list.items.iter().zip(list_markers(list)) {
                        blocks.push(Block::ListItem {
                            marker,
                            depth: 0,
                            blocks: self.convert_blocks(&item.blocks),
                        });
                    }
                }
                model::Block::Table(table) => self.push_table(table, &mut blocks),
                model::Block::BlockQuote(inner) => blocks.push(Block::Quote(self.convert_blocks(inner))),
                model::Block::CodeBlock { lang, text } => {
                    blocks
                        .push(Block::Code { language: lang.clone().unwrap_or_default(), text: text.clone() });
                }
                model::Block::Math(formula) => blocks.push(Block::from_text(formula)),
                model::Block::Rule => {}
            }
        }
        blocks
    }

    fn push_table(&self, source: &model::Table, blocks: &mut Vec<Block>) {
        let mut table = Table::default();
        for (row, slots) in source.grid.iter().enumerate() {
            for (column, slot) in slots.iter().enumerate() {
                let CellSlot::Origin(cell) = slot else { continue };
                let cell_blocks = self.convert_blocks(&cell.blocks);
                if source.kind == TableKind::Layout {
                    blocks.extend(cell_blocks);
                } else {
                    table.insert_cell(row, column, cell.row_span as usize, flatten_blocks(&cell_blocks));
                }
            }
        }
        if matches!(self.format, Format::Excel | Format::Ods) {
            blocks.extend(table.take_title_rows().into_iter().map(Block::Paragraph));
        }
        blocks.push(Block::Table(table));
    }

    fn format_inlines(&self, inlines: &[Inline]) -> String {
        let mut output = InlineText::default();
        self.push_inlines(inlines, &Style::default(), &mut output);
        output.render_markdown()
    }

    fn push_inlines(&self, inlines: &[Inline], inherited: &Style, output: &mut InlineText) {
        for inline in inlines {
            match inline {
                Inline::Text { text, style } => {
                    let script = match (style.italic, style.bold) {
                        _ if self.format == Format::Excel => Script::Baseline,
                        (true, true) => continue,
                        (true, false) => Script::Superscript,
                        (false, true) => Script::Subscript,
                        (false, false) => Script::Baseline,
                    };
                    output.push_text(
                        text,
                        &Style { script, is_struck: style.strike, is_code: style.code, ..inherited.clone() },
                    );
                }
                Inline::Link { content, target } => {
                    let link = match target {
                        LinkTarget::External(url) | LinkTarget::Relative(url) => format_link_target(url),
                        LinkTarget::Anchor(_) => None,
                    };
                    self.push_inlines(content, &Style { link, ..Style::default() }, output);
                }
                Inline::Image { alt: text, .. } | Inline::Math(text) => {
                    output.push_text(&format!(" {text} "), inherited)
                }
                Inline::NoteRef(id) => {
                    output.push_text(
                        &self.note_numbers.get(&**id).map_or_default(|number| format!("^{number}")),
                        inherited,
                    );
                }
                Inline::LineBreak => output.push_text("\n", inherited),
                Inline::Checkbox(is_checked) => {
                    output.push_text(if *is_checked { " [x] " } else { " [ ] " }, inherited)
                }
                Inline::Anchor(_) => {}
            }
        }
    }
}
