//! A store that injects faults into commits.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use truesync_core::{Digest, DocumentAcl, Timestamp};
use truesync_store::*;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    None,
    /// The commit fails permanently, which leaves the same state as a crash.
    Reject,
    LoseRequest,
    LoseAcknowledgement,
    /// The request is lost, and another writer commits the same generation.
    ConcurrentCommit,
}

#[derive(Default)]
pub struct FaultPlan {
    /// The fault of each future commit attempt.
    pub faults: VecDeque<Fault>,
    /// The `expected_generation` of each attempt so far.
    pub attempts: Vec<u64>,
}

pub struct FaultInjectingStore {
    pub inner: SqliteStore,
    pub plan: Arc<Mutex<FaultPlan>>,
}

macro_rules! delegate {
    ($($name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {
        $(fn $name(&mut self, $($argument: $type),*) -> Result<$output> { self.inner.$name($($argument),*) })*
    };
}

impl Ledger for FaultInjectingStore {
    delegate! {
        get_source_state(source: &str) -> StoredSourceState;
        scan_manifest(source: &str, visit: &mut dyn FnMut(Row, Option<Token>)) -> ();
        get_manifest_entries(source: &str, ids: &[&str]) -> Vec<Option<ManifestEntry>>;
        get_external_ids(source: &str, rows: &[Row]) -> Vec<(Row, String)>;
        get_content_digests(source: &str, rows: &[Row]) -> Vec<(Row, Digest)>;
        get_acls(source: &str, rows: &[Row]) -> Vec<(Row, DocumentAcl)>;
        scan_for_verification(source: &str, from: Row, size: PageSize) -> Vec<VerificationRow>;
        scan_failures(source: &str, visit: &mut dyn FnMut(RecordedFailure)) -> ();
        list_cached_extraction_results(source: &str) -> Vec<CachedExtractionResult>;
        list_pending_hints(source: &str, limit: usize) -> Vec<StoredHint>;
        scan_connector_state(source: &str, key_prefix: &str, visit: &mut dyn FnMut(&str, &str)) -> ();
    }

    fn apply_commit(&mut self, source: &str, commit: &Commit) -> Result<()> {
        let mut plan = self.plan.lock();
        plan.attempts.push(commit.expected_generation);
        let disconnected = Err(StoreError::Disconnected("reset".to_owned()));
        match plan.faults.pop_front().unwrap_or(Fault::None) {
            Fault::None => self.inner.apply_commit(source, commit),
            Fault::Reject => Err(StoreError::DiskFull),
            Fault::LoseRequest => disconnected,
            Fault::LoseAcknowledgement => self.inner.apply_commit(source, commit).and(disconnected),
            Fault::ConcurrentCommit => {
                let state = self.inner.get_source_state(source)?.state.unwrap();
                let concurrent_commit =
                    Commit { expected_generation: commit.expected_generation, state, ..Commit::default() };
                self.inner.apply_commit(source, &concurrent_commit).and(disconnected)
            }
        }
    }
}

impl Store for FaultInjectingStore {
    delegate! {
        try_lock_source(source: &str) -> bool;
        unlock_source(source: &str) -> ();
        list_sources() -> Vec<SourceSummary>;
        get_document(source: &str, id: &str) -> Option<StoredDocument>;
        get_deletion(source: &str, id: &str) -> Option<Deletion>;
        list_documents(source: &str, after: &str, bodies: bool, size: PageSize) -> Vec<StoredDocument>;
        list_orphan_ids(source: &str) -> Vec<String>;
        put_hints(source: &str, hints: &[(String, String)]) -> ();
        count_pending_hints(source: &str) -> u64;
        remove_source(source: &str, at: Timestamp) -> ();
        purge_source(source: &str) -> ();
        get_feed_bounds(source: &str) -> FeedBounds;
        has_feed_commit(source: &str, commit: FeedCommit) -> bool;
    }

    // Short pages put boundaries inside every generation of the change feed.
    fn list_changed(
        &mut self,
        source: &str,
        after: (u64, Row),
        until: u64,
        size: PageSize,
    ) -> Result<Vec<StoredDocument>> {
        self.inner.list_changed(source, after, until, PageSize { max_rows: 2, ..size })
    }

    fn list_deleted(
        &mut self,
        source: &str,
        after: (u64, &str),
        until: u64,
        size: PageSize,
    ) -> Result<Vec<Deletion>> {
        self.inner.list_deleted(source, after, until, PageSize { max_rows: 2, ..size })
    }
}
