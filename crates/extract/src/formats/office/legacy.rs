//! The binary formats `.doc` and `.ppt`, from the library's format-independent model.

use office_oxide::{
    DocumentFormat,
    ir::{self, Element, InlineContent},
};

use super::{
    legacy_numbering::LegacyNumbering,
    open::{open_document, select_alt_text},
    sheets::convert_script,
    slides::{build_slide_heading, build_speaker_notes},
};
use crate::{
    ExtractError,
    document::{
        Block, Document, InlineText, Style, Table, flatten_blocks, format_link_target, map_symbol_font,
    },
    formats::reading_order::{Bounds, sort_shapes},
};

pub(in crate::formats) fn parse_doc(bytes: Vec<u8>) -> Result<Document, ExtractError> {
    let mut walker = Walker { numbering: LegacyNumbering::parse(&bytes) };
    let document = open_document(bytes, DocumentFormat::Doc)?;
    let (mut blocks, mut margins) = (Vec::new(), Vec::new());
    for section in document.to_ir().sections {
        blocks.extend(walker.convert_elements(&section.elements));
        for margin in [section.header, section.first_page_header, section.footer, section.first_page_footer]
            .iter()
            .flatten()
        {
            let text = flatten_blocks(&walker.convert_elements(&margin.content));
            if text.contains(char::is_alphabetic) && !margins.contains(&text) {
                margins.push(text);
            }
        }
    }
    blocks.extend(margins.into_iter().map(Block::Paragraph));
    let title = document.as_doc().and_then(|doc| doc.summary_properties()?.title.clone());
    Ok(Document { title, ..blocks.into() })
}

pub(in crate::formats) fn parse_ppt(bytes: Vec<u8>) -> Result<Document, ExtractError> {
    let document = open_document(bytes, DocumentFormat::Ppt)?;
    let (mut walker, mut blocks) = (Walker { numbering: LegacyNumbering::default() }, Vec::new());
    for (index, slide) in document.to_ir().sections.iter().enumerate() {
        blocks.push(Block::PageStart);
        if slide.hidden {
            continue;
        }
        let (mut title, mut content, mut text_boxes) = (Vec::new(), Vec::new(), Vec::new());
        for element in &slide.elements {
            let element_blocks = walker.convert_elements(std::slice::from_ref(element));
            match element {
                Element::Heading(_) if title.is_empty() => title = element_blocks,
                Element::TextBox(ir::TextBox {
                    x_emu: Some(x),
                    y_emu: Some(y),
                    width_emu,
                    height_emu,
                    ..
                }) => {
                    let size = [width_emu, height_emu].map(|length| length.unwrap_or(0).cast_signed());
                    text_boxes.push((Bounds::new([*x, *y], size), element_blocks));
                }
                _ => content.extend(element_blocks),
            }
        }
        blocks.push(build_slide_heading(index, flatten_blocks(&title)));
        blocks.extend(content.into_iter().chain(sort_shapes(text_boxes).into_iter().flatten()));
        blocks.extend(build_speaker_notes(
            walker.convert_elements(slide.speaker_notes.as_deref().unwrap_or_default()),
        ));
    }
    let title = document.as_ppt().and_then(|ppt| ppt.summary_properties()?.title.clone());
    Ok(Document { title, ..blocks.into() })
}

struct Walker {
    numbering: LegacyNumbering,
}

impl Walker {
    fn convert_elements(&mut self, elements: &[Element]) -> Vec<Block> {
        let mut blocks = Vec::new();
        for element in elements {
            match element {
                Element::Heading(heading) => {
                    let mut text = format_inlines(&heading.content);
                    if let Some(marker) = self.numbering.take_marker(&ir::inline_to_text(&heading.content)) {
                        text = format!("{marker} {text}");
                    }
                    blocks.push(Block::Heading { level: heading.level, text });
                }
                Element::Paragraph(paragraph) => {
                    let text = format_inlines(&paragraph.content);
                    if !text.is_empty() {
                        blocks.push(Block::Paragraph(text));
                    }
                }
                Element::List(list) => self.push_list(list, 0, &mut blocks),
                Element::Table(table) => blocks.push(Block::Table(self.convert_table(table))),
                Element::TextBox(text_box) => blocks.extend(self.convert_elements(&text_box.content)),
                Element::Footnote(note) | Element::Endnote(note) => {
                    blocks.extend(self.convert_elements(&note.content))
                }
                Element::CodeBlock(code) => {
                    blocks.push(Block::Code { language: String::new(), text: code.content.clone() })
                }
                Element::Image(image) => {
                    blocks.extend(select_alt_text(image.alt_text.as_deref()).map(Block::from_text))
                }
                _ => {}
            }
        }
        blocks
    }

    fn push_list(&mut self, list: &ir::List, depth: usize, blocks: &mut Vec<Block>) {
        for (item, number) in list.items.iter().zip(u64::from(list.start_number.unwrap_or(1))..) {
            let marker = match item.content.first() {
                Some(Element::Paragraph(paragraph)) => {
                    self.numbering.take_marker(&ir::inline_to_text(&paragraph.content))
                }
                _ => None,
            };
            let marker =
                marker.unwrap_or_else(|| if list.ordered { format!("{number}.") } else { "-".to_owned() });
            blocks.push(Block::ListItem { marker, depth, blocks: self.convert_elements(&item.content) });
            if let Some(nested) = &item.nested {
                self.push_list(nested, depth + 1, blocks);
            }
        }
    }

    fn convert_table(&mut self, source: &ir::Table) -> Table {
        let mut table = Table::default();
        for row in &source.rows {
            for cell in &row.cells {
                let text = flatten_blocks(&self.convert_elements(&cell.content));
                table.push_cell(cell.row_span as usize, cell.col_span as usize, text);
            }
            table.end_row();
        }
        table
    }
}

fn format_inlines(inlines: &[InlineContent]) -> String {
    let mut output = InlineText::default();
    for inline in inlines {
        match inline {
            InlineContent::Text(span) => {
                let style = Style {
                    script: convert_script(span.vertical_align.as_ref()),
                    is_struck: span.strikethrough,
                    is_code: false,
                    link: span.hyperlink.as_deref().and_then(format_link_target),
                };
                output.push_text(&map_symbol_font(&span.text, span.font_name.as_deref()), &style);
            }
            InlineContent::LineBreak => output.push_text("\n", &Style::default()),
            _ => {}
        }
    }
    output.render_markdown()
}
