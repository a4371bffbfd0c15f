use std::io::{Cursor, Write};

use truesync_extract::ExtractError;

use crate::fixtures::{extract_body, extract_file};

const HEADERS: &str = "From: Sales <sales@example.com>\nTo: desk@example.com\nBcc: secret@example.com\nSubject: =?utf-8?q?Gr=C3=BC=C3=9Fe?=\n";

fn build_multipart(subtype: &str, parts: &[&str]) -> String {
    format!(
        "Content-Type: multipart/{subtype}; boundary={subtype}\n\n--{subtype}\n{}\n--{subtype}--\n",
        parts.join(&format!("\n--{subtype}\n"))
    )
}

#[test]
fn a_message_has_its_headers_its_decoded_body_and_its_attachments() {
    let body = build_multipart(
        "alternative",
        &[
            "\nplain",
            "Content-Type: text/html; charset=iso-8859-1\nContent-Transfer-Encoding: quoted-printable\n\n<p>sch=F6=\nn",
        ],
    );
    let message = build_multipart(
        "mixed",
        &[
            &body,
            "Content-Disposition: attachment; filename=a.rtf\nContent-Type: application/rtf\nContent-Transfer-Encoding: base64\n\ne1xydGYxIFByaWNlc30=",
            "Content-Type: message/rfc822\n\nSubject: Earlier\n\nForwarded",
            "Content-Disposition: attachment; filename=putty.txt\n\nPuTTY-User-Key-File-3: ssh-ed25519",
            "Content-Disposition: attachment; filename=key.txt\n\n-----BEGIN PRIVATE KEY-----",
        ],
    );
    let text = extract_file("a.eml", HEADERS.to_owned() + &message).unwrap();
    assert_eq!((text.title.as_deref(), text.omission), (Some("Grüße"), None));
    assert_eq!(
        text.body,
        "Subject: Grüße\nFrom: Sales <sales@example.com>\nTo: desk@example.com\n\nschön\n\n\
         ## Attachment: a.rtf\n\nPrices\n\n## Attachment\n\nSubject: Earlier\n\nForwarded"
    );
}

#[test]
fn a_corrupt_attachment_is_reported_and_the_body_is_kept() {
    let message =
        build_multipart("mixed", &["\nSee below", "Content-Type: application/pdf; name=a.pdf\n\n%PDF-1.4"]);
    let text = extract_file("a.eml", HEADERS.to_owned() + &message).unwrap();
    assert!(text.body.contains("See below"));
    std::assert_matches!(text.omission, Some(ExtractError::Attachment { name, .. }) if name == "a.pdf");
}

#[test]
fn an_encrypted_or_undecodable_message_fails() {
    let encrypted = HEADERS.to_owned() + &build_multipart("encrypted", &["\nVersion: 1"]);
    assert_eq!(extract_file("a.eml", encrypted), Err(ExtractError::Encrypted));
    std::assert_matches!(
        extract_file("a.eml", [HEADERS.as_bytes(), b"\n\xe4\xe0"].concat()),
        Err(ExtractError::Undecodable(_))
    );
    std::assert_matches!(extract_file("a.eml", "no headers"), Err(ExtractError::Corrupt(_)));
}

#[test]
fn a_saved_page_has_only_its_content() {
    let page = build_multipart(
        "related",
        &["Content-Type: text/html\n\n<title>Rota</title><p>Monday", "Content-Type: text/css\n\np{}"],
    );
    for name in ["a.mhtml", "a.doc"] {
        let text = extract_file(
            name,
            format!("Message-ID: <1@example.com>\nSubject: Export\nMIME-Version: 1.0\n{page}"),
        )
        .unwrap();
        assert_eq!((text.title.as_deref(), &*text.body), (Some("Rota"), "Monday"));
    }
}

#[test]
fn an_outlook_message_is_decoded_by_its_code_page() {
    let code_page_entry = [0x3ffd_0003_u32, 0, 1251, 0].map(u32::to_le_bytes).concat();
    let mut file = cfb::CompoundFile::create_with_version(cfb::Version::V3, Cursor::new(Vec::new())).unwrap();
    for (name, content) in [
        ("__properties_version1.0", &[&[0; 32], &code_page_entry[..]].concat()[..]),
        ("__substg1.0_0037001E", b"\xe4\xe0\0"),
        ("__substg1.0_1000001E", b"\xed\xe5\xf2\r\n\r\nbye"),
    ] {
        file.create_stream(name).unwrap().write_all(content).unwrap();
    }
    assert_eq!(extract_body("a.msg", file.into_inner().into_inner()), "Subject: да\n\nнет\n\nbye");
}
