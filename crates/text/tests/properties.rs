//! Invariants of the splitter and the term analysis, on seeded random input.

use std::collections::HashSet;

use fastrand::Rng;
use truesync_text::{
    ChunkInput, MAX_TERM_BYTES, Splitter, TextChunk, TokenBudget, count_terms, find_matches, parse_query,
};

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    " ", " ", "\n", "\n", "\n\n", "\r\n", "\r", "\t", "    ", "# ", "## ", "\n### ", "\n===\n", "\n---\n", "---\n", "+++\n",
    "a: b\n", "```", "\n```\n", "~~~", "`", "**", "*", "_", "- ", "1. ", "> ", "[", "]", "](", ")", "![", "[x]: /y\n", "[x]",
    "[^1]", "[^1]: ", "|", "\n|a|b|\n|-|-|\n", "<a href=\"/x\">", "<br>", "<div>", "<", ">", "&amp;", "&nbsp;", "\\", ". ",
    "data:a/b;base64,", "Zm9vYmFyQUJDRDEyZm9vYmFyQUJDRDEyZm9vYmFyQUJDRDEyZm9vYmFyQUJDRDEy", "word", "Word", "é", "e\u{301}",
    "日本語", "。", "ก็", "한", "ｶﾞ", "😀", "\u{feff}", "\u{a0}", "\u{ad}", "\0", "İ", "ß", "ﷺ", "½", "'", "n't", "C++", "1,000",
];

fn generate_fragments(rng: &mut Rng, max_count: usize) -> String {
    (0..rng.usize(..max_count)).map(|_| FRAGMENTS[rng.usize(..FRAGMENTS.len())]).collect()
}

/// Returns well-formed Markdown, and the distinct words in it that must be searchable.
fn generate_document(rng: &mut Rng) -> (String, Vec<String>) {
    let (mut body, mut words) = (String::new(), Vec::new());
    for _ in 0..rng.usize(1..25) {
        let first_index = words.len();
        let max_count = if rng.bool() { 4 } else { 40 };
        words.extend((0..rng.usize(1..max_count)).map(|index| (10_000 + first_index + index).to_string()));
        let block_words = &words[first_index..];
        let text = block_words.join(" ");
        body += &match rng.usize(..9) {
            0 | 1 => format!("{} {text}", "#".repeat(rng.usize(1..5))),
            2 => format!("```\n# {}\n```", block_words.join("\n")),
            3 => format!("- {}", block_words.join("\n- ")),
            4 => format!("| x | y |\n|---|---|\n| {} | z |", block_words.join(" | z |\n| ")),
            5 => format!(
                "[{}](https://example.com/target)",
                block_words.join("](https://example.com/target) [")
            ),
            6 => format!("![{text}](data:image/png;base64,{})\n\n***", "target00".repeat(rng.usize(1..60))),
            _ => format!("{text}."),
        };
        body += "\n\n";
    }
    (body, words)
}

fn count_tokens(text: &str) -> usize {
    2 + text.split_whitespace().map(|word| word.chars().count().div_ceil(3)).sum::<usize>()
}

