use std::io::Cursor;

use office_oxide::{
    Document, DocumentFormat, OfficeError,
    core::{Error as PackageError, properties::CoreProperties},
    docx::DocxError,
    options::{OnIncomplete, ParseOptions},
    pptx::PptxError,
    xlsx::XlsxError,
};

use crate::{ExtractError, error::make_corrupt_error, formats::package::MAX_UNCOMPRESSED_BYTES};

/// Fails if any text is lost.
pub(super) fn open_document(bytes: Vec<u8>, format: DocumentFormat) -> Result<Document, ExtractError> {
    let mut options = ParseOptions::default();
    (options.on_incomplete, options.limits.package_bytes) = (OnIncomplete::Error, MAX_UNCOMPRESSED_BYTES);
    options.lazy_pictures = true;
    let document = Document::from_reader_with(Cursor::new(bytes), format, &options).map_err(convert_error)?;
    match document.damage().into_iter().find(|damage| damage.is_loss()) {
        Some(loss) => Err(make_corrupt_error(loss)),
        None => Ok(document),
    }
}

/// The library chooses its parser by the content, whatever format it is given.
pub(super) fn make_format_error(document: &Document) -> ExtractError {
    make_corrupt_error(format!("its content is that of a .{} file", document.format().extension()))
}

pub(super) fn get_title(properties: Option<&CoreProperties>) -> Option<String> {
    properties?.title.clone()
}

/// Returns the alternative text of a picture, unless it is the file name that Office inserts.
pub(super) fn select_alt_text(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !crate::is_media(text.trim_end()))
}

fn convert_error(error: OfficeError) -> ExtractError {
    let cause = error.to_string();
    if is_limit_error(&error) {
        ExtractError::LimitExceeded(format!("{cause:.200}"))
    } else if cause.contains("password-protected") {
        // The library has no variant for this error.
        ExtractError::PasswordProtected
    } else {
        make_corrupt_error(cause)
    }
}

fn is_limit_error(error: &OfficeError) -> bool {
    match error {
        OfficeError::Core(cause)
        | OfficeError::Docx(DocxError::Core(cause))
        | OfficeError::Pptx(PptxError::Core(cause))
        | OfficeError::Xlsx(XlsxError::Core(cause)) => {
            matches!(cause, PackageError::DecompressionLimit { .. } | PackageError::PackageLimit(_))
        }
        // Only the message distinguishes output that a limit truncated from a corrupt part.
        OfficeError::Incomplete(message) => message
            .split(|character: char| !character.is_alphabetic())
            .any(|word| matches!(word, "limit" | "limits")),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_exceeded_limit_is_reported_as_a_limit() {
        for error in [
            DocxError::Core(PackageError::MalformedXml("missing delimiter".into())).into(),
            PackageError::MissingPart("limit.xml".into()).into(),
            OfficeError::Incomplete("sheet1.xml: missing delimiter".into()),
        ] {
            let actual = convert_error(error);
            assert!(matches!(actual, ExtractError::Corrupt(_)), "{actual}");
        }
        for error in [
            XlsxError::Core(PackageError::DecompressionLimit { part: "sheet1.xml".into(), limit: 1 }).into(),
            PackageError::PackageLimit("too many parts".into()).into(),
            OfficeError::Incomplete("the record limit was reached".into()),
        ] {
            let actual = convert_error(error);
            assert!(matches!(actual, ExtractError::LimitExceeded(_)), "{actual}");
        }
    }
}
