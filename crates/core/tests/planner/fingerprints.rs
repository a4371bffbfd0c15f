//! Fingerprints are stored: if a pinned value changes, every saved manifest becomes stale.
//!
//! The pinned values come from a separate implementation of the format in `docs/planner.md`.

use std::{assert_matches, collections::HashSet};

use truesync_core::*;

use crate::support::*;

fn compute_fingerprint(builder: DocumentBuilder) -> Fingerprint {
    document_fingerprint(&builder.build().unwrap())
}

fn parse_metadata(text: &str) -> Metadata {
    Metadata::parse(text).unwrap()
}

fn make_restricted_acl(principals: &[(&str, &str)]) -> DocumentAcl {
    DocumentAcl::restricted(principals.iter().map(|(kind, identifier)| Principal::new(*kind, *identifier)))
}

#[track_caller]
fn assert_all_differ(builders: impl IntoIterator<Item = DocumentBuilder>) {
    let mut fingerprints = HashSet::new();
    for builder in builders {
        assert!(
            fingerprints.insert(compute_fingerprint(builder.clone())),
            "{builder:?} collides with an earlier document"
        );
    }
}

#[test]
fn a_minimal_document_has_a_pinned_digest_and_fingerprint() {
    assert_eq!(
        make_document("a").content_digest().to_string(),
        "831c6831fdc9a309a4c66cc3cb2fa3740a100da8b86d6fe86e9ba40deb50aa19"
    );
    assert_eq!(
        compute_fingerprint(make_builder("a")).to_string(),
        "v1:7d6ba347510f67ec13666cb5386c6034c6a82edd6414b3974ea3c4e65387e42c"
    );
}

