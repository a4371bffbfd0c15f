//! Edits the styles of an OpenDocument file as [`walk`](super::walk) expects, and removes what is hidden.

use foldhash::{HashMap, HashSet};
use quick_xml::escape::escape;
use roxmltree::Node;

use super::{
    slide_order::{SLIDE_MARKER, order_slides},
    walk::convert_file,
};
use crate::{
    ExtractError,
    document::{Block, Document, map_symbol_font},
    formats::package::{find_child, get_attribute, replace_nodes, rewrite_parts},
};

const FO_NAMESPACE: &str = "urn:oasis:names:tc:opendocument:xmlns:xsl-fo-compatible:1.0";

pub(in crate::formats) fn parse_open_document(
    bytes: Vec<u8>,
    format: anydoc::Format,
) -> Result<Document, ExtractError> {
    let mut title = None;
    let is_selected = |name: &str| ["content.xml", "styles.xml", "meta.xml"].contains(&name);
    let bytes = rewrite_parts(bytes, is_selected, |name, xml| {
        let ordered_xml = if format == anydoc::Format::Odp { order_slides(xml) } else { None };
        let tree = roxmltree::Document::parse(ordered_xml.as_deref().unwrap_or(xml)).ok()?;
        if name == "meta.xml" {
            title = find_child(tree.root_element(), &["meta", "title"])?.text().map(str::to_owned);
        }
        let styles = tree.descendants().filter(|node| node.tag_name().name() == "style");
        let styles = styles.filter_map(|style| Some((get_attribute(style, "name")?, style))).collect();
        let hidden_cell_ids: HashSet<_> =
            tree.descendants().flat_map(list_hidden_cells).map(|cell| cell.id()).collect();
        let replace = |node: Node| match hidden_cell_ids.contains(&node.id()) {
            true => Some(format!(
                r#"<table:table-cell table:number-columns-repeated="{}"/>"#,
                get_repeat_count(node)
            )),
            false => replace_node(node, &styles),
        };
        replace_nodes(&tree, replace).or(ordered_xml.clone())
    });
    let mut document = convert_file(&bytes, format)?;
    for block in &mut document.blocks {
        if matches!(block, Block::Paragraph(text) if text == SLIDE_MARKER) {
            *block = Block::PageStart;
        }
    }
    Ok(Document { title, ..document })
}

fn get_repeat_count(node: Node) -> u64 {
    get_attribute(node, "number-columns-repeated")
        .and_then(|count| count.parse::<u32>().ok())
        .unwrap_or(1)
        .into()
}

/// Returns the cells that start in the hidden columns of `table`, if it is a table.
fn list_hidden_cells<'a, 'input>(table: Node<'a, 'input>) -> Vec<Node<'a, 'input>> {
    let (mut hidden_ranges, mut end, mut cells) = (Vec::new(), 0, Vec::new());
    if table.tag_name().name() != "table" {
        return cells;
    }
    for node in table.descendants() {
        match node.tag_name().name() {
            "table-column" => {
                let start = end;
                end += get_repeat_count(node);
                if is_hidden_line(node) {
                    hidden_ranges.push(start..end);
                }
            }
            "table-row" if hidden_ranges.is_empty() => break,
            "table-row" => {
                let mut column = 0;
                for cell in node.children().filter(Node::is_element) {
                    if hidden_ranges.iter().any(|range| range.contains(&column)) {
                        cells.push(cell);
                    }
                    column += get_repeat_count(cell);
                }
            }
            _ => {}
        }
    }
    cells
}

/// A row or column that a filter or a collapsed group hides is part of the data.
fn is_hidden_line(line: Node) -> bool {
    get_attribute(line, "visibility") == Some("collapse")
        && line.parent().is_some_and(|parent| !parent.tag_name().name().ends_with("-group"))
}

fn replace_node(node: Node, styles: &HashMap<&str, Node>) -> Option<String> {
    let get_style_property = |node, group, name| {
        get_attribute(find_child(*styles.get(get_attribute(node, "style-name")?)?, &[group])?, name)
    };
    let is_hidden = match node.tag_name().name() {
        "text-properties" => return Some(format_text_properties(node)),
        "" if node.is_text() => {
            let font_name = node
                .ancestors()
                .find_map(|ancestor| get_style_property(ancestor, "text-properties", "font-name"));
            return rewrite_text(node, font_name);
        }
        "table" => get_style_property(node, "table-properties", "display") == Some("false"),
        "page" => get_style_property(node, "drawing-page-properties", "visibility") == Some("hidden"),
        "section" => get_attribute(node, "display") == Some("none"),
        "table-row" => is_hidden_line(node),
        "frame" => get_attribute(node, "class") == Some("page-number"),
        _ => false,
    };
    is_hidden.then(String::new)
}

fn rewrite_text(node: Node, font_name: Option<&str>) -> Option<String> {
    let mut paragraphs = node.ancestors().filter(|ancestor| matches!(ancestor.tag_name().name(), "p" | "h"));
    let (paragraph, text) = (paragraphs.next()?, map_symbol_font(node.text()?, font_name));
    // The library joins the text of a shape to the words around its anchor.
    let is_in_shape = paragraphs.next().is_some();
    let [prefix, suffix] = [Iterator::next, DoubleEndedIterator::next_back].map(|take_end| {
        let is_at_end =
            is_in_shape && take_end(&mut paragraph.descendants().filter(Node::is_text)) == Some(node);
        if is_at_end { "<text:line-break/>" } else { "" }
    });
    (is_in_shape || Some(&*text) != node.text()).then(|| [prefix, &escape(text), suffix].concat())
}

fn format_text_properties(properties: Node) -> String {
    let position = get_attribute(properties, "text-position").and_then(|position| position.split(' ').next());
    let (weight, slant) = match position {
        _ if get_attribute(properties, "display") == Some("none") => ("bold", "italic"),
        Some("0%") => ("normal", "normal"),
        Some(position) if position == "sub" || position.starts_with('-') => ("bold", "normal"),
        Some(_) => ("normal", "italic"),
        None => ("", ""),
    };
    let mut attributes = String::new();
    if !weight.is_empty() {
        attributes =
            format!(r#" xmlns:fo="{FO_NAMESPACE}" fo:font-weight="{weight}" fo:font-style="{slant}""#);
    }
    if let Some(line_style) = get_attribute(properties, "text-line-through-style") {
        attributes += &format!(r#" style:text-line-through-style="{}""#, escape(line_style));
    }
    format!("<style:text-properties{attributes}/>")
}
