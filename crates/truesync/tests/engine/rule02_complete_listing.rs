//! Absent documents are deleted only after a complete listing.

use crate::fixture::*;

fn create_fixture() -> EngineFixture {
    EngineFixture::from_listing([send_document("a", "1"), send_document("b", "1")])
}

#[test]
fn an_error_keeps_what_was_delivered_and_deletes_nothing() {
    let mut fixture = create_fixture();
    fixture.sync_expecting_error([send_document("a", "2"), Step::Fail]);
    assert_eq!(fixture.list_bodies(), ["a=2", "b=1"]);
    assert_eq!(fixture.get_status().last_error.as_deref(), Some("the server is down"));
}

#[test]
fn a_truncated_listing_deletes_nothing_until_a_complete_one_follows() {
    let mut fixture = create_fixture();
    assert!(!fixture.sync([send_doubt(), send_document("a", "2")]).complete);
    assert_eq!(fixture.list_bodies(), ["a=2", "b=1"]);
    assert_eq!(fixture.list_failures(), ["page 2"]);
    assert!(!fixture.sync([send_document("a", "2")]).needs_attention());
    assert_eq!(fixture.list_bodies(), ["a=2"]);
    assert!(fixture.list_failures().is_empty());
}

#[test]
fn a_snapshot_with_a_doubt_item_restarts_instead_of_resuming() {
    let mut fixture = create_fixture();
    fixture.sync_expecting_error([
        send_checkpoint("p1"),
        send_doubt(),
        send_document("a", "1"),
        send_checkpoint("p2"),
        Step::Fail,
    ]);
    fixture.run_sync([send_document("a", "1"), send_document("b", "1")]);
    assert_eq!(fixture.format_requests(), ["full"]);
}

#[test]
fn a_repeated_page_token_ends_the_listing_as_incomplete() {
    let mut fixture = create_fixture();
    assert!(
        !fixture
            .sync([
                send_document("a", "2"),
                send_checkpoint("p1"),
                send_checkpoint("p1"),
                send_document("c", "1")
            ])
            .complete
    );
    assert_eq!(fixture.list_bodies(), ["a=2", "b=1"]);
    assert!(fixture.get_status().full_sync_required);
}

#[test]
fn each_absence_from_a_shifting_listing_is_confirmed() {
    let mut fixture = EngineFixture::from_listing(["a", "b", "c", "d"].map(|id| send_document(id, "1")));
    fixture.source.description.shifts = true;
    fixture.source.set_fetch_result("b", make_found("b", "2"));
    fixture.source.set_fetch_result("c", make_cannot_tell());
    fixture.run_sync([send_document("a", "1")]);
    assert_eq!(*fixture.source.fetched_ids.lock(), ["b", "c", "d"]);
    assert_eq!(fixture.list_bodies(), ["a=1", "b=2", "c=1"]);
    assert_eq!(fixture.list_failures(), ["c"]);
}

#[test]
fn an_outage_while_confirming_deletes_nothing() {
    let mut fixture = create_fixture();
    fixture.source.description.shifts = true;
    fixture.source.set_fetch_result("b", Fetched::Gone);
    fixture.source.on_fetch = Box::new(|| Err(make_outage_error()));
    fixture.sync_expecting_error([send_document("a", "1"), send_checkpoint("p1")]);
    assert_eq!(fixture.list_bodies(), ["a=1", "b=1"]);
}

#[test]
fn a_poll_never_deletes_for_absence() {
    let mut fixture = EngineFixture::from_feed([send_document("a", "1"), send_document("b", "1")]);
    assert_eq!(fixture.sync([send_document("a", "2"), send_cursor("c1")]).mode, SyncMode::Incremental);
    assert_eq!(fixture.list_bodies(), ["a=2", "b=1"]);
}
