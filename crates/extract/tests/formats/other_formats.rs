use serde_json::json;
use truesync_extract::ExtractError;

use crate::fixtures::{build_zip, extract_body, extract_file};

#[test]
fn rtf_maps_symbols_and_fails_if_it_is_truncated() {
    let rtf = r#"{\rtf1\ansi{\fonttbl{\f0 Arial;}{\f1\fcharset2 Symbol;}}\f0 5 {\f1 m}g {\f1\'a3} 2{\field{\*\fldinst SYMBOL 87 \\f "Symbol" \\s 10}{\fldrslt\f1\fs20}} caf\'e9 \b bo\b0 ld \\i\par}"#;
    assert_eq!(extract_body("a.rtf", rtf), "5 μg ≤ 2Ω café bold \\i");
    std::assert_matches!(extract_file("a.rtf", &rtf[..rtf.len() - 8]), Err(ExtractError::Corrupt(_)));
}

#[test]
fn an_epub_has_its_title_and_its_chapters_in_order() {
    let container = r#"<container><rootfiles><rootfile full-path="book.opf" media-type="application/oebps-package+xml"/></rootfiles></container>"#;
    let package = r#"<package version="3.0" xmlns:dc="http://purl.org/dc/elements/1.1/"><metadata><dc:title>Knots</dc:title></metadata>
        <manifest><item id="a" href="a.xhtml" media-type="application/xhtml+xml"/><item id="b" href="b.xhtml" media-type="application/xhtml+xml"/></manifest>
        <spine><itemref idref="b"/><itemref idref="a"/></spine></package>"#;
    let epub = build_zip(&[
        ("mimetype", "application/epub+zip"),
        ("META-INF/container.xml", container),
        ("book.opf", package),
        ("a.xhtml", "<p>10<sup>2</sup> turns</p>"),
        ("b.xhtml", "<title/><h1>Bowline</h1>"),
    ]);
    let text = extract_file("a.epub", epub).unwrap();
    assert_eq!((text.title.as_deref(), &*text.body), (Some("Knots"), "# Bowline\n\n10^2 turns"));
}

#[test]
fn a_notebook_has_its_text_and_no_embedded_files() {
    let outputs = json!([
        {"output_type": "stream", "text": ["\u{1b}[1m3\u{1b}[0m\n"]},
        {"output_type": "display_data", "data": {"image/png": "QUJD", "text/plain": "<Figure>"}},
    ]);
    let notebook = json!({"metadata": {"language_info": {"name": "python"}}, "cells": [
        {"cell_type": "markdown", "source": ["# Loads\n", "![chart](data:image/png;base64,QUJD)"]},
        {"cell_type": "code", "source": "print(3)", "outputs": outputs},
    ]});
    let text = extract_file("a.ipynb", notebook.to_string()).unwrap();
    assert_eq!(
        (text.title.as_deref(), &*text.body),
        (Some("Loads"), "# Loads\n![chart]()\n\n```python\nprint(3)\n```\n\n```\n3\n```")
    );
}
