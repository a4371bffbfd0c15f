//! A replay of the terminal page of a multi-page snapshot.

use truesync_core::{SyncMode::*, *};

use crate::support::*;

fn make_last_page() -> PollPage {
    make_page(&["b", "c"]).with_cursor_and_checkpoint("c2", "unused").into_terminal()
}

fn close_snapshot() -> SyncState {
    make_plan(&make_open_run(Full), Full, make_last_page()).state
}

#[test]
fn a_replay_deletes_nothing_and_warns_after_a_reload_and_after_other_modes() {
    let mut state = close_snapshot();
    for mode in [Stream, Incremental] {
        state =
            SyncState::from_json(&make_plan(&state, mode, make_page(&["a"]).into_terminal()).state.to_json())
                .unwrap();
        let replay = make_plan(
            &state,
            Full,
            make_page(&["c", "b"]).with_cursor_and_checkpoint("c2", "other").into_terminal(),
        );
        assert_eq!(get_deleted_ids(&replay), EMPTY);
        assert_eq!(replay.warnings, [Warning::ReplayedTerminalPage]);
        state = replay.state;
    }
}

#[test]
fn a_page_with_other_items_or_another_cursor_is_a_complete_snapshot() {
    for other in [
        make_last_page().with_cursor_and_checkpoint("c3", "unused"),
        make_last_page().with_upsert(make_builder("d")),
    ] {
        assert_eq!(get_deleted_ids(&make_plan(&close_snapshot(), Full, other)), ["a"]);
    }
}

#[test]
fn abandon_or_another_full_page_ends_replay_detection() {
    let reopened = make_plan(&close_snapshot(), Full, make_page(&[])).state;
    for state in [close_snapshot().abandon().unwrap(), reopened] {
        assert_eq!(get_deleted_ids(&make_plan(&state, Full, make_last_page())), ["a"]);
    }
}

#[test]
fn a_snapshot_of_one_page_is_never_a_replay() {
    let state = make_plan(&SyncState::default(), Full, make_last_page()).state;
    let state = make_plan(&state, Stream, make_page(&["a"])).state;
    assert_eq!(get_deleted_ids(&make_plan(&state, Full, make_last_page())), ["a"]);
}

#[test]
fn state_that_is_kept_in_tables_can_restore_the_terminal_page() {
    let state = close_snapshot();
    let parts = SyncState::from_parts(state.position().clone(), state.manifest().cloned(), []).unwrap();
    let saved = state.terminal_page().unwrap().to_string();
    assert_eq!(parts.with_terminal_page(Some(&saved)).unwrap(), state);
}
