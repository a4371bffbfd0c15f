//! Word documents.

use foldhash::HashMap;
use office_oxide::{
    DocumentFormat,
    docx::{
        self, BlockElement, DocxDocument, FormFieldKind, HyperlinkTarget, NoteBody, Paragraph,
        ParagraphContent, Run, RunContent, VerticalAlign, table::MergeType,
    },
};

use super::{
    numbering::{Marker, Numbering, NumberingSettings},
    open::{get_title, make_format_error, open_document, select_alt_text},
    word_edits,
};
use crate::{
    ExtractError,
    document::{
        Block, Document, InlineText, Script, Style, Table, flatten_blocks, format_link_target,
        map_symbol_font,
    },
    formats::{counter::CounterStyle, package::rewrite_parts},
};

/// The outline level of body text.
const BODY_LEVEL: u8 = 9;

pub(in crate::formats) fn parse_docx(bytes: Vec<u8>) -> Result<Document, ExtractError> {
    let mut settings = None;
    let is_text_part = |name: &str| {
        let prefixes = [
            "word/document",
            "word/header",
            "word/footer",
            "word/footnotes",
            "word/endnotes",
            "word/numbering",
        ];
        prefixes.iter().any(|prefix| name.starts_with(prefix))
    };
    let bytes = rewrite_parts(bytes, is_text_part, |name, xml| {
        if name.starts_with("word/numbering") {
            settings = NumberingSettings::parse(xml);
        }
        word_edits::rewrite_part(xml)
    });
    let document = open_document(bytes, DocumentFormat::Docx)?;
    let docx = document.as_docx().ok_or_else(|| make_format_error(&document))?;
    let numbering = Numbering::new(docx.numbering.clone().unwrap_or_default(), settings.unwrap_or_default());
    let mut walker = Walker { docx, numbering, footnote_ids: Vec::new(), endnote_ids: Vec::new() };
    let mut blocks = walker.convert_margins(true);
    blocks.extend(walker.convert_elements(&docx.body.elements));
    let (footnote_ids, endnote_ids) = (walker.footnote_ids.clone(), walker.endnote_ids.clone());
    blocks.extend(walker.convert_notes(&docx.footnotes, &footnote_ids, CounterStyle::Decimal));
    blocks.extend(walker.convert_notes(&docx.endnotes, &endnote_ids, CounterStyle::LowerRoman));
    blocks.extend(walker.convert_margins(false));
    for comment in &docx.comments {
        let text = flatten_blocks(&walker.convert_elements(&comment.content));
        blocks.push(Block::from_comment(comment.author.as_deref(), &text));
    }
    Ok(Document { title: get_title(docx.core_properties.as_ref()), ..blocks.into() })
}

struct Walker<'a> {
    docx: &'a DocxDocument,
    numbering: Numbering,
    /// In the order of their references, which numbers them.
    footnote_ids: Vec<u32>,
    endnote_ids: Vec<u32>,
}

/// The content of a paragraph.
#[derive(Default)]
struct ParagraphOutput {
    text: InlineText,
    /// Text boxes and charts, which follow the paragraph that they are anchored in.
    anchored_blocks: Vec<Block>,
}

