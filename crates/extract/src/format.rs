//! The formats that have a parser, and which of them a file has.

use file_format::FileFormat;
use serde::{Deserialize, Serialize};

use crate::{
    Encoding, SNIFF_BYTES, UTF_8,
    extension::{IMAGE_EXTENSIONS, get_extension, is_media},
    text::is_binary_content,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Format {
    Pdf,
    Docx,
    Pptx,
    Xlsx,
    Doc,
    Ppt,
    Xls,
    Odt,
    Odp,
    Ods,
    Rtf,
    Epub,
    Html,
    Mime,
    Outlook,
    Notebook,
    Image,
}

struct FormatEntry {
    format: Format,
    /// Increment it when the format's text changes, also after a library upgrade. Only files with its extensions are
    /// extracted again.
    version: u8,
    /// The usual one is first.
    extensions: &'static [&'static str],
}

const FORMATS: [FormatEntry; 17] = [
    FormatEntry { format: Format::Pdf, version: 2, extensions: &["pdf"] },
    FormatEntry { format: Format::Docx, version: 2, extensions: &["docx", "docm", "dotx", "dotm"] },
    FormatEntry {
        format: Format::Pptx,
        version: 2,
        extensions: &["pptx", "pptm", "potx", "potm", "ppsx", "ppsm"],
    },
    FormatEntry { format: Format::Xlsx, version: 2, extensions: &["xlsx", "xlsm", "xltx", "xltm", "xlsb"] },
    FormatEntry { format: Format::Doc, version: 1, extensions: &["doc", "dot"] },
    FormatEntry { format: Format::Ppt, version: 1, extensions: &["ppt", "pot", "pps"] },
    FormatEntry { format: Format::Xls, version: 1, extensions: &["xls", "xlt"] },
    FormatEntry { format: Format::Odt, version: 1, extensions: &["odt", "ott"] },
    FormatEntry { format: Format::Odp, version: 1, extensions: &["odp", "otp"] },
    FormatEntry { format: Format::Ods, version: 1, extensions: &["ods", "ots"] },
    FormatEntry { format: Format::Rtf, version: 1, extensions: &["rtf"] },
    FormatEntry { format: Format::Epub, version: 1, extensions: &["epub"] },
    FormatEntry { format: Format::Html, version: 2, extensions: &["html", "htm", "xhtml"] },
    FormatEntry { format: Format::Mime, version: 1, extensions: &["eml", "mht", "mhtml"] },
    FormatEntry { format: Format::Outlook, version: 1, extensions: &["msg"] },
    FormatEntry { format: Format::Notebook, version: 1, extensions: &["ipynb"] },
    FormatEntry { format: Format::Image, version: 1, extensions: IMAGE_EXTENSIONS },
];

const UTF_8_BOM: &[u8] = b"\xef\xbb\xbf";

pub(crate) fn format_versions() -> String {
    format!("{:?}", FORMATS.map(|entry| entry.version))
}

impl Format {
    pub fn from_file_name(name: &str) -> Option<Self> {
        let actual = get_extension(name)?;
        let has_extension =
            |extensions: &[&str]| extensions.iter().any(|expected| expected.eq_ignore_ascii_case(actual));
        FORMATS.iter().find(|entry| has_extension(entry.extensions)).map(|entry| entry.format)
    }

    /// Returns the format of the file `name`, or `None` for plain text and for binary files with no parser. The
    /// content overrides the extension.
    pub fn detect(name: &str, bytes: &[u8], encoding: Option<&'static Encoding>) -> Option<Self> {
        let named_format = Self::from_file_name(name);
        if named_format.is_none() && is_media(name) {
            return None;
        }
        // Applications export web pages and plain text under these extensions, and Office opens them.
        let may_be_text =
            matches!(named_format, Some(Self::Doc | Self::Ppt | Self::Xls | Self::Rtf | Self::Outlook));
        match Self::from_content(bytes) {
            // A template or a source file is stored as it is, and a login page that was saved as a PDF fails.
            Some(Self::Html) if !may_be_text && get_extension(name).is_some() => named_format,
            Some(Self::Image) => named_format.and(Some(Self::Image)),
            Some(format) => Some(format),
            None if may_be_text && !bytes.is_empty() && !is_binary_content(name, bytes, encoding) => {
                Self::from_text(bytes)
            }
            None => named_format.filter(|format| *format != Self::Image),
        }
    }

    fn from_content(bytes: &[u8]) -> Option<Self> {
        let content = FileFormat::from_bytes(bytes.trim_prefix(UTF_8_BOM).trim_ascii_start());
        Self::from_file_name(&format!(".{}", content.extension()))
    }

    fn from_text(bytes: &[u8]) -> Option<Self> {
        let head = UTF_8.decode(&bytes[..bytes.len().min(SNIFF_BYTES)]).0.trim_start().to_ascii_lowercase();
        let mut headers = head.lines().take_while(|line| !line.is_empty());
        if head.starts_with('<') {
            Some(Self::Html)
        } else {
            headers.any(|line| line.starts_with("mime-version:")).then_some(Self::Mime)
        }
    }

    /// Whether a file that starts with `head` may be a document, although its extension does not say so.
    pub fn may_start_with(head: &[u8]) -> bool {
        matches!(FileFormat::from_bytes(head), FileFormat::Zip | FileFormat::CompoundFileBinary)
            || Self::from_content(head).is_some_and(|format| format != Self::Image)
    }

    pub fn get_version(self) -> u8 {
        FORMATS.iter().find(|entry| entry.format == self).map_or(0, |entry| entry.version)
    }

    pub fn get_usual_extension(self) -> &'static str {
        FORMATS.iter().find(|entry| entry.format == self).map_or("", |entry| entry.extensions[0])
    }
}
