//! English stemming with a fixed-size cache for each thread.

use std::{cell::RefCell, hash::BuildHasher};

use foldhash::fast::FixedState;
use frostem::{Algorithm, Stemmer};

const CACHE_SLOT_COUNT: usize = 1 << 15;
/// A packed word has 5 bits for each letter, so this many fit in a `u128`.
const MAX_CACHED_LETTERS: usize = 25;
const MAX_CACHED_STEM_BYTES: usize = 15;

#[derive(Clone, Copy, Default)]
struct CacheSlot {
    packed_word: u128,
    stem: [u8; MAX_CACHED_STEM_BYTES],
    stem_length: u8,
}

thread_local! {
    /// A direct-mapped cache from a word to its stem.
    static CACHE: RefCell<Vec<CacheSlot>> = RefCell::new(vec![CacheSlot::default(); CACHE_SLOT_COUNT]);
}

/// Replaces `output` with the lower-case stem of `word`, which consists of ASCII letters.
pub(super) fn write_stem(word: &[u8], output: &mut String) {
    if word.len() > MAX_CACHED_LETTERS {
        return compute_stem(word, output);
    }
    // The low 5 bits of a letter are from 1 to 26 in either case.
    let packed_word = word.iter().fold(0, |packed, letter| (packed << 5) | u128::from(letter & 0x1f));
    CACHE.with_borrow_mut(|cache| {
        let slot = &mut cache[FixedState::default().hash_one(packed_word) as usize % CACHE_SLOT_COUNT];
        if slot.packed_word == packed_word
            && let Ok(padded_stem) = str::from_utf8(&slot.stem)
        {
            // A copy of constant length is faster than one of the exact length.
            output.clear();
            output.push_str(padded_stem);
            return output.truncate(usize::from(slot.stem_length));
        }
        compute_stem(word, output);
        if output.len() <= MAX_CACHED_STEM_BYTES {
            *slot = CacheSlot { packed_word, stem_length: output.len() as u8, ..CacheSlot::default() };
            slot.stem[..output.len()].copy_from_slice(output.as_bytes());
        }
    });
}

fn compute_stem(word: &[u8], output: &mut String) {
    let word = String::from_utf8_lossy(word).to_ascii_lowercase();
    output.clear();
    output.push_str(&Stemmer::new(Algorithm::English).stem(&word));
}
