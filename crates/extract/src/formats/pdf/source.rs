//! Opens a file, and reads its objects.

use std::borrow::Cow;

use encoding_rs::Encoding;
use memchr::memmem;
use unpdf::{
    Error,
    parser::{
        backend::{ObjectId, PdfBackend, RawBackend},
        raw::{PdfDict, PdfObject, RawDocument, stream},
    },
};

use crate::{ExtractError, error::make_corrupt_error};

/// Viewers look for the header within this many bytes.
const MAX_HEADER_OFFSET: usize = 4096;
const MAX_PARENT_DEPTH: usize = 64;
/// The characters of PDFDocEncoding from 0x80 to 0xA0. The others are those of Latin-1.
const HIGH_CHARACTERS: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\u{fffd}€";

pub(super) struct Source {
    /// Decodes content and fonts. It does not expose its objects.
    pub backend: RawBackend,
    pub objects: RawDocument,
}

/// Returns `bytes` without what a server or a transfer has added before the header and after the end marker.
pub(super) fn trim_file(bytes: &[u8]) -> Result<&[u8], ExtractError> {
    let start = memmem::find(&bytes[..bytes.len().min(MAX_HEADER_OFFSET)], b"%PDF-");
    let bytes = &bytes[start.ok_or_else(|| make_corrupt_error("missing %PDF header"))?..];
    // The library would recover some pages of a truncated file, and they would replace the complete stored text.
    let end = memmem::rfind(bytes, b"%%EOF").filter(|end| memmem::find(&bytes[*end..], b" obj").is_none());
    Ok(&bytes[..end.ok_or_else(|| make_corrupt_error("missing %%EOF marker"))? + b"%%EOF".len()])
}

pub(super) fn convert_error(error: Error) -> ExtractError {
    match error {
        Error::Encrypted | Error::InvalidPassword => ExtractError::PasswordProtected,
        other => make_corrupt_error(other),
    }
}

impl Source {
    pub fn open(bytes: &[u8]) -> Result<Self, ExtractError> {
        let backend = RawBackend::load_bytes(bytes).map_err(convert_error)?;
        if backend.integrity().pages_incomplete() {
            return Err(make_corrupt_error("some pages cannot be parsed"));
        }
        let source = Self { backend, objects: RawDocument::load(bytes).map_err(convert_error)? };
        // The pages of such a form are a notice that the viewer cannot display it.
        if matches!(
            source.get_value(source.objects.catalog().map_err(convert_error)?, "NeedsRendering"),
            Some(PdfObject::Bool(true))
        ) {
            return Err(ExtractError::Unsupported("an XFA form; print it to a PDF".into()));
        }
        Ok(source)
    }

    pub fn get_value<'a>(&'a self, dictionary: &'a PdfDict, key: &str) -> Option<&'a PdfObject> {
        Some(self.objects.resolve(dictionary.get(key.as_bytes())?))
    }

    pub fn get_name<'a>(&'a self, dictionary: &'a PdfDict, key: &str) -> Option<&'a [u8]> {
        self.get_value(dictionary, key)?.as_name()
    }

    /// Returns `dictionary` and its ancestors, from which it inherits values.
    pub fn iter_ancestors<'a>(
        &'a self,
        dictionary: Option<&'a PdfDict>,
    ) -> impl Iterator<Item = &'a PdfDict> {
        std::iter::successors(dictionary, |child| self.get_value(child, "Parent")?.as_dict())
            .take(MAX_PARENT_DEPTH)
    }

    pub fn get_dictionary(&self, id: ObjectId) -> Option<&PdfDict> {
        self.objects.get_dict(id).ok()
    }

    /// Decodes a text string, a text stream or a name.
    pub fn decode_text(&self, object: &PdfObject) -> Option<String> {
        let bytes: Cow<[u8]> = match self.objects.resolve(object) {
            PdfObject::Name(bytes) => return Some(String::from_utf8_lossy(bytes).into_owned()),
            PdfObject::Str(bytes) => bytes.into(),
            PdfObject::Stream(text_stream) => stream::decompress(text_stream).ok()?.into(),
            _ => return None,
        };
        let decode_byte =
            |byte: &u8| byte.checked_sub(0x80).and_then(|index| HIGH_CHARACTERS.chars().nth(index.into()));
        Some(match Encoding::for_bom(&bytes) {
            Some((encoding, _)) => encoding.decode(&bytes).0.into_owned(),
            None => bytes.iter().map(|byte| decode_byte(byte).unwrap_or(char::from(*byte))).collect(),
        })
    }
}
