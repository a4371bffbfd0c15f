//! An iterator as a source.

use std::assert_matches;

use truesync::sources::Documents;

use crate::fixture::*;

#[test]
fn an_iterator_is_a_snapshot_unless_it_fails_or_is_exhausted() {
    let mut fixture = EngineFixture::new(Shape::Export);
    let options = SyncOptions::default();
    let mut two_documents = Documents::new([make_document("a", "1"), make_document("b", "1")]);
    assert_eq!(fixture.mirror.sync(SOURCE_NAME, &mut two_documents, &options).unwrap().added, 2);
    fixture.mirror.sync(SOURCE_NAME, &mut two_documents, &options).unwrap_err();

    let mut failing_source = Documents::fallible([Ok(make_document("a", "2")), Err("no more")]);
    assert_eq!(
        fixture.mirror.sync(SOURCE_NAME, &mut failing_source, &options).unwrap_err().to_string(),
        "no more"
    );
    assert_eq!(fixture.list_bodies(), ["a=2", "b=1"]);

    assert_eq!(
        fixture
            .mirror
            .sync(SOURCE_NAME, &mut Documents::new([make_document("a", "2")]), &options)
            .unwrap()
            .deleted,
        1
    );
}

#[test]
fn a_document_of_another_source_is_refused() {
    let mut fixture = EngineFixture::new(Shape::Export);
    let error = fixture
        .mirror
        .sync("other", &mut Documents::new([make_document("a", "1")]), &fixture.options)
        .unwrap_err();
    assert_matches!(error, Error::BrokeOff { cause, .. } if matches!(*cause, Error::Plan(_)));
}
