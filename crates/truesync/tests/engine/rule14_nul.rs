//! NUL is replaced in text, and refused in ids.

use truesync::Metadata;

use crate::fixture::*;

#[test]
fn nul_in_text_is_replaced_and_the_document_then_stays_unchanged() {
    let metadata = Metadata::parse(r#"{"k":"\u0000","literal":"\\u0000"}"#).unwrap();
    let step =
        send_item(make_document("a", "x\0y").into_builder().title("\0").metadata(metadata).build().unwrap());
    let mut fixture = EngineFixture::from_listing([step.clone()]);
    let stored = fixture.list_documents().remove(0);
    assert_eq!((&*stored.body, &*stored.title), ("x\u{fffd}y", "\u{fffd}"));
    let metadata: serde_json::Value = serde_json::from_str(&stored.metadata).unwrap();
    assert_eq!(metadata, serde_json::json!({"k": "\u{fffd}", "literal": r"\u0000"}));
    assert_eq!(fixture.sync([step]).unchanged, 1);
}

#[test]
fn an_id_with_nul_fails_and_does_not_modify_similar_ids() {
    let mut fixture = EngineFixture::from_feed([send_document("a", "1"), send_document("a\u{fffd}", "1")]);
    for step in [send_document("a\0", "2"), send_tombstone("a\0")] {
        fixture.options.mode = Some(SyncMode::Incremental);
        assert_eq!(fixture.sync([step]).failed, 1);
        assert_eq!(fixture.list_bodies(), ["a=1", "a\u{fffd}=1"]);
    }
}
