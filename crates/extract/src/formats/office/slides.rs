//! PowerPoint presentations.

use office_oxide::{
    DocumentFormat,
    pptx::{self, BulletStyle, GraphicContent, HyperlinkTarget, Shape, TextBody, TextContent, TextParagraph},
};
use quick_xml::escape::escape;
use roxmltree::Node;

use super::{
    equation::format_equation,
    open::{get_title, make_format_error, open_document, select_alt_text},
    sheets::unescape_text,
};
use crate::{
    ExtractError,
    document::{
        Block, Document, InlineText, Script, Style, Table, flatten_blocks, format_link_target,
        map_symbol_font,
    },
    formats::{
        counter::CounterStyle,
        package::{find_child, get_attribute, replace_nodes, rewrite_parts},
        reading_order::{Bounds, sort_shapes},
    },
};

const LEVEL_COUNT: usize = 9;

pub(in crate::formats) fn parse_pptx(bytes: Vec<u8>) -> Result<Document, ExtractError> {
    let bytes = rewrite_parts(
        bytes,
        |name| name.starts_with("ppt/slides/slide"),
        |_, xml| {
            let tree = (xml.contains("oMath") || xml.contains(" hidden="))
                .then(|| roxmltree::Document::parse(xml))?;
            replace_nodes(&tree.ok()?, replace_element)
        },
    );
    let document = open_document(bytes, DocumentFormat::Pptx)?;
    let pptx = document.as_pptx().ok_or_else(|| make_format_error(&document))?;
    let mut blocks = Vec::new();
    for (index, slide) in pptx.slides.iter().enumerate() {
        blocks.push(Block::PageStart);
        if slide.hidden {
            continue;
        }
        let title =
            slide.shapes.iter().filter(|shape| is_title(shape)).flat_map(convert_shape).collect::<Vec<_>>();
        blocks.push(build_slide_heading(index, flatten_blocks(&title)));
        blocks.extend(convert_shapes(slide.shapes.iter().filter(|shape| !is_title(shape))));
        blocks.extend(build_speaker_notes(slide.notes.as_deref().map_or_default(convert_text)));
        blocks.extend(
            slide.comments().map(|comment| Block::from_comment(comment.author.as_deref(), &comment.text)),
        );
    }
    Ok(Document { title: get_title(pptx.core_properties.as_ref()), ..blocks.into() })
}

pub(super) fn build_slide_heading(index: usize, title: String) -> Block {
    Block::Heading { level: 2, text: if title.is_empty() { format!("Slide {}", index + 1) } else { title } }
}

pub(super) fn build_speaker_notes(mut blocks: Vec<Block>) -> Option<Block> {
    if blocks.is_empty() {
        return None;
    }
    blocks.insert(0, Block::from_text("Notes:"));
    Some(Block::Quote(blocks))
}

/// Removes hidden shapes and rewrites equations, neither of which the library does.
fn replace_element(node: Node) -> Option<String> {
    match node.tag_name().name() {
        "m" if find_child(node, &["oMath"]).or(find_child(node, &["oMathPara"])).is_some() => {
            Some(format!("<a:r><a:t> {} </a:t></a:r>", escape(format_equation(node))))
        }
        "sp" | "pic" | "grpSp" | "graphicFrame" => {
            let properties = find_child(node.first_element_child()?, &["cNvPr"])?;
            matches!(get_attribute(properties, "hidden")?, "1" | "true").then(String::new)
        }
        _ => None,
    }
}

fn get_placeholder_type(shape: &Shape) -> Option<&str> {
    let Shape::AutoShape(shape) = shape else { return None };
    shape.placeholder.as_ref()?.ph_type.as_deref()
}

fn is_title(shape: &Shape) -> bool {
    matches!(get_placeholder_type(shape), Some("title" | "ctrTitle"))
}

