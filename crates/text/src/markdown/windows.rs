//! Parses Markdown in windows of bounded size, which bounds the parser's memory and keeps its total time linear.

use std::ops::Range;

use foldhash::HashSet;
use pulldown_cmark::{BrokenLink, CodeBlockKind, CowStr, Event, Options, Parser, Tag};

use super::layout::Role;

const WINDOW_BYTES: usize = 1 << 15;
/// The longest fence or table header that is repeated before the next window.
const MAX_CONTEXT_BYTES: usize = WINDOW_BYTES / 2;

/// The events of one window, with byte ranges in the body.
pub(super) struct Window<'a> {
    pub events: Vec<(Event<'a>, Range<usize>)>,
    /// Whether the first block is the remainder of a code block or a table from the previous window.
    pub is_continuation: bool,
}

pub(super) struct WindowParser<'a> {
    text: &'a str,
    link_labels: HashSet<String>,
    offset: usize,
    /// The lines that reopen the block in which the previous window ended.
    context: String,
    /// The context, followed by the text of the window.
    input: String,
}

impl<'a> WindowParser<'a> {
    pub(super) fn new(text: &'a str, link_labels: HashSet<String>) -> Self {
        Self { text, link_labels, offset: 0, context: String::new(), input: String::new() }
    }

    pub(super) fn parse_next(&mut self, roles: &[Role]) -> Option<Window<'_>> {
        if self.offset == self.text.len() {
            return None;
        }
        let (start, mut end) = (self.offset, self.find_window_end(roles));
        self.input = std::mem::take(&mut self.context);
        let context_length = self.input.len();
        self.input.push_str(&self.text[start..end]);

        let resolve_link = |link: BrokenLink<'_>| {
            let is_defined = self.link_labels.contains(&link.reference.to_lowercase());
            is_defined.then_some((CowStr::Borrowed("#"), CowStr::Borrowed("")))
        };
        let options = Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES;
        let parser = Parser::new_with_broken_link_callback(&self.input, options, Some(resolve_link));
        let mut events: Vec<_> = parser.into_offset_iter().collect();

        if end < self.text.len() {
            // The last block may be incomplete. It is parsed again if it is short, and continued otherwise.
            match find_last_block(&self.input, &events) {
                Some((index, line_start)) if line_start >= context_length + WINDOW_BYTES / 8 => {
                    events.truncate(index);
                    end = start + line_start - context_length;
                }
                Some((index, _)) => self.context = build_context(&self.input, &events[index..]),
                None => {}
            }
        }
        let map_offset = |offset: usize| (start + offset.saturating_sub(context_length)).min(end);
        for (_, range) in &mut events {
            *range = map_offset(range.start)..map_offset(range.end);
        }
        self.offset = end;
        Some(Window { events, is_continuation: context_length > 0 })
    }

    fn find_window_end(&self, roles: &[Role]) -> usize {
        // Encoded data is not counted, so that the image around a data URI is in one window.
        let mut offsets = (self.offset..self.text.len()).filter(|offset| roles[*offset] != Role::Binary);
        let Some(limit) = offsets.nth(WINDOW_BYTES) else {
            return self.text.len();
        };
        let limit = self.text.floor_char_boundary(limit);
        let minimum = self.text.floor_char_boundary(limit - WINDOW_BYTES / 2);
        let candidates = &self.text[minimum..limit];
        match candidates.rfind('\n') {
            Some(index) => minimum + index + 1,
            // The remainder of a line must not start with `#` or a fence.
            None => candidates.rfind(char::is_alphabetic).map_or(limit, |index| minimum + index),
        }
    }
}

/// Returns the event index and the line start of the last top-level block or item of a top-level list.
fn find_last_block(input: &str, events: &[(Event<'_>, Range<usize>)]) -> Option<(usize, usize)> {
    let (mut depth, mut last_block) = (0, None);
    for (index, (event, range)) in events.iter().enumerate() {
        match event {
            Event::Start(tag) => {
                if depth == 0 || (depth == 1 && *tag == Tag::Item) {
                    last_block = Some((index, range.start));
                }
                depth += 1;
            }
            Event::End(_) => depth -= 1,
            Event::Rule if depth == 0 => last_block = Some((index, range.start)),
            _ => {}
        }
    }
    let (index, start) = last_block?;
    Some((index, input[..start].rfind('\n').map_or(0, |line_end| line_end + 1)))
}

/// Returns the opening lines of the block that `events` describe, if it is a code block or a table that is still open.
fn build_context(input: &str, events: &[(Event<'_>, Range<usize>)]) -> String {
    let (line_count, range) = match events.first() {
        Some((Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))), range)) => {
            // In a closed block, the closing fence follows the last text.
            let last_text = events.iter().rfind(|(event, _)| matches!(event, Event::Text(_)));
            if last_text.is_some_and(|(_, text_range)| text_range.end < range.end) {
                return String::new();
            }
            (1, range)
        }
        Some((Event::Start(Tag::Table(_)), range)) => (2, range),
        _ => return String::new(),
    };
    let context: String = input[range.clone()].split_inclusive('\n').take(line_count).collect();
    let is_open = range.end == input.len() && context.ends_with('\n');
    if is_open && context.len() <= MAX_CONTEXT_BYTES { context } else { String::new() }
}
