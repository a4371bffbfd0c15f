use std::{borrow::Borrow, sync::Arc};

use foldhash::HashSet;

use crate::{
    KnowledgeDocument, ManifestEntry, PlanError, PollPage, Run, SyncState, Tombstone, Warning, document_id,
    rules::{UpsertAction, plan_page},
};

/// The writes for one page, and the state to save with them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyncPlan {
    /// New and changed documents, in page order.
    pub upserts: Vec<KnowledgeDocument>,
    /// Documents to delete, ordered by document id.
    pub deletes: Vec<Tombstone>,
    /// The document ids that need no write.
    pub unchanged: Vec<String>,
    /// The state to commit with these changes.
    pub state: SyncState,
    /// The generation that the storage must have when the plan is applied.
    pub expected_generation: u64,
    /// Whether the page ended its run.
    pub snapshot_complete: bool,
    /// Conditions to review before committing.
    pub warnings: Vec<Warning>,
}

/// Plans one page. `state` is not modified.
///
/// A terminal full page with no open run is a complete snapshot, unless it is a replay; see [retrying](crate#retrying).
pub fn plan_sync(state: &SyncState, page: &PollPage, run: Run) -> Result<SyncPlan, PlanError> {
    let mut distinct_ids = HashSet::default();
    let mut unchanged_keys = Vec::new();
    for id in &page.unchanged {
        if distinct_ids.insert(id) {
            unchanged_keys.push(Arc::from(id.as_str()));
        }
    }
    let keyed_page = PollPage {
        upserts: page.upserts.clone(),
        tombstones: page.tombstones.clone(),
        unchanged: unchanged_keys,
        next_cursor: page.next_cursor.clone(),
        next_checkpoint: page.next_checkpoint.clone(),
        snapshot_complete: page.snapshot_complete,
    };
    let decision = plan_page(&state.position, state, &keyed_page, run)?;

    // Every id in the plan uses the state's `source_id`, which may differ from `run.source_id` in whitespace.
    let source_id = decision.position.source_id.clone();
    let mut next_state =
        SyncState { position: decision.position, terminal_page: decision.terminal_page, ..state.clone() };
    let mut seen_keys = Vec::with_capacity(keyed_page.upserts.len());
    let (mut upserts, mut unchanged) = (Vec::new(), Vec::new());
    for (document, action) in keyed_page.upserts.into_iter().zip(decision.upsert_actions) {
        let document = document.with_source_id(&source_id);
        let key = match action {
            UpsertAction::Unchanged(key) => {
                unchanged.push(document.document_id());
                seen_keys.push(key);
                continue;
            }
            UpsertAction::Updated(key) => key,
            UpsertAction::Added => Arc::from(document.external_id()),
        };
        let entry = ManifestEntry {
            external_id: document.external_id().to_owned(),
            fingerprint: document.fingerprint().to_string(),
            revision: document.revision().to_owned(),
        };
        next_state.entries.insert(key.clone(), Arc::new(entry));
        seen_keys.push(key);
        upserts.push(document);
    }
    unchanged.extend(keyed_page.unchanged.iter().map(|id| document_id(&source_id, id)));

    if next_state.position.in_snapshot() {
        next_state.seen.push_back(seen_keys.into_iter().chain(keyed_page.unchanged).collect());
    } else {
        next_state.seen.clear();
    }
    for key in decision.tombstoned.iter().flatten().chain(&decision.absent) {
        next_state.entries.remove(key);
    }
    let mut deletes = keyed_page.tombstones;
    for tombstone in &mut deletes {
        tombstone.source_id.clone_from(&source_id);
    }
    deletes.extend(decision.absent.iter().map(|external_id| Tombstone {
        source_id: source_id.clone(),
        external_id: external_id.to_string(),
        reason: Tombstone::ABSENT.to_owned(),
    }));
    deletes.sort_by_cached_key(Tombstone::document_id);

    Ok(SyncPlan {
        upserts,
        deletes,
        unchanged,
        state: next_state,
        expected_generation: state.position.generation,
        snapshot_complete: decision.terminal,
        warnings: decision.warnings,
    })
}

/// Passes the state from each page of a run to the next, for callers that cannot provide an iterator.
#[derive(Clone, Debug)]
pub struct SyncStream {
    state: SyncState,
    has_started: bool,
    has_ended: bool,
}

impl SyncStream {
    /// A run that starts or resumes at `state`.
    pub fn new(state: SyncState) -> Self {
        Self { state, has_started: false, has_ended: false }
    }

    /// Plans the next page.
    pub fn plan(&mut self, page: &PollPage, run: Run) -> Result<SyncPlan, PlanError> {
        if self.has_ended {
            return Err(PlanError::PageAfterTerminal);
        }
        let plan = plan_sync(&self.state, page, run)?;
        *self = Self { state: plan.state.clone(), has_started: true, has_ended: plan.snapshot_complete };
        Ok(plan)
    }

    /// Call after the last page. Returns [`PlanError::NoPages`] if no page was planned.
    pub fn finish(self) -> Result<(), PlanError> {
        if self.has_started { Ok(()) } else { Err(PlanError::NoPages) }
    }
}

/// Plans `pages` lazily, each against the state of the previous plan. The iterator ends after an error.
pub fn stream_sync(
    pages: impl IntoIterator<Item: Borrow<PollPage>>,
    state: SyncState,
    run: Run,
) -> impl Iterator<Item = Result<SyncPlan, PlanError>> {
    let mut pages = pages.into_iter();
    let mut active_stream = Some(SyncStream::new(state));
    std::iter::from_fn(move || {
        let mut stream = active_stream.take()?;
        let Some(page) = pages.next() else { return stream.finish().err().map(Err) };
        let plan = stream.plan(page.borrow(), run);
        if plan.is_ok() {
            active_stream = Some(stream);
        }
        Some(plan)
    })
}
