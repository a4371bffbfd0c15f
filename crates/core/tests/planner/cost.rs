//! The cost of planning is linear in the page size. The tests count calls to a mock manifest.

use std::cell::{Cell, RefCell};

use truesync_core::{
    SyncMode::*,
    rules::{Decision, Manifest, UpsertAction, plan_page},
    *,
};

use crate::support::*;

const ROW_COUNT: u64 = 1000;
/// The row that has no stored fingerprint.
const UNHASHED_ROW: u64 = 2;

/// Row `n` has the external id `n`, and the seen set is empty.
#[derive(Default)]
struct CountingManifest {
    lookups: RefCell<Vec<String>>,
    scan_count: Cell<u32>,
}

impl Manifest for CountingManifest {
    type Key = u64;

    fn find(&self, external_id: &str) -> Option<(u64, Option<Fingerprint>)> {
        self.lookups.borrow_mut().push(external_id.to_owned());
        let row = external_id.parse().ok()?;
        Some((row, (row != UNHASHED_ROW).then(|| make_document(external_id).fingerprint())))
    }

    fn contains(&self, row: &u64) -> bool {
        self.lookups.borrow_mut().push(row.to_string());
        *row < ROW_COUNT
    }

    fn count(&self) -> u64 {
        ROW_COUNT
    }

    fn unseen(&self) -> Vec<u64> {
        self.scan_count.set(self.scan_count.get() + 1);
        (0..ROW_COUNT).collect()
    }
}

/// Plans one page and asserts that exactly its ids are looked up, once each. Also returns the scan count.
fn plan_and_count_scans(
    position: &Position,
    mode: SyncMode,
    snapshot_complete: bool,
) -> (Decision<u64>, u32) {
    let manifest = CountingManifest::default();
    let page = PollPage {
        upserts: vec![
            make_document("0"),
            make_builder("1").revision("2").build().unwrap(),
            make_document("2"),
            make_document("new"),
        ],
        tombstones: vec![make_tombstone("3"), make_tombstone("missing")],
        unchanged: vec![4],
        snapshot_complete,
        ..PollPage::default()
    };
    let decision = plan_page(position, &manifest, &page, make_run(mode)).unwrap();
    let mut lookups = manifest.lookups.into_inner();
    lookups.sort_unstable();
    assert_eq!(lookups, ["0", "1", "2", "3", "4", "missing", "new"]);
    (decision, manifest.scan_count.get())
}

#[test]
fn a_page_that_does_not_reconcile_looks_up_its_own_ids_and_never_scans() {
    for (mode, snapshot_complete) in
        [(Full, false), (Incremental, false), (Incremental, true), (Stream, false), (Stream, true)]
    {
        let open_state = make_open_run(if mode == Incremental { Incremental } else { Full });
        for position in [&Position::default(), open_state.position()] {
            assert_eq!(
                plan_and_count_scans(position, mode, snapshot_complete).1,
                0,
                "{mode}, complete: {snapshot_complete}"
            );
        }
    }
}

#[test]
fn the_reconciling_page_scans_once() {
    let (decision, scan_count) = plan_and_count_scans(&Position::default(), Full, true);
    assert_eq!(scan_count, 1);
    assert_eq!(decision.absent, (5..ROW_COUNT).collect::<Vec<_>>());
}

#[test]
fn a_decision_identifies_entries_by_manifest_key() {
    let (decision, _) = plan_and_count_scans(&Position::default(), Incremental, true);
    assert_eq!(
        decision.upsert_actions,
        [
            UpsertAction::Unchanged(0),
            UpsertAction::Updated(1),
            UpsertAction::Updated(UNHASHED_ROW),
            UpsertAction::Added
        ]
    );
    assert_eq!(decision.tombstoned, [Some(3), None]);
}
