//! A commit is atomic and is applied at most once.

use std::assert_matches;

use truesync::store::StoreError;

use crate::fixture::*;

#[test]
fn a_failed_commit_leaves_documents_failures_and_cursor_unchanged() {
    let mut fixture = EngineFixture::from_feed([send_document("a", "1")]);
    let before = fixture.get_status();
    fixture.inject_faults(&[Fault::Reject]);
    let error = fixture.sync_expecting_error([
        send_tombstone("a"),
        send_document("b", "1"),
        send_failure("c"),
        send_cursor("c1"),
    ]);
    assert_matches!(error, Error::Store(StoreError::DiskFull));
    assert_eq!(fixture.get_status(), before);
    assert_eq!(fixture.list_bodies(), ["a=1"]);
    fixture.run_sync([]);
    assert_eq!(fixture.format_requests(), ["since c0"]);
}

#[test]
fn several_pages_share_one_commit_with_their_cursor() {
    let mut fixture = EngineFixture::from_feed([]);
    let before = fixture.get_status().generation;
    assert_eq!(
        fixture
            .sync([send_document("a", "1"), send_cursor("c1"), send_document("b", "1"), send_cursor("c2")])
            .generation,
        before + 1
    );
    fixture.run_sync([]);
    assert_eq!(fixture.format_requests(), ["since c2"]);
}

#[test]
fn a_commit_of_unknown_outcome_is_applied_once_with_its_original_generation() {
    for fault in [Fault::LoseRequest, Fault::LoseAcknowledgement] {
        let mut fixture = EngineFixture::from_listing([send_document("a", "1"), send_document("b", "1")]);
        let before = fixture.get_status().generation;
        fixture.inject_faults(&[fault]);
        let report = fixture.sync([send_document("a", "1"), send_document("c", "1")]);
        assert_eq!((report.added, report.deleted, report.generation), (1, 1, before + 1));
        assert_eq!(fixture.fault_plan.lock().attempts, [before, before]);
        assert_eq!(fixture.list_bodies(), ["a=1", "c=1"]);
    }
}

#[test]
fn a_concurrent_commit_is_a_conflict_not_a_lost_acknowledgement() {
    let mut fixture = EngineFixture::from_listing([send_document("a", "1")]);
    fixture.inject_faults(&[Fault::ConcurrentCommit]);
    assert_matches!(
        fixture.sync_expecting_error([send_document("a", "2")]),
        Error::Store(StoreError::Conflict { .. })
    );
    assert_eq!(fixture.list_bodies(), ["a=1"]);
}

#[test]
fn a_persistent_disconnect_fails_the_run() {
    let mut fixture = EngineFixture::from_listing([send_document("a", "1")]);
    fixture.inject_faults(&[Fault::LoseRequest; 100]);
    assert_matches!(
        fixture.sync_expecting_error([send_document("a", "2")]),
        Error::Store(StoreError::Disconnected(_))
    );
}

#[test]
fn the_next_run_recovers_from_a_crash_at_any_commit() {
    let steps = [
        send_document("a", "2"),
        send_checkpoint("p1"),
        send_document("c", "1"),
        send_checkpoint("p2"),
        send_document("d", "1"),
    ];
    for commit_count in 0..=steps.len() {
        let mut fixture = EngineFixture::from_listing([send_document("a", "1"), send_document("b", "1")]);
        fixture.options.batching.max_bytes = 1;
        fixture.inject_faults(&[vec![Fault::None; commit_count], vec![Fault::Reject]].concat());
        fixture.sync_expecting_error(steps.clone());
        assert!(fixture.list_bodies().contains(&"b=1".to_owned()));
        fixture.run_sync(&steps[commit_count.min(4) / 2 * 2..]);
        assert_eq!(fixture.format_requests(), [["full", "full at p1", "full at p2"][commit_count / 2]]);
        assert_eq!(fixture.list_bodies(), ["a=2", "c=1", "d=1"]);
    }
}

#[test]
fn the_generation_keeps_increasing_after_remove() {
    let mut fixture = EngineFixture::from_feed([send_document("a", "1"), send_failure("b")]);
    let before = fixture.sync([send_document("a", "2")]).generation;
    fixture.mirror.remove(SOURCE_NAME, &fixture.options).unwrap();
    assert_matches!(fixture.mirror.list_failures(SOURCE_NAME), Err(Error::UnknownSource(_)));
    assert!(fixture.sync([send_document("c", "1")]).generation > before);
    assert_eq!(fixture.format_requests(), ["full"]);
    assert_eq!(fixture.list_bodies(), ["c=1"]);
    assert!(fixture.list_failures().is_empty());
}
