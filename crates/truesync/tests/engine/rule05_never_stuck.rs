//! An interrupted snapshot resumes or restarts, and does not block incremental changes.

use std::assert_matches;

use truesync::CancellationToken;

use crate::fixture::*;

#[test]
fn a_resumed_snapshot_keeps_its_seen_set() {
    let mut fixture = EngineFixture::from_listing(["a", "b", "c", "d"].map(|id| offer_document(id, "1")));
    fixture.sync_expecting_error([
        offer_document("a", "1"),
        send_failure("b"),
        send_checkpoint("p1"),
        Step::Fail,
    ]);
    fixture.run_sync([offer_document("c", "1")]);
    assert_eq!(fixture.format_requests(), ["full at p1"]);
    assert_eq!(fixture.list_bodies(), ["a=1", "b=1", "c=1"]);
    assert_eq!(fixture.list_failures(), ["b"]);
}

#[test]
fn a_restarted_snapshot_discards_the_previous_seen_set() {
    let mut fixture = EngineFixture::from_listing([send_document("a", "1"), send_document("b", "1")]);
    fixture.sync_expecting_error([send_document("a", "2"), Step::Fail]);
    fixture.run_sync([send_document("b", "1")]);
    assert_eq!(fixture.list_bodies(), ["b=1"]);
}

#[test]
fn polling_continues_while_a_snapshot_is_held_or_incomplete() {
    for snapshot in [vec![], vec![send_doubt()]] {
        let mut fixture = EngineFixture::from_feed([send_document("a", "1")]);
        fixture.advance_clock_hours(24);
        assert!(
            fixture
                .try_sync([snapshot.clone(), vec![send_document("b", "1"), send_cursor("c1")]])
                .unwrap()
                .needs_attention()
        );
        assert_eq!(fixture.list_bodies(), ["a=1", "b=1"]);
        fixture.run_sync(snapshot);
        assert_eq!(fixture.format_requests(), ["full", "since c1"]);
        assert!(fixture.get_status().full_sync_required);
    }
}

#[test]
fn a_checkpoint_without_progress_is_discarded() {
    let mut fixture = EngineFixture::from_listing([send_document("a", "1")]);
    fixture.sync_expecting_error([send_checkpoint("p1"), Step::Fail]);
    assert!((0..10).any(|_| {
        fixture.sync_expecting_error([Step::Fail]);
        fixture.format_requests() == ["full"]
    }));
}

#[test]
fn a_checkpoint_outlasts_any_number_of_rate_limited_runs() {
    let mut fixture = EngineFixture::from_listing([send_document("a", "1")]);
    fixture.sync_expecting_error([send_checkpoint("p1"), Step::RateLimit]);
    for _ in 0..10 {
        fixture.sync_expecting_error([Step::RateLimit]);
        assert_eq!(fixture.format_requests(), ["full at p1"]);
    }
}

#[test]
fn a_cancelled_run_deletes_nothing_and_can_be_resumed() {
    for read_ahead in [false, true] {
        let mut fixture = EngineFixture::from_listing([send_document("a", "1"), send_document("b", "1")]);
        fixture.options.batching.read_ahead = read_ahead;
        let cancel_step = Step::Cancel(fixture.options.cancel.clone());
        assert_matches!(
            fixture.sync_expecting_error([send_document("a", "2"), send_checkpoint("p1"), cancel_step]),
            Error::Cancelled
        );
        assert_eq!(fixture.list_bodies(), ["a=2", "b=1"]);
        fixture.options.cancel = CancellationToken::default();
        fixture.run_sync([]);
        assert_eq!(fixture.list_bodies(), ["a=2"]);
    }
}
