//! What each mode deletes, and what it does to the cursor and the checkpoint.

use truesync_core::SyncMode::*;

use crate::support::*;

#[test]
fn a_non_terminal_page_keeps_the_cursor_stores_the_checkpoint_and_infers_no_delete() {
    for mode in [Full, Incremental] {
        let plan = make_plan(
            &make_state(&["a", "b"]),
            mode,
            make_page(&["a"]).with_cursor_and_checkpoint("c2", "k2"),
        );
        assert_eq!(
            get_progress(&plan.state),
            Progress { cursor: Some("c1"), checkpoint: Some("k2"), active_mode: Some(mode) }
        );
        assert_eq!(get_deleted_ids(&plan), EMPTY);
        assert!(!plan.snapshot_complete);
    }
}

#[test]
fn a_terminal_page_advances_the_cursor_clears_the_checkpoint_and_closes_the_run() {
    for mode in [Full, Incremental] {
        let plan = make_plan(
            &make_open_run(mode),
            mode,
            make_page(&["b"]).with_cursor_and_checkpoint("c2", "k2").into_terminal(),
        );
        assert_eq!(get_progress(&plan.state), Progress { cursor: Some("c2"), ..Progress::default() });
        assert_eq!(get_seen_ids(&plan.state), EMPTY);
        assert!(plan.snapshot_complete);
    }
}

#[test]
fn a_terminal_page_without_a_cursor_clears_the_stored_cursor() {
    for mode in [Full, Incremental] {
        assert_eq!(
            get_progress(&make_plan(&make_open_run(mode), mode, make_page(&[]).into_terminal()).state),
            Progress::default()
        );
    }
}

#[test]
fn a_full_run_deletes_unlisted_documents() {
    let second_state = make_plan(&make_open_run(Full), Full, make_page(&["new"])).state;
    assert_eq!(get_seen_ids(&second_state), ["wiki/a", "wiki/new"]);
    let last_plan = make_plan(&second_state, Full, make_page(&["b"]).into_terminal());
    assert_eq!(get_deleted_ids(&last_plan), ["c"]);
    assert_eq!(get_manifest_ids(&last_plan.state), ["a", "b", "new"]);
}

#[test]
fn a_document_seen_and_then_tombstoned_does_not_hide_an_absent_one() {
    // If `a` stayed in the seen set, the set would be as large as the manifest although `c` is absent.
    let state = make_plan(&make_open_run(Full), Full, make_page(&["b"]).with_tombstones(&["a"])).state;
    assert_eq!(get_seen_ids(&state), ["wiki/b"]);
    assert_eq!(get_deleted_ids(&make_plan(&state, Full, make_page(&[]).into_terminal())), ["c"]);
}

#[test]
fn a_terminal_full_page_with_no_run_open_is_a_complete_snapshot() {
    let last_page = make_page(&["b", "c"]).into_terminal();
    let first_plan = make_plan(&make_open_run(Full), Full, last_page);
    assert_eq!(get_deleted_ids(&first_plan), EMPTY);
    assert_eq!(
        get_deleted_ids(&make_plan(&first_plan.state, Full, make_page(&["a", "b"]).into_terminal())),
        ["c"]
    );
}

#[test]
fn an_incremental_run_deletes_by_tombstone_only() {
    let state = make_open_run(Incremental);
    assert_eq!(get_seen_ids(&state), EMPTY);
    let plan = make_plan(&state, Incremental, make_page(&[]).with_tombstones(&["b"]).into_terminal());
    assert_eq!(get_deleted_ids(&plan), ["b"]);
    assert_eq!(get_manifest_ids(&plan.state), ["a", "c"]);
}

#[test]
fn every_complete_incremental_page_advances_the_cursor() {
    let mut state = make_state(&["a"]);
    for cursor in ["c2", "c3"] {
        state = make_plan(
            &state,
            Incremental,
            make_page(&[]).with_cursor_and_checkpoint(cursor, "k").into_terminal(),
        )
        .state;
        assert_eq!(get_progress(&state), Progress { cursor: Some(cursor), ..Progress::default() });
    }
}

#[test]
fn a_stream_page_is_never_terminal_and_keeps_the_cursor_checkpoint_and_run() {
    for state in [make_state(&["a", "b", "c"]), make_open_run(Full), make_open_run(Incremental)] {
        for page in
            [make_page(&["d"]), make_page(&["d"]).with_cursor_and_checkpoint("c2", "k2").into_terminal()]
        {
            let plan = make_plan(&state, Stream, page);
            assert_eq!(get_progress(&plan.state), get_progress(&state));
            assert_eq!(get_manifest_ids(&plan.state), ["a", "b", "c", "d"]);
            assert!(!plan.snapshot_complete);
        }
    }
}

#[test]
fn a_stream_upsert_during_a_snapshot_counts_as_seen() {
    let state = make_plan(&make_open_run(Full), Stream, make_page(&["b", "new"])).state;
    assert_eq!(get_deleted_ids(&make_plan(&state, Full, make_page(&[]).into_terminal())), ["c"]);
}

#[test]
fn a_stream_upsert_before_a_snapshot_does_not_count_as_seen() {
    let state = make_plan(&make_state(&["a"]), Stream, make_page(&["new"])).state;
    assert_eq!(get_deleted_ids(&make_plan(&state, Full, make_page(&["a"]).into_terminal())), ["new"]);
}
