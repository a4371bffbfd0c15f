//! Splits folded text into terms.
//!
//! A *word* is a run of letters and digits. A *compound* is one or more words joined by punctuation, such as `T-17`.
//! A *part* is a word, or a piece of one between changes of case or between letters and digits.

use std::ops::Range;

use unicode_normalization::char::is_combining_mark;

use super::{
    scripts::{Class, classify_character},
    stemming::write_stem,
};

/// Incremented when the same text gives different terms, so that a stored index must be rebuilt.
pub const ANALYZER_VERSION: u32 = 1;
/// The maximum length of a term. A longer one is truncated at a character boundary.
pub const MAX_TERM_BYTES: usize = 64;
/// A compound ends at the first word that reaches this many parts, and a word with more is not split.
const MAX_PARTS: usize = 16;
/// A word that alternates more often between letters and digits is a hash or a key, whose parts have no meaning.
const MAX_DIGIT_TRANSITIONS: usize = 2;
/// Separates digits in the term of a compound, so that `1.23` and `12.3` differ. A term has no ASCII punctuation.
const DIGIT_SEPARATOR: char = '·';

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Kind {
    Part,
    /// Several parts, concatenated.
    Compound,
    /// One character of a script that is indexed by n-grams, with its marks.
    Unigram,
    /// Two or three such characters.
    Ngram,
}

impl Kind {
    /// Returns whether the token counts toward the length of the text. The other kinds repeat such tokens.
    pub(super) fn is_word(self) -> bool {
        matches!(self, Self::Part | Self::Unigram)
    }
}

pub(super) struct Token<'a> {
    pub term: &'a str,
    /// The byte range in the folded text.
    pub range: Range<usize>,
    pub kind: Kind,
}

/// Calls `visit` with each token of `text`, which is the result of `fold_text`.
pub(super) fn visit_tokens(text: &str, visit: impl FnMut(Token<'_>)) {
    let mut tokenizer =
        Tokenizer { text, visit, term: String::with_capacity(MAX_TERM_BYTES), parts: Vec::new() };
    let mut offset = 0;
    while offset < text.len() {
        offset = match classify_at(text, offset) {
            (Class::Separator, length) => offset + length,
            (Class::Word, _) => match tokenizer.read_simple_word(offset) {
                Some(end) => end,
                None => tokenizer.read_compound(offset),
            },
            (class, _) => tokenizer.read_ngrams(offset, class),
        };
    }
}

struct Tokenizer<'a, Visit> {
    text: &'a str,
    visit: Visit,
    /// The buffer in which each term is built.
    term: String,
    /// The parts of the current compound.
    parts: Vec<Range<usize>>,
}

