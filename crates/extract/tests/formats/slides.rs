use std::io::Read;

use crate::fixtures::{Part, RELATIONSHIPS, build_package, extract_file, read_sample, split_pages};

const NAMESPACES: &str = r#"xmlns:p="http://schemas.openxmlformats.org/presentationml/2006/main"
    xmlns:a="http://schemas.openxmlformats.org/drawingml/2006/main""#;

/// `slides` are the attributes and shapes of each slide.
fn extract_slides(slides: &[(&str, &str)]) -> Vec<String> {
    let ids: String = (1..=slides.len())
        .map(|index| format!(r#"<p:sldId id="{}" r:id="r{index}"/>"#, 255 + index))
        .collect();
    let xml = format!(
        r#"<p:presentation {NAMESPACES} xmlns:r="{RELATIONSHIPS}"><p:sldIdLst>{ids}</p:sldIdLst></p:presentation>"#
    );
    let mut parts = vec![Part { name: "presentation.xml".into(), kind: "presentation.main", xml }];
    parts.extend(slides.iter().enumerate().map(|(index, (attributes, shapes))| Part {
        name: format!("slides/slide{index}.xml"),
        kind: "slide",
        xml: format!(
            "<p:sld {NAMESPACES} {attributes}><p:cSld><p:spTree>{shapes}</p:spTree></p:cSld></p:sld>"
        ),
    }));
    split_pages(&extract_file("a.pptx", build_package("ppt", "presentationml", &parts)).unwrap())
}

fn format_shape([x, y]: [u32; 2], attributes: &str, paragraphs: &str) -> String {
    format!(
        r#"<p:sp><p:nvSpPr><p:cNvPr id="2" name="" {attributes}/></p:nvSpPr>
        <p:spPr><a:xfrm><a:off x="{x}" y="{y}"/><a:ext cx="400" cy="50"/></a:xfrm></p:spPr><p:txBody>{paragraphs}</p:txBody></p:sp>"#
    )
}

fn format_paragraph(text: &str, properties: &str) -> String {
    format!("<a:p><a:pPr>{properties}</a:pPr><a:r><a:t>{text}</a:t></a:r></a:p>")
}

#[test]
fn columns_are_read_downward_and_hidden_shapes_and_slides_are_dropped() {
    let shapes = [
        ([500, 60], "", "Hills"),
        ([0, 0], "", "North"),
        ([500, 0], "", "South"),
        ([0, 60], "", "Coast"),
        ([0, 200], r#"hidden="1""#, "Secret"),
    ];
    let shapes = shapes
        .map(|(position, attributes, text)| format_shape(position, attributes, &format_paragraph(text, "")))
        .concat();
    assert_eq!(
        extract_slides(&[(r#"show="0""#, &shapes), ("", &shapes)]),
        ["", "## Slide 2\n\nNorth\n\nCoast\n\nSouth\n\nHills"]
    );
}

#[test]
fn automatic_numbers_and_superscripts_are_kept() {
    let bullet = r#"<a:buAutoNum type="alphaLcParenR" startAt="3"/>"#;
    let power = r#"<a:p><a:r><a:t>2</a:t></a:r><a:r><a:rPr baseline="30000"/><a:t>8</a:t></a:r></a:p>"#;
    let paragraphs = format_paragraph("Stop", bullet) + &format_paragraph("Look", bullet) + power;
    assert_eq!(
        extract_slides(&[("", &format_shape([0, 0], "", &paragraphs))]),
        ["## Slide 1\n\nc) Stop\nd) Look\n\n2^8"]
    );
}

/// The second slide is hidden.
#[test]
fn odp_and_ppt_have_a_page_for_each_slide() {
    let pages = split_pages(&extract_file("a.odp", read_sample("routes.odp")).unwrap());
    assert_eq!(pages, ["## Routes\n\nNorth\n\nCoast\n\nSouth\n\nHills", "", "## Costs"]);
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(&read_sample("routes.ppt.gz")[..]).read_to_end(&mut bytes).unwrap();
    let pages = split_pages(&extract_file("a.ppt", bytes).unwrap());
    assert!(pages[0].starts_with("## Routes") && pages[0].contains("Coast"), "{pages:?}");
    assert_eq!(pages[1..], ["", "## Costs"]);
}
