//! A store that loses requests and acknowledgements, and simulates a process crash at any call.

use truesync::{DocumentAcl, Timestamp, planner::Digest, store::*};

use crate::state::{Fault, SharedState, SimulationState};

pub trait CommitChecker {
    /// Panics if the applied `commit` violates an invariant.
    fn check_commit(&mut self, commit: &Commit);
}

pub struct FaultyStore<H, O> {
    state: SharedState<H, O>,
    /// Runs once, at a [`Fault::Takeover`].
    second_writer: Option<Box<dyn FnOnce() + Send>>,
}

impl<H, O> FaultyStore<H, O> {
    pub fn new(state: &SharedState<H, O>) -> Self {
        Self { state: state.clone(), second_writer: None }
    }

    pub fn with_second_writer(self, run: impl FnOnce() + Send + 'static) -> Self {
        Self { second_writer: Some(Box::new(run)), ..self }
    }
}

fn fail_disconnected<T>() -> Result<T> {
    Err(StoreError::Disconnected("reset".to_owned()))
}

impl<H, O> SimulationState<H, O> {
    fn check_alive(&mut self) -> Result<()> {
        self.has_crashed = self.has_crashed || self.should_inject(Fault::Crash);
        if self.has_crashed { fail_disconnected() } else { Ok(()) }
    }
}

macro_rules! delegate_if_alive {
    ($($name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {
        $(fn $name(&mut self, $($argument: $type),*) -> Result<$output> {
            let mut state = self.state.lock();
            state.check_alive()?;
            state.store.$name($($argument),*)
        })*
    };
}

impl<H: Send, O: Send> Ledger for FaultyStore<H, O>
where
    SimulationState<H, O>: CommitChecker,
{
    delegate_if_alive! {
        get_source_state(source: &str) -> StoredSourceState;
        scan_manifest(source: &str, visit: &mut dyn FnMut(Row, Option<Token>)) -> ();
        get_manifest_entries(source: &str, ids: &[&str]) -> Vec<Option<ManifestEntry>>;
        get_external_ids(source: &str, rows: &[Row]) -> Vec<(Row, String)>;
        get_content_digests(source: &str, rows: &[Row]) -> Vec<(Row, Digest)>;
        get_acls(source: &str, rows: &[Row]) -> Vec<(Row, DocumentAcl)>;
        scan_for_verification(source: &str, from: Row, size: PageSize) -> Vec<VerificationRow>;
        scan_failures(source: &str, visit: &mut dyn FnMut(RecordedFailure)) -> ();
        list_cached_extraction_results(source: &str) -> Vec<truesync::store::CachedExtractionResult>;
        list_pending_hints(source: &str, limit: usize) -> Vec<StoredHint>;
        scan_connector_state(source: &str, key_prefix: &str, visit: &mut dyn FnMut(&str, &str)) -> ();
    }

    fn apply_commit(&mut self, source: &str, commit: &Commit) -> Result<()> {
        if self.second_writer.is_some()
            && self.state.lock().should_inject(Fault::Takeover)
            && let Some(run) = self.second_writer.take()
        {
            run();
        }
        let state = &mut *self.state.lock();
        state.check_alive()?;
        if state.should_inject(Fault::LoseRequest) {
            return fail_disconnected();
        }
        state.store.apply_commit(source, commit)?;
        state.check_commit(commit);
        state.check_alive()?;
        if state.should_inject(Fault::LoseAcknowledgement) { fail_disconnected() } else { Ok(()) }
    }
}

impl<H: Send, O: Send> Store for FaultyStore<H, O>
where
    SimulationState<H, O>: CommitChecker,
{
    delegate_if_alive! {
        try_lock_source(source: &str) -> bool;
        unlock_source(source: &str) -> ();
        list_sources() -> Vec<SourceSummary>;
        get_document(source: &str, id: &str) -> Option<StoredDocument>;
        get_deletion(source: &str, id: &str) -> Option<Deletion>;
        list_documents(source: &str, after: &str, bodies: bool, size: PageSize) -> Vec<StoredDocument>;
        list_changed(source: &str, after: (u64, Row), until: u64, size: PageSize) -> Vec<StoredDocument>;
        list_deleted(source: &str, after: (u64, &str), until: u64, size: PageSize) -> Vec<Deletion>;
        list_orphan_ids(source: &str) -> Vec<String>;
        put_hints(source: &str, hints: &[(String, String)]) -> ();
        count_pending_hints(source: &str) -> u64;
        remove_source(source: &str, at: Timestamp) -> ();
        purge_source(source: &str) -> ();
        get_feed_bounds(source: &str) -> FeedBounds;
        has_feed_commit(source: &str, commit: FeedCommit) -> bool;
    }
}
