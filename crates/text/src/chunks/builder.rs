//! Turns ranges of a body into chunks that fit the token budget.

use std::ops::Range;

use super::{
    cuts::{split_evenly, trim_end, trim_start},
    prefix::{MAX_COMPONENT_CHARACTERS, Prefix, is_file_name_title, is_same_text, join_lines, shorten_text},
    values::{ChunkInput, TextChunk, TokenBudget},
};
use crate::markdown::{Layout, Role, render_text};

/// Headings without content become a chunk when they reach this length, which bounds the length of `indexed_text`.
const MAX_ORPHAN_BYTES: usize = 1 << 14;
/// The prefix has at most the budget divided by this.
const PREFIX_BUDGET_DIVISOR: usize = 3;
/// The fraction of the budget that parts are planned to use, as token density varies within a text.
const TARGET_FILL: f64 = 0.92;

pub(super) struct ChunkBuilder<'a> {
    layout: &'a Layout<'a>,
    budget: Option<&'a TokenBudget<'a>>,
    title: &'a str,
    /// The title, or empty if it is the file name.
    embedded_title: &'a str,
    chunks: Vec<TextChunk>,
    /// The byte range of the last chunk.
    pub last_range: Range<usize>,
    /// The character offset in the body of the start of `last_range`.
    last_start_character: u64,
    /// The text of the ranges without content since the last chunk. It is indexed with an adjacent chunk.
    orphan_text: String,
    /// The first of those ranges, with its page.
    first_orphan: Option<(Range<usize>, Option<u32>)>,
    /// The last header row that was rendered.
    header_row: (Range<usize>, String),
    /// The last prefix that was fitted to the budget, the result, and the token count of the result.
    fitted_prefix: (String, String, usize),
}

impl<'a> ChunkBuilder<'a> {
    pub(super) fn new(
        input: &ChunkInput<'a>,
        layout: &'a Layout<'a>,
        budget: Option<&'a TokenBudget<'a>>,
    ) -> Self {
        let title = input.title.trim();
        let front_matter = &input.body[..input.body.len() - layout.text.len()];
        Self {
            layout,
            budget,
            title,
            embedded_title: if is_file_name_title(input) { "" } else { title },
            chunks: Vec::new(),
            last_range: 0..0,
            last_start_character: front_matter.chars().count() as u64,
            orphan_text: String::new(),
            first_orphan: None,
            header_row: Default::default(),
            fitted_prefix: Default::default(),
        }
    }

    /// Adds one chunk for `range`, several if it exceeds the budget, or none if it has no content.
    pub(super) fn add_range(&mut self, range: Range<usize>, page: Option<u32>) {
        let layout = self.layout;
        let start = trim_start(layout, range.clone());
        let range = start..trim_end(layout, start..range.end);
        let mut content = layout.find_content(range.clone());
        let Some(first_offset) = content.next() else {
            return self.add_orphan(range, page);
        };
        let mut path = layout.get_heading_path(first_offset);
        let last_path = layout.get_heading_path(content.next_back().unwrap_or(first_offset));
        path.retain(|index| last_path.contains(index));
        let headings: Vec<String> =
            path.iter().map(|index| layout.headings[*index].text.to_string()).collect();
        let header_row = self.render_header_row(first_offset);
        let prefix = Prefix { title: self.embedded_title, headings: &headings, header_row: &header_row };

        let full_prefix = prefix.format(MAX_COMPONENT_CHARACTERS);
        let is_plain =
            layout.roles[range.clone()].iter().all(|role| matches!(role, Role::Text | Role::Label));
        let text = if is_plain && full_prefix.is_empty() {
            layout.text[range.clone()].to_owned()
        } else {
            render_text(layout, range.clone(), &path)
        };
        if text.is_empty() {
            // The only content is an entity for whitespace, such as `&nbsp;`.
            return self.add_orphan(range, page);
        }
        let embedded_text = match self.fit_to_budget(prefix, &full_prefix, &text) {
            Ok(embedded_text) => embedded_text,
            Err(required_parts) => {
                let part_count = (required_parts / TARGET_FILL).ceil().max(2.0);
                let slack = (part_count * TARGET_FILL / required_parts - 1.0).clamp(0.05, 0.35);
                let parts = split_evenly(layout, range.clone(), part_count as usize, slack);
                if parts.len() > 1 {
                    return parts.into_iter().for_each(|part| self.add_range(part, page));
                }
                self.truncate_to_budget(&text)
            }
        };
        let indexed_prefix = Prefix { title: self.title, ..prefix }.format(MAX_COMPONENT_CHARACTERS);
        let orphan_lines =
            self.orphan_text.lines().filter(|line| !headings.iter().any(|heading| heading == line));
        let orphan_text = join_lines(&orphan_lines.collect::<Vec<_>>());
        let indexed_text = join_lines(&[&indexed_prefix, &orphan_text, &text]);
        self.push_chunk(range, page, headings, embedded_text, indexed_text);
    }

