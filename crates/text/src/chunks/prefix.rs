//! Builds the context that precedes a chunk's text: the title, the heading path and a table's header row.

use super::values::{ChunkInput, TokenBudget};

/// The maximum length of a title or a header row in a prefix, which is repeated for each chunk.
pub(super) const MAX_COMPONENT_CHARACTERS: usize = 500;

#[derive(Clone, Copy)]
pub(super) struct Prefix<'a> {
    pub title: &'a str,
    pub headings: &'a [String],
    pub header_row: &'a str,
}

impl Prefix<'_> {
    /// Returns one line for each of the three fields that is not empty. Each component is cut to `max_characters`.
    pub(super) fn format(&self, max_characters: usize) -> String {
        let repeats_heading = self.headings.first().is_some_and(|heading| is_same_text(heading, self.title));
        let title = if repeats_heading { "" } else { shorten_text(self.title, max_characters) };
        let headings: Vec<&str> =
            self.headings.iter().map(|heading| shorten_text(heading, max_characters)).collect();
        join_lines(&[title, &headings.join(" > "), shorten_text(self.header_row, max_characters)])
    }

    /// Returns the prefix, shortened to at most `max_tokens` tokens, and its token count.
    pub(super) fn fit_to_tokens(&self, budget: &TokenBudget<'_>, max_tokens: usize) -> (String, usize) {
        let components =
            [self.title, self.header_row].into_iter().chain(self.headings.iter().map(String::as_str));
        let lengths = components.map(|component| component.chars().take(MAX_COMPONENT_CHARACTERS).count());
        let mut max_characters = lengths.max().unwrap_or(0);
        while max_characters > 0 {
            let text = self.format(max_characters);
            let token_count = (budget.count_tokens)(&text);
            if token_count <= max_tokens {
                return (text, token_count);
            }
            max_characters =
                (max_characters.saturating_mul(max_tokens) / token_count).min(max_characters * 7 / 8);
        }
        (String::new(), 0)
    }
}

/// Returns whether the title is only the file name, with or without its extension.
pub(super) fn is_file_name_title(input: &ChunkInput<'_>) -> bool {
    let title = input.title.trim();
    title == input.file_name || input.file_name.rsplit_once('.').is_some_and(|(stem, _)| title == stem)
}

pub(super) fn is_same_text(left: &str, right: &str) -> bool {
    left.chars().flat_map(char::to_lowercase).eq(right.chars().flat_map(char::to_lowercase))
}

/// Joins the `lines` that are not empty.
pub(super) fn join_lines(lines: &[&str]) -> String {
    let mut output = String::with_capacity(lines.iter().map(|line| line.len() + 1).sum());
    for line in lines.iter().filter(|line| !line.is_empty()) {
        if !output.is_empty() {
            output.push('\n');
        }
        output.push_str(line);
    }
    output
}

/// Returns at most `max_characters` characters from the start of `text`, ending at a word boundary if there is one.
pub(super) fn shorten_text(text: &str, max_characters: usize) -> &str {
    let Some((end, _)) = text.char_indices().nth(max_characters) else {
        return text;
    };
    let word_end = text[..end].rfind(' ').filter(|word_end| *word_end > end / 2);
    text[..word_end.unwrap_or(end)].trim_end()
}
