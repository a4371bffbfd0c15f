//! An unreadable document keeps its stored version, is recorded as a failure and is retried.

use truesync::sources::{Item, Problem, limits};

use crate::fixture::*;

#[test]
fn a_failed_document_keeps_its_last_good_version_while_others_sync() {
    let mut fixture = EngineFixture::from_listing(["a", "b", "c"].map(|id| send_document(id, "1")));
    assert_eq!(fixture.sync([send_failure("a"), send_document("b", "2")]).failed, 1);
    assert_eq!(fixture.list_bodies(), ["a=1", "b=2"]);
    assert_eq!(fixture.mirror.list_failures(SOURCE_NAME).unwrap()[0].failure.reason, "unreadable");
    fixture.run_sync([send_document("a", "2"), send_document("b", "2")]);
    assert!(fixture.list_failures().is_empty());
}

#[test]
fn a_document_that_grows_past_the_limit_keeps_its_last_good_version() {
    let mut fixture = EngineFixture::from_listing([send_document("a", "1")]);
    fixture.run_sync([send_document("a", &"x".repeat(limits::MAX_DOCUMENT_BYTES + 1))]);
    assert_eq!(fixture.list_bodies(), ["a=1"]);
    assert_eq!(fixture.list_failures(), ["a"]);
}

#[test]
fn an_id_may_reach_the_size_limit_but_not_exceed_it() {
    let max_length_id = "x".repeat(limits::MAX_ID_BYTES);
    let report = EngineFixture::new(Shape::Listing)
        .sync([send_document(&max_length_id, "1"), send_document(&format!("{max_length_id}x"), "1")]);
    assert_eq!((report.added, report.failed), (1, 1));
}

#[test]
fn a_poll_retries_failures_that_the_cursor_has_passed() {
    let mut fixture = EngineFixture::from_feed(["a", "b", "c"].map(|id| send_document(id, "1")));
    fixture.source.set_fetch_result("a", make_found("a", "2"));
    fixture.source.set_fetch_result("b", make_cannot_tell());
    fixture.run_sync([
        send_failure("a"),
        send_failure("b"),
        send_failure("c"),
        send_failure("never stored"),
        send_cursor("c1"),
    ]);
    fixture.run_sync([]);
    assert_eq!(fixture.format_requests(), ["since c1"]);
    assert_eq!(fixture.list_bodies(), ["a=2", "b=1"]);
    assert_eq!(fixture.list_failures(), ["b"]);
}

#[test]
fn a_feed_with_no_fetcher_retries_by_a_snapshot() {
    let mut fixture = EngineFixture::from_feed([send_document("a", "1")]);
    fixture.run_sync([send_failure("a"), send_cursor("c1")]);
    fixture.run_sync([send_document("a", "2")]);
    assert_eq!(fixture.format_requests(), ["full"]);
    assert!(fixture.list_failures().is_empty());
}

#[test]
fn an_unlisted_prefix_prevents_deletes_only_under_that_prefix() {
    let mut fixture = EngineFixture::from_listing(["a", "x/1", "xy"].map(|id| send_document(id, "1")));
    fixture.run_sync([send_document("a", "1"), send_item(Item::Unlisted(Problem::new("x/", "refused")))]);
    assert_eq!(fixture.list_bodies(), ["a=1", "x/1=1"]);
}
