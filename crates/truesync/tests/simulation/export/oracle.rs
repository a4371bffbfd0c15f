//! The invariants of access, scope and the deletion guard, written without the engine's own functions.

use std::collections::{BTreeMap, BTreeSet};

use truesync::{
    KnowledgeDocument, Report,
    store::{Commit, Row},
};

use super::file::{EMPTY_BODY, Export, Record, get_directory};
use crate::{
    faulty_store::CommitChecker,
    history::{EVERYONE, NOBODY, Readers, get_readers, parse_id},
    state::SimulationState,
};

pub type ExportState = SimulationState<Export, ExportOracle>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoredRecord {
    pub body: usize,
    pub readers: Readers,
    pub has_own_acl: bool,
}

impl StoredRecord {
    pub fn from_document(document: &KnowledgeDocument) -> Self {
        Self {
            body: document.body().parse().unwrap_or(EMPTY_BODY),
            readers: get_readers(document.acl()),
            has_own_acl: document.revision().starts_with("own"),
        }
    }
}

/// A default ACL, and the minute in which a process loaded it.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub readers: Readers,
    pub loaded_minute: u64,
}

/// The arguments of one run.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunArguments {
    pub settings: Option<Settings>,
    pub approved_count: u64,
    pub accepts_scope: bool,
    pub is_incremental: bool,
}

#[derive(Default)]
pub struct ExportOracle {
    pub stored: BTreeMap<usize, StoredRecord>,
    rows: BTreeMap<Row, usize>,
    pub generation: u64,
    pub run: RunArguments,
    /// The most recently loaded settings that any commit was made with.
    pub settings: Option<Settings>,
    /// The highest count ever, even in the middle of a run.
    highest_count: usize,
    /// The minute and the document count of each successful run since the last approval.
    synced_counts: Vec<(u64, usize)>,
    /// The ids in the file, in order, if the last run fully synced it.
    synced_order: Option<Vec<usize>>,
    pub synced_scope: Option<usize>,
}

impl CommitChecker for ExportState {
    fn check_commit(&mut self, commit: &Commit) {
        let Self { oracle, history, trace, .. } = self;
        oracle.generation += 1;
        assert_eq!(commit.generation(), oracle.generation, "two writers committed on one generation");
        // A run that is refused for its scope records the refusal, and stores no settings that add readers.
        let state: serde_json::Value = serde_json::from_str(&commit.state).unwrap();
        let is_refused = !oracle.run.accepts_scope && state["scope"]["partition"] != history.scope;
        let is_stored =
            |settings: &Settings| !is_refused || settings.readers & !oracle.get_default_readers() == NOBODY;
        oracle.settings = oracle
            .settings
            .into_iter()
            .chain(oracle.run.settings.filter(is_stored))
            .max_by_key(|settings| settings.loaded_minute);
        oracle.synced_order = None;
        let records = history.list_records();
        let is_scope_rejected =
            !oracle.run.accepts_scope && oracle.synced_scope.is_some_and(|scope| scope != history.scope);
        if oracle.run.accepts_scope && oracle.synced_scope != Some(history.scope) {
            oracle.synced_scope = None;
        }
        for write in &commit.writes {
            let (id, new) =
                (parse_id(write.document.external_id()), StoredRecord::from_document(&write.document));
            trace.log(format_args!("    write {id} {new:?}"));
            let old = oracle.stored.insert(id, new);
            oracle.rows.insert(write.row, id);
            assert!(
                !is_scope_rejected || old.is_some_and(|old| old.body == new.body),
                "{id} came from a refused scope"
            );
            if !new.has_own_acl {
                assert_eq!(
                    new.readers & !oracle.get_default_readers(),
                    NOBODY,
                    "{id} was written with old settings"
                );
                let has_no_listed_acl =
                    !records.iter().any(|record| record.id == id && record.readers.is_some());
                assert!(
                    !(has_no_listed_acl && old.is_some_and(|old| old.has_own_acl)),
                    "{id} lost its own ACL"
                );
            }
        }
        for (row, acl) in &commit.restrictions {
            let (id, readers) = (oracle.rows[row], get_readers(acl));
            trace.log(format_args!("    restrict {id} to {readers}"));
            let old_readers = std::mem::replace(&mut oracle.stored.get_mut(&id).unwrap().readers, readers);
            assert_eq!(readers & !old_readers, NOBODY, "access to the old body of {id} widened");
        }
        oracle.highest_count = oracle.highest_count.max(oracle.stored.len());
        for id in commit.deletes.iter().map(|delete| parse_id(&delete.external_id)) {
            trace.log(format_args!("    delete {id}"));
            assert!(records.iter().all(|record| record.id != id), "{id} was deleted while it was listed");
            assert!(
                !history.has_invalid_line && !oracle.run.is_incremental && !is_scope_rejected,
                "{id} was deleted without a complete snapshot"
            );
            oracle.stored.remove(&id);
        }
    }
}

/// The oracle's state at the start of a run.
pub struct RunStart {
    stored: BTreeMap<usize, StoredRecord>,
    synced_order: Option<Vec<usize>>,
    highest_count: usize,
}

impl ExportOracle {
    pub fn get_default_readers(&self) -> Readers {
        self.settings.map_or(EVERYONE, |settings| settings.readers)
    }

