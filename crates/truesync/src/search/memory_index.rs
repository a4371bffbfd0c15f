//! A copy in memory of what ranking reads, for one revision of the database.
//!
//! It knows each chunk's ACL, so only the readable chunks are scored. It has no text.

use std::sync::{Arc, RwLock};

use foldhash::HashMap;
use truesync_store::{
    Result, Token,
    search::{IndexState, SearchSnapshot},
};

use super::{
    access_classes::AccessClasses,
    bm25,
    filter::Filter,
    similarity::{compute_quantized_cosine, quantize_vector},
};

/// A larger index is not built.
const MAX_INDEX_BYTES: usize = 1 << 30;
/// The approximate memory of a chunk without its vector.
const CHUNK_BYTES: usize = 96;
const MAX_TERM_CACHE_BYTES: usize = 64 << 20;
const TERM_OVERHEAD_BYTES: usize = 160;

/// The index of a chunk in `MemoryIndex::chunks`, with a score.
pub(super) type IndexedScore = (u32, f32);

struct IndexedChunk {
    id: u64,
    /// An index into `MemoryIndex::classes`.
    class_index: u32,
    has_vector: bool,
}

#[derive(Default)]
struct TermCache {
    scores: HashMap<String, Arc<[IndexedScore]>>,
    size_bytes: usize,
}

#[derive(Default)]
pub(super) struct MemoryIndex {
    /// In the order of their keys.
    chunks: Vec<IndexedChunk>,
    chunk_indexes: HashMap<u64, u32>,
    classes: AccessClasses,
    /// 0 if the index has no vectors.
    dimensions: usize,
    /// The quantized vector of each chunk.
    components: Vec<i16>,
    /// Filled as terms are searched for.
    terms: RwLock<TermCache>,
}

impl MemoryIndex {
    /// Includes the vectors unless `dimensions` is 0. Returns `None` if the index would be too large, or if a chunk is
    /// from format 1.
    pub fn load(
        snapshot: &mut dyn SearchSnapshot,
        state: &IndexState,
        dimensions: usize,
    ) -> Result<Option<Self>> {
        let size_bytes =
            (state.chunk_count as usize).saturating_mul(CHUNK_BYTES + dimensions * size_of::<i16>());
        if size_bytes > MAX_INDEX_BYTES {
            return Ok(None);
        }
        let (mut index, mut digests, mut is_complete) =
            (Self { dimensions, ..Self::default() }, Vec::new(), true);
        snapshot.scan_chunks(&mut |chunk| {
            let Some(id) =
                chunk.chunk_id.filter(|_| size_bytes + index.classes.size_bytes <= MAX_INDEX_BYTES)
            else {
                is_complete = false;
                return;
            };
            let class_index = index.classes.intern_class(&chunk);
            index.chunk_indexes.insert(id, index.chunks.len() as u32);
            digests.push((chunk.digest, index.chunks.len()));
            index.chunks.push(IndexedChunk { id, class_index, has_vector: false });
        })?;
        if is_complete && dimensions > 0 {
            index.load_vectors(snapshot, digests)?;
        }
        Ok(is_complete.then_some(index))
    }

    /// `digests` has the digest and the index of each chunk.
    fn load_vectors(
        &mut self,
        snapshot: &mut dyn SearchSnapshot,
        mut digests: Vec<(Token, usize)>,
    ) -> Result<()> {
        digests.sort_unstable();
        self.components = vec![0; self.chunks.len() * self.dimensions];
        snapshot.scan_vectors(&mut |digest, vector| {
            let start = digests.partition_point(|(other, _)| *other < digest);
            for (_, chunk_index) in digests[start..].iter().take_while(|(other, _)| *other == digest) {
                quantize_vector(
                    vector,
                    &mut self.components[chunk_index * self.dimensions..][..self.dimensions],
                );
                self.chunks[*chunk_index].has_vector = true;
            }
        })
    }

    pub fn get_chunk_id(&self, chunk_index: u32) -> u64 {
        self.chunks[chunk_index as usize].id
    }

    /// Returns whether each chunk passes `Filter::allows_access`.
    pub fn compute_access_flags(&self, filter: &Filter) -> Vec<bool> {
        let class_flags = self.classes.compute_flags(filter);
        self.chunks.iter().map(|chunk| class_flags[chunk.class_index as usize]).collect()
    }

    pub fn score_vectors(&self, query_vector: &[f32], access_flags: &[bool]) -> Vec<IndexedScore> {
        let mut query = vec![0; self.dimensions];
        quantize_vector(query_vector, &mut query);
        let mut scores = Vec::new();
        // Memory bandwidth is the limit, so a second thread does not help.
        for (chunk_index, vector) in self.components.chunks_exact(self.dimensions.max(1)).enumerate() {
            if access_flags[chunk_index] && self.chunks[chunk_index].has_vector {
                scores.push((chunk_index as u32, compute_quantized_cosine(&query, vector)));
            }
        }
        scores
    }

    pub fn score_terms(
        &self,
        snapshot: &mut dyn SearchSnapshot,
        state: &IndexState,
        terms: &[String],
        access_flags: &[bool],
    ) -> Result<Vec<IndexedScore>> {
        let mut totals = vec![0.0; self.chunks.len()];
        for term in terms {
            for (chunk_index, score) in self.get_term_scores(snapshot, state, term)?.iter() {
                totals[*chunk_index as usize] += score;
            }
        }
        Ok((0..)
            .zip(totals)
            .filter(|(chunk_index, total)| access_flags[*chunk_index as usize] && *total > 0.0)
            .collect())
    }

    fn get_term_scores(
        &self,
        snapshot: &mut dyn SearchSnapshot,
        state: &IndexState,
        term: &String,
    ) -> Result<Arc<[IndexedScore]>> {
        if let Some(scores) = self.terms.try_read().ok().and_then(|cache| cache.scores.get(term).cloned()) {
            return Ok(scores);
        }
        let postings = snapshot.list_postings(std::slice::from_ref(term))?.concat();
        let scores: Arc<[_]> = bm25::score_postings(&postings, state)
            .filter_map(|(id, score)| Some((*self.chunk_indexes.get(&id)?, score)))
            .collect();
        if let Ok(mut cache) = self.terms.try_write() {
            if cache.size_bytes > MAX_TERM_CACHE_BYTES {
                *cache = TermCache::default();
            }
            cache.size_bytes += size_of_val(&*scores) + TERM_OVERHEAD_BYTES;
            cache.scores.insert(term.clone(), scores.clone());
        }
        Ok(scores)
    }
}
