//! Excel workbooks.

use std::{borrow::Cow, sync::LazyLock};

use foldhash::HashMap;
use office_oxide::{
    DocumentFormat,
    ir::{SheetKind, VerticalAlign},
    xlsx::{Cell, CellRef, CellValue, HyperlinkTarget, SheetState, Worksheet, XlsxDocument},
};
use regex::{Captures, Regex};

use super::{
    hidden_cells::HiddenCells,
    number_format::NumberFormatter,
    open::{get_title, make_format_error, open_document, select_alt_text},
    workbook_parts::WorkbookParts,
};
use crate::{
    ExtractError,
    document::{Block, Document, InlineText, Script, Style, Table, format_link_target, map_symbol_font},
};

pub(in crate::formats) fn parse_xlsx(bytes: Vec<u8>) -> Result<Document, ExtractError> {
    let mut parts = WorkbookParts::default();
    let document = open_document(parts.read_package(bytes), DocumentFormat::Xlsx)?;
    let xlsx = document.as_xlsx().ok_or_else(|| make_format_error(&document))?;
    let numbers = NumberFormatter::new(xlsx.styles.as_ref(), xlsx.workbook.date1904);
    let mut converter = Converter { xlsx, lacks_results: parts.lacks_results(xlsx), numbers };
    let (mut blocks, mut may_hide_chart) = (Vec::new(), false);
    for sheet in &xlsx.worksheets {
        let part = parts.take_sheet(xlsx, &sheet.name).unwrap_or_default();
        if sheet.state == SheetState::Visible {
            blocks.extend(converter.convert_sheet(sheet, &part.hidden_cells));
        } else {
            may_hide_chart |= sheet.kind != SheetKind::Worksheet || part.has_drawing;
        }
    }
    // The library does not say which sheet each of these is on.
    blocks.extend(xlsx.chart_text.iter().filter(|_| !may_hide_chart).map(|text| Block::from_text(text)));
    Ok(Document { title: get_title(xlsx.core_properties.as_ref()), ..blocks.into() })
}

struct Converter<'a> {
    xlsx: &'a XlsxDocument,
    lacks_results: bool,
    numbers: NumberFormatter<'a>,
}

impl Converter<'_> {
    fn convert_sheet(&mut self, sheet: &Worksheet, hidden: &HiddenCells) -> Vec<Block> {
        let parse_position = |reference: &str| CellRef::parse(reference).map(|cell| (cell.row, cell.col));
        let (mut end_rows, mut links) = (HashMap::default(), HashMap::default());
        for (first, last) in sheet.merged_cells.iter().filter_map(|range| range.split_once(':')) {
            if let (Some(position), Some(last)) = (parse_position(first), CellRef::parse(last)) {
                end_rows.insert(position, last.row);
            }
        }
        for hyperlink in &sheet.hyperlinks {
            if let HyperlinkTarget::External(url) = &hyperlink.target
                && let Some(position) = parse_position(&hyperlink.cell_ref)
            {
                links.insert(position, format_link_target(url));
            }
        }
        let mut cells: Vec<_> = sheet.rows.iter().flat_map(|row| &row.cells).collect();
        cells.sort_by_key(|cell| cell.reference.row);
        let mut table = Table::default();
        for cell in cells {
            let position @ (row, column) = (cell.reference.row, cell.reference.col);
            if !hidden.contains(row, column) {
                let row_span =
                    end_rows.get(&position).map_or(0, |end_row| end_row.saturating_sub(row)) as usize + 1;
                let text = self
                    .format_cell(cell, Style { link: links.remove(&position).flatten(), ..Style::default() });
                table.insert_cell(row as usize, column as usize, row_span, text);
            }
        }
        let mut blocks: Vec<_> = table.take_title_rows().into_iter().map(Block::Paragraph).collect();
        if table != Table::default() {
            blocks.push(Block::Table(table));
        }
        let shape_texts = sheet.text_shapes.iter().map(|shape| &*shape.text);
        let alt_texts = sheet.images.iter().filter_map(|image| select_alt_text(image.alt_text.as_deref()));
        blocks.extend(
            shape_texts
                .chain(alt_texts)
                .chain(sheet.chart_text.iter().map(|text| &**text))
                .map(Block::from_text),
        );
        for comment in &*sheet.comments {
            if !parse_position(&comment.cell_ref).is_some_and(|(row, column)| hidden.contains(row, column)) {
                let subject =
                    format!("{}, {}", comment.cell_ref, comment.author.as_deref().unwrap_or_default().trim());
                blocks.push(Block::from_comment(
                    Some(subject.trim_suffix(", ")),
                    &unescape_text(&comment.text),
                ));
            }
        }
        if !blocks.is_empty() {
            blocks.insert(0, Block::from_heading(2, &sheet.name));
        }
        blocks
    }

    fn format_cell(&mut self, cell: &Cell, mut style: Style) -> String {
        let style_index = cell.style_index.unwrap_or(0);
        let font = self.xlsx.styles.as_ref().and_then(|styles| styles.font_for(style_index));
        style.is_struck = font.is_some_and(|font| font.strike);
        let (text, runs): (Cow<str>, _) = match &cell.value {
            value
                if let Some(formula) = cell.formula()
                    && (self.lacks_results || matches!(value, CellValue::Empty)) =>
            {
                (format!("={formula}").into(), None)
            }
            CellValue::Number(number) => (self.numbers.format_number(*number, style_index).into(), None),
            CellValue::String(text) => (text.into(), cell.rich_runs()),
            CellValue::SharedString(index) => match self.xlsx.shared_strings.get_shared(*index) {
                Some(shared) => (shared.text.as_str().into(), shared.rich_text.as_ref()),
                None => ("".into(), None),
            },
            CellValue::Empty => return String::new(),
            _ => (self.xlsx.format_cell_value(cell).into(), None),
        };
        let (cell_font_name, mut output) =
            (font.and_then(|font| font.name.as_deref()), InlineText::default());
        if runs.is_none() {
            output.push_text(&map_symbol_font(&unescape_text(&text), cell_font_name), &style);
        }
        for run in runs.iter().flat_map(|runs| runs.iter()) {
            style.script = convert_script(run.vert_align.as_ref());
            let font_name = run.font_name.as_deref().or(cell_font_name);
            output.push_text(&map_symbol_font(&unescape_text(&run.text), font_name), &style);
        }
        output.render_markdown()
    }
}

pub(super) fn convert_script(alignment: Option<&VerticalAlign>) -> Script {
    match alignment {
        Some(VerticalAlign::Superscript) => Script::Superscript,
        Some(VerticalAlign::Subscript) => Script::Subscript,
        _ => Script::Baseline,
    }
}

/// Office writes a control character as an escape such as `_x000D_`.
pub(super) fn unescape_text(text: &str) -> Cow<'_, str> {
    static ESCAPE_PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("_x([0-9A-Fa-f]{4})_").ok());
    let Some(pattern) = ESCAPE_PATTERN.as_ref().filter(|_| text.contains("_x")) else { return text.into() };
    pattern.replace_all(text, |captures: &Captures| {
        u32::from_str_radix(&captures[1], 16).ok().and_then(char::from_u32).map_or_default(String::from)
    })
}