    pub fn start_run(&mut self, arguments: RunArguments) -> RunStart {
        self.run = arguments;
        if arguments.approved_count > 0 {
            self.synced_counts.clear();
        }
        RunStart {
            stored: self.stored.clone(),
            synced_order: self.synced_order.clone(),
            highest_count: self.highest_count,
        }
    }

    /// Checks ACLs after a run that returned a report, even one with held deletes or failures.
    pub fn check_access(&self, records: &[Record]) {
        for (id, stored) in self.stored.iter().filter(|(_, stored)| !stored.has_own_acl) {
            assert_eq!(stored.readers & !self.get_default_readers(), NOBODY, "{id} still has old settings");
        }
        for (index, record) in records.iter().enumerate() {
            // In an incremental run a repeat is a later version, and not a duplicate.
            if self.run.is_incremental && records[index + 1..].iter().any(|later| later.id == record.id) {
                continue;
            }
            if let (Some(stored), Some(readers)) = (self.stored.get(&record.id), record.readers) {
                assert_eq!(stored.readers & !readers, NOBODY, "{record:?} is stored with extra readers");
            }
        }
    }

    /// Checks that a finished run applied no deletion that needs approval, and held none below the thresholds.
    pub fn check_guard(&mut self, start: &RunStart, export: &Export, report: &Report, minute: u64) {
        let records = export.list_records();
        if report.held > 0 && start.synced_order.is_some() {
            assert!(
                !Self::is_below_thresholds(start, &records),
                "a change below the thresholds was held: {:?}",
                report.held_reason
            );
        }
        if self.run.approved_count == 0 {
            self.check_applied_deletes(start, export, minute);
        }
        if !report.needs_attention() && !self.run.is_incremental {
            self.synced_counts.push((minute, self.count_non_empty()));
            self.synced_order = Some(records.iter().map(|record| record.id).collect());
        }
    }

    fn count_non_empty(&self) -> usize {
        self.stored.values().filter(|stored| stored.body != EMPTY_BODY).count()
    }

    fn is_below_thresholds(start: &RunStart, records: &[Record]) -> bool {
        let has_text = |record: &&Record| record.body != EMPTY_BODY;
        let ids: BTreeSet<_> = records.iter().filter(has_text).map(|record| record.id).collect();
        let new_records: Vec<_> =
            records.iter().filter(|record| !start.stored.contains_key(&record.id)).collect();
        let has_moved = |body| body != EMPTY_BODY && new_records.iter().any(|record| record.body == body);
        let removed_count =
            start.stored.iter().filter(|(id, old)| !ids.contains(id) && !has_moved(old.body)).count();
        let is_turnover = removed_count * 4 <= start.stored.len() && ids.len() >= start.stored.len();
        let has_every_directory =
            start.stored.keys().all(|old| ids.iter().any(|id| get_directory(*id) == get_directory(*old)));
        let has_duplicates = ids.len() < records.iter().filter(has_text).count();
        let is_small_or_turnover = removed_count <= 10 || (is_turnover && has_every_directory);
        !has_duplicates && is_small_or_turnover && ids.len() * 4 >= start.highest_count * 3
    }

    fn check_applied_deletes(&self, start: &RunStart, export: &Export, minute: u64) {
        let is_removed = |(id, old): &(&usize, &StoredRecord)| {
            old.body != EMPTY_BODY
                && self.stored.get(id).is_none_or(|new| new.body == EMPTY_BODY)
                && self.stored.values().all(|other| other.body != old.body)
        };
        // A move that was interrupted leaves one body under two ids, and that counts once.
        let ids_by_body: BTreeMap<_, _> =
            start.stored.iter().filter(is_removed).map(|(id, old)| (old.body, *id)).collect();
        let removed_ids: BTreeSet<_> = ids_by_body.into_values().collect();
        assert!(removed_ids.is_empty() || !self.stored.is_empty(), "an empty listing was applied");
        if removed_ids.len() <= 10 {
            return;
        }
        assert!(
            removed_ids.len() * 4 <= start.stored.len(),
            "one run removed more than 25% of the documents"
        );
        let recent_counts = self.synced_counts.iter().filter(|(run_minute, _)| minute - run_minute < 23 * 60);
        let peak_count = recent_counts.map(|(_, count)| *count).max().unwrap_or(0);
        assert!(self.stored.len() * 4 >= peak_count * 3, "the document count fell below 75% of {peak_count}");
        for directory in removed_ids.iter().map(|id| get_directory(*id)).filter(|_| export.has_directories) {
            let is_inside = |id: &&usize| get_directory(**id) == directory;
            let is_emptied = removed_ids.iter().filter(is_inside).count() > 10
                && !self.stored.keys().any(|id| is_inside(&id));
            assert!(!is_emptied, "the empty directory {directory} was applied");
        }
        if let Some(old_order) = &start.synced_order {
            let new_order: Vec<_> = export.list_records().iter().map(|record| record.id).collect();
            let is_truncated = old_order.starts_with(&new_order)
                && old_order.len() - new_order.len() == removed_ids.len()
                && old_order[new_order.len()..].iter().all(|id| removed_ids.contains(id));
            assert!(!is_truncated, "a truncated export was applied");
        }
    }
}
