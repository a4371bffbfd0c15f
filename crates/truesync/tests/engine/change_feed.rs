//! The change feed, with a page size of two rows.

use truesync::ChangeFeed;

use crate::fixture::*;

fn format_changes(fixture: &mut EngineFixture, since: u64) -> String {
    let format_change = |change| match change {
        Change::Upsert(document) => format!("+{}", document.external_id),
        Change::Delete(deletion) => format!("-{}", deletion.external_id),
    };
    fixture.mirror.changes(SOURCE_NAME, since).unwrap().map(Result::unwrap).map(format_change).collect()
}

#[test]
fn each_document_is_returned_once_in_commit_order_across_pages() {
    let mut fixture =
        EngineFixture::from_feed(["a", "b", "c", "d", "e", "f", "g"].map(|id| send_document(id, "1")));
    let first_generation = fixture.get_status().generation;
    fixture.run_sync(["b", "c", "d"].map(send_tombstone));
    let last_generation = fixture.sync([send_document("a", "2")]).generation;
    assert_eq!(format_changes(&mut fixture, 0), "+e+f+g-b-c-d+a");
    assert_eq!(format_changes(&mut fixture, first_generation), "-b-c-d+a");
    assert_eq!(format_changes(&mut fixture, last_generation), "");
}

#[test]
fn a_change_made_while_the_feed_is_read_is_in_the_next_feed() {
    let mut fixture = EngineFixture::from_feed(["a", "b", "c"].map(|id| send_document(id, "1")));
    let mut feed = ChangeFeed::open(&mut fixture.mirror, SOURCE_NAME, 0).unwrap();
    feed.next(&mut fixture.mirror).unwrap();
    fixture.run_sync([send_document("c", "2")]);
    assert_eq!(std::iter::from_fn(|| feed.next(&mut fixture.mirror).unwrap()).count(), 1);
    assert_eq!(format_changes(&mut fixture, feed.generation()), "+c");
}
