//! Finds the best candidates that pass the filter.

use std::cmp::Ordering;

use foldhash::HashMap;
use truesync_store::{
    Result,
    search::{Candidate, ChunkAttributes, SearchSnapshot},
};

use super::filter::Filter;

/// The maximum number of candidates in one lookup.
const MAX_LOOKUP_COUNT: usize = 2048;

#[derive(Clone, Copy)]
pub(super) struct ScoredCandidate {
    pub candidate: Candidate,
    pub score: f32,
}

/// A chunk that passed the filter.
pub(super) struct Match {
    pub chunk: ChunkAttributes,
    pub score: f32,
}

/// Sorts by descending score, and keeps the first `count`.
pub(super) fn keep_best_matches(matches: &mut Vec<Match>, count: usize) {
    matches.sort_by(|left, right| {
        right.score.total_cmp(&left.score).then_with(|| left.chunk.key.cmp(&right.chunk.key))
    });
    matches.truncate(count);
}

fn compare_scores(left: &ScoredCandidate, right: &ScoredCandidate) -> Ordering {
    right.score.total_cmp(&left.score).then(left.candidate.cmp(&right.candidate))
}

pub(super) struct Selector<'a> {
    pub snapshot: &'a mut dyn SearchSnapshot,
    pub filter: &'a Filter<'a>,
    /// The number of candidates that have been looked up.
    pub lookup_count: usize,
}

impl Selector<'_> {
    /// Returns the best `count` chunks that pass the filter, or all of them if there are fewer.
    pub fn select_matches(
        &mut self,
        mut candidates: Vec<ScoredCandidate>,
        count: usize,
    ) -> Result<Vec<Match>> {
        let (mut matches, mut remaining, mut checked_count) = (Vec::new(), &mut candidates[..], 0);
        while matches.len() < count && !remaining.is_empty() {
            // A selective filter gets ever larger batches, so that only a few passes over `remaining` are needed.
            let batch_size = (count + 4 * checked_count).min(remaining.len());
            remaining.select_nth_unstable_by(batch_size - 1, compare_scores);
            let (batch, rest) = remaining.split_at_mut(batch_size);
            batch.sort_unstable_by(compare_scores);
            for lookup in batch.chunks(count.max(checked_count / 4).min(MAX_LOOKUP_COUNT)) {
                if matches.len() < count {
                    self.check_candidates(lookup, &mut matches)?;
                }
            }
            (remaining, checked_count) = (rest, checked_count + batch_size);
        }
        keep_best_matches(&mut matches, count);
        Ok(matches)
    }

    fn check_candidates(&mut self, batch: &[ScoredCandidate], matches: &mut Vec<Match>) -> Result<()> {
        let candidates: Vec<_> = batch.iter().map(|scored| scored.candidate).collect();
        let chunks = self.snapshot.list_chunk_attributes(&candidates, self.filter.needs_metadata())?;
        self.lookup_count += batch.len();
        let mut decisions = HashMap::default();
        let mut allows_access = |chunk: &ChunkAttributes| {
            let key = (chunk.key.source_id.clone(), chunk.acl.clone());
            *decisions
                .entry(key)
                .or_insert_with(|| self.filter.allows_access(&chunk.key.source_id, &chunk.parse_acl()))
        };
        for chunk in chunks {
            if allows_access(&chunk) && self.filter.matches_attributes(&chunk) {
                matches.push(Match { score: batch[chunk.candidate_index].score, chunk });
            }
        }
        Ok(())
    }
}
