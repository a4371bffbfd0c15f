//! A fetch is skipped only while the document's token matches the stored one.

use truesync::sources::Token;

use crate::fixture::*;

#[test]
fn only_documents_whose_token_changed_are_read() {
    let mut fixture = EngineFixture::from_listing([offer_document("a", "1"), offer_document("b", "1")]);
    fixture.run_sync([offer_document("a", "1"), offer_document("b", "2")]);
    assert_eq!(fixture.source.read_ids, ["b"]);
    assert_eq!(fixture.list_bodies(), ["a=1", "b=2"]);
}

#[test]
fn new_parse_settings_invalidate_every_token() {
    let mut fixture = EngineFixture::from_listing([offer_document("a", "1")]);
    fixture.source.description.parse_settings = "latin-1".to_owned();
    fixture.run_sync([offer_document("a", "1")]);
    assert_eq!(fixture.source.read_ids, ["a"]);
}

#[test]
fn a_touched_document_updates_only_its_token() {
    let mut fixture = EngineFixture::from_listing([offer_document("a", "1")]);
    let (before, touched) =
        (fixture.list_documents(), Step::Offer(make_document("a", "1"), Token::of("touched")));
    assert_eq!(fixture.sync([touched.clone()]).unchanged, 1);
    assert_eq!(fixture.list_documents(), before);
    fixture.run_sync([touched]);
    assert!(fixture.source.read_ids.is_empty());
}

#[test]
fn a_new_extractor_version_triggers_a_snapshot_that_reads_only_changed_tokens() {
    let mut fixture = EngineFixture::from_feed([offer_document("a", "1"), offer_document("b", "1")]);
    fixture.source.description.extractor_version = "next".to_owned();
    fixture.run_sync([
        offer_document("a", "1"),
        Step::Offer(make_document("b", "1"), Token::of("next extractor")),
    ]);
    assert_eq!(fixture.format_requests(), ["full"]);
    assert_eq!(fixture.source.read_ids, ["b"]);
}
