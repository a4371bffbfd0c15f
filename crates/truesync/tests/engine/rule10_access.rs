//! Failures and ACL changes never grant unintended access.

use truesync::sources::{Item, Problem};

use crate::fixture::*;

#[test]
fn a_change_of_acl_alone_is_an_update() {
    let mut fixture =
        EngineFixture::from_listing([send_item(make_document_with_acl("a", "1", DocumentAcl::public()))]);
    assert_eq!(
        fixture.sync([send_item(make_document_with_acl("a", "1", make_user_acl(&["ann"])))]).updated,
        1
    );
    assert_eq!(fixture.get_acl("a"), make_user_acl(&["ann"]));
}

#[test]
fn a_failed_version_restricts_the_old_body_to_the_intersection_of_both_acls() {
    let mut fixture = EngineFixture::from_listing([send_item(make_document_with_acl(
        "a",
        "1",
        make_user_acl(&["ann", "bob"]),
    ))]);
    for new_acl in [make_user_acl(&["bob", "eve"]), DocumentAcl::public()] {
        fixture.run_sync([send_failure_with_acl("a", new_acl)]);
        assert_eq!(fixture.get_acl("a"), make_user_acl(&["bob"]));
        assert_eq!(fixture.list_bodies(), ["a=1"]);
    }
}

#[test]
fn recovery_removes_a_restriction_even_if_the_token_is_unchanged() {
    let mut fixture = EngineFixture::from_listing([offer_document("a", "1")]);
    fixture.run_sync([send_failure_with_acl("a", DocumentAcl::nobody())]);
    assert_eq!(fixture.get_acl("a"), DocumentAcl::nobody());
    assert_eq!(fixture.list_failures(), ["a"]);
    fixture.run_sync([offer_document("a", "1")]);
    assert_eq!(fixture.get_acl("a"), DocumentAcl::default());
    assert!(fixture.list_failures().is_empty());
}

#[test]
fn a_new_default_acl_bypasses_cursors_and_tokens_but_keeps_explicit_acls() {
    let steps =
        [offer_document("a", "1"), send_item(make_document_with_acl("b", "1", make_user_acl(&["bob"])))];
    let mut fixture = EngineFixture::from_feed(steps.clone());
    fixture.options.default_acl = Some(make_user_acl(&["ann"]));
    fixture.run_sync(steps);
    assert_eq!(fixture.format_requests(), ["full"]);
    assert_eq!(
        (fixture.get_acl("a"), fixture.get_acl("b")),
        (make_user_acl(&["ann"]), make_user_acl(&["bob"]))
    );
}

#[test]
fn a_denied_prefix_is_restricted_even_by_an_incomplete_listing() {
    let denied_prefix =
        send_item(Item::Unlisted(Problem::new("x/", "refused").with_acl(DocumentAcl::nobody())));
    for steps in [vec![denied_prefix.clone()], vec![denied_prefix, send_doubt()]] {
        let mut fixture = EngineFixture::from_listing([send_document("a", "1"), send_document("x/1", "1")]);
        fixture.run_sync([vec![send_document("a", "1")], steps].concat());
        assert_eq!(
            (fixture.get_acl("a"), fixture.get_acl("x/1")),
            (DocumentAcl::default(), DocumentAcl::nobody())
        );
    }
}

#[test]
fn a_denied_prefix_is_restricted_even_by_a_failed_listing() {
    let denied_prefix =
        send_item(Item::Unlisted(Problem::new("x/", "refused").with_acl(DocumentAcl::nobody())));
    let mut fixture = EngineFixture::from_listing([send_document("x/1", "1"), send_document("y/1", "1")]);
    fixture.sync_expecting_error([denied_prefix, Step::Fail]);
    assert_eq!(
        (fixture.get_acl("x/1"), fixture.get_acl("y/1")),
        (DocumentAcl::nobody(), DocumentAcl::default())
    );
}

#[test]
fn an_edit_reverted_during_the_listing_denies_all_access_until_it_is_read_again() {
    let original = Step::Offer(
        make_document_with_acl("a", "1", make_user_acl(&["ann"])),
        truesync::sources::Token::of("a"),
    );
    let mut fixture = EngineFixture::from_listing([original.clone()]);
    fixture.run_sync([send_item(make_document_with_acl("a", "2", DocumentAcl::public())), original.clone()]);
    assert_eq!(fixture.get_acl("a"), DocumentAcl::nobody());
    fixture.run_sync([original]);
    assert_eq!(
        (fixture.list_bodies(), fixture.get_acl("a")),
        (vec!["a=1".to_owned()], make_user_acl(&["ann"]))
    );
}
