//! Ranks the chunks of one snapshot, in each mode.

use std::hash::Hash;

use foldhash::HashMap;
use truesync_store::{
    Result, Token,
    search::{Candidate, IndexState, Passage, SearchSnapshot, flip_position},
};
use truesync_text::parse_query;

use super::{
    SearchHit, SearchMode, bm25,
    cache::{RevisionCache, SearchCache},
    filter::{Filter, parse_updated_at},
    memory_index::{IndexedScore, MemoryIndex},
    selection::{Match, ScoredCandidate, Selector, keep_best_matches},
    similarity::{compute_cosine, normalize_vector},
};

/// The minimum number of chunks that each ranking contributes to a hybrid search.
const FUSION_DEPTH: usize = 100;
/// Added to each rank, so that the first few of one ranking do not outweigh an agreement of both.
const FUSION_RANK_OFFSET: f32 = 60.0;

struct Ranker<'a> {
    selector: Selector<'a>,
    state: &'a IndexState,
    cache: &'a RevisionCache,
    mode: SearchMode,
    terms: Vec<String>,
    unit_query: Vec<f32>,
    /// The number of chunks that each ranking needs.
    depth: usize,
}

/// `query_vector` is empty if `mode` is keyword, and otherwise has the dimensions of the active model.
pub(super) fn find_hits(
    snapshot: &mut dyn SearchSnapshot,
    state: &IndexState,
    filter: &Filter,
    cache: &SearchCache,
    mode: SearchMode,
    query_vector: &[f32],
) -> Result<Vec<SearchHit>> {
    let (cache, limit) = (&*cache.get_revision_cache(state), filter.query.limit);
    let slot = if mode == SearchMode::Keyword && cache.with_vectors.get_index().is_none() {
        &cache.without_vectors
    } else {
        &cache.with_vectors
    };
    slot.build_if_due(snapshot, state, query_vector.len())?;
    let mut ranker = Ranker {
        selector: Selector { snapshot, filter, lookup_count: 0 },
        state,
        cache,
        mode,
        terms: parse_query(&filter.query.text),
        unit_query: normalize_vector(query_vector),
        depth: if mode == SearchMode::Hybrid { limit.max(FUSION_DEPTH) } else { limit },
    };
    let mut matches = match slot.get_index() {
        Some(index) => ranker.rank_in_memory(index)?,
        None => ranker.rank_in_database()?,
    };
    keep_best_matches(&mut matches, limit);
    let passages =
        snapshot.get_passages(&matches.iter().map(|found| &found.chunk.key).collect::<Vec<_>>())?;
    Ok(matches
        .into_iter()
        .zip(passages)
        .filter_map(|(found, passage)| Some(build_hit(found, passage?)))
        .collect())
}

