//! The conditions for each warning.

use truesync_core::{SyncMode::*, *};

use crate::support::*;

/// Plans a snapshot that omits `absent_count` of `stored_count` documents.
fn plan_with_absent(absent_count: usize, stored_count: usize) -> SyncPlan {
    let ids = make_ids(stored_count);
    let ids = as_strs(&ids);
    make_plan(&make_state(&ids), Full, make_page(&ids[absent_count..]).into_terminal())
}

fn make_mass_deletion_warnings(absent: u64, of: u64) -> [Warning; 1] {
    [Warning::MassDeletion { absent, of }]
}

#[test]
fn a_non_terminal_page_warns_that_the_cursor_is_not_advanced() {
    for mode in [Full, Incremental] {
        assert_eq!(make_plan(&make_state(&["a"]), mode, make_page(&["a"])).warnings, [Warning::CursorHeld]);
        assert_eq!(make_plan(&make_state(&["a"]), mode, make_page(&["a"]).into_terminal()).warnings, []);
    }
}

#[test]
fn a_stream_page_has_no_cursor_warning() {
    assert_eq!(make_plan(&make_open_run(Full), Stream, make_page(&["a"])).warnings, []);
}

#[test]
fn a_mass_deletion_is_more_than_ten_documents() {
    assert_eq!(plan_with_absent(10, 12).warnings, []);
    assert_eq!(plan_with_absent(11, 12).warnings, make_mass_deletion_warnings(11, 12));
}

#[test]
fn a_mass_deletion_is_more_than_a_quarter() {
    assert_eq!(plan_with_absent(11, 44).warnings, []);
    assert_eq!(plan_with_absent(11, 43).warnings, make_mass_deletion_warnings(11, 43));
}

#[test]
fn an_empty_snapshot_warns_of_any_loss() {
    assert_eq!(plan_with_absent(1, 1).warnings, make_mass_deletion_warnings(1, 1));
    assert_eq!(plan_with_absent(0, 0).warnings, []);
    let tombstones_only = make_page(&[]).with_tombstones(&["a"]).into_terminal();
    assert_eq!(
        make_plan(&make_state(&["a", "b"]), Full, tombstones_only).warnings,
        make_mass_deletion_warnings(1, 2)
    );
}

#[test]
fn a_snapshot_that_listed_anything_on_any_page_is_not_empty() {
    assert_eq!(make_plan(&make_open_run(Full), Full, make_page(&[]).into_terminal()).warnings, []);
    for last_page in [make_page(&["new"]), make_page(&[]).with_unchanged(&["a"])] {
        assert_eq!(make_plan(&make_state(&["a", "b"]), Full, last_page.into_terminal()).warnings, []);
    }
}

#[test]
fn tombstones_do_not_count_towards_the_threshold() {
    let ids = make_ids(20);
    let ids = as_strs(&ids);
    let plan =
        make_plan(&make_state(&ids), Full, make_page(&ids[..1]).with_tombstones(&ids[2..]).into_terminal());
    assert_eq!((plan.deletes.len(), plan.warnings), (19, vec![]));
}

#[test]
fn a_warning_keeps_the_deletes_in_the_plan_and_includes_the_counts() {
    let plan = plan_with_absent(11, 12);
    assert_eq!(plan.deletes.len(), 11);
    assert!(plan.warnings[0].to_string().contains("11 of 12"));
}