/// Shapes with no position of their own come first.
fn convert_shapes<'a>(shapes: impl Iterator<Item = &'a Shape>) -> Vec<Block> {
    let (mut output, mut positioned) = (Vec::new(), Vec::new());
    for shape in shapes.filter(|shape| !matches!(get_placeholder_type(shape), Some("sldNum" | "dt"))) {
        let position = match shape {
            Shape::AutoShape(shape) => &shape.position,
            Shape::Picture(shape) => &shape.position,
            Shape::Group(shape) => &shape.position,
            Shape::GraphicFrame(shape) => &shape.position,
            Shape::Connector(_) => continue,
        };
        match (convert_shape(shape), position) {
            (blocks, Some(position)) if !blocks.is_empty() => {
                positioned.push((Bounds::new([position.x, position.y], [position.cx, position.cy]), blocks));
            }
            (blocks, _) => output.extend(blocks),
        }
    }
    output.extend(sort_shapes(positioned).into_iter().flatten());
    output
}

fn convert_shape(shape: &Shape) -> Vec<Block> {
    match shape {
        Shape::AutoShape(shape) => shape.text_body.as_ref().map_or_default(convert_text),
        Shape::Picture(picture) => {
            select_alt_text(picture.alt_text.as_deref()).map(Block::from_text).into_iter().collect()
        }
        Shape::Group(group) => convert_shapes(group.children.iter()),
        Shape::GraphicFrame(frame) => match &frame.content {
            GraphicContent::Table(table) => vec![Block::Table(convert_table(table))],
            GraphicContent::Text(lines) => lines.iter().map(|line| Block::from_text(line)).collect(),
            _ => Vec::new(),
        },
        Shape::Connector(_) => Vec::new(),
    }
}

/// A row has an entry for each column, also where another cell covers it.
fn convert_table(source: &pptx::Table) -> Table {
    let mut table = Table::default();
    for (row_index, row) in source.rows.iter().enumerate() {
        for (column, cell) in row.cells.iter().enumerate().filter(|(_, cell)| !cell.h_merge && !cell.v_merge)
        {
            let text = flatten_blocks(&cell.text_body.as_ref().map_or_default(convert_text));
            table.insert_cell(row_index, column, cell.row_span as usize, text);
        }
    }
    table
}

fn convert_text(body: &TextBody) -> Vec<Block> {
    let (mut blocks, mut counts) = (Vec::new(), [0; LEVEL_COUNT]);
    for paragraph in &body.paragraphs {
        let text = format_paragraph(paragraph);
        if text.is_empty() {
            continue;
        }
        let depth = (paragraph.level as usize).min(LEVEL_COUNT - 1);
        let previous_count = std::mem::take(&mut counts[depth]);
        counts[depth..].fill(0);
        let marker = match &paragraph.bullet {
            Some(BulletStyle::AutoNum { scheme, start_at }) => {
                counts[depth] = previous_count + 1;
                format_marker(scheme, i64::from(start_at.unwrap_or(1)) + previous_count)
            }
            Some(BulletStyle::Char(_) | BulletStyle::Picture { .. }) => "-".to_owned(),
            _ => {
                blocks.push(Block::Paragraph(text));
                continue;
            }
        };
        blocks.push(Block::ListItem { marker, depth, blocks: vec![Block::Paragraph(text)] });
    }
    blocks
}

/// `scheme` is a style and a punctuation, as in `alphaLcParenR`.
fn format_marker(scheme: &str, number: i64) -> String {
    for (punctuation, prefix, suffix) in [("ParenBoth", "(", ")"), ("ParenR", "", ")"), ("Period", "", ".")] {
        if let Some(name) = scheme.strip_suffix(punctuation) {
            return [prefix, &CounterStyle::from_name(name).format_number(number), suffix].concat();
        }
    }
    number.to_string()
}

fn format_paragraph(paragraph: &TextParagraph) -> String {
    let mut output = InlineText::default();
    for content in &paragraph.content {
        match content {
            TextContent::Run(run) => {
                let script = match run.baseline.unwrap_or(0) {
                    1.. => Script::Superscript,
                    0 => Script::Baseline,
                    ..0 => Script::Subscript,
                };
                let link = match run.hyperlink.as_ref().map(|hyperlink| &hyperlink.target) {
                    Some(HyperlinkTarget::External(url)) => format_link_target(url),
                    _ => None,
                };
                let style = Style { script, link, is_struck: run.strikethrough, is_code: false };
                output
                    .push_text(&map_symbol_font(&unescape_text(&run.text), run.font_name.as_deref()), &style);
            }
            TextContent::LineBreak => output.push_text("\n", &Style::default()),
            TextContent::Field(field) => output.push_text(&field.text, &Style::default()),
        }
    }
    output.render_markdown()
}