impl<Visit: FnMut(Token<'_>)> Tokenizer<'_, Visit> {
    /// The fast path for most English words: if the compound at `start` is one part of ASCII letters, emits it and
    /// returns its end.
    fn read_simple_word(&mut self, start: usize) -> Option<usize> {
        let bytes = &self.text.as_bytes()[start..];
        let length = 1 + bytes[1..].iter().take_while(|byte| byte.is_ascii_lowercase()).count();
        let is_complete = matches!(bytes[length..], [b' ' | b'\n' | b',', ..] | [b'.', b' ' | b'\n', ..]);
        if !is_complete || !bytes[0].is_ascii_alphabetic() {
            return None;
        }
        let range = start..start + length;
        write_stem(&bytes[..length.min(MAX_TERM_BYTES)], &mut self.term);
        (self.visit)(Token { term: &self.term, range, kind: Kind::Part });
        Some(start + length)
    }

    /// Emits the tokens of the compound at `start`, and returns its end.
    fn read_compound(&mut self, start: usize) -> usize {
        self.parts.clear();
        let (mut word_start, mut word_count) = (start, 0);
        let end = loop {
            let word = word_start..find_word_end(self.text, word_start);
            let first_index = self.parts.len();
            if let Some(end) = self.read_language_name(word.clone()) {
                break end;
            }
            split_word(self.text, word.clone(), &mut self.parts);
            word_count += 1;
            if self.parts.len() - first_index > 2 {
                self.emit_parts(first_index..self.parts.len());
            }
            let end = word.end + measure_clitic(self.text, word.end);
            match find_joined_word(self.text, end) {
                Some(next_start) if self.parts.len() < MAX_PARTS => word_start = next_start,
                _ => break end,
            }
        };
        for index in 0..self.parts.len() {
            self.emit_parts(index..index + 1);
            // Pairs find an identifier inside a longer one, such as `T-17` in `tickets/T-17.md`.
            if index > 0 {
                self.emit_parts(index - 1..index + 1);
            }
        }
        if word_count > 1 && self.parts.len() > 2 {
            self.emit_parts(0..self.parts.len());
        }
        end
    }

    /// Emits a name such as `C++` or `C#` if `word` starts one, and returns its end.
    fn read_language_name(&mut self, word: Range<usize>) -> Option<usize> {
        let (suffix_length, full_width_suffix) = match &self.text.as_bytes()[word.end..] {
            [b'+', b'+', ..] if word.len() == 1 => (2, "＋＋"),
            [b'#', ..] if word.len() == 1 => (1, "＃"),
            _ => return None,
        };
        let (letter, end) = (self.text.as_bytes()[word.start], word.end + suffix_length);
        if !letter.is_ascii_alphabetic() || self.text.as_bytes().get(end).is_some_and(u8::is_ascii_alphabetic)
        {
            return None;
        }
        self.term.clear();
        self.term.push(char::from(letter.to_ascii_lowercase()));
        self.term.push_str(full_width_suffix);
        (self.visit)(Token { term: &self.term, range: word.start..end, kind: Kind::Part });
        Some(end)
    }

    /// Emits the concatenation of the parts at `indexes` as one term.
    fn emit_parts(&mut self, indexes: Range<usize>) {
        let parts = &self.parts[indexes];
        self.term.clear();
        for part in parts {
            let part = &self.text[part.clone()];
            let is_digit = |character: char| character.is_ascii_digit();
            if self.term.ends_with(is_digit) && part.starts_with(is_digit) {
                self.term.push(DIGIT_SEPARATOR);
            }
            if part.bytes().any(|byte| matches!(byte, b'\'' | b',')) {
                self.term.extend(part.split(['\'', ',']));
            } else {
                self.term.push_str(part);
            }
        }
        self.term.truncate(self.term.floor_char_boundary(MAX_TERM_BYTES));
        if self.term.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            let mut buffer = [0; MAX_TERM_BYTES];
            let word = &mut buffer[..self.term.len()];
            word.copy_from_slice(self.term.as_bytes());
            write_stem(word, &mut self.term);
        } else {
            self.term.make_ascii_lowercase();
        }
        let kind = if parts.len() == 1 { Kind::Part } else { Kind::Compound };
        (self.visit)(Token { term: &self.term, range: parts[0].start..parts[parts.len() - 1].end, kind });
    }

    /// Emits the n-grams of the run of `class` characters at `start`, and returns its end.
    fn read_ngrams(&mut self, start: usize, class: Class) -> usize {
        // These alphabets are small, so that two letters say little about a word.
        let max_length = if class == Class::SoutheastAsian { 3 } else { 2 };
        // The start offsets of the last characters, most recent first.
        let mut starts = [None; 3];
        let mut offset = start;
        while let (next_class, length) = classify_at(self.text, offset)
            && next_class == class
        {
            starts = [Some(offset), starts[0], starts[1]];
            offset += length;
            let marks = self.text[offset..].chars().take_while(|character| is_combining_mark(*character));
            offset += marks.map(char::len_utf8).sum::<usize>();
            for (index, ngram_start) in starts.into_iter().take(max_length).flatten().enumerate() {
                let ngram = &self.text[ngram_start..offset];
                let term = &ngram[..ngram.floor_char_boundary(MAX_TERM_BYTES)];
                let kind = if index == 0 { Kind::Unigram } else { Kind::Ngram };
                (self.visit)(Token { term, range: ngram_start..offset, kind });
            }
        }
        offset
    }
}

