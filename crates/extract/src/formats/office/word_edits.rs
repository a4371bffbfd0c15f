//! Rewrites the elements of a Word document that the library drops or misreads.

use quick_xml::escape::escape;
use roxmltree::Node;

use super::equation::format_equation;
use crate::formats::package::{find_child, get_child_value, get_source, replace_nodes};

/// Most parts have none of these, and are not parsed twice.
const MARKERS: [&str; 6] = ["oMath", ":ruby", "gridBefore", "showingPlcHdr", ":del ", ":ptab"];

pub(super) fn rewrite_part(xml: &str) -> Option<String> {
    if !MARKERS.iter().any(|marker| xml.contains(marker)) {
        return None;
    }
    replace_nodes(&roxmltree::Document::parse(xml).ok()?, replace_element)
}

fn replace_element(node: Node) -> Option<String> {
    let format_text = |text: &str| format!(r#"<w:t xml:space="preserve">{}</w:t>"#, escape(text));
    match node.tag_name().name() {
        "oMath" | "oMathPara" => {
            Some(format!("<w:r>{}</w:r>", format_text(&format!(" {} ", format_equation(node).trim()))))
        }
        "ruby" => Some(format_text(&collect_text(find_child(node, &["rubyBase"])?))),
        "ptab" => Some(format_text(" ")),
        // An empty cell stands for the columns that a row skips.
        "trPr" => {
            let column_count: u16 =
                get_child_value(node, &["gridBefore"])?.parse().ok().filter(|count| *count > 0)?;
            let cell =
                format!(r#"<w:tc><w:tcPr><w:gridSpan w:val="{column_count}"/></w:tcPr><w:p></w:p></w:tc>"#);
            Some(get_source(node).to_owned() + &cell)
        }
        // The prompt of a content control that was not filled in.
        "t" if is_in_placeholder(node) => Some(String::new()),
        // A deleted paragraph has no number.
        "p" if find_child(node, &["pPr", "rPr", "del"]).is_some() && collect_text(node).is_empty() => {
            Some("<w:p></w:p>".to_owned())
        }
        _ => None,
    }
}

fn is_in_placeholder(node: Node) -> bool {
    let control = node.ancestors().find(|ancestor| ancestor.tag_name().name() == "sdt");
    control.is_some_and(|control| find_child(control, &["sdtPr", "showingPlcHdr"]).is_some())
}

fn collect_text(node: Node) -> String {
    node.descendants()
        .filter(|inner| inner.tag_name().name() == "t")
        .filter_map(|inner| inner.text())
        .collect()
}
