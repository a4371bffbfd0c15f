//! Planning many pages with `stream_sync`.

use std::cell::Cell;

use truesync_core::{SyncMode::*, *};

use crate::support::*;

/// The generation that each plan expects, or the kind of each error.
fn collect_results(mode: SyncMode, pages: &[PollPage]) -> Vec<Result<u64, &'static str>> {
    let plans = stream_sync(pages, SyncState::default(), make_run(mode));
    plans.map(|plan| plan.map(|plan| plan.expected_generation).map_err(|error| error.kind())).collect()
}

#[test]
fn each_plan_uses_the_state_of_the_previous_plan() {
    let pages = [make_page(&["a"]), make_page(&["b"]).into_terminal()];
    let plans: Vec<_> =
        stream_sync(pages, make_state(&["a", "b", "c"]), make_run(Full)).map(Result::unwrap).collect();
    assert_eq!(plans.iter().map(|plan| plan.expected_generation).collect::<Vec<_>>(), [1, 2]);
    assert_eq!(get_deleted_ids(&plans[1]), ["c"]);
}

#[test]
fn pages_are_fetched_lazily() {
    let fetch_count = Cell::new(0);
    let pages = [make_page(&["a"]), make_page(&["b"]), make_page(&[]).into_terminal()];
    let pages = pages.iter().inspect(|_| fetch_count.set(fetch_count.get() + 1));
    let mut plans = stream_sync(pages, SyncState::default(), make_run(Full));
    for plan_count in 0..3 {
        assert_eq!(fetch_count.get(), plan_count);
        plans.next().unwrap().unwrap();
    }
    assert!(plans.next().is_none());
}

#[test]
fn an_empty_page_iterator_is_an_error() {
    for mode in MODES {
        assert_eq!(collect_results(mode, &[]), [Err("no_pages")]);
    }
}

#[test]
fn a_page_after_the_terminal_one_is_an_error() {
    for mode in [Full, Incremental] {
        let pages = [make_page(&["a"]).into_terminal(), make_page(&[]).into_terminal(), make_page(&[])];
        assert_eq!(collect_results(mode, &pages), [Ok(0), Err("page_after_terminal")]);
    }
}

#[test]
fn stream_mode_continues_after_a_page_marked_complete() {
    assert_eq!(
        collect_results(Stream, &[make_page(&["a"]).into_terminal(), make_page(&["b"])]),
        [Ok(0), Ok(1)]
    );
}

#[test]
fn a_run_without_a_terminal_page_stays_open() {
    let plans: Vec<_> = stream_sync([make_page(&["a"])], make_state(&["a", "b"]), make_run(Full))
        .map(Result::unwrap)
        .collect();
    assert_eq!(plans.len(), 1);
    assert_eq!(get_manifest_ids(&plans[0].state), ["a", "b"]);
    assert!(plans[0].state.position().in_snapshot());
}

#[test]
fn nothing_is_planned_after_a_rejected_page() {
    // Continuing to the terminal page would delete the documents that the rejected page listed.
    let pages = [make_page(&["a"]), make_page(&["b", "b"]), make_page(&[]).into_terminal()];
    assert_eq!(collect_results(Full, &pages), [Ok(0), Err("duplicate_upsert")]);
}
