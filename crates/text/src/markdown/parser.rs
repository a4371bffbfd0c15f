//! Builds the layout of a body from Markdown events.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Tag, TagEnd};

use super::{
    base64::mark_encoded_data,
    boundary::{Boundary, detect_boundary},
    html::mark_tags,
    layout::{Heading, Layout, Role, Table},
    references::{is_url, mark_definitions},
    render::render_text,
    windows::{Window, WindowParser},
};
use crate::front_matter::find_content_start;

/// A longer heading is treated as a paragraph. It is usually one that is directly followed by a `---` rule.
const MAX_HEADING_CHARACTERS: usize = 300;

/// Returns the plain text of the first heading of `body`, at any level. Front matter and code are skipped.
pub fn find_first_heading(body: &str) -> Option<String> {
    let layout = parse_until(&body[find_content_start(body)..], |layout| !layout.headings.is_empty());
    layout.headings.into_iter().next().map(|heading| heading.text.into())
}

/// Returns the layout of `text`, which has no front matter.
pub(crate) fn parse_layout(text: &str) -> Layout<'_> {
    parse_until(text, |_| false)
}

fn parse_until(text: &str, is_done: impl Fn(&Layout<'_>) -> bool) -> Layout<'_> {
    let mut layout = Layout::new(text);
    mark_encoded_data(&mut layout);
    if !is_plain_text(text) {
        mark_markdown(&mut layout, is_done);
    }
    layout
}

fn mark_markdown(layout: &mut Layout<'_>, is_done: impl Fn(&Layout<'_>) -> bool) {
    let mut parser = WindowParser::new(layout.text, mark_definitions(layout));
    while !is_done(layout)
        && let Some(window) = parser.parse_next(&layout.roles)
    {
        mark_window(layout, &window);
    }
}

/// Returns whether `text` is certain to have no markup, so that parsing would not change its layout.
fn is_plain_text(text: &str) -> bool {
    let bytes = text.as_bytes();
    let starts_paragraph = |line: &[u8]| match line.iter().position(|byte| !byte.is_ascii_digit()) {
        Some(0) => line[0].is_ascii_alphabetic() || !line[0].is_ascii() || b"\"'({$@".contains(&line[0]),
        Some(index) => !matches!(line[index], b'.' | b')'),
        None => true,
    };
    memchr::memchr3(b'[', b'<', b'`', bytes).is_none()
        && memchr::memchr2(b'*', b'\\', bytes).is_none()
        && !(bytes.contains(&b'&') && bytes.contains(&b';'))
        && bytes.split(|byte| matches!(byte, b'\n' | b'\r')).all(starts_paragraph)
}

/// An element whose end event has not been reached.
struct OpenElement<'a> {
    tag: &'a Tag<'a>,
    /// The range from the start of the first child to the end of the last.
    children: Option<Range<usize>>,
}

fn mark_window(layout: &mut Layout<'_>, window: &Window<'_>) {
    let mut open_elements: Vec<OpenElement<'_>> = Vec::new();
    for (index, (event, range)) in window.events.iter().enumerate() {
        let range = range.clone();
        if let Event::End(tag_end) = event {
            if let Some(element) = open_elements.pop() {
                mark_element_end(layout, &element, range.clone());
                mark_heading_decoration(layout, &element, &open_elements, range.clone());
            }
            if let TagEnd::Heading(level) = tag_end {
                add_heading(layout, range, *level as u8);
            }
            continue;
        }
        let depth = open_elements.len();
        let parent = open_elements.last_mut().map(|parent| {
            parent.children.get_or_insert(range.clone()).end = range.end;
            parent.tag
        });
        match event {
            Event::Start(tag) => {
                let is_continuation = index == 0 && window.is_continuation;
                if *tag == Tag::TableHead && !range.is_empty() {
                    layout.tables.push(Table { header_row: range.clone(), end: range.end });
                } else if !is_continuation && !range.is_empty() {
                    mark_block_start(layout, tag, range.start, depth);
                }
                open_elements.push(OpenElement { tag, children: None });
            }
            _ if range.is_empty() => {}
            Event::Text(_) if matches!(parent, Some(Tag::CodeBlock(_))) => mark_code_lines(layout, range),
            Event::Text(text) => mark_escapes(layout, text, range),
            Event::Code(_) => mark_code_span(layout, range),
            Event::InlineHtml(_) => mark_tags(layout, range),
            Event::Rule => layout.set_role(range, Role::Excluded),
            _ => {}
        }
    }
}

