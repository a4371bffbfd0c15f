use crate::fixtures::{Part, build_package, extract_body, read_sample};

const NAMESPACES: &str = r#"xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math" xmlns:v="urn:schemas-microsoft-com:vml""#;

/// `parts` are the kinds and contents of parts such as `numbering`.
pub fn build_docx(body: &str, parts: &[(&'static str, &str)]) -> Vec<u8> {
    let xml = format!("<w:document {NAMESPACES}><w:body>{body}</w:body></w:document>");
    let others = parts.iter().map(|(kind, content)| Part {
        name: format!("{kind}.xml"),
        kind,
        xml: format!("<w:{kind} {NAMESPACES}>{content}</w:{kind}>"),
    });
    let main = Part { name: "document.xml".into(), kind: "document.main", xml };
    build_package("word", "wordprocessingml", &[main].into_iter().chain(others).collect::<Vec<_>>())
}

fn format_run(text: &str, properties: &str) -> String {
    format!(r#"<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>"#)
}

pub fn format_paragraph(text: &str, properties: &str) -> String {
    format!("<w:p><w:pPr>{properties}</w:pPr>{}</w:p>", format_run(text, ""))
}

fn format_item(list_id: u8, level: u8, text: &str) -> String {
    format_paragraph(
        text,
        &format!(r#"<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{list_id}"/></w:numPr>"#),
    )
}

fn format_level(index: u8, format: &str, text: &str, settings: &str) -> String {
    format!(
        r#"<w:lvl w:ilvl="{index}"><w:start w:val="1"/><w:numFmt w:val="{format}"/>{settings}<w:lvlText w:val="{text}"/></w:lvl>"#
    )
}

fn extract_paragraph(content: &[&str]) -> String {
    extract_body("a.docx", build_docx(&format!("<w:p>{}</w:p>", content.concat()), &[]))
}

#[test]
fn numbers_follow_their_levels_restarts_and_list_styles() {
    let levels = [
        format_level(0, "upperRoman", "Article %1", ""),
        format_level(1, "decimalZero", "%1.%2", "<w:isLgl/>"),
        format_level(2, "lowerLetter", "(%3)", r#"<w:lvlRestart w:val="1"/>"#),
    ];
    let numbering = format!(
        r#"<w:abstractNum w:abstractNumId="0"><w:styleLink w:val="Law"/>{}</w:abstractNum>
        <w:abstractNum w:abstractNumId="1"><w:numStyleLink w:val="Law"/></w:abstractNum>
        <w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num><w:num w:numId="2"><w:abstractNumId w:val="1"/></w:num>
        <w:num w:numId="3"><w:abstractNumId w:val="0"/><w:lvlOverride w:ilvl="0"><w:startOverride w:val="9"/></w:lvlOverride></w:num>"#,
        levels.concat()
    );
    let items = [(1, 0), (1, 1), (1, 2), (1, 1), (1, 2), (2, 0), (2, 2), (3, 0), (3, 0)];
    let deleted = r#"<w:p><w:pPr><w:numPr><w:ilvl w:val="0"/><w:numId w:val="1"/></w:numPr><w:rPr><w:del w:id="1"/></w:rPr></w:pPr></w:p>"#;
    let body = deleted.to_owned() + &items.map(|(list_id, level)| format_item(list_id, level, "x")).concat();
    let text = extract_body("a.docx", build_docx(&body, &[("numbering", &numbering)]));
    let markers: Vec<_> = text.lines().map(|line| line.trim().trim_end_matches(" x")).collect();
    assert_eq!(
        markers,
        ["Article I", "1.1", "(a)", "1.2", "(b)", "Article II", "(a)", "Article IX", "Article X"]
    );
}

#[test]
fn a_heading_has_the_number_of_its_style() {
    let format_style = |level: u8| {
        format!(
            r#"<w:style w:type="paragraph" w:styleId="H{level}"><w:name w:val="heading {level}"/>
            <w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr></w:style>"#
        )
    };
    let numbering = format!(
        r#"<w:abstractNum w:abstractNumId="0">{}{}</w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>"#,
        format_level(0, "decimal", "%1", r#"<w:pStyle w:val="H1"/>"#),
        format_level(1, "decimal", "%1.%2", r#"<w:pStyle w:val="H2"/>"#),
    );
    let body = [(1, "Use"), (1, "Care"), (2, "Oil")]
        .map(|(level, text)| format_paragraph(text, &format!(r#"<w:pStyle w:val="H{level}"/>"#)));
    let docx = build_docx(
        &body.concat(),
        &[("numbering", &numbering), ("styles", &[1, 2].map(format_style).concat())],
    );
    assert_eq!(extract_body("a.docx", docx), "# 1 Use\n\n# 2 Care\n\n## 2.1 Oil");
}

#[test]
fn merged_and_skipped_cells_keep_their_columns() {
    let format_cell = |text, properties| {
        format!("<w:tc><w:tcPr>{properties}</w:tcPr>{}</w:tc>", format_paragraph(text, ""))
    };
    let rows = [
        ["A", "B", "C"].map(|text| format_cell(text, "")).concat(),
        format_cell("Dock", r#"<w:gridSpan w:val="2"/><w:vMerge w:val="restart"/>"#) + &format_cell("1", ""),
        format_cell("", r#"<w:gridSpan w:val="2"/><w:vMerge/>"#) + &format_cell("2", ""),
        r#"<w:trPr><w:gridBefore w:val="2"/></w:trPr>"#.to_owned() + &format_cell("a|b", ""),
    ];
    let table = format!("<w:tbl>{}</w:tbl>", rows.map(|row| format!("<w:tr>{row}</w:tr>")).concat());
    assert_eq!(
        extract_body("a.docx", build_docx(&table, &[])),
        "| A | B | C |\n| --- | --- | --- |\n| Dock |  | 1 |\n| Dock |  | 2 |\n|  |  | a\\|b |"
    );
}

#[test]
fn runs_are_stored_as_they_are_displayed() {
    let symbol_font = r#"<w:rFonts w:ascii="Symbol" w:hAnsi="Symbol"/>"#;
    let runs = [
        ("L", "<w:b/>"),
        ("oad ", ""),
        ("£", symbol_font),
        (" 5 k", ""),
        ("W", symbol_font),
        (" hidden", "<w:vanish/>"),
    ];
    assert_eq!(
        extract_paragraph(&[&runs.map(|(text, properties)| format_run(text, properties)).concat()]),
        "Load ≤ 5 kΩ"
    );
    let ruby = format!(
        "<w:r><w:ruby><w:rt>{}</w:rt><w:rubyBase>{}</w:rubyBase></w:ruby></w:r>",
        format_run("みなと", ""),
        format_run("港", "")
    );
    assert_eq!(extract_paragraph(&[&ruby, &format_run("です", "")]), "港です");
    let text_box = format!(
        "<w:r><w:pict><v:shape><v:textbox><w:txbxContent>{}</w:txbxContent></v:textbox></v:shape></w:pict></w:r>",
        format_paragraph("Boxed", "")
    );
    assert_eq!(
        extract_paragraph(&[&format_run("Be", ""), &text_box, &format_run("fore", "")]),
        "Before\n\nBoxed"
    );
}

#[test]
fn equations_are_written_on_one_line() {
    let format_math = |text| format!("<m:r><m:t>{text}</m:t></m:r>");
    let fraction =
        format!("<m:f><m:num>{}</m:num><m:den>{}</m:den></m:f>", format_math("a+1"), format_math("2"));
    let power = format!("<m:sSup><m:e>{fraction}</m:e><m:sup>{}</m:sup></m:sSup>", format_math("3"));
    let root = format!("<m:rad><m:deg/><m:e>{}</m:e></m:rad>", format_math("5"));
    let equation =
        format!("<m:oMath>{}{fraction}{}{power}{root}</m:oMath>", format_math("7"), format_math("&lt;"));
    assert_eq!(extract_paragraph(&[&format_run("4", ""), &equation]), "4 7 (a+1)/2 <((a+1)/2)^3 √(5)");
}

#[test]
fn form_fields_show_their_values_and_not_their_prompts() {
    let format_field = |data| {
        format!(r#"<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{data}</w:ffData></w:fldChar></w:r>"#)
    };
    let end = r#"<w:r><w:fldChar w:fldCharType="end"/></w:r>"#;
    let list =
        r#"<w:ddList><w:result w:val="1"/><w:listEntry w:val="Road"/><w:listEntry w:val="Rail"/></w:ddList>"#;
    let prompt = format!(
        "<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{}</w:sdtContent></w:sdt>",
        format_run("Click here", "")
    );
    let content =
        [&format_field("<w:checkBox><w:checked/></w:checkBox>"), end, &format_field(list), end, &prompt];
    assert_eq!(extract_paragraph(&content), "[x] Rail");
}

#[test]
fn a_footnote_has_its_displayed_number() {
    let body = format!(r#"<w:p>{}<w:r><w:footnoteReference w:id="7"/></w:r></w:p>"#, format_run("40", ""));
    let notes = format!(r#"<w:footnote w:id="7">{}</w:footnote>"#, format_paragraph("Per week.", ""));
    assert_eq!(extract_body("a.docx", build_docx(&body, &[("footnotes", &notes)])), "40^1\n\n^1 Per week.");
}

/// The document also has hidden text, a tracked deletion, and a word that starts in bold italics.
#[test]
fn doc_odt_and_rtf_have_the_same_numbers_and_columns() {
    let expected = [
        "1. Loading",
        "1.1 Chock the wheels.",
        "2. Lifting",
        "2.1 Check the chain.",
        "The chain lasts 10^5 lifts.",
        "| Bay | Day | Tons |",
        "| --- | --- | --- |",
        "| East | Monday | 3 |",
        "| East | Friday | 4 |",
        "| Sum |  | 7 |",
    ];
    for name in ["rules.doc", "rules.odt", "rules.rtf"] {
        let body = extract_body(name, read_sample(name));
        assert_eq!(
            body.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>(),
            expected,
            "{name}"
        );
    }
}
