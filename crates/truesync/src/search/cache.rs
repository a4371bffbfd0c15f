//! What the searches of one pool share.

use std::sync::{
    Arc, OnceLock, RwLock,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use truesync_embed::Embedder;
use truesync_store::{
    Result,
    search::{IndexState, SearchSnapshot},
};

use super::memory_index::MemoryIndex;

/// A search never waits for a lock, because the thread that holds it does not exist in a forked process.
#[derive(Default)]
pub(crate) struct SearchCache {
    revision: RwLock<Arc<RevisionCache>>,
    /// The embedder that was opened from stored settings, with the id of its model.
    pub(super) embedder: RwLock<Option<(i64, Arc<dyn Embedder>)>>,
}

/// The indexes for one state of the database.
#[derive(Default)]
pub(super) struct RevisionCache {
    state: IndexState,
    pub without_vectors: IndexSlot,
    pub with_vectors: IndexSlot,
}

/// An index is built once the searches without it have read as many rows as building it does. So neither a single search
/// nor a database that changes all the time pays much for one.
#[derive(Default)]
pub(super) struct IndexSlot {
    read_row_count: AtomicU64,
    is_claimed: AtomicBool,
    index: OnceLock<MemoryIndex>,
}

impl SearchCache {
    /// Drops the indexes of any other state.
    pub(super) fn get_revision_cache(&self, state: &IndexState) -> Arc<RevisionCache> {
        if let Some(current) = self.revision.try_read().ok().filter(|current| current.state == *state) {
            return current.clone();
        }
        let new_cache = Arc::new(RevisionCache { state: state.clone(), ..RevisionCache::default() });
        if let Ok(mut current) = self.revision.try_write() {
            *current = new_cache.clone();
        }
        new_cache
    }
}

impl IndexSlot {
    pub fn add_read_rows(&self, row_count: usize) {
        self.read_row_count.fetch_add(row_count as u64, Relaxed);
    }

    pub fn get_index(&self) -> Option<&MemoryIndex> {
        self.index.get()
    }

    /// Builds the index if it is due. Only one search tries, and the others go on without it.
    pub fn build_if_due(
        &self,
        snapshot: &mut dyn SearchSnapshot,
        state: &IndexState,
        dimensions: usize,
    ) -> Result<()> {
        if self.read_row_count.load(Relaxed) > state.chunk_count
            && !self.is_claimed.swap(true, Relaxed)
            && let Some(index) = MemoryIndex::load(snapshot, state, dimensions)?
        {
            let _ = self.index.set(index);
        }
        Ok(())
    }
}
