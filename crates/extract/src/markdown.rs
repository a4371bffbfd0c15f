//! The title and the front matter of a Markdown file.

use serde_json::{Map, Value};
use truesync_text::{FrontMatterKind, find_first_heading, split_front_matter};

use crate::{ExtractedText, front_matter, text::normalize_title};

/// A title is repeated in each chunk.
const MAX_TITLE_CHARS: usize = 500;
/// A heading after this many bytes is not a title.
const MAX_HEADING_OFFSET_BYTES: usize = 256 << 10;

pub(crate) fn parse_markdown(body: String) -> ExtractedText {
    let front_matter = match split_front_matter(&body) {
        Some((FrontMatterKind::Yaml, text, _)) => front_matter::parse_yaml(text).unwrap_or_default(),
        Some((FrontMatterKind::Toml, text, _)) => front_matter::parse_toml(text).unwrap_or_default(),
        None => Map::new(),
    };
    let mut title = find_title(&front_matter).or_else(|| normalize_title(&find_heading(&body)?));
    if let Some(title) = &mut title
        && let Some((length, _)) = title.char_indices().nth(MAX_TITLE_CHARS)
    {
        title.truncate(length);
    }
    ExtractedText { title, body, front_matter, ..ExtractedText::default() }
}

fn find_title(front_matter: &Map<String, Value>) -> Option<String> {
    // The last match in key order is the lower-case one.
    match front_matter.iter().rfind(|(key, _)| key.eq_ignore_ascii_case("title"))?.1 {
        Value::String(text) => normalize_title(text),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// Parsing a whole file would take longer than the rest of its sync, so this usually parses only its first lines.
fn find_heading(body: &str) -> Option<String> {
    let head = &body[..body.floor_char_boundary(MAX_HEADING_OFFSET_BYTES)];
    let mut line_start = split_front_matter(head).map_or(0, |(_, _, end)| end);
    let content_start = line_start;
    for offset in
        memchr::memchr_iter(b'\n', &head.as_bytes()[content_start..]).chain([head.len() - content_start])
    {
        let line_end = content_start + offset;
        if may_end_heading(&head[line_start..line_end]) {
            // A bracket may be a link whose definition follows.
            let heading = find_first_heading(&head[..line_end]).filter(|heading| !heading.contains('['));
            return heading.or_else(|| find_first_heading(head));
        }
        line_start = line_end + 1;
    }
    None
}

/// Whether `line` starts with `#`, or is the underline of a heading.
fn may_end_heading(line: &str) -> bool {
    let line = line.as_bytes().trim_ascii();
    match line.first() {
        Some(b'#') => true,
        Some(marker @ (b'=' | b'-')) => line.iter().all(|byte| byte == marker),
        _ => false,
    }
}
