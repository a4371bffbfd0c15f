//! Helpers that build pages and inspect plans.

use truesync_core::*;

pub const SOURCE_ID: &str = "wiki";
pub const SCOPE: &str = "scope";
pub const MODES: [SyncMode; 3] = [SyncMode::Full, SyncMode::Incremental, SyncMode::Stream];
pub const EMPTY: [&str; 0] = [];

pub fn make_run(mode: SyncMode) -> Run<'static> {
    Run { source_id: SOURCE_ID, mode, configuration_fingerprint: SCOPE }
}

pub fn make_builder(id: &str) -> DocumentBuilder {
    KnowledgeDocument::builder(SOURCE_ID, id).body("text").revision("1")
}

pub fn make_document(id: &str) -> KnowledgeDocument {
    make_builder(id).build().unwrap()
}

pub fn make_tombstone(id: &str) -> Tombstone {
    Tombstone::new(SOURCE_ID, id).unwrap()
}

/// A non-terminal page that upserts revision 1 of each of `ids`.
pub fn make_page(ids: &[&str]) -> PollPage {
    PollPage { upserts: ids.iter().map(|id| make_document(id)).collect(), ..PollPage::default() }
}

pub trait PageExt {
    fn with_upsert(self, document: DocumentBuilder) -> Self;
    fn with_tombstones(self, ids: &[&str]) -> Self;
    fn with_unchanged(self, ids: &[&str]) -> Self;
    fn with_cursor_and_checkpoint(self, cursor: &str, checkpoint: &str) -> Self;
    fn into_terminal(self) -> Self;
}

impl PageExt for PollPage {
    fn with_upsert(mut self, document: DocumentBuilder) -> Self {
        self.upserts.push(document.build().unwrap());
        self
    }

    fn with_tombstones(self, ids: &[&str]) -> Self {
        Self { tombstones: ids.iter().map(|id| make_tombstone(id)).collect(), ..self }
    }

    fn with_unchanged(self, ids: &[&str]) -> Self {
        Self { unchanged: ids.iter().map(|id| id.to_string()).collect(), ..self }
    }

    fn with_cursor_and_checkpoint(self, cursor: &str, checkpoint: &str) -> Self {
        Self { next_cursor: Some(cursor.into()), next_checkpoint: Some(checkpoint.into()), ..self }
    }

    fn into_terminal(self) -> Self {
        Self { snapshot_complete: true, ..self }
    }
}

pub fn make_plan(state: &SyncState, mode: SyncMode, page: PollPage) -> SyncPlan {
    plan_sync(state, &page, make_run(mode)).unwrap()
}

/// The state after one snapshot of `ids`: generation 1, cursor `c1`, no run open.
pub fn make_state(ids: &[&str]) -> SyncState {
    make_plan(
        &SyncState::default(),
        SyncMode::Full,
        make_page(ids).with_cursor_and_checkpoint("c1", "unused").into_terminal(),
    )
    .state
}

/// Entries `a`, `b` and `c`, and an open run that has listed `a`: generation 2, cursor `c1`, checkpoint `k1`.
pub fn make_open_run(mode: SyncMode) -> SyncState {
    make_plan(
        &make_state(&["a", "b", "c"]),
        mode,
        make_page(&["a"]).with_cursor_and_checkpoint("unused", "k1"),
    )
    .state
}

pub fn make_ids(count: usize) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}

pub fn as_strs(ids: &[String]) -> Vec<&str> {
    ids.iter().map(String::as_str).collect()
}

pub fn get_upserted_ids(plan: &SyncPlan) -> Vec<&str> {
    plan.upserts.iter().map(KnowledgeDocument::external_id).collect()
}

pub fn get_deleted_ids(plan: &SyncPlan) -> Vec<&str> {
    plan.deletes.iter().map(|tombstone| tombstone.external_id.as_str()).collect()
}

pub fn get_manifest_ids(state: &SyncState) -> Vec<&str> {
    let mut ids: Vec<_> = state.manifest().map(|entry| entry.external_id.as_str()).collect();
    ids.sort_unstable();
    ids
}

pub fn get_seen_ids(state: &SyncState) -> Vec<String> {
    let mut ids: Vec<_> = state.full_seen().collect();
    ids.sort_unstable();
    ids
}

/// The fields of `Position` that record the progress of a sync.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Progress<'a> {
    pub cursor: Option<&'a str>,
    pub checkpoint: Option<&'a str>,
    pub active_mode: Option<SyncMode>,
}

pub fn get_progress(state: &SyncState) -> Progress<'_> {
    let Position { cursor, checkpoint, active_mode, .. } = state.position();
    Progress { cursor: cursor.as_deref(), checkpoint: checkpoint.as_deref(), active_mode: *active_mode }
}
