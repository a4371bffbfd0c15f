//! Converts the library's layout of a page to blocks.

use std::ops::ControlFlow;

use unpdf::{
    ErrorMode, InlineContent, PageStreamOptions, Paragraph, ParseEvent, PdfParser,
    model::{self, TextStyle},
};

use super::{encode::PAGE_NUMBER, source::convert_error};
use crate::{
    ExtractError,
    document::{Block, InlineText, Script, Style, Table, flatten_blocks, format_link_target},
};

/// Returns the blocks of the page that is encoded in `pdf`, or `None` if it is a scan whose hidden text layer is illegible.
pub(super) fn lay_out_page(pdf: &[u8]) -> Result<Option<Vec<Block>>, ExtractError> {
    let options =
        PageStreamOptions { error_mode: ErrorMode::Strict, parallel: false, ..PageStreamOptions::default() };
    let mut blocks = None;
    let parser = PdfParser::from_bytes(pdf).map_err(convert_error)?;
    let outcome = parser.for_each_page(options, |event| {
        if let ParseEvent::PageParsed(page) = event
            && page.number == PAGE_NUMBER
            && !page.ocr_text_suppressed
        {
            blocks = Some(page.elements.into_iter().filter_map(convert_block).collect());
        }
        ControlFlow::Continue(())
    });
    outcome.map(|_| blocks).map_err(convert_error)
}

fn convert_block(block: model::Block) -> Option<Block> {
    match block {
        model::Block::Paragraph(paragraph) => Some(convert_paragraph(&paragraph)),
        model::Block::Code { content } => Some(Block::Code { language: String::new(), text: content }),
        model::Block::Table(source) => {
            let mut table = Table::default();
            for row in &source.rows {
                for cell in &row.cells {
                    let text =
                        flatten_blocks(&cell.content.iter().map(convert_paragraph).collect::<Vec<_>>());
                    table.push_cell(cell.rowspan.into(), cell.colspan.into(), text);
                }
                table.end_row();
            }
            Some(Block::Table(table))
        }
        _ => None,
    }
}

fn convert_paragraph(paragraph: &Paragraph) -> Block {
    let mut output = InlineText::default();
    for content in &paragraph.content {
        match content {
            InlineContent::Text(run) => output.push_text(&run.text, &convert_style(&run.style)),
            InlineContent::Link { text, url, style, .. } => {
                output.push_text(text, &Style { link: format_link_target(url), ..convert_style(style) });
            }
            _ => output.push_text("\n", &Style::default()),
        }
    }
    let text = output.render_markdown();
    match (paragraph.style.heading_level, &paragraph.style.list_info) {
        (Some(level), _) => Block::Heading { level, text },
        (None, Some(item)) => Block::ListItem {
            marker: item.item_number.map_or("-".to_owned(), |number| format!("{number}.")),
            depth: item.level.into(),
            blocks: vec![Block::Paragraph(text)],
        },
        (None, None) => Block::Paragraph(text),
    }
}

fn convert_style(style: &TextStyle) -> Style {
    let script = match (style.superscript, style.subscript) {
        (true, _) => Script::Superscript,
        (_, true) => Script::Subscript,
        _ => Script::Baseline,
    };
    Style { script, is_struck: style.strikethrough, ..Style::default() }
}