fn mark_block_start(layout: &mut Layout<'_>, tag: &Tag<'_>, start: usize, depth: usize) {
    let rest = &layout.text.as_bytes()[start..];
    let start = start + rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
    let boundary = match tag {
        Tag::Item if depth == 1 => Boundary::Item,
        Tag::Item | Tag::TableRow => Boundary::Row,
        // A window can start inside a paragraph, so a paragraph relies on the empty line before it.
        Tag::Paragraph => return,
        Tag::BlockQuote(_) | Tag::CodeBlock(_) | Tag::List(_) | Tag::Table(_) if depth == 0 => {
            Boundary::Block
        }
        _ => return,
    };
    if let Some(current) = layout.boundaries.get_mut(start) {
        current.get_or_insert(boundary);
    }
    if matches!(tag, Tag::Item | Tag::BlockQuote(_)) {
        let marker =
            layout.text.as_bytes()[start..].iter().take(10).take_while(|byte| !byte.is_ascii_whitespace());
        let marker_length =
            if *tag == Tag::Item { marker.take_while(|byte| byte.is_ascii()).count() } else { 1 };
        layout.set_role(start..start + marker_length, Role::Label);
    }
}

fn mark_element_end(layout: &mut Layout<'_>, element: &OpenElement<'_>, range: Range<usize>) {
    if range.is_empty() {
        return;
    }
    let bytes = layout.text.as_bytes();
    let follows_word = range.start > 0 && bytes[range.start - 1].is_ascii_alphanumeric();
    let children = element.children.clone().unwrap_or(range.end..range.end);
    match element.tag {
        Tag::Link { link_type: LinkType::Autolink | LinkType::Email, .. } => {}
        // `handlers[index](event)` is code.
        Tag::Link { dest_url, .. } if follows_word && !is_url(dest_url) => {}
        Tag::Link { .. } | Tag::Image { .. } => {
            mark_outside(layout, range.clone(), children);
            layout.boundaries[range.start + 1..range.end].fill(Some(Boundary::Joined));
        }
        Tag::Strong if !follows_word && !bytes.get(range.end).is_some_and(u8::is_ascii_alphanumeric) => {
            // `__init__` is an identifier, so only asterisks are markup.
            if bytes[range.start] == b'*' {
                mark_outside(layout, range.clone(), range.start + 2..range.end - 2);
            }
        }
        Tag::Heading { .. } => mark_outside(layout, range, children),
        Tag::CodeBlock(CodeBlockKind::Fenced(_)) => {
            for offset in (range.start..children.start).chain(children.end..range.end) {
                let is_fence = matches!(bytes[offset], b'`' | b'~');
                layout.set_role(offset..offset + 1, if is_fence { Role::Markup } else { Role::Label });
            }
        }
        Tag::HtmlBlock => mark_tags(layout, range),
        Tag::Table(_) => mark_table(layout, range),
        _ => {}
    }
}