/// Returns the class and the byte length of the character at `offset`. The end of `text` is a separator.
#[inline]
fn classify_at(text: &str, offset: usize) -> (Class, usize) {
    match text.as_bytes().get(offset) {
        Some(byte) if byte.is_ascii_alphanumeric() => (Class::Word, 1),
        Some(byte) if byte.is_ascii() => (Class::Separator, 1),
        _ => match text[offset..].chars().next() {
            Some(character) => (classify_character(character), character.len_utf8()),
            None => (Class::Separator, 0),
        },
    }
}

/// Returns the end of the word at `start`. A word includes the `'t` of `don't` and the commas of `1,000`.
fn find_word_end(text: &str, start: usize) -> usize {
    let bytes = text.as_bytes();
    let is_word_end = |offset| classify_at(text, offset).0 != Class::Word;
    let mut end = start;
    loop {
        while let (Class::Word, length) = classify_at(text, end) {
            end += length;
        }
        end += match &bytes[end - 1..] {
            [b'n' | b'N', b'\'', b't' | b'T', ..] if is_word_end(end + 2) => 2,
            [b'0'..=b'9', b',', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', ..] if is_word_end(end + 4) => 4,
            _ => return end,
        };
    }
}

/// Returns the byte length of the English clitic at `offset`, such as `'s`, or 0 if there is none.
fn measure_clitic(text: &str, offset: usize) -> usize {
    if text.as_bytes().get(offset) != Some(&b'\'') {
        return 0;
    }
    let is_match = |clitic: &&str| {
        let end = offset + clitic.len();
        text.get(offset..end).is_some_and(|candidate| candidate.eq_ignore_ascii_case(clitic))
            && classify_at(text, end).0 != Class::Word
    };
    ["'s", "'d", "'m", "'ll", "'re", "'ve"].into_iter().find(is_match).map_or(0, str::len)
}

/// Returns the start of the word that the punctuation at `offset` joins to the preceding word.
fn find_joined_word(text: &str, offset: usize) -> Option<usize> {
    let start = match &text.as_bytes()[offset..] {
        [b':', b':', ..] | [b'_', b'_', ..] => offset + 2,
        [b'-' | b'_' | b'.' | b'@' | b'/' | b':' | b'\'' | b'&' | b'+', ..] => offset + 1,
        _ => return None,
    };
    (classify_at(text, start).0 == Class::Word).then_some(start)
}

/// Appends the parts of `word` to `parts`.
fn split_word(text: &str, word: Range<usize>, parts: &mut Vec<Range<usize>>) {
    let bytes = &text.as_bytes()[word.clone()];
    if bytes[1..].iter().all(u8::is_ascii_lowercase) && !bytes[0].is_ascii_digit() {
        return parts.push(word);
    }
    let first_index = parts.len();
    let (mut part_start, mut transition_count) = (word.start, 0);
    for index in 1..bytes.len() {
        match &bytes[index - 1..] {
            [b'a'..=b'z', b'A'..=b'Z', ..] => {}
            // `HTTPServer` has two parts, and `URLs` has one.
            [b'A'..=b'Z', b'A'..=b'Z', b'a'..=b'z', b'a'..=b'z', ..] => {}
            [b'0'..=b'9', b'a'..=b'z' | b'A'..=b'Z', ..] | [b'a'..=b'z' | b'A'..=b'Z', b'0'..=b'9', ..] => {
                transition_count += 1;
            }
            _ => continue,
        }
        if transition_count > MAX_DIGIT_TRANSITIONS || parts.len() - first_index >= MAX_PARTS {
            parts.truncate(first_index);
            return parts.push(word);
        }
        parts.push(part_start..word.start + index);
        part_start = word.start + index;
    }
    parts.push(part_start..word.end);
}
