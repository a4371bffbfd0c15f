//! Selects the extractor for a file.

use crate::{
    ExtractError, ExtractOptions, ExtractedText,
    extension::{MARKDOWN_MEDIA_TYPE, find_extension, get_extension, get_media_type, is_media},
    markdown, text,
};
#[cfg(feature = "formats")]
use crate::{format::Format, ocr_program::OcrProgram, worker::parse_in_worker};

const LFS_POINTER_PREFIX: &[u8] = b"version https://git-lfs.github.com/spec/v1";
const MAX_LFS_POINTER_BYTES: usize = 1024;

/// Extracts the text of the file `name` from `bytes`.
pub fn extract_text(
    name: &str,
    bytes: Vec<u8>,
    options: ExtractOptions,
) -> Result<ExtractedText, ExtractError> {
    if is_office_lock(name) {
        return Err(ExtractError::Binary);
    }
    if bytes.len() < MAX_LFS_POINTER_BYTES && bytes.starts_with(LFS_POINTER_PREFIX) {
        let is_document = options.reads_images || !is_media(name);
        return Err(if is_document { ExtractError::LfsPointer } else { ExtractError::Binary });
    }
    #[cfg(feature = "formats")]
    if (options.reads_images || !is_media(name))
        && let Some(format) = Format::detect(name, &bytes, options.encoding)
    {
        let text = parse_in_worker(format, &bytes, options)?;
        let is_misnamed = Format::from_file_name(name) != Some(format);
        let media_type = is_misnamed.then(|| get_media_type(&format!(".{}", format.get_usual_extension())));
        return Ok(ExtractedText { media_type, ..text });
    }
    if text::is_binary_content(name, &bytes, options.encoding) {
        return Err(ExtractError::Binary);
    }
    let body = text::decode_plain_text(bytes, options.encoding)?;
    if get_media_type(name) == MARKDOWN_MEDIA_TYPE {
        return Ok(markdown::parse_markdown(body));
    }
    let media_type = (get_extractor_version(name) != 0).then_some("text/plain");
    Ok(ExtractedText { body, media_type, ..ExtractedText::default() })
}

fn is_office_lock(name: &str) -> bool {
    name.rsplit('/').next().is_some_and(|name| name.starts_with("~$"))
}

/// What the first bytes of a file show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// It is text, or has the extension of a document.
    Document,
    /// It is binary, but its whole content may show that it is a document with a wrong extension.
    Undetermined,
    /// It is an Office lock file, or a binary file with no extractor.
    Binary,
}

/// Classifies the file `name` by its first [`SNIFF_BYTES`](crate::SNIFF_BYTES) bytes, `head`.
pub fn classify_file(name: &str, head: &[u8], options: ExtractOptions) -> FileKind {
    let has_extractor = get_extractor_version(name) != 0 && (options.reads_images || !is_media(name));
    if is_office_lock(name) {
        return FileKind::Binary;
    }
    if has_extractor || !text::is_binary_content(name, head, options.encoding) {
        return FileKind::Document;
    }
    #[cfg(feature = "formats")]
    if !is_media(name) && Format::may_start_with(head) {
        return FileKind::Undetermined;
    }
    FileKind::Binary
}

/// Returns the version of the extractor for the extension of `name`, or 0 for plain text.
#[cfg_attr(not(feature = "formats"), allow(unused_variables))]
pub fn get_extractor_version(name: &str) -> u8 {
    cfg_select! {
        feature = "formats" => Format::from_file_name(name).map_or(0, Format::get_version),
        _ => 0,
    }
}

/// Whether the OCR program is on the `PATH`.
pub fn is_ocr_available() -> bool {
    cfg_select! {
        feature = "formats" => OcrProgram::find(None).is_some(),
        _ => false,
    }
}

/// Returns a text that changes when an extractor does, and when OCR becomes available.
pub fn format_extractor_versions() -> String {
    cfg_select! {
        feature = "formats" => crate::format::format_versions() + if is_ocr_available() { " with OCR" } else { "" },
        _ => String::new(),
    }
}

/// Returns the name under which to extract the file `name`, whose provider reports `media_type`.
///
/// Providers give many kinds of text a generic or wrong type, so the extension of a text format stands.
pub fn apply_media_type(name: &str, media_type: &str) -> String {
    let named_type = get_media_type(name);
    let is_named_binary = is_media(name)
        || (get_extractor_version(name) != 0
            && named_type.starts_with("application/")
            && !named_type.contains('+'));
    // An extension with a space is the end of a sentence, and not that of a source file.
    let has_no_extension = get_extension(name).is_none_or(|extension| extension.contains(' '));
    match find_extension(media_type) {
        Some(extension) if is_named_binary || (has_no_extension && named_type != media_type) => {
            format!("{name}.{extension}")
        }
        _ => name.to_owned(),
    }
}
