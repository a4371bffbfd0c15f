//! Selects the terms of a query, and locates them in a text.

use std::ops::Range;

use foldhash::HashSet;

use super::{
    folding::fold_text,
    scripts::{classify_character, is_han, is_hangul_syllable},
    tokenizer::{Kind, Token, visit_tokens},
};

/// English function words. Those that are also common nouns or names, such as `may` and `will`, are not listed.
const STOP_WORDS: &str = "a about am an and are aren't as at be been being but by can can't could did didn't do does \
    doesn't don't for from had has have he her him his how i if in into is isn't it its me my no not of on or our she \
    should so such than that the their them then there these they this those to us was wasn't we were what when where \
    which who whom whose why with won't would you your";
/// The particles of one syllable that attach to a Korean noun.
const KOREAN_PARTICLES: &str = "은는이가을를의에와과도만로";

/// Returns the distinct terms to search for, in order. No character of `text` is an operator.
///
/// An English stop word is omitted unless it is in capitals or `text` has no other terms.
pub fn parse_query(text: &str) -> Vec<String> {
    let text = fold_text(text, |_, _| {});
    let (mut terms, mut stop_terms) = (Vec::new(), Vec::new());
    visit_tokens(&text, |token| match token.kind {
        Kind::Unigram if !is_standalone_character(&text, &token) => {}
        Kind::Part if is_stop_word(&text, &token) => stop_terms.push(token.term.to_owned()),
        _ => terms.push(token.term.to_owned()),
    });
    if terms.is_empty() {
        terms = stop_terms;
    }
    let mut seen_terms = HashSet::default();
    terms.retain(|term| seen_terms.insert(term.clone()));
    terms
}

/// Returns the byte ranges of `text` that have one of `terms`, in order. Ranges that overlap or touch are merged.
pub fn find_matches(text: &str, terms: &[String]) -> Vec<Range<usize>> {
    let terms: HashSet<&str> = terms.iter().map(String::as_str).collect();
    let mut mappings = Vec::new();
    let folded_text = fold_text(text, |folded, original| mappings.push(Mapping { folded, original }));
    let mut ranges = Vec::new();
    visit_tokens(&folded_text, |token| {
        if terms.contains(token.term) {
            ranges.push(map_start(&mappings, token.range.start)..map_end(&mappings, token.range.end));
        }
    });
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|range, previous| {
        let is_adjacent = range.start <= previous.end;
        if is_adjacent {
            previous.end = previous.end.max(range.end);
        }
        is_adjacent
    });
    ranges
}

fn is_stop_word(text: &str, token: &Token<'_>) -> bool {
    let word = &text[token.range.clone()];
    let is_capitalized = !word.bytes().any(|byte| byte.is_ascii_lowercase());
    // `I` is always a capital, and so is `A` at the start of a sentence, but not the one in `vitamin A`.
    let is_acronym = is_capitalized && word != "I" && (word != "A" || token.range.start > 0);
    !is_acronym && STOP_WORDS.split(' ').any(|stop_word| stop_word.eq_ignore_ascii_case(word))
}

/// Returns whether a unigram is likely to be a word. Other unigrams would match texts that are unrelated to the query.
fn is_standalone_character(text: &str, token: &Token<'_>) -> bool {
    let class = token.term.chars().next().map(classify_character);
    let is_in_run = |neighbor: &char| Some(classify_character(*neighbor)) == class;
    let previous = text[..token.range.start].chars().next_back().filter(is_in_run);
    let mut following = text[token.range.end..].chars().take_while(is_in_run);
    let next = following.next();
    if token.term.starts_with(is_han) {
        // In Japanese, kana separate the words that are written in Han characters.
        return !previous.is_some_and(is_han) && !next.is_some_and(is_han);
    }
    let is_particle = |next| token.term.starts_with(is_hangul_syllable) && KOREAN_PARTICLES.contains(next);
    previous.is_none() && next.is_none_or(is_particle) && following.next().is_none()
}

/// The byte ranges of one non-ASCII character in the folded text and in the original text.
struct Mapping {
    folded: Range<usize>,
    original: Range<usize>,
}

fn map_start(mappings: &[Mapping], offset: usize) -> usize {
    match mappings[..mappings.partition_point(|mapping| mapping.folded.start <= offset)].last() {
        Some(mapping) if offset < mapping.folded.end => mapping.original.start,
        Some(mapping) => mapping.original.end + (offset - mapping.folded.end),
        None => offset,
    }
}

/// Maps the end of a range so that it includes the marks that folding removed after its last character.
fn map_end(mappings: &[Mapping], offset: usize) -> usize {
    let count =
        mappings.partition_point(|mapping| mapping.folded.start < offset || mapping.folded.end <= offset);
    match mappings[..count].last() {
        Some(mapping) => mapping.original.end + offset.saturating_sub(mapping.folded.end),
        None => offset,
    }
}
