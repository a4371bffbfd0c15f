//! Each error for a single page, with its stable kind.

use truesync_core::{SyncMode::*, *};

use crate::support::*;

fn assert_error_kind(state: &SyncState, page: &PollPage, run: Run, kind: &str) -> PlanError {
    let error = plan_sync(state, page, run).unwrap_err();
    assert_eq!(error.kind(), kind);
    error
}

/// Asserts that `page` is rejected in every mode with `kind`, and that the message contains `id`.
fn assert_rejected(page: PollPage, kind: &str, id: &str) {
    for mode in MODES {
        let message = assert_error_kind(&make_state(&["a", "b"]), &page, make_run(mode), kind).to_string();
        assert!(message.contains(&format!("{id:?}")), "{message}");
    }
}

#[test]
fn the_state_of_another_source_is_rejected() {
    for mode in MODES {
        let error = assert_error_kind(
            &make_state(&[]),
            &make_page(&[]),
            Run { source_id: "drive", ..make_run(mode) },
            "source_mismatch",
        );
        assert_eq!(error, PlanError::SourceMismatch { state: SOURCE_ID.into(), given: "drive".into() });
    }
}

#[test]
fn another_configuration_is_rejected_even_an_empty_one() {
    for mode in MODES {
        for configuration_fingerprint in ["other", ""] {
            let run = Run { configuration_fingerprint, ..make_run(mode) };
            assert_error_kind(&make_state(&[]), &make_page(&[]), run, "configuration_changed");
        }
    }
}

#[test]
fn an_open_run_cannot_resume_in_the_other_mode() {
    for (open, given) in [(Full, Incremental), (Incremental, Full)] {
        let error = assert_error_kind(
            &make_open_run(open),
            &make_page(&[]).into_terminal(),
            make_run(given),
            "mode_mismatch",
        );
        assert_eq!(error, PlanError::ModeMismatch { open, given });
    }
}

#[test]
fn an_upsert_or_tombstone_of_another_source_is_rejected() {
    assert_rejected(
        make_page(&["a"]).with_upsert(KnowledgeDocument::builder("drive", "x")),
        "foreign_source",
        "x",
    );
    let tombstones = vec![Tombstone::new("drive", "b").unwrap()];
    assert_rejected(PollPage { tombstones, ..make_page(&["a"]) }, "foreign_source", "b");
}

#[test]
fn an_id_upserted_twice_is_rejected_with_equal_or_different_versions() {
    assert_rejected(make_page(&["a", "b", "a"]), "duplicate_upsert", "a");
    assert_rejected(make_page(&["x"]).with_upsert(make_builder("x").revision("2")), "duplicate_upsert", "x");
}

#[test]
fn an_id_tombstoned_twice_is_rejected() {
    assert_rejected(make_page(&[]).with_tombstones(&["x", "a", "x"]), "duplicate_tombstone", "x");
}

#[test]
fn an_id_both_upserted_and_tombstoned_is_rejected() {
    assert_rejected(make_page(&["a", "b"]).with_tombstones(&["b"]), "upsert_delete_overlap", "b");
}

#[test]
fn an_unchanged_id_that_is_not_in_the_manifest_is_rejected() {
    assert_rejected(make_page(&[]).with_unchanged(&["a", "x"]), "invalid_unchanged", "x");
}

#[test]
fn an_unchanged_id_that_the_page_also_upserts_or_deletes_is_rejected() {
    assert_rejected(make_page(&["a"]).with_unchanged(&["a"]), "invalid_unchanged", "a");
    assert_rejected(make_page(&["x"]).with_unchanged(&["x"]), "invalid_unchanged", "x");
    assert_rejected(make_page(&[]).with_tombstones(&["a"]).with_unchanged(&["a"]), "invalid_unchanged", "a");
}

#[test]
fn a_blank_source_is_rejected() {
    for source_id in ["", " "] {
        assert_error_kind(
            &SyncState::default(),
            &make_page(&[]),
            Run { source_id, ..make_run(Full) },
            "blank_source",
        );
    }
}

#[test]
fn the_generation_never_wraps_around() {
    let state =
        SyncState::from_parts(Position { generation: u64::MAX, ..Position::default() }, [], []).unwrap();
    assert_error_kind(&state, &make_page(&[]), make_run(Full), "generation_exhausted");
    assert_eq!(state.abandon(), Err(PlanError::GenerationExhausted));
    assert_eq!(state.rescope("other"), Err(PlanError::GenerationExhausted));
}
