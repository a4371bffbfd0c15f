use truesync_extract::ExtractError;

use crate::fixtures::{extract_body, extract_file};

const HELVETICA: &str = "/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding";

/// Builds one page with the font `/F1`. It has no cross-reference table, which the library rebuilds.
pub fn build_pdf(content: &str, annotations: &str) -> String {
    build_pdf_with_font(content, annotations, HELVETICA, "")
}

/// `/F2` is `font`, and the object 5 is a stream with `font_data`.
fn build_pdf_with_font(content: &str, annotations: &str, font: &str, font_data: &str) -> String {
    let format_stream = |data: &str| format!("<</Length {}>>\nstream\n{data}\nendstream", data.len());
    let objects = [
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        "<</Type/Pages/Kids[3 0 R]/Count 1>>".to_owned(),
        format!(
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 800 800]/Resources<</Font<</F1<<{HELVETICA}>>/F2<<{font}>>>>>>\
             /Contents 4 0 R/Annots[{annotations}]>>"
        ),
        format_stream(content),
        format_stream(font_data),
    ];
    let objects: String = objects
        .iter()
        .zip(1..)
        .map(|(object, number)| format!("{number} 0 obj\n{object}\nendobj\n"))
        .collect();
    format!("%PDF-1.4\n{objects}trailer\n<</Root 1 0 R>>\n%%EOF\n")
}

fn draw_text([x, y]: [f32; 2], operators: &str) -> String {
    format!("BT /F1 10 Tf {x} {y} Td {operators} ET\n")
}

fn extract_content(content: &str) -> String {
    extract_body("a.pdf", build_pdf(content, ""))
}

/// Draws a ruled table with its lower left corner at 100, 300.
fn draw_table() -> String {
    let power = "(10) Tj /F1 7 Tf 4 Ts (9) Tj 0 Ts";
    let cells = ["(Material) Tj", "(Limit) Tj", "(Steel rope) Tj", power, "(Hemp rope) Tj", "(500) Tj"]
        .into_iter()
        .enumerate();
    cells
        .map(|(index, operators)| {
            let [x, y] = [100.0 + (index % 2) as f32 * 100.0, 340.0 - (index / 2) as f32 * 20.0];
            format!("{x} {y} 100 20 re S {}", draw_text([x + 5.0, y + 6.0], operators))
        })
        .collect()
}

const TABLE: &str = "| Material | Limit |\n| --- | --- |\n| Steel rope | 10^9 |\n| Hemp rope | 500 |";

#[test]
fn a_table_is_read_in_each_orientation() {
    for matrix in ["1 0 0 1 0 0", "0 1 -1 0 800 0", "-1 0 0 -1 800 800", "0 -1 1 0 0 800"] {
        let content = format!("{matrix} cm {}{}", draw_table(), draw_text([100.0, 400.0], "(Ropes) Tj"));
        assert_eq!(extract_content(&content), format!("Ropes\n\n{TABLE}"), "{matrix}");
    }
}

#[test]
fn a_sideways_table_is_read_apart_from_the_upright_text() {
    let sentence = "The table beside this text is wider than the page and is therefore set sideways.";
    let content = format!(
        "{} 0 1 -1 0 800 0 cm {}",
        draw_text([100.0, 700.0], &format!("({sentence}) Tj")),
        draw_table()
    );
    assert_eq!(extract_content(&content), format!("{sentence}\n\n{TABLE}"));
}

#[test]
fn text_that_is_drawn_again_for_bold_is_stored_once() {
    let line = "(Fill 1100) Tj";
    let copies =
        [[100.0, 400.0], [100.3, 400.0], [100.3, 399.7]].map(|position| draw_text(position, line)).concat();
    let partial_copy = draw_text([100.0, 400.0], line) + &draw_text([100.3, 400.0], "(Fill) Tj");
    let kerned_copy = draw_text([100.0, 400.0], "[(F) 590 (F) (ill 1100)] TJ");
    for content in [copies, partial_copy, kerned_copy] {
        assert_eq!(extract_content(&content), "Fill 1100", "{content}");
    }
}

