//! Edits an OpenDocument presentation, whose shapes the library reads in the order in which they were made.

use roxmltree::Node;

use crate::formats::{
    package::{get_attribute, get_source, replace_nodes},
    reading_order::{Bounds, sort_shapes},
};

/// The text of a slide that is inserted before each slide, as the library does not report where one starts.
pub(super) const SLIDE_MARKER: &str = "\u{10fffd}";
/// The hundredths of a millimetre in each unit.
const UNITS: [(&str, f64); 4] = [("cm", 1000.0), ("mm", 100.0), ("in", 2540.0), ("pt", 2540.0 / 72.0)];

pub(super) fn order_slides(xml: &str) -> Option<String> {
    let marker = format!(
        "<draw:page><draw:frame><draw:text-box><text:p>{SLIDE_MARKER}</text:p></draw:text-box></draw:frame></draw:page>"
    );
    replace_nodes(&roxmltree::Document::parse(xml).ok()?, |node| {
        (node.tag_name().name() == "page")
            .then(|| marker.clone() + &order_shapes(node).unwrap_or_else(|| get_source(node).to_owned()))
    })
}

/// Shapes with no position of their own come first.
fn order_shapes(slide: Node) -> Option<String> {
    let (xml, mut positioned) = (slide.document().input_text(), Vec::new());
    let mut output = xml[slide.range().start..slide.first_child()?.range().start].to_owned();
    for shape in slide.children().filter(Node::is_element) {
        let has_text = shape.descendants().any(|node| node.is_text());
        match get_bounds(shape).filter(|_| has_text) {
            Some(bounds) => positioned.push((bounds, get_source(shape))),
            None => output.push_str(get_source(shape)),
        }
    }
    output.extend(sort_shapes(positioned));
    Some(output + &xml[slide.last_child()?.range().end..slide.range().end])
}

fn get_bounds(shape: Node) -> Option<Bounds> {
    let get_length = |name| {
        let text = get_attribute(shape, name)?;
        UNITS
            .iter()
            .find_map(|(unit, scale)| Some((text.strip_suffix(unit)?.parse::<f64>().ok()? * scale) as i64))
    };
    Some(Bounds::new([get_length("x")?, get_length("y")?], [get_length("width")?, get_length("height")?]))
}
