//! Selects the part of a passage that shows the most words of a query.

use std::{collections::HashMap, ops::Range};

use truesync::search::{find_matches, render_passage};

const MAX_SNIPPET_BYTES: usize = 280;
/// The length of the context before the first match.
const LEADING_BYTES: usize = 60;
/// A snippet is shortened by at most this length to start or end at a space, which some scripts lack.
const MAX_WORD_BYTES: usize = 24;
const ELLIPSIS: &str = "…";

pub struct Segment {
    pub text: String,
    pub is_match: bool,
}

/// Returns an excerpt of `passage` as one line without markup, split at the matches of `query_text`.
pub fn build_snippet(passage: &str, query_text: &str) -> Vec<Segment> {
    let text = render_passage(passage).split_whitespace().collect::<Vec<_>>().join(" ");
    let matches = find_matches(&text, query_text);
    let window = select_window(&text, find_best_match_start(&text, &matches));

    let mut segments = Vec::new();
    let mut push_segment = |text: &str, is_match| segments.push(Segment { text: text.to_owned(), is_match });
    if window.start > 0 {
        push_segment(ELLIPSIS, false);
    }
    let mut position = window.start;
    for range in &matches {
        // Matches overlap in scripts that are indexed by pairs of characters.
        let (start, end) = (range.start.max(position), range.end.min(window.end));
        if start < end {
            push_segment(&text[position..start], false);
            push_segment(&text[start..end], true);
            position = end;
        }
    }
    push_segment(&text[position..window.end], false);
    if window.end < text.len() {
        push_segment(ELLIPSIS, false);
    }
    segments
}

/// Returns the start of the first match that is followed, within one snippet, by the most distinct matching words.
fn find_best_match_start(text: &str, matches: &[Range<usize>]) -> usize {
    let words: Vec<_> = matches.iter().map(|range| text[range.clone()].to_lowercase()).collect();
    let mut word_counts = HashMap::<&str, usize>::new();
    let (mut best_start, mut best_count, mut end_index) = (0, 0, 0);
    for (range, word) in matches.iter().zip(&words) {
        let max_start = range.start + MAX_SNIPPET_BYTES - LEADING_BYTES - MAX_WORD_BYTES;
        while matches.get(end_index).is_some_and(|next| next.start <= max_start) {
            *word_counts.entry(&words[end_index]).or_default() += 1;
            end_index += 1;
        }
        if word_counts.len() > best_count {
            (best_start, best_count) = (range.start, word_counts.len());
        }
        if let Some(count @ 2..) = word_counts.remove(word.as_str()) {
            word_counts.insert(word, count - 1);
        }
    }
    best_start
}

fn select_window(text: &str, match_start: usize) -> Range<usize> {
    let max_start = text.len().saturating_sub(MAX_SNIPPET_BYTES);
    let mut start = text.ceil_char_boundary(match_start.saturating_sub(LEADING_BYTES).min(max_start));
    let mut end = text.floor_char_boundary(start + MAX_SNIPPET_BYTES);
    if start > 0
        && let Some(index) = text[start..match_start].find(' ')
        && index <= MAX_WORD_BYTES
    {
        start += index + 1;
    }
    if end < text.len()
        && let Some(index) = text[..end].rfind(' ')
        && end - index <= MAX_WORD_BYTES
    {
        end = index;
    }
    start..end
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Encloses each match in brackets.
    fn render_snippet(passage: &str, query_text: &str) -> String {
        let render = |Segment { text, is_match }| if is_match { format!("[{text}]") } else { text };
        build_snippet(passage, query_text).into_iter().map(render).collect::<String>().replace("][", "")
    }

    #[test]
    fn a_short_passage_is_shown_whole_on_one_line() {
        assert_eq!(render_snippet("A Refund\n\n takes\ta week.\n", "refund"), "A [Refund] takes a week.");
        assert_eq!(render_snippet("", "refund"), "");
    }

    #[test]
    fn the_window_has_the_most_distinct_words() {
        let filler = "filler ".repeat(100);
        let passage = format!("refund refund refund {filler}the refund window is short {filler}");
        let snippet = render_snippet(&passage, "refund window");
        assert!(snippet.starts_with("…filler ") && snippet.ends_with(" filler…"), "{snippet}");
        assert!(snippet.contains("the [refund] [window] is short"), "{snippet}");
    }

    #[test]
    fn a_passage_without_a_match_is_shown_from_its_start() {
        let snippet = render_snippet(&format!("first {}", "filler ".repeat(100)), "refund");
        assert!(snippet.starts_with("first filler") && snippet.ends_with(" filler…"), "{snippet}");
    }

    #[test]
    fn a_match_is_shown_at_any_offset_of_multibyte_text() {
        for offset in 0..200 {
            let passage = format!("{}返金期間{}", "語".repeat(offset), "語".repeat(200 - offset));
            let snippet = render_snippet(&passage, "返金期間");
            assert!(snippet.contains("[返金期間]") && snippet.len() < 300, "{snippet}");
        }
    }
}
