//! Only the id, time and reason of a deleted document remain.

use truesync::Tombstone;

use crate::fixture::*;

#[test]
fn a_repeated_deletion_keeps_its_first_timestamp() {
    let mut fixture = EngineFixture::from_listing([send_document("a", "1"), send_document("b", "1")]);
    fixture.run_sync([send_document("a", "1")]);
    let first = fixture.get_deletion("b");
    assert_eq!((&*first.reason, Some(first.deleted_at)), (Tombstone::ABSENT, fixture.options.fixed_time));
    fixture.advance_clock_hours(1);
    fixture.run_sync([send_document("a", "1"), send_tombstone("b")]);
    assert_eq!(fixture.get_deletion("b"), first);
    assert_eq!(fixture.list_bodies(), ["a=1"]);
}

#[test]
fn a_recreated_document_clears_its_deletion_record() {
    let mut fixture = EngineFixture::from_feed([send_document("a", "1")]);
    fixture.run_sync([send_tombstone("a")]);
    assert_eq!(fixture.sync([send_document("a", "1")]).added, 1);
    let changes: Vec<_> = fixture.mirror.changes(SOURCE_NAME, 0).unwrap().collect();
    assert!(matches!(changes[..], [Ok(Change::Upsert(_))]));
}