impl Walker<'_> {
    /// Converts the distinct headers or footers, except bare page numbers.
    fn convert_margins(&mut self, is_header: bool) -> Vec<Block> {
        let mut blocks = Vec::new();
        for part in self.docx.headers_footers.iter().filter(|part| part.active && part.is_header == is_header)
        {
            let block = Block::Paragraph(flatten_blocks(&self.convert_elements(&part.content)));
            if matches!(&block, Block::Paragraph(text) if text.contains(char::is_alphabetic))
                && !blocks.contains(&block)
            {
                blocks.push(block);
            }
        }
        blocks
    }

    fn convert_notes(&mut self, notes: &[NoteBody], ids: &[u32], style: CounterStyle) -> Vec<Block> {
        let (notes_by_id, mut blocks): (HashMap<_, _>, _) =
            (notes.iter().map(|note| (note.id, note)).collect(), Vec::new());
        for (id, number) in ids.iter().zip(1..) {
            if let Some(note) = notes_by_id.get(id) {
                let marker = format!("^{}", style.format_number(number));
                blocks.push(Block::ListItem {
                    marker,
                    depth: 0,
                    blocks: self.convert_elements(&note.content),
                });
            }
        }
        blocks
    }

    fn convert_elements(&mut self, elements: &[BlockElement]) -> Vec<Block> {
        let mut blocks = Vec::new();
        for element in elements {
            match element {
                BlockElement::Paragraph(paragraph) => self.push_paragraph(paragraph, &mut blocks),
                // One column is a frame around text.
                BlockElement::Table(table) if table.rows.iter().all(|row| row.cells.len() <= 1) => {
                    for cell in table.rows.iter().flat_map(|row| &row.cells) {
                        blocks.extend(self.convert_elements(&cell.content));
                    }
                }
                BlockElement::Table(table) => blocks.push(Block::Table(self.convert_table(table))),
            }
        }
        blocks
    }

    fn push_paragraph(&mut self, paragraph: &Paragraph, blocks: &mut Vec<Block>) {
        let direct = paragraph.properties.as_ref();
        let effective = match &self.docx.styles {
            Some(styles) => styles.effective_paragraph_properties(direct),
            None => direct.cloned().unwrap_or_default(),
        };
        let style_id = direct.and_then(|direct| direct.style_id.as_deref());
        let marker = self.numbering.count_paragraph(direct, &effective);
        let mut output = ParagraphOutput::default();
        for content in &paragraph.content {
            match content {
                ParagraphContent::Run(run) => self.push_run(run, style_id, Style::default(), &mut output),
                ParagraphContent::Hyperlink(hyperlink) => {
                    let link = match &hyperlink.target {
                        HyperlinkTarget::External(url) => format_link_target(url),
                        HyperlinkTarget::Internal(_) => None,
                    };
                    for run in &hyperlink.runs {
                        self.push_run(
                            run,
                            style_id,
                            Style { link: link.clone(), ..Style::default() },
                            &mut output,
                        );
                    }
                }
            }
        }
        let text = output.text.render_markdown();
        if !text.is_empty() {
            let outline_level = effective.outline_level.or_else(|| self.find_style_level(style_id?));
            blocks.push(match (outline_level.filter(|level| *level < BODY_LEVEL), marker) {
                (Some(level), Some(Marker { number: Some(number), .. })) => {
                    Block::Heading { level: level + 1, text: format!("{number} {text}") }
                }
                (Some(level), _) => Block::Heading { level: level + 1, text },
                (None, Some(Marker { number, level })) => Block::ListItem {
                    marker: number.unwrap_or_else(|| "-".to_owned()),
                    depth: level.into(),
                    blocks: vec![Block::Paragraph(text)],
                },
                (None, None) => Block::Paragraph(text),
            });
        }
        blocks.append(&mut output.anchored_blocks);
    }

    /// Word gives its built-in heading styles their outline level even if the file does not.
    fn find_style_level(&self, style_id: &str) -> Option<u8> {
        let style = self.docx.styles.as_ref().and_then(|styles| styles.styles.get(style_id));
        let name = style.and_then(|style| style.name.as_deref()).unwrap_or(style_id).to_lowercase();
        if name == "title" {
            return Some(0);
        }
        name.strip_prefix("heading")?.trim().parse::<u8>().ok()?.checked_sub(1)
    }

    fn push_run(
        &mut self,
        run: &Run,
        paragraph_style_id: Option<&str>,
        mut style: Style,
        output: &mut ParagraphOutput,
    ) {
        let properties = match &self.docx.styles {
            Some(styles) => styles.effective_run_properties(paragraph_style_id, run.properties.as_ref()),
            None => run.properties.clone().unwrap_or_default(),
        };
        if properties.hidden == Some(true) {
            return;
        }
        style.is_struck = properties.strike == Some(true) || properties.dstrike == Some(true);
        style.script = match properties.vertical_align {
            Some(VerticalAlign::Superscript) => Script::Superscript,
            Some(VerticalAlign::Subscript) => Script::Subscript,
            _ => Script::Baseline,
        };
        for content in &run.content {
            let mut push_reference = |ids: &mut Vec<u32>, id: u32, counter_style: CounterStyle| {
                ids.push(id);
                let number = counter_style.format_number(ids.len() as i64);
                output.text.push_text(&format!("^{number}"), &Style::default());
            };
            match content {
                RunContent::Text(text) => {
                    output.text.push_text(&map_symbol_font(text, properties.font_name.as_deref()), &style)
                }
                RunContent::Break(_) => output.text.push_text("\n", &style),
                RunContent::Tab => output.text.push_text(" ", &style),
                RunContent::FootnoteRef(id, _) => {
                    push_reference(&mut self.footnote_ids, *id, CounterStyle::Decimal)
                }
                RunContent::EndnoteRef(id, _) => {
                    push_reference(&mut self.endnote_ids, *id, CounterStyle::LowerRoman)
                }
                RunContent::TextBox(elements) => {
                    output.anchored_blocks.extend(self.convert_elements(elements))
                }
                RunContent::Drawing(drawing) => {
                    let lines = drawing.chart_text.iter().chain(&*drawing.dgm_text).map(String::as_str);
                    let alt_text = select_alt_text(drawing.description.as_deref());
                    output.anchored_blocks.extend(alt_text.into_iter().chain(lines).map(Block::from_text));
                }
                // The value of a text field is in the runs that follow it.
                RunContent::FormField(field) => match &field.kind {
                    FormFieldKind::CheckBox { checked } => {
                        output.text.push_text(if *checked { " [x] " } else { " [ ] " }, &style)
                    }
                    FormFieldKind::DropDown { entries, selected } => {
                        output.text.push_text(entries.get(*selected).map_or("", String::as_str), &style);
                    }
                    _ => {}
                },
                _ => {}
            }
        }
    }

    fn convert_table(&mut self, source: &docx::Table) -> Table {
        let mut table = Table::default();
        for (row_index, row) in source.rows.iter().enumerate() {
            let mut column = 0;
            for cell in &row.cells {
                let (text, properties) =
                    (flatten_blocks(&self.convert_elements(&cell.content)), cell.properties.as_ref());
                if matches!(
                    properties.and_then(|cell| cell.vertical_merge.as_ref()),
                    Some(MergeType::Continue)
                ) {
                    table.extend_cell_above(row_index, column);
                }
                table.insert_cell(row_index, column, 1, text);
                column += properties.and_then(|cell| cell.grid_span).unwrap_or(1).max(1) as usize;
            }
        }
        table
    }
}
