//! Counts the terms of a text, as input to BM25.

use std::{hash::BuildHasher, ops::Range};

use hashbrown::{HashTable, hash_table::Entry};

use super::{folding::fold_text, tokenizer::visit_tokens};

/// The most terms that memory is reserved for before they are found.
const MAX_INITIAL_CAPACITY: usize = 1024;

/// The distinct terms of a text, each with its frequency.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct TermCounts {
    /// All terms, concatenated.
    buffer: String,
    /// The range of each term in `buffer`, and its frequency.
    entries: Vec<(Range<usize>, u32)>,
    length: u32,
}

impl TermCounts {
    /// Returns each term and its frequency, in order of first occurrence.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, u32)> {
        self.entries.iter().map(|(range, frequency)| (&self.buffer[range.clone()], *frequency))
    }

    /// Returns the length of the text in words. In a script that is indexed by n-grams, each character is a word.
    pub fn get_length(&self) -> u32 {
        self.length
    }
}

/// Returns the terms under which `text` is indexed. Stop words are included.
pub fn count_terms(text: &str) -> TermCounts {
    let capacity = (text.len() / 6).min(MAX_INITIAL_CAPACITY);
    let mut buffer = String::with_capacity(capacity * 6);
    let mut entries: Vec<(Range<usize>, u32)> = Vec::with_capacity(capacity);
    let mut length = 0_u32;
    let mut entry_indexes: HashTable<usize> = HashTable::with_capacity(capacity);
    let hasher = foldhash::fast::RandomState::default();
    visit_tokens(&fold_text(text, |_, _| {}), |token| {
        length = length.saturating_add(u32::from(token.kind.is_word()));
        let get_term = |index: &usize| &buffer.as_bytes()[entries[*index].0.clone()];
        let term = token.term.as_bytes();
        let rehash = |index: &usize| hasher.hash_one(get_term(index));
        match entry_indexes.entry(hasher.hash_one(term), |index| get_term(index) == term, rehash) {
            Entry::Occupied(entry) => {
                let frequency = &mut entries[*entry.get()].1;
                *frequency = frequency.saturating_add(1);
            }
            Entry::Vacant(entry) => {
                entry.insert(entries.len());
                entries.push((buffer.len()..buffer.len() + term.len(), 1));
                buffer.push_str(token.term);
            }
        }
    });
    TermCounts { buffer, entries, length }
}
