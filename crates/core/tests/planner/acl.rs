//! ACLs and their intersection.

use truesync_core::*;

fn make_user_acl(names: &[&str]) -> DocumentAcl {
    DocumentAcl::restricted(names.iter().map(|name| Principal::new("user", *name)))
}

#[track_caller]
fn assert_intersection(left: &DocumentAcl, right: &DocumentAcl, expected: &DocumentAcl) {
    assert_eq!(&left.intersection(right), expected);
    assert_eq!(&right.intersection(left), expected);
}

#[test]
fn an_intersection_has_the_narrower_visibility() {
    let widest_first =
        [DocumentAcl::public(), DocumentAcl::default(), make_user_acl(&["ann"]), DocumentAcl::nobody()];
    for (index, wide) in widest_first.iter().enumerate() {
        for narrow in &widest_first[index..] {
            assert_intersection(wide, narrow, narrow);
        }
    }
}

#[test]
fn the_intersection_of_restricted_acls_has_their_common_principals() {
    assert_intersection(
        &make_user_acl(&["ann", "bob"]),
        &make_user_acl(&["bob", "cy"]),
        &make_user_acl(&["bob"]),
    );
    assert_intersection(&make_user_acl(&["ann"]), &make_user_acl(&["bob"]), &DocumentAcl::nobody());
}

#[test]
fn a_group_is_not_the_user_of_the_same_name() {
    let group = DocumentAcl::restricted([Principal::new("group", "ann")]);
    assert_intersection(&make_user_acl(&["ann"]), &group, &DocumentAcl::nobody());
}

#[test]
fn an_intersection_omits_the_principals_of_the_wider_acl() {
    let public = DocumentAcl { visibility: Visibility::Public, ..make_user_acl(&["bob"]) };
    assert_intersection(&public, &make_user_acl(&["ann"]), &make_user_acl(&["ann"]));
}

#[test]
fn an_unspecified_acl_differs_from_an_empty_restricted_acl() {
    assert!(DocumentAcl::default().is_unspecified());
    assert!(!DocumentAcl::nobody().is_unspecified());
    assert!(!DocumentAcl::public().is_unspecified());
}

#[test]
fn malformed_json_is_rejected_rather_than_parsed_as_wider_access() {
    let parse_acl = serde_json::from_str::<DocumentAcl>;
    assert_eq!(parse_acl(r#"{"visibility":"restricted"}"#).unwrap(), DocumentAcl::nobody());
    for json in [
        r#"{"principals":[{"kind":"user","identifier":"ann"}]}"#,
        r#"{"visibility":"private"}"#,
        r#"{"visibility":"public","deny":["ann"]}"#,
    ] {
        assert!(parse_acl(json).is_err(), "{json}");
    }
}
