use std::io::{Cursor, Write};

use truesync_extract::{ExtractError, ExtractOptions, ExtractedText, extract_text};
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

pub const RELATIONSHIPS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

pub fn extract_file(name: &str, bytes: impl AsRef<[u8]>) -> Result<ExtractedText, ExtractError> {
    extract_text(name, bytes.as_ref().to_vec(), ExtractOptions::default())
}

pub fn extract_body(name: &str, bytes: impl AsRef<[u8]>) -> String {
    let text = extract_file(name, bytes).unwrap();
    assert_eq!(text.omission, None);
    text.body
}

pub fn read_sample(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/files/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn build_zip(parts: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in parts {
        writer
            .start_file(
                name.as_ref(),
                SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored),
            )
            .unwrap();
        writer.write_all(content.as_ref()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// A part of an Office package.
pub struct Part {
    /// Relative to the directory of the main part.
    pub name: String,
    /// The end of its relationship type, which is also that of its content type.
    pub kind: &'static str,
    pub xml: String,
}

/// The first of `parts` is the main one. It refers to the others as `r1`, `r2` and so on.
pub fn build_package(directory: &str, markup_language: &str, parts: &[Part]) -> Vec<u8> {
    let format_relationships = |entries: String| {
        format!(
            r#"<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">{entries}</Relationships>"#
        )
    };
    let format_entry = |index, kind, target: &str| {
        format!(r#"<Relationship Id="r{index}" Type="{RELATIONSHIPS}/{kind}" Target="{target}"/>"#)
    };
    let overrides = parts.iter().map(|Part { name, kind, .. }| {
        format!(r#"<Override PartName="/{directory}/{name}" ContentType="application/vnd.openxmlformats-officedocument.{markup_language}.{kind}+xml"/>"#)
    });
    let main_name = &parts[0].name;
    let mut files = vec![
        (
            "[Content_Types].xml".to_owned(),
            format!(
                r#"<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">{}</Types>"#,
                overrides.collect::<String>()
            ),
        ),
        (
            "_rels/.rels".to_owned(),
            format_relationships(format_entry(0, "officeDocument", &format!("{directory}/{main_name}"))),
        ),
        (
            format!("{directory}/_rels/{main_name}.rels"),
            format_relationships(
                parts
                    .iter()
                    .enumerate()
                    .skip(1)
                    .map(|(index, part)| format_entry(index, part.kind, &part.name))
                    .collect(),
            ),
        ),
    ];
    files.extend(parts.iter().map(|part| (format!("{directory}/{}", part.name), part.xml.clone())));
    build_zip(&files)
}

/// Returns the text of each page.
pub fn split_pages(text: &ExtractedText) -> Vec<String> {
    let characters: Vec<_> = text.body.chars().collect();
    let offsets: Vec<_> =
        text.page_offsets.iter().map(|offset| *offset as usize).chain([characters.len()]).collect();
    offsets
        .array_windows()
        .map(|[start, end]| String::from_iter(&characters[*start..*end]).trim().to_owned())
        .collect()
}
