//! Replays every applied commit and checks the invariants against the provider's history.

use std::collections::BTreeMap;

use serde::Deserialize;
use truesync::store::{Commit, Ledger, PageSize, Row, Store};

use crate::{faulty_store::CommitChecker, history::*, state::SimulationState};

pub type ProviderState = SimulationState<History, Oracle>;

pub struct Oracle {
    /// The state that results from all commits so far.
    pub mirrored: [Option<Version>; ID_COUNT],
    rows: BTreeMap<Row, usize>,
    generation: u64,
    failed_ids: IdSet,
    /// How many document, deletion and failure rows have been written.
    pub rows_written: usize,
    /// The oldest tick that this run can have observed: its start, or the start of the listing that it resumes.
    pub oldest_observed_tick: usize,
    /// For each id, the tick up to which the provider omitted its changes.
    pub omitted_until: [usize; ID_COUNT],
    /// Whether the provider omitted a change without reporting it. Only the daily snapshot repairs that.
    pub has_silent_omission: bool,
    /// The readers of each document, as last reported to this run.
    pub reported_readers: [Option<Readers>; ID_COUNT],
    pub run: RunProperties,
    held_count: u64,
    /// Whether an incremental run listed everything and deferred its deletes to the required snapshot.
    keeps_absent: bool,
}

/// The properties of the current run that determine which deletes are allowed.
#[derive(Default)]
pub struct RunProperties {
    pub is_approved: bool,
    pub is_incremental: bool,
    pub has_listed_all: bool,
    pub tombstoned_ids: IdSet,
    /// The number of documents deleted without a tombstone, excluding renames.
    pub deleted_count: usize,
}

#[derive(Debug, Deserialize)]
struct SavedState {
    position: Position,
    full_sync_required: bool,
    held_delete_count: u64,
}

#[derive(Debug, Deserialize)]
struct Position {
    generation: u64,
    cursor: Option<String>,
}

impl Default for Oracle {
    fn default() -> Self {
        Self {
            mirrored: [None; ID_COUNT],
            rows: BTreeMap::new(),
            generation: 0,
            failed_ids: 0,
            rows_written: 0,
            oldest_observed_tick: 0,
            omitted_until: [0; ID_COUNT],
            has_silent_omission: false,
            reported_readers: [None; ID_COUNT],
            run: RunProperties::default(),
            held_count: 0,
            keeps_absent: false,
        }
    }
}

impl Oracle {
    pub fn get_stored_ids(&self) -> IdSet {
        make_id_set((0..ID_COUNT).filter(|id| self.mirrored[*id].is_some()))
    }
}

impl CommitChecker for ProviderState {
    fn check_commit(&mut self, commit: &Commit) {
        let saved_state: SavedState = serde_json::from_str(&commit.state).unwrap();
        self.trace.log(format_args!("  commit {saved_state:?}"));
        self.oracle.generation += 1;
        assert_eq!(commit.generation(), self.oracle.generation, "the generation went back or skipped");
        assert_eq!(saved_state.position.generation, self.oracle.generation, "a commit was applied twice");
        self.check_guard(commit);
        let Oracle { run, held_count, keeps_absent, .. } = &mut self.oracle;
        *held_count = saved_state.held_delete_count;
        *keeps_absent =
            saved_state.full_sync_required && (*keeps_absent || (run.is_incremental && run.has_listed_all));
        self.replay_rows(commit);
        if let Some(cursor) = &saved_state.position.cursor {
            self.check_cursor(cursor.parse().unwrap(), saved_state.full_sync_required);
        }
    }
}

impl ProviderState {
    pub fn record_omitted(&mut self, ids: IdSet) {
        for id in iterate_ids(ids) {
            self.oracle.omitted_until[id] = self.history.current_tick();
        }
    }

    /// Whether the stored body of `id` has ever been under another id.
    pub fn could_be_renamed(&self, id: usize) -> bool {
        let get_body = |version: Option<Version>| version.map(|version| version.body);
        let stored_body = get_body(self.oracle.mirrored[id]);
        self.history.changes.iter().any(|(other, version)| *other != id && get_body(*version) == stored_body)
    }

    /// Without a snapshot or approval, a run applies no held delete and at most 10 deletes without a tombstone.
    fn check_guard(&mut self, commit: &Commit) {
        let RunProperties { is_approved, is_incremental, has_listed_all, tombstoned_ids, .. } =
            self.oracle.run;
        for id in commit.deletes.iter().map(|delete| parse_id(&delete.external_id)) {
            if tombstoned_ids >> id & 1 == 1 || self.oracle.mirrored[id].is_none() {
                continue;
            }
            assert!(!(is_incremental && has_listed_all), "an incremental run deleted {id} for absence");
            if !is_approved && !has_listed_all {
                assert_eq!(self.oracle.held_count, 0, "{id} was deleted while deletes were held");
                self.oracle.run.deleted_count += usize::from(!self.could_be_renamed(id));
                assert!(
                    self.oracle.run.deleted_count <= 10,
                    "fetches deleted many documents without approval"
                );
            }
        }
    }