/// Marks emphasis and badges in a heading. Elsewhere they are kept, as `*` and `_` are common in plain text.
fn mark_heading_decoration(
    layout: &mut Layout<'_>,
    element: &OpenElement<'_>,
    ancestors: &[OpenElement<'_>],
    range: Range<usize>,
) {
    let [OpenElement { tag: Tag::Heading { .. }, children: Some(heading_content) }, inline_ancestors @ ..] =
        ancestors
    else {
        return;
    };
    match (element.tag, inline_ancestors) {
        (Tag::Emphasis, _) if !layout.text[..range.start].ends_with(char::is_alphanumeric) => {
            mark_outside(layout, range.clone(), range.start + 1..range.end - 1);
        }
        // A linked image at the start is a logo, whose description is the heading.
        (Tag::Image { .. }, [OpenElement { tag: Tag::Link { .. }, .. }])
            if range.start > heading_content.start + 1 =>
        {
            layout.set_role(range, Role::Markup);
        }
        _ => {}
    }
}

/// Marks the bytes of `range` that are not in `children` as markup.
fn mark_outside(layout: &mut Layout<'_>, range: Range<usize>, children: Range<usize>) {
    layout.set_role(range.start..children.start, Role::Markup);
    layout.set_role(children.end..range.end, Role::Markup);
}

fn mark_code_span(layout: &mut Layout<'_>, range: Range<usize>) {
    let delimiter_length = layout.text[range.clone()].bytes().take_while(|byte| *byte == b'`').count();
    mark_outside(layout, range.clone(), range.start + delimiter_length..range.end - delimiter_length);
}

/// Marks a character reference, or the backslash before an escaped character. `text` is the decoded `range`.
fn mark_escapes(layout: &mut Layout<'_>, text: &str, range: Range<usize>) {
    let source = &layout.text[range.clone()];
    if source.starts_with('&') && source.ends_with(';') && source != text {
        layout.set_role(range, Role::Entity);
    } else if layout.text[..range.start].ends_with('\\')
        // `\\server` in plain text keeps both backslashes.
        && source.starts_with(|first: char| first.is_ascii_punctuation() && first != '\\')
    {
        layout.set_role(range.start - 1..range.start, Role::Markup);
    }
}

fn mark_code_lines(layout: &mut Layout<'_>, range: Range<usize>) {
    let mut offset = range.start;
    for line in layout.text[range].split_inclusive('\n') {
        let first_offset = offset + line.len() - line.trim_start().len();
        offset += line.len();
        if first_offset == offset {
            continue;
        }
        if layout.roles[first_offset] == Role::Excluded && line.trim_start().starts_with('[') {
            // This is an example of a reference definition.
            layout.set_role(first_offset..offset, Role::Text);
        }
        let follows_empty_line = detect_boundary(layout.text, first_offset) == Boundary::Block;
        layout.boundaries[first_offset].get_or_insert(if follows_empty_line {
            Boundary::Item
        } else {
            Boundary::Row
        });
    }
}

/// Marks the separators by their characters, because the parser has no events for cells beyond the header's count.
fn mark_table(layout: &mut Layout<'_>, range: Range<usize>) {
    let mut offset = range.start;
    for line in layout.text[range.clone()].split_inclusive('\n') {
        if line.bytes().all(|byte| b"|-:> \t\r\n".contains(&byte)) {
            layout.set_role(offset..offset + line.len(), Role::Markup);
        } else {
            for (index, _) in line.match_indices('|').filter(|(index, _)| !line[..*index].ends_with('\\')) {
                layout.set_role(offset + index..offset + index + 1, Role::CellSeparator);
            }
        }
        offset += line.len();
    }
    if let Some(table) = layout.tables.last_mut() {
        table.end = range.end;
    }
}

fn add_heading(layout: &mut Layout<'_>, range: Range<usize>, level: u8) {
    let rendered = render_text(layout, range.clone(), &[]);
    let mut words: Vec<&str> = rendered.split_whitespace().collect();
    // Documentation generators add a permalink or an `{#id}` attribute.
    words.pop_if(|word| matches!(*word, "¶" | "#" | "§") || (word.starts_with("{#") && word.ends_with('}')));
    let text = words.join(" ");
    let text = text.trim_end_matches('¶');
    if text.is_empty() || text.chars().count() > MAX_HEADING_CHARACTERS {
        return;
    }
    for role in &mut layout.roles[range.clone()] {
        if matches!(role, Role::Text | Role::Entity) {
            *role = Role::Label;
        }
    }
    let next_start = layout.text.len() - layout.text[range.end..].trim_start().len();
    let joined_end = (next_start + 1).min(layout.text.len());
    layout.boundaries[range.start + 1..joined_end].fill(Some(Boundary::Joined));
    // A subheading that directly follows its parent stays with it where possible.
    let follows_heading = layout.boundaries[range.start] == Some(Boundary::Joined);
    layout.boundaries[range.start] = Some(if follows_heading { Boundary::Word } else { Boundary::Section });

    let mut parent = layout.headings.len().checked_sub(1);
    while let Some(index) = parent
        && layout.headings[index].level >= level
    {
        parent = layout.headings[index].parent;
    }
    layout.headings.push(Heading { range, level, parent, text: text.into() });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parsing_does_not_change_the_layout_of_plain_text() {
        let fragments = [
            "word", "é", "12", " ", "  ", "\n", "\r\n", "\n\n", ". ", ")", "#", "-", "_", "|", "=", ">", "&",
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut plain_count = 0;
        for _ in 0..5000 {
            let text: String =
                (0..rng.usize(1..12)).map(|_| fragments[rng.usize(..fragments.len())]).collect();
            if is_plain_text(&text) {
                plain_count += 1;
                let (mut parsed, plain) = (Layout::new(&text), Layout::new(&text));
                mark_markdown(&mut parsed, |_| false);
                assert_eq!((parsed.roles, parsed.boundaries), (plain.roles, plain.boundaries), "{text:?}");
            }
        }
        assert!(plain_count > 500, "{plain_count} plain texts");
    }
}