    pub(super) fn finish(mut self, first_page: Option<u32>) -> Vec<TextChunk> {
        match self.chunks.last_mut() {
            Some(last_chunk) if !self.orphan_text.is_empty() => {
                last_chunk.indexed_text =
                    join_lines(&[&last_chunk.indexed_text, self.orphan_text.trim_end()]);
            }
            Some(_) => {}
            None => {
                let (range, page) = self.first_orphan.take().unwrap_or((0..0, first_page));
                self.push_chunk_without_content(range, page);
            }
        }
        // A prefix has only the start of a long title.
        if let Some(first_chunk) = self.chunks.first_mut()
            && shorten_text(self.title, MAX_COMPONENT_CHARACTERS).len() < self.title.len()
        {
            first_chunk.indexed_text = join_lines(&[self.title, &first_chunk.indexed_text]);
        }
        self.chunks
    }

    fn add_orphan(&mut self, range: Range<usize>, page: Option<u32>) {
        let text = render_text(self.layout, range.clone(), &[]);
        if text.is_empty() {
            return;
        }
        self.orphan_text.push_str(&text);
        self.orphan_text.push('\n');
        let (first_range, first_page) = self.first_orphan.get_or_insert((range, page)).clone();
        if self.orphan_text.len() >= MAX_ORPHAN_BYTES {
            self.push_chunk_without_content(first_range, first_page);
        }
    }

    /// Adds a chunk for the title and the pending headings, unless there are neither.
    fn push_chunk_without_content(&mut self, range: Range<usize>, page: Option<u32>) {
        let text = render_text(self.layout, range.clone(), &[]);
        let repeats_heading = is_same_text(self.title, text.lines().next().unwrap_or_default());
        let title = if repeats_heading { "" } else { shorten_text(self.title, MAX_COMPONENT_CHARACTERS) };
        let embeds_title = !self.embedded_title.is_empty() || text.is_empty();
        let embedded_text = join_lines(&[if embeds_title { title } else { "" }, &text]);
        if embedded_text.is_empty() {
            return;
        }
        let indexed_text = join_lines(&[title, self.orphan_text.trim_end()]);
        let path = if range.is_empty() { Vec::new() } else { self.layout.get_heading_path(range.start) };
        let headings = path.iter().map(|index| self.layout.headings[*index].text.to_string()).collect();
        self.push_chunk(range, page, headings, self.truncate_to_budget(&embedded_text), indexed_text);
    }

    fn push_chunk(
        &mut self,
        range: Range<usize>,
        page: Option<u32>,
        headings: Vec<String>,
        embedded_text: String,
        indexed_text: String,
    ) {
        let count_characters = |range: Range<usize>| self.layout.text[range].chars().count() as u64;
        let start = self.last_start_character + count_characters(self.last_range.start..range.start);
        let end = start + count_characters(range.clone());
        let text = self.layout.text[range.clone()].to_owned();
        self.chunks.push(TextChunk { start, end, text, headings, page, embedded_text, indexed_text });
        (self.last_range, self.last_start_character) = (range, start);
        self.orphan_text.clear();
        self.first_orphan = None;
    }

    /// Returns the header row of the table around `offset`, if the chunk that starts there does not contain it.
    fn render_header_row(&mut self, offset: usize) -> String {
        let Some(range) = self.layout.find_header_row(offset) else {
            return String::new();
        };
        if self.header_row.0 != range {
            let text = render_text(self.layout, range.clone(), &[]);
            self.header_row = (range, shorten_text(&text, MAX_COMPONENT_CHARACTERS).to_owned());
        }
        self.header_row.1.clone()
    }

    /// Returns the embedded text. If it exceeds the budget, returns the estimated number of budgets that `text` needs.
    fn fit_to_budget(&mut self, prefix: Prefix<'_>, full_prefix: &str, text: &str) -> Result<String, f64> {
        let Some(budget) = self.budget else {
            return Ok(join_lines(&[full_prefix, text]));
        };
        // A short prefix is counted only if the chunk exceeds the budget, which saves a call for most chunks.
        let mut full_token_count = None;
        if full_prefix.len() <= budget.max_tokens && self.fitted_prefix.0 != full_prefix {
            let embedded_text = join_lines(&[full_prefix, text]);
            let token_count = (budget.count_tokens)(&embedded_text);
            if token_count <= budget.max_tokens {
                return Ok(embedded_text);
            }
            full_token_count = Some(token_count);
        }
        if self.fitted_prefix.0 != full_prefix {
            let (fitted, token_count) =
                prefix.fit_to_tokens(budget, budget.max_tokens / PREFIX_BUDGET_DIVISOR);
            self.fitted_prefix = (full_prefix.to_owned(), fitted, token_count);
        }
        let (_, fitted, prefix_token_count) = &self.fitted_prefix;
        let embedded_text = join_lines(&[fitted, text]);
        let token_count = match full_token_count {
            Some(token_count) if fitted == full_prefix => token_count,
            _ => (budget.count_tokens)(&embedded_text),
        };
        if token_count <= budget.max_tokens {
            return Ok(embedded_text);
        }
        Err((token_count - prefix_token_count) as f64
            / (budget.max_tokens - prefix_token_count).max(1) as f64)
    }

    /// Returns the start of `text` that fits the budget, or its first character. It is for text that cannot be split.
    fn truncate_to_budget(&self, text: &str) -> String {
        let mut text = text;
        while let Some(budget) = self.budget
            && let length @ 2.. = text.chars().count()
            && (budget.count_tokens)(text) > budget.max_tokens
        {
            text = shorten_text(text, length * 3 / 4);
        }
        text.to_owned()
    }
}