/// Splits `body` with random settings, and checks the invariants that hold for any input.
fn split_and_check(rng: &mut Rng, body: &str, min_size: usize) -> Vec<TextChunk> {
    let size = min_size + if rng.bool() { rng.usize(..30) } else { rng.usize(..600) };
    let overlap = if rng.bool() { 0 } else { rng.usize(..=size / 2) };
    let characters: Vec<char> = body.chars().collect();
    let page_count = if min_size == 1 { rng.usize(..4) } else { 0 };
    let page_offsets: Vec<u64> = (0..page_count).map(|_| rng.u64(..characters.len() as u64 + 9)).collect();
    let title = generate_fragments(rng, 4);
    let budget = TokenBudget { max_tokens: min_size + rng.usize(2..60), count_tokens: &count_tokens };
    let budget = rng.bool().then_some(&budget);
    let input = ChunkInput { title: &title, file_name: "word.md", body, page_offsets: &page_offsets };
    let chunks =
        Splitter::new(size, overlap).map(|splitter| splitter.split(&input, budget)).unwrap_or_default();

    let context = format!("size {size}, overlap {overlap}, {input:?}");
    for chunk in &chunks {
        let slice: String = characters[chunk.start as usize..chunk.end as usize].iter().collect();
        assert_eq!(chunk.text, slice, "{context}");
        assert!(chunk.end - chunk.start <= size as u64, "{chunk:?}, {context}");
        assert!(!chunk.embedded_text.trim().is_empty(), "{chunk:?}, {context}");
        assert!(
            budget.is_none_or(|budget| count_tokens(&chunk.embedded_text) <= budget.max_tokens),
            "{context}"
        );
        assert_eq!(chunk.page.is_some(), page_count > 0, "{context}");
        if !chunk.text.is_empty() && page_count > 0 {
            for offset in [chunk.start, chunk.end - 1] {
                let page = page_offsets.iter().filter(|page_start| **page_start <= offset).count().max(1);
                assert_eq!(chunk.page, Some(page as u32), "{context}");
            }
        }
    }
    for [previous, next] in chunks.array_windows() {
        assert!(previous.start < next.start, "{previous:?}, {next:?}, {context}");
        assert!(previous.end <= next.start + overlap as u64, "{previous:?}, {next:?}, {context}");
    }
    chunks
}

#[test]
fn chunks_of_any_input_are_exact_slices_within_the_limits() {
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let body = generate_fragments(&mut rng, 80);
        split_and_check(&mut rng, &body, 1);
    }
}

#[test]
fn chunks_of_a_body_with_several_parser_windows_are_exact_slices() {
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let mut body = String::new();
        while body.len() < 70_000 {
            let repeat_count = if rng.usize(..20) == 0 { rng.usize(..3000) } else { 1 };
            body += &generate_fragments(&mut rng, 8).repeat(repeat_count);
        }
        split_and_check(&mut rng, &body, 1);
    }
}

#[test]
fn every_word_is_indexed_and_no_link_target_is() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let (body, words) = generate_document(&mut rng);
        let chunks = split_and_check(&mut rng, &body, 40);
        let counts: Vec<_> = chunks.iter().map(|chunk| count_terms(&chunk.indexed_text)).collect();
        let terms: HashSet<&str> =
            counts.iter().flat_map(|counts| counts.iter().map(|(term, _)| term)).collect();
        for word in &words {
            assert!(terms.contains(word.as_str()), "seed {seed}: {word} is missing from {chunks:?}");
        }
        assert!(!terms.contains("target"), "seed {seed}: {chunks:?}");
    }
}

#[test]
fn terms_of_any_input_are_valid_and_match_their_text() {
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let mut text = generate_fragments(&mut rng, 20);
        text.extend((0..rng.usize(..8)).map(|_| rng.char('\0'..'\u{3400}')));
        text.extend((0..rng.usize(..3)).map(|_| rng.char(..)));
        let counts = count_terms(&text);
        for (term, frequency) in counts.iter() {
            assert!((1..=MAX_TERM_BYTES).contains(&term.len()) && frequency > 0, "{term:?} in {text:?}");
            let is_valid = |byte: u8| !byte.is_ascii() || byte.is_ascii_lowercase() || byte.is_ascii_digit();
            assert!(
                term.bytes().all(is_valid) && !term.contains(char::is_whitespace),
                "{term:?} in {text:?}"
            );
        }
        let query = parse_query(&text);
        assert_eq!(query.is_empty(), counts.get_length() == 0, "{text:?}");
        assert!(query.iter().all(|term| counts.iter().any(|(indexed, _)| indexed == term)), "{text:?}");
        let ranges = find_matches(&text, &query);
        assert_eq!(ranges.is_empty(), query.is_empty(), "{text:?}");
        assert!(
            ranges.iter().all(|range| text.get(range.clone()).is_some_and(|slice| !slice.is_empty())),
            "{text:?}"
        );
        assert!(ranges.array_windows().all(|[previous, next]| previous.end < next.start), "{text:?}");
    }
}
