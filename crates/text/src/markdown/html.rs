//! Marks the HTML tags that are embedded in Markdown.

use std::ops::Range;

use super::{
    boundary::Boundary,
    layout::{Layout, Role},
};

/// Other names without attributes are kept as text, because `Vec<String>` and `<file>` also have the form of a tag.
const TAG_NAMES: [&str; 33] = [
    "a",
    "b",
    "blockquote",
    "br",
    "center",
    "code",
    "details",
    "div",
    "em",
    "h1",
    "h2",
    "h3",
    "h4",
    "hr",
    "i",
    "kbd",
    "li",
    "ol",
    "p",
    "pre",
    "span",
    "strong",
    "sub",
    "summary",
    "sup",
    "table",
    "tbody",
    "td",
    "th",
    "thead",
    "tr",
    "u",
    "ul",
];
const PRESENTATION_ATTRIBUTES: [&str; 6] = [" href=", " src=", " srcset=", " style=", " class=", " align="];

pub(super) fn mark_tags(layout: &mut Layout<'_>, range: Range<usize>) {
    let html = &layout.text[range.clone()];
    let mut tag_start = None;
    for index in memchr::memchr2_iter(b'<', b'>', html.as_bytes()) {
        if html.as_bytes()[index] == b'<' {
            tag_start = Some(index);
        } else if let Some(start) = tag_start.take() {
            mark_tag(layout, range.start + start..range.start + index + 1);
        }
    }
}

fn mark_tag(layout: &mut Layout<'_>, range: Range<usize>) {
    let tag = &layout.text[range.clone()];
    let name = tag
        .trim_start_matches(['<', '/'])
        .split([' ', '\t', '\r', '\n', '/', '>'])
        .next()
        .unwrap_or_default();
    // `a <b and c> d` is prose.
    let is_well_formed = tag.contains('=') || tag.len() <= name.len() + "< />".len();
    let is_known = is_well_formed && TAG_NAMES.contains(&name);
    let is_comment = name.starts_with('!');
    if is_comment || !(is_known || PRESENTATION_ATTRIBUTES.iter().any(|attribute| tag.contains(attribute))) {
        return;
    }
    layout.set_role(range.clone(), Role::Markup);
    layout.boundaries[range.start + 1..range.end].fill(Some(Boundary::Joined));
    if let Some((_, value)) = tag.split_once(" alt=\"")
        && let Some(length) = value.find('"')
    {
        let start = range.end - value.len();
        layout.set_role(start..start + length, Role::Text);
    }
}