#[test]
fn a_document_with_every_field_has_a_pinned_fingerprint() {
    let builder = make_builder("a")
        .body("Grüße\n")
        .revision("r7")
        .provider_revision("etag-7")
        .title("Guide")
        .source_url("https://example.com/guide")
        .metadata(parse_metadata(r#"{"z": [1.50, null], "id": 9007199254740993, "\u00e9": "a\tb"}"#))
        .updated_at_text("2026-01-31T09:30:00.25+01:00")
        .unwrap()
        .acl(make_restricted_acl(&[("user", "ann"), ("group", "ops")]));
    assert_eq!(
        compute_fingerprint(builder).to_string(),
        "v1:2b6718422a7f0ad207fb4b111c38980de04857790bdae44ffe2c3620421d18d2"
    );
}

#[test]
fn a_time_before_the_epoch_has_a_pinned_fingerprint() {
    let builder = make_builder("a").updated_at_text("1969-12-31T23:59:59Z").unwrap();
    assert_eq!(
        compute_fingerprint(builder).to_string(),
        "v1:2b2ac958cacc0dcbaad349c7aa4f1e8b9dff904d3059b12df76815c5a9c484ca"
    );
}

#[test]
fn configurations_have_pinned_fingerprints() {
    let hash_configuration = |json| connector_configuration_fingerprint(json).unwrap();
    assert_eq!(
        hash_configuration("{}"),
        "v1:7f38c7868167b387f5e5221513639ee168920476778c3313298f852501a1f918"
    );
    assert_eq!(
        hash_configuration(r#"{"space": "ENG", "labels": ["b", "a"], "depth": 2}"#),
        "v1:f8e6e61805c7eea257ee3d0e08431b1afcbb64339072ec218ff3e72b055e2140"
    );
}

#[test]
fn a_configuration_must_be_an_object_and_is_hashed_independently_of_key_order() {
    let hash_configuration = |json| connector_configuration_fingerprint(json).unwrap();
    assert_eq!(hash_configuration(r#"{"a":1,"b":2}"#), hash_configuration(r#"{ "b": 2, "a": 1 }"#));
    assert_ne!(
        hash_configuration(r#"{"a":9007199254740992}"#),
        hash_configuration(r#"{"a":9007199254740993}"#)
    );
    assert_matches!(connector_configuration_fingerprint("[]"), Err(InvalidValue::Json(_)));
}

#[test]
fn every_field_changes_the_fingerprint() {
    assert_all_differ([
        make_builder("a"),
        make_builder("a").revision("x"),
        make_builder("a").provider_revision("x"),
        make_builder("a").title("x"),
        make_builder("a").body("x"),
        make_builder("a").source_url("x"),
        make_builder("a").updated_at(Timestamp::UNIX_EPOCH),
        make_builder("a").metadata(parse_metadata(r#"{"x":null}"#)),
        make_builder("a").acl(DocumentAcl::public()),
        make_builder("a").acl(DocumentAcl::nobody()),
        make_builder("a").acl(make_restricted_acl(&[("user", "x")])),
        make_builder("a").acl(make_restricted_acl(&[("user", "y")])),
        make_builder("a").acl(make_restricted_acl(&[("group", "x")])),
    ]);
}

#[test]
fn the_ids_are_not_part_of_the_fingerprint() {
    let other_ids = KnowledgeDocument::builder("drive", "b").body("text").revision("1");
    assert_eq!(compute_fingerprint(other_ids), compute_fingerprint(make_builder("a")));
    assert_ne!(make_document("a"), make_document("b"));
}

#[test]
fn the_order_of_keys_and_principals_does_not_matter() {
    let (ann, ops) = (("user", "ann"), ("group", "ops"));
    assert_eq!(
        compute_fingerprint(
            make_builder("a")
                .metadata(parse_metadata(r#"{"a":1,"b":{"c":2,"d":3}}"#))
                .acl(make_restricted_acl(&[ann, ops]))
        ),
        compute_fingerprint(
            make_builder("a")
                .metadata(parse_metadata(r#"{"b":{"d":3,"c":2},"a":1}"#))
                .acl(make_restricted_acl(&[ops, ann, ops]))
        )
    );
}

#[test]
fn metadata_numbers_that_are_equal_as_floats_have_different_fingerprints() {
    let values =
        ["9007199254740992", "9007199254740993", "18446744073709551616", "18446744073709551617", "1", "1.0"];
    assert_all_differ(
        values.map(|value| make_builder("a").metadata(parse_metadata(&format!(r#"{{"v":{value}}}"#)))),
    );
}

#[test]
fn field_boundaries_are_part_of_the_fingerprint() {
    assert_all_differ([
        make_builder("a").revision("ab").provider_revision("c"),
        make_builder("a").revision("a").provider_revision("bc"),
        make_builder("a").revision("a").provider_revision("b").title("c"),
        make_builder("a").revision("a").title("b").source_url("c"),
        make_builder("a").revision("a").title("bc"),
        make_builder("a").title("a\0").source_url("b"),
        make_builder("a").title("a").source_url("\0b"),
        make_builder("a").title("ab").body("c"),
        make_builder("a").title("a").body("bc"),
        make_builder("a").acl(make_restricted_acl(&[("ab", "cd")])),
        make_builder("a").acl(make_restricted_acl(&[("a", "bcd")])),
        make_builder("a").acl(make_restricted_acl(&[("a", "b"), ("c", "d")])),
        make_builder("a").acl(make_restricted_acl(&[("a:b", "c")])),
        make_builder("a").acl(make_restricted_acl(&[("a", "b:c")])),
    ]);
}

#[test]
fn a_fingerprint_parses_only_with_its_version_and_all_its_digits() {
    let fingerprint = compute_fingerprint(make_builder("a"));
    let text = fingerprint.to_string();
    assert_eq!(text.parse(), Ok(fingerprint));
    for invalid_text in [&text[3..], &text[..66], &text.replace("v1:", "v2:")] {
        assert!(invalid_text.parse::<Fingerprint>().is_err(), "{invalid_text}");
    }
}
