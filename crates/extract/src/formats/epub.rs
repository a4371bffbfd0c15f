use std::io::Cursor;

use rbook::Epub;

use super::html;
use crate::{ExtractError, document::Document, error::make_corrupt_error};

const ENCRYPTION_PATH: &str = "/META-INF/encryption.xml";

pub(super) fn parse_epub(bytes: Vec<u8>) -> Result<Document, ExtractError> {
    let epub =
        Epub::options().strict(false).skip_toc(true).read(Cursor::new(bytes)).map_err(make_corrupt_error)?;
    let mut blocks = Vec::new();
    for entry in epub.spine().iter().filter_map(|entry| entry.manifest_entry()) {
        if entry.media_type().starts_with("image/") {
            continue;
        }
        match html::parse_bytes(&entry.read_bytes().map_err(make_corrupt_error)?, None) {
            Ok(chapter) => blocks.extend(chapter.blocks),
            Err(ExtractError::Undecodable(_)) if epub.contains_resource(ENCRYPTION_PATH) => {
                return Err(ExtractError::Encrypted);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(Document { title: epub.metadata().title().map(|title| title.value().to_owned()), ..blocks.into() })
}
