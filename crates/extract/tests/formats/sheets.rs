use crate::fixtures::{Part, RELATIONSHIPS, build_package, extract_body, read_sample};

const NAMESPACE: &str = r#"xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main""#;

/// `sheets` are the state and content of each sheet. The style index of each of `format_codes` is its position from 1.
fn extract_workbook(sheets: &[(&str, &str)], format_codes: &[&str], settings: &str) -> String {
    let entries = sheets.iter().zip(2..).map(|((state, _), id)| {
        format!(r#"<sheet name="S{id}" sheetId="{id}" state="{state}" r:id="r{id}"/>"#)
    });
    let formats = format_codes
        .iter()
        .zip(170..)
        .map(|(code, id)| format!("<numFmt numFmtId='{id}' formatCode='{code}'/>"));
    let styles: String = (170..170 + format_codes.len()).map(|id| format!("<xf numFmtId='{id}'/>")).collect();
    let mut parts = vec![
        Part {
            name: "workbook.xml".into(),
            kind: "sheet.main",
            xml: format!(
                r#"<workbook {NAMESPACE} xmlns:r="{RELATIONSHIPS}">{settings}<sheets>{}</sheets></workbook>"#,
                entries.collect::<String>()
            ),
        },
        Part {
            name: "styles.xml".into(),
            kind: "styles",
            xml: format!(
                "<styleSheet {NAMESPACE}><numFmts>{}</numFmts><cellXfs><xf numFmtId='0'/>{styles}</cellXfs></styleSheet>",
                formats.collect::<String>()
            ),
        },
    ];
    parts.extend(sheets.iter().enumerate().map(|(index, (_, content))| Part {
        name: format!("worksheets/sheet{index}.xml"),
        kind: "worksheet",
        xml: format!("<worksheet {NAMESPACE}>{content}</worksheet>"),
    }));
    extract_body("a.xlsx", build_package("xl", "spreadsheetml", &parts))
}

/// Each of `cells` is a reference and a text.
fn format_row(number: u32, attributes: &str, cells: &[(&str, &str)]) -> String {
    let cells = cells
        .iter()
        .map(|(column, text)| format!(r#"<c r="{column}{number}" t="inlineStr"><is><t>{text}</t></is></c>"#));
    format!(r#"<row r="{number}" {attributes}>{}</row>"#, cells.collect::<String>())
}

fn extract_cell(cell: &str, code: &str, settings: &str) -> String {
    let sheet = format!(r#"<sheetData><row r="1"><c r="A1" s="1">{cell}</c></row></sheetData>"#);
    let body = extract_workbook(&[("visible", &sheet)], &[code], settings);
    body.lines().nth(2).unwrap_or_default().trim_matches(['|', ' ']).to_owned()
}

#[test]
fn numbers_are_stored_as_displayed_and_dates_in_iso_form() {
    for (number, code, expected) in [
        (0.28125, "h:mm AM/PM", "6:45 AM"),
        (2.0625, "[h]:mm", "49:30"),
        (-0.25, "[h]:mm", "-6:00"),
        (501.0, "00000", "00501"),
        (5_550_100.0, "000-0000", "555-0100"),
        (2.3125, "# ??/??", "2 5/16"),
        (1.005, "0.00", "1.01"),
        (2500.0, r#"#,##0,"K""#, "3K"),
        (-0.001, "0.00", "0.00"),
        (-1234.5, "#,##0.00_);(#,##0.00)", "(1,234.50)"),
        (5.0, ";;;", ""),
        (0.1 + 0.2, "General", "0.3"),
        (987_654_321_098.0, "General", "987654321098"),
        (46_113.5, "d/m/yy h:mm", "2026-04-01 12:00"),
        (46_113.0, "mmm yyyy", "Apr 2026"),
    ] {
        assert_eq!(extract_cell(&format!("<v>{number}</v>"), code, ""), expected, "{code}");
    }
    assert_eq!(extract_cell("<v>1</v>", "m/d/yy", r#"<workbookPr date1904="1"/>"#), "1904-01-02");
}

#[test]
fn a_formula_is_stored_only_if_it_was_never_calculated() {
    let needs_calculation = r#"<calcPr fullCalcOnLoad="1"/>"#;
    for (result, settings, expected) in [
        ("<v></v>", "", "=B1*2"),
        ("", "", "=B1*2"),
        ("<v>0</v>", needs_calculation, "=B1*2"),
        ("<v>0</v>", "", "0"),
    ] {
        assert_eq!(extract_cell(&format!("<f>B1*2</f>{result}"), "General", settings), expected);
    }
}

#[test]
fn hidden_and_empty_ranges_are_dropped_and_a_title_is_not_the_header() {
    let rows = [
        format_row(1, "", &[("A", "Stock")]),
        format_row(3, "", &[("A", "Bin"), ("B", "Secret"), ("XFD", "Note")]),
        format_row(4, "", &[("A", "Top"), ("XFD", "dry_x000D_\ncool")]),
        format_row(5, r#"hidden="1""#, &[("XFD", "Secret")]),
        format_row(900_000, r#"hidden="1" outlineLevel="1""#, &[("XFD", "grouped")]),
    ];
    let sheet = format!(
        r#"<cols><col min="2" max="3" hidden="1"/></cols><sheetData>{}</sheetData><mergeCells><mergeCell ref="A4:A1000000"/></mergeCells>"#,
        rows.concat()
    );
    let secret_sheet = format!("<sheetData>{}</sheetData>", format_row(1, "", &[("A", "Secret")]));
    assert_eq!(
        extract_workbook(
            &[("veryHidden", &secret_sheet), ("visible", &sheet), ("visible", "<sheetData/>")],
            &[],
            ""
        ),
        "## S3\n\nStock\n\n| Bin | Note |\n| --- | --- |\n| Top | dry cool |\n| Top | grouped |"
    );
}

#[test]
fn rows_that_a_filter_hides_are_kept() {
    let sheet = format!(
        r#"<sheetData>{}</sheetData><autoFilter ref="A1:A2"><filterColumn colId="0"/></autoFilter>"#,
        format_row(2, r#"hidden="1""#, &[("A", "filtered")])
    );
    assert!(extract_workbook(&[("visible", &sheet)], &[], "").contains("filtered"));
}

/// The workbook also has a hidden column and a hidden sheet.
#[test]
fn xls_and_ods_have_their_displayed_values() {
    for name in ["gates.xls", "gates.ods"] {
        let expected = "Gate hours\n\n| Gate | Code | Share |\n| --- | --- | --- |\n| East | 00417 | 12.5% |";
        assert_eq!(extract_body(name, read_sample(name)), expected, "{name}");
    }
}
