//! The short form of an ACL, `acl_by_path`, and names without a kind.

use serde_json::{Value, json};
use truesync_core::*;

fn parse_acl(value: Value) -> Result<DocumentAcl, String> {
    serde_json::from_value(value).map(|ShortAcl(acl)| acl).map_err(|error| error.to_string())
}

fn make_group_acl(name: &str) -> DocumentAcl {
    DocumentAcl::restricted([Principal::new("group", name)])
}

fn make_rules(acl_by_path: Value) -> AccessRules {
    let acl_by_path = Some(serde_json::from_value(acl_by_path).unwrap());
    AccessRules { default_acl: Some(DocumentAcl::public()), acl_by_path, acl_field: None }
}

#[test]
fn every_form_of_an_acl_is_parsed() {
    for (value, expected) in [
        (json!("public"), DocumentAcl::public()),
        (json!(["public"]), DocumentAcl::public()),
        (json!("connector_scope"), DocumentAcl::default()),
        (json!("nobody"), DocumentAcl::nobody()),
        (json!([]), DocumentAcl::nobody()),
        (json!("group:Sales, EMEA"), make_group_acl("Sales, EMEA")),
        (json!(["role:admin"]), DocumentAcl::restricted([Principal::new("role", "admin")])),
        (json!(make_group_acl("hr")), make_group_acl("hr")),
    ] {
        assert_eq!(parse_acl(value), Ok(expected));
    }
}

#[test]
fn a_misspelled_acl_is_an_error() {
    for (value, expected) in [
        (json!("pubilc"), "is not public"),
        (json!(""), "is not public"),
        (json!(["hr"]), "such as group:eng"),
        (json!(["gruop:hr"]), "write group:hr"),
        (json!(["User:ann"]), "write user:ann"),
        (json!(["group:"]), "neither part empty"),
        (json!("group:a,group:b"), "as a list"),
        (json!(["public", "group:hr"]), "cannot be combined"),
        (json!(true), "a list of principals"),
    ] {
        let message = parse_acl(value).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn the_longest_path_matches_by_whole_components() {
    let rules = make_rules(json!({
        "./hr/": ["group:hr"], "hr\\open": "public", "/hr/open/pay.md": ["group:pay"], "cafe\u{301}": ["group:cafe"],
    }));
    for (id, expected) in [
        ("hr/a/b.md", make_group_acl("hr")),
        ("hr-policy/a.md", DocumentAcl::public()),
        ("old/hr/a.md", DocumentAcl::public()),
        ("hr/open/a.md", DocumentAcl::public()),
        ("hr/opened.md", make_group_acl("hr")),
        ("hr/open/pay.md", make_group_acl("pay")),
        ("caf\u{e9}/a.md", make_group_acl("cafe")),
        ("cafe\u{301}/a.md", make_group_acl("cafe")),
    ] {
        assert_eq!(rules.get_acl(id), &expected, "{id}");
    }
}

#[test]
fn an_invalid_path_is_an_error() {
    for (value, expected) in [
        (json!({"./": "public"}), "set `acl`"),
        (json!({"../hr": "public"}), "contains `..`"),
        (json!({"hr": "nobody", "hr/": "public"}), "listed twice"),
        (json!({"pay": {"md": "nobody"}}), "quote a path"),
    ] {
        let message = serde_json::from_value::<PathAcls>(value).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_setting_is_kept_unless_it_is_given() {
    let stored = make_rules(json!({"hr": ["group:hr"]}));
    assert_eq!(stored.merge(&AccessRules { acl_by_path: None, ..stored.clone() }), stored);
    let cleared = stored.merge(&make_rules(json!({})));
    assert_eq!(cleared.acl_by_path, None);
    assert!(stored.is_widened_by(&cleared) && !cleared.is_widened_by(&stored));
    assert!(stored.is_widened_by(&make_rules(json!({"hr": ["group:hr"], "hr/open": "public"}))));
}

#[test]
fn a_name_without_a_kind_is_a_group_unless_it_is_an_email_address() {
    for (text, expected) in [
        (" hr ", "group:hr"),
        ("public", "group:public"),
        ("Sales: EMEA", "group:Sales: EMEA"),
        ("Ann@example.com", "user:Ann@example.com"),
        ("Group: eng@example.com", "group:eng@example.com"),
        ("site_user:7", "site_user:7"),
    ] {
        assert_eq!(Principal::parse_name(text).unwrap().to_string(), expected);
    }
    assert_eq!(Principal::parse_group("eng@example.com").unwrap().kind, "group");
    for text in ["user:", "Ann <ann@example.com>", "a@example.com;b@example.com"] {
        assert!(Principal::parse_name(text).is_err(), "{text}");
    }
}