impl Ranker<'_> {
    fn rank_in_database(&mut self) -> Result<Vec<Match>> {
        let mut rankings = Vec::new();
        if self.mode != SearchMode::Vector {
            let mut totals = HashMap::default();
            for postings in self.selector.snapshot.list_postings(&self.terms)? {
                for (chunk_id, score) in bm25::score_postings(&postings, self.state) {
                    *totals.entry(chunk_id).or_default() += score;
                }
            }
            let candidates = totals
                .into_iter()
                .map(|(id, score)| ScoredCandidate { candidate: Candidate::Chunk(id), score });
            rankings.push(self.selector.select_matches(candidates.collect(), self.depth)?);
            self.cache.without_vectors.add_read_rows(self.selector.lookup_count);
        }
        if self.mode != SearchMode::Keyword {
            rankings.push(self.rank_stored_vectors()?);
        }
        Ok(combine_matches(rankings))
    }

    fn rank_stored_vectors(&mut self) -> Result<Vec<Match>> {
        let to_candidate =
            |(digest, score): (Token, f32)| ScoredCandidate { candidate: Candidate::Vector(digest), score };
        let Some(nearest) = self.selector.snapshot.score_vectors(&self.unit_query, true)? else {
            let mut candidates = Vec::new();
            self.selector.snapshot.scan_vectors(&mut |digest, vector| {
                candidates.push(to_candidate((digest, compute_cosine(&self.unit_query, vector))));
            })?;
            self.cache.with_vectors.add_read_rows(candidates.len());
            return self.selector.select_matches(candidates, self.depth);
        };
        let matches =
            self.selector.select_matches(nearest.into_iter().map(to_candidate).collect(), self.depth)?;
        if matches.len() == self.depth {
            return Ok(matches);
        }
        // Too few of the nearest vectors pass the filter, so all are scored.
        let scores = self.selector.snapshot.score_vectors(&self.unit_query, false)?.unwrap_or_default();
        self.selector.select_matches(scores.into_iter().map(to_candidate).collect(), self.depth)
    }

    fn rank_in_memory(&mut self, index: &MemoryIndex) -> Result<Vec<Match>> {
        let filter = self.selector.filter;
        let (access_flags, mut rankings) = (index.compute_access_flags(filter), Vec::new());
        if self.mode != SearchMode::Vector {
            rankings.push(index.score_terms(
                self.selector.snapshot,
                self.state,
                &self.terms,
                &access_flags,
            )?);
        }
        if self.mode != SearchMode::Keyword {
            rankings.push(index.score_vectors(&self.unit_query, &access_flags));
        }
        let mut select_matches = |scores: Vec<IndexedScore>, count| {
            let to_candidate = |(chunk_index, score)| ScoredCandidate {
                candidate: Candidate::Chunk(index.get_chunk_id(chunk_index)),
                score,
            };
            self.selector.select_matches(scores.into_iter().map(to_candidate).collect(), count)
        };
        if filter.has_attribute_filters() {
            let rankings: Result<_> =
                rankings.into_iter().map(|scores| select_matches(scores, self.depth)).collect();
            return Ok(combine_matches(rankings?));
        }
        // The index has applied the whole filter, so only the final page is looked up.
        for scores in &mut rankings {
            keep_best_scores(scores, self.depth);
        }
        let mut scores = combine_rankings(rankings);
        keep_best_scores(&mut scores, filter.query.limit);
        select_matches(scores, filter.query.limit)
    }
}

/// Orders as `keep_best_matches` does, because chunk indexes are in the order of the keys.
fn keep_best_scores(scores: &mut Vec<IndexedScore>, count: usize) {
    let compare =
        |left: &IndexedScore, right: &IndexedScore| right.1.total_cmp(&left.1).then(left.0.cmp(&right.0));
    if scores.len() > count {
        scores.select_nth_unstable_by(count, compare);
        scores.truncate(count);
    }
    scores.sort_unstable_by(compare);
}

/// Returns a single ranking unchanged, and the reciprocal rank fusion of several, in any order.
fn combine_rankings<Key: Eq + Hash>(mut rankings: Vec<Vec<(Key, f32)>>) -> Vec<(Key, f32)> {
    if rankings.len() == 1 {
        return rankings.remove(0);
    }
    let mut totals = HashMap::default();
    for ranking in rankings {
        for (rank, (key, _)) in (1_u32..).zip(ranking) {
            *totals.entry(key).or_default() += (FUSION_RANK_OFFSET + rank as f32).recip();
        }
    }
    totals.into_iter().collect()
}

fn combine_matches(rankings: Vec<Vec<Match>>) -> Vec<Match> {
    let list_scores =
        |ranking: &Vec<Match>| ranking.iter().map(|found| (found.chunk.key.clone(), found.score)).collect();
    let mut scores: HashMap<_, _> =
        combine_rankings(rankings.iter().map(list_scores).collect()).into_iter().collect();
    let rescore = |found: Match| Some(Match { score: scores.remove(&found.chunk.key)?, ..found });
    rankings.into_iter().flatten().filter_map(rescore).collect()
}

fn build_hit(Match { chunk, score }: Match, passage: Passage) -> SearchHit {
    let Passage { title, source_url, headings, page, text } = passage;
    let (updated_at, key) = (parse_updated_at(&chunk), chunk.key);
    SearchHit {
        source_id: key.source_id,
        external_id: key.external_id,
        position: key.position.max(flip_position(key.position)).cast_unsigned(),
        title,
        headings,
        page,
        source_url,
        updated_at,
        text,
        score,
    }
}
