//! Documents, tombstones and their ids.

use std::assert_matches;

use truesync_core::*;

use crate::support::*;

#[test]
fn blank_ids_and_revisions_are_rejected_with_the_field_name() {
    for blank in ["", " \t\n"] {
        assert_eq!(KnowledgeDocument::builder(blank, "a").build(), Err(InvalidValue::Blank("source_id")));
        assert_eq!(make_builder(blank).build(), Err(InvalidValue::Blank("external_id")));
        assert_eq!(make_builder("a").revision(blank).build(), Err(InvalidValue::Blank("revision")));
        assert_eq!(Tombstone::new(blank, "a"), Err(InvalidValue::Blank("source_id")));
        assert_eq!(Tombstone::new(SOURCE_ID, blank), Err(InvalidValue::Blank("external_id")));
    }
}

#[test]
fn optional_fields_have_defaults() {
    let minimal = KnowledgeDocument::builder(SOURCE_ID, "a").body("text").build().unwrap();
    assert_eq!(minimal.revision(), Digest::of("text").to_string());
    assert_eq!((minimal.title(), minimal.source_url(), minimal.updated_at()), ("", "", None));
    assert_eq!(minimal.acl().visibility, Visibility::ConnectorScope);
    assert_eq!(minimal.metadata().as_json(), "{}");
    assert_eq!(make_tombstone("a").reason, "provider_deleted");
}

#[test]
fn the_provider_revision_defaults_to_the_revision() {
    assert_eq!(make_document("a").provider_revision(), "1");
    assert_eq!(make_builder("a").provider_revision("1").build().unwrap(), make_document("a"));
    assert_eq!(make_builder("a").provider_revision("etag").build().unwrap().provider_revision(), "etag");
}

#[test]
fn a_timestamp_requires_an_offset() {
    for text in ["2026-01-31T09:30:00", "2026-01-31", "yesterday"] {
        assert_eq!(
            make_builder("a").updated_at_text(text).unwrap_err(),
            InvalidValue::Timestamp(text.into())
        );
    }
}

#[test]
fn times_are_compared_as_instants() {
    let make_document_at = |text| make_builder("a").updated_at_text(text).unwrap().build().unwrap();
    assert_eq!(make_document_at("2026-01-01T00:30:00Z"), make_document_at("2025-12-31T16:30:00.000-08:00"));
    assert_ne!(make_document_at("2026-01-01T00:30:00Z"), make_document_at("2026-01-01T00:30:00+01:00"));
    assert_ne!(make_document_at("2026-01-01T00:30:00Z"), make_document_at("2026-01-01T00:30:00.000000001Z"));
}

#[test]
fn the_content_digest_depends_only_on_the_body() {
    let retitled = make_document("a").into_builder().title("New").build().unwrap();
    assert_eq!(retitled.content_digest(), Digest::of("text"));
    let rewritten = make_document("a").into_builder().body("other").build().unwrap();
    assert_eq!(rewritten.content_digest(), Digest::of("other"));
    assert_eq!(rewritten, make_builder("a").body("other").build().unwrap());
}

#[test]
fn a_document_id_encodes_all_but_the_safe_characters() {
    for byte in 0..128u8 {
        let text = char::from(byte).to_string();
        let is_safe = byte.is_ascii_alphanumeric() || b"_.-~:@".contains(&byte);
        let encoded = if is_safe { text.clone() } else { format!("%{byte:02X}") };
        assert_eq!(document_id(&text, &text), format!("{encoded}/{encoded}"));
    }
    assert_eq!(make_document("é/ ").document_id(), "wiki/%C3%A9%2F%20");
    assert_eq!(make_tombstone("é/ ").document_id(), "wiki/%C3%A9%2F%20");
}

#[test]
fn similar_ids_have_distinct_entries() {
    let ids = ["a/b", "a%2Fb", "caf\u{e9}", "cafe\u{301}", "a", "A", "a ", " a"];
    let state = make_state(&ids);
    for id in ids {
        assert_eq!(state.entry(&document_id(SOURCE_ID, id)).unwrap().external_id, id);
    }
}

#[test]
fn modes_parse_from_their_names_only() {
    for (mode, name) in MODES.into_iter().zip(["full", "incremental", "stream"]) {
        assert_eq!(mode.to_string(), name);
        assert_eq!(name.parse(), Ok(mode));
    }
    assert_matches!("Full".parse::<SyncMode>(), Err(InvalidValue::Unknown { field: "mode", .. }));
}
