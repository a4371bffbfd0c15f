//! Caches the results of files that yielded no document, so that they are not read again until they change.

use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use truesync_sources::{BINARY_FILE_ERROR, Item, Problem};
use truesync_store::{CachedExtractionResult, Commit, Token};

#[derive(Default)]
pub(super) struct ExtractionCache {
    /// Unset in a poll, until the source asks for a result.
    stored: OnceLock<HashMap<Token, CachedExtractionResult>>,
    /// The results that this run has recorded.
    recorded: Mutex<RecordedResults>,
}

#[derive(Default)]
struct RecordedResults {
    seen_tokens: HashSet<Token>,
    new_entries: Vec<CachedExtractionResult>,
}

impl ExtractionCache {
    pub fn is_loaded(&self) -> bool {
        self.stored.get().is_some()
    }

    /// Only the first call has an effect. New results are stored at the end of the run.
    pub fn load(&self, stored: Vec<CachedExtractionResult>) {
        self.stored.get_or_init(|| stored.into_iter().map(|entry| (entry.token, entry)).collect());
    }

    /// Returns the cached result for the salted `token`. `build_problem` receives the failure reason.
    pub fn find_result(
        &self,
        token: &Token,
        build_problem: impl FnOnce(&str) -> Box<Problem>,
    ) -> Option<Item> {
        Some(match &self.stored.get()?.get(token)?.reason {
            Some(reason) => Item::Failed(build_problem(reason)),
            None => Item::Skipped(Some(build_problem(BINARY_FILE_ERROR))),
        })
    }

    pub fn record_result(&self, token: Token, failure: Option<&Problem>) {
        let RecordedResults { seen_tokens, new_entries } = &mut *self.recorded.lock();
        let stored_reason =
            self.stored.get().and_then(|stored| stored.get(&token)).map(|entry| entry.reason.as_ref());
        if seen_tokens.insert(token) && stored_reason != Some(failure.map(|problem| &problem.reason)) {
            let (reason, subject) =
                failure.map(|problem| (problem.reason.clone(), problem.subject.clone())).unzip();
            new_entries.push(CachedExtractionResult { token, reason, subject });
        }
    }

    /// Returns the id and reason of each permanent failure.
    pub fn list_permanent_failures(&self) -> HashSet<(&str, &str)> {
        self.stored
            .get()
            .into_iter()
            .flat_map(HashMap::values)
            .filter_map(|entry| entry.subject.as_deref().zip(entry.reason.as_deref()))
            .collect()
    }

    /// Adds the new entries to `commit`. After a complete listing, also drops the entries that it did not see,
    /// because their files have changed or been deleted.
    pub fn stage_entries(&mut self, commit: &mut Commit, is_complete_snapshot: bool) {
        let RecordedResults { seen_tokens, new_entries } = self.recorded.get_mut();
        commit.cached_results.append(new_entries);
        if is_complete_snapshot && let Some(stored) = self.stored.get() {
            commit.evicted_cache_tokens.extend(stored.keys().filter(|token| !seen_tokens.contains(*token)));
        }
    }
}