#[test]
fn an_accent_joins_the_letter_below_it() {
    let kerned = draw_text([100.0, 400.0], r"[(K) -100 (\250) 433 (oln a^2)] TJ");
    let drawn_later = draw_text([100.0, 400.0], "(Koln a^2) Tj") + &draw_text([107.8, 400.3], r"(\250) Tj");
    for content in [kerned, drawn_later] {
        assert_eq!(extract_content(&content), "Köln a^2", "{content}");
    }
}

#[test]
fn a_ligature_in_right_to_left_text_keeps_its_order() {
    let map = "1 begincodespacerange <00> <ff> endcodespacerange 3 beginbfchar <01> <0645> <02> <06440627> <03> <0633> endbfchar";
    let pdf = build_pdf_with_font(
        "BT /F2 10 Tf 100 400 Td <010203> Tj ET",
        "",
        "/Subtype/TrueType/FirstChar 1/Widths[500 500 500]/ToUnicode 5 0 R",
        map,
    );
    assert_eq!(extract_body("a.pdf", pdf), "سلام");
}

#[test]
fn form_values_and_typed_notes_follow_their_labels() {
    for (annotation, expected) in [
        (r"/Subtype/Widget/FT/Tx/V(4 \240)", "Answer: 4 €"),
        ("/Subtype/Widget/Parent<</FT/Ch/V(r)/Opt[[(r)(Rail)]]>>", "Answer: Rail"),
        ("/Subtype/Widget/AS/sea/Parent<</FT/Btn/Ff 32768/V/sea>>", "Answer: [x] (sea)"),
        ("/Subtype/Widget/FT/Btn/AS/Off", "Answer: [ ]"),
        ("/Subtype/FreeText/Contents<feff00e9>", "Answer: é"),
        ("/Subtype/Widget/FT/Tx/Ff 8192/V(password)", "Answer:"),
        ("/Subtype/Widget/FT/Tx/F 2/V(hidden)", "Answer:"),
    ] {
        let pdf = build_pdf(
            &draw_text([100.0, 400.0], "(Answer:) Tj"),
            &format!("<</Rect[140 395 240 411]{annotation}>>"),
        );
        assert_eq!(extract_body("a.pdf", pdf), expected);
    }
}

#[test]
fn bytes_around_the_file_are_ignored_but_a_truncated_update_fails() {
    let pdf = build_pdf(&draw_text([100.0, 400.0], "(Rota) Tj"), "");
    assert_eq!(extract_body("a.pdf", format!("Status: 200\r\n\r\n{pdf}{}", "\0".repeat(50_000))), "Rota");
    std::assert_matches!(extract_file("a.pdf", pdf + "4 0 obj\n<</Len"), Err(ExtractError::Corrupt(_)));
}

/// With OCR, these pages have no further text, so whether there is an omission depends on the machine.
#[test]
fn text_in_a_font_with_no_unicode_mapping_is_not_stored() {
    let widths = format!("/FirstChar 1/Widths[{}]", "400 500 ".repeat(64));
    let numbered_names = format!(
        "/Encoding<</Differences[97 {}]>>",
        (1..9).map(|number| format!("/g{number}")).collect::<String>()
    );
    for (encoding, codes) in
        [("", r"\1\2\3\4\2\5\6\7\10 !#"), ("", "!\"#$%&'$#!"), (&numbered_names, "abcdefghab")]
    {
        let content =
            draw_text([100.0, 500.0], "(Typed) Tj") + &format!("BT /F2 10 Tf 100 400 Td ({codes}) Tj ET");
        let text = extract_file(
            "a.pdf",
            build_pdf_with_font(&content, "", &format!("/Subtype/TrueType{widths}{encoding}"), ""),
        )
        .unwrap();
        assert_eq!(text.body, "Typed", "{codes}");
        assert_eq!(
            text.omission.is_some_and(|omission| omission.needs_ocr()),
            !truesync_extract::is_ocr_available(),
            "{codes}"
        );
    }
}
