//! The text form of a principal, and who may read a document.

use truesync_core::*;

fn parse_principals(texts: &[&str]) -> Vec<Principal> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

fn can_read(caller: &str, granted: &str) -> bool {
    let reader = Reader::new(&Caller::Named(parse_principals(&[caller])));
    reader.can_read(&DocumentAcl::restricted(parse_principals(&[granted])))
}

#[test]
fn a_principal_is_split_at_its_first_colon() {
    let principal: Principal = " group: site:42 ".parse().unwrap();
    assert_eq!(principal, Principal::new("group", "site:42"));
    assert_eq!(principal.to_string(), "group:site:42");
}

#[test]
fn an_invalid_principal_is_an_error_that_shows_the_expected_form() {
    let long_text = format!("user:{}", "a".repeat(1000));
    for (text, expected) in [
        ("ann@example.com", "such as user:ann@example.com"),
        ("hr", "such as group:hr"),
        ("", "KIND:IDENTIFIER"),
        ("user:", "neither part empty"),
        (":ann", "neither part empty"),
        ("user:a\0b", "control character"),
        (&long_text, "longer than 1000 bytes"),
    ] {
        let message = text.parse::<Principal>().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn each_caller_reads_only_its_documents() {
    let hr = DocumentAcl::restricted(parse_principals(&["group:hr"]));
    let scoped_hr = DocumentAcl { visibility: Visibility::ConnectorScope, ..hr.clone() };
    let acls = [DocumentAcl::public(), DocumentAcl::default(), scoped_hr, hr, DocumentAcl::nobody()];
    for (caller, expected) in [
        (Caller::Named(Vec::new()), [true, false, false, false, false]),
        (Caller::Named(parse_principals(&["user:hr"])), [true, false, false, false, false]),
        (Caller::Named(parse_principals(&["user:ann", "group:hr"])), [true, false, false, true, false]),
        (Caller::Operator, [true, true, true, false, false]),
        (Caller::Unrestricted, [true; 5]),
    ] {
        let reader = Reader::new(&caller);
        assert_eq!(acls.each_ref().map(|acl| reader.can_read(acl)), expected, "{caller:?}");
    }
}

#[test]
fn only_email_addresses_and_domains_ignore_case() {
    assert!(can_read("user:ann@example.com", "user:Ann@Example.com"));
    assert!(can_read("group:ENG@example.com", "group:eng@example.com"));
    assert!(can_read("domain:example.com", "domain:Example.COM"));
    assert!(!can_read("user:abc", "user:ABC"));
    assert!(!can_read("user:abc@https://wiki", "user:ABC@https://wiki"));
    assert!(!can_read("user:\u{212a}im@example.com", "user:kim@example.com"));
}
