//! Which cursor a poll starts from, and when a snapshot runs instead.

use crate::fixture::*;

#[test]
fn a_failed_poll_resumes_at_its_last_cursor_and_checkpoint() {
    let mut fixture = EngineFixture::from_feed([]);
    fixture.sync_expecting_error([
        send_document("a", "1"),
        send_cursor("c1"),
        send_document("b", "1"),
        send_checkpoint("p1"),
        Step::Fail,
    ]);
    fixture.run_sync([send_cursor("c2")]);
    assert_eq!(fixture.format_requests(), ["since c1 at p1"]);
    fixture.run_sync([]);
    assert_eq!(fixture.format_requests(), ["since c2"]);
}

#[test]
fn an_expired_cursor_triggers_a_snapshot_against_the_stored_manifest() {
    let mut fixture = EngineFixture::from_feed([send_document("a", "1"), send_document("b", "1")]);
    fixture.source.cursor_now = Some("fresh".to_owned());
    let report = fixture.try_sync([vec![Step::Expire], vec![send_document("a", "1")]]).unwrap();
    assert_eq!((report.mode, report.added, report.unchanged, report.deleted), (SyncMode::Full, 0, 1, 1));
    fixture.run_sync([]);
    assert_eq!(fixture.format_requests(), ["since fresh"]);
}

#[test]
fn an_expired_checkpoint_restarts_the_snapshot() {
    let mut fixture = EngineFixture::from_listing([send_document("a", "1"), send_document("b", "1")]);
    fixture.sync_expecting_error([send_document("a", "1"), send_checkpoint("p1"), Step::Fail]);
    assert!(fixture.try_sync([vec![Step::Expire], vec![send_document("b", "1")]]).unwrap().complete);
    assert_eq!(fixture.format_requests(), ["full at p1", "full"]);
    assert_eq!(fixture.list_bodies(), ["b=1"]);
}

#[test]
fn the_cursor_is_the_one_from_before_the_snapshot_even_across_a_resume() {
    let mut fixture = EngineFixture::from_feed([]);
    fixture.advance_clock_hours(24);
    fixture.source.cursor_now = Some("before".to_owned());
    fixture.sync_expecting_error([send_document("a", "1"), send_checkpoint("p1"), Step::Fail]);
    fixture.source.cursor_now = Some("during".to_owned());
    fixture.run_sync([send_cursor("after")]);
    fixture.run_sync([]);
    assert_eq!(fixture.format_requests(), ["since before"]);
}

#[test]
fn a_feed_gets_a_snapshot_daily() {
    let mut fixture = EngineFixture::from_feed([send_document("a", "1")]);
    for (hours, request) in [(23, "since c0"), (1, "full"), (23, "since c0")] {
        fixture.advance_clock_hours(hours);
        fixture.run_sync([send_document("a", "1")]);
        assert_eq!(fixture.format_requests(), [request]);
    }
}

#[test]
fn an_incomplete_poll_requires_a_snapshot() {
    let mut fixture = EngineFixture::from_feed([send_document("a", "1")]);
    assert!(!fixture.sync([send_doubt(), send_cursor("c1")]).complete);
    assert!(fixture.get_status().full_sync_required);
}

#[test]
fn a_snapshot_time_in_the_future_counts_as_due() {
    let mut fixture = EngineFixture::from_feed([send_document("a", "1")]);
    fixture.options.fixed_time = "2025-01-01T00:00:00Z".parse().ok();
    fixture.run_sync([send_document("a", "1")]);
    assert_eq!(fixture.format_requests(), ["full"]);
    fixture.run_sync([]);
    assert_eq!(fixture.format_requests(), ["since c0"]);
}