    fn replay_rows(&mut self, commit: &Commit) {
        let Self { oracle, history, trace, .. } = self;
        for write in &commit.writes {
            let (id, version) =
                (parse_id(write.document.external_id()), Version::from_document(&write.document));
            trace.log(format_args!("    write {id} {version:?}"));
            assert!(
                history
                    .list_versions_since(id, oracle.oldest_observed_tick)
                    .flatten()
                    .any(|actual| version.is_safe_copy_of(actual)),
                "{id} was written with an unknown body or extra readers"
            );
            oracle.mirrored[id] = Some(version);
            oracle.rows.insert(write.row, id);
            oracle.failed_ids &= !(1 << id);
        }
        for (row, acl) in &commit.restrictions {
            let (id, readers) = (oracle.rows[row], get_readers(acl));
            trace.log(format_args!("    restrict {id} to {readers}"));
            let stored = oracle.mirrored[id].as_mut().unwrap();
            assert_eq!(readers & !stored.readers, NOBODY, "access to the old body of {id} widened");
            stored.readers = readers;
        }
        for delete in &commit.deletes {
            let id = parse_id(&delete.external_id);
            trace.log(format_args!("    delete {id}: {}", delete.reason));
            let was_absent =
                history.list_versions_since(id, oracle.oldest_observed_tick).any(|version| version.is_none());
            assert!(was_absent, "{id} was deleted while it was live");
            oracle.mirrored[id] = None;
        }
        for failure in &commit.failures {
            trace.log(format_args!("    failure {}: {}", failure.subject, failure.reason));
            oracle.failed_ids |= make_id_set((0..ID_COUNT).find(|id| format_id(*id) == failure.subject));
        }
        oracle.rows_written +=
            commit.writes.len() + commit.restrictions.len() + commit.deletes.len() + commit.failures.len();
    }

    /// Each document is at least as new as the cursor, or has failed and will be tried again.
    fn check_cursor(&mut self, cursor: usize, full_sync_required: bool) {
        let Self { oracle, history, store, .. } = self;
        for (id, stored) in oracle.mirrored.into_iter().enumerate() {
            let matches = |actual: Option<Version>| match (stored, actual) {
                (Some(stored), Some(actual)) => stored.is_safe_copy_of(actual),
                (Some(_), None) => oracle.keeps_absent,
                _ => stored == actual,
            };
            let mut is_recorded = || {
                store
                    .list_failures(SOURCE_NAME)
                    .unwrap()
                    .iter()
                    .any(|old| old.failure.subject == format_id(id))
            };
            assert!(
                matches(history.current[id])
                    || history.list_versions_since(id, cursor).any(matches)
                    || history.get_last_change_tick(id, cursor) <= oracle.omitted_until[id]
                    || (oracle.failed_ids >> id & 1 == 1 && (full_sync_required || is_recorded())),
                "the cursor {cursor} is ahead of {id}"
            );
        }
    }

    /// After a run without store errors, no document is readable by a user whose access was reported as revoked.
    pub fn check_access(&self) {
        for id in 0..ID_COUNT {
            if let (Some(stored), Some(reported_readers)) =
                (self.oracle.mirrored[id], self.oracle.reported_readers[id])
            {
                assert_eq!(
                    stored.readers & !reported_readers,
                    NOBODY,
                    "{id} is readable by users whose access was revoked"
                );
            }
        }
    }

    pub fn check_converged(&mut self) {
        let mut stored = [None; ID_COUNT];
        for document in self.store.list_documents(SOURCE_NAME, "", true, PageSize::default()).unwrap() {
            let document = document.into_document().unwrap();
            stored[parse_id(document.external_id())] = Some(Version::from_document(&document));
        }
        for (id, stored) in stored.into_iter().enumerate() {
            assert_eq!(stored, self.oracle.mirrored[id], "the store differs from its commits at {id}");
            assert_eq!(stored, self.history.current[id], "the mirror differs from the provider at {id}");
        }
        assert_eq!(self.store.get_source_state(SOURCE_NAME).unwrap().generation, self.oracle.generation);
        assert_eq!(self.store.list_failures(SOURCE_NAME).unwrap(), [], "failures remain after convergence");
        assert_eq!(
            self.store.list_pending_hints(SOURCE_NAME, 1).unwrap(),
            [],
            "hints are pending after convergence"
        );
    }
}
