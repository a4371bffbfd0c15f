use truesync_extract::ExtractError;

use crate::{
    fixtures::{build_zip, extract_file, read_sample},
    pdf::build_pdf,
    word::{build_docx, format_paragraph},
};

#[test]
fn the_content_overrides_a_wrong_or_missing_extension() {
    let (docx, pdf) = (
        build_docx(&format_paragraph("Rota", ""), &[]),
        build_pdf("BT /F1 12 Tf 72 400 Td (Rota) Tj ET", ""),
    );
    for (name, bytes, expected_type) in [
        ("a.pdf", &docx[..], Some("wordprocessingml.document")),
        ("v1.2/a", &docx, Some("wordprocessingml.document")),
        ("a.DOTX", &docx, None),
        ("a.txt", format!("\u{feff}\n{pdf}").as_bytes(), Some("application/pdf")),
        ("a.xls", b"\n<table><tr><td>Rota</table>", Some("text/html")),
        ("a", b"<!DOCTYPE html><p>Rota", Some("text/html")),
        ("a.doc", br"{\rtf1 Rota}", Some("application/rtf")),
        ("a.pot", b"Rota", Some("text/plain")),
    ] {
        let text = extract_file(name, bytes).unwrap();
        assert_eq!(text.body, "Rota", "{name}");
        assert_eq!(
            text.media_type.and_then(|actual| actual.strip_suffix(expected_type?)).is_some(),
            expected_type.is_some(),
            "{name}"
        );
    }
    assert!(extract_file("a", read_sample("rules.doc")).unwrap().body.contains("Chock"));
}

#[test]
fn source_files_stay_verbatim_and_archives_stay_binary() {
    let template = "<!DOCTYPE html><p>{{ name }}";
    assert_eq!(extract_file("page.jinja", template).unwrap().body, template);
    assert_eq!(extract_file("a.bin", build_zip(&[("a.txt", "text")])), Err(ExtractError::Binary));
    assert_eq!(extract_file("a.zip", build_docx("", &[])), Err(ExtractError::Binary));
}

#[test]
fn text_that_is_not_the_content_fails() {
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";
    for name in ["a.pdf", "a.csv", "a"] {
        assert_eq!(extract_file(name, pointer), Err(ExtractError::LfsPointer));
    }
    assert_eq!(extract_file("a.png", pointer), Err(ExtractError::Binary));
    std::assert_matches!(extract_file("a.docx", "<!DOCTYPE html><p>Sign in"), Err(ExtractError::Corrupt(_)));
    std::assert_matches!(
        extract_file("a.xls", r#"<?xml version="1.0"?><?mso-application progid="Excel.Sheet"?>"#),
        Err(ExtractError::Unsupported(_))
    );
}
