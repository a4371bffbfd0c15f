//! Scores chunks by their terms.

use truesync_store::search::{IndexState, Posting};

/// How slowly the score saturates as a term's frequency grows.
const K1: f32 = 1.2;
/// How much a chunk's length discounts its frequencies.
const B: f32 = 0.75;

/// Returns the id of each chunk in the `postings` of one term, with what that term adds to the chunk's score.
pub(super) fn score_postings(postings: &[Posting], state: &IndexState) -> impl Iterator<Item = (u64, f32)> {
    let (chunk_count, match_count) = (state.chunk_count as f32, postings.len() as f32);
    let average_length = (state.total_length as f32 / chunk_count).max(1.0);
    let rarity = (((chunk_count - match_count).max(0.0) + 0.5) / (match_count + 0.5)).ln_1p();
    postings.iter().map(move |posting| {
        let frequency = posting.frequency as f32;
        let saturation = K1 * (1.0 - B + B * posting.chunk_length as f32 / average_length);
        (posting.chunk_id, rarity * frequency * (K1 + 1.0) / (frequency + saturation))
    })
}
