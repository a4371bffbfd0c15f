/// Why extraction failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "formats", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum ExtractError {
    #[error("the file is binary")]
    Binary,
    #[error(
        "the content is not valid {0}; save it as UTF-8, or set `encoding` to a label such as windows-1252"
    )]
    Undecodable(String),
    #[error(
        "more than 25% of the content is NUL bytes; if it is UTF-16 with no byte-order mark, set `encoding` to utf-16le"
    )]
    MostlyNul,
    #[error(
        "the file is corrupt or does not match its extension ({0}); restore it, save it again or exclude it"
    )]
    Corrupt(String),
    #[error("the file is password-protected; save a copy without a password, or exclude it")]
    PasswordProtected,
    #[error("the file is encrypted; save a decrypted copy, or exclude it")]
    Encrypted,
    #[error("the file is {0}, or exclude it")]
    Unsupported(String),
    #[error(
        "the file is a Git LFS pointer, which has none of the content; sync a checkout after `git lfs pull`, or exclude it"
    )]
    LfsPointer,
    #[error("the file contains no text; exclude it")]
    NoText,
    #[error(
        "the text of {0} is scanned or has no Unicode mapping, so it needs OCR; run `apt install tesseract-ocr` or \
         `brew install tesseract`, and sync again"
    )]
    NeedsOcr(String),
    #[error(
        "OCR cannot read the text of {0}; set `ocr_language` to its language, scan it again or exclude the file"
    )]
    Illegible(String),
    #[error(
        "tesseract has no data for the language {0}; correct `ocr_language`, or run `apt install tesseract-ocr-{0}` or \
         `brew install tesseract-lang`"
    )]
    OcrLanguageMissing(String),
    #[error("tesseract failed ({0}); check its installation, and sync again")]
    OcrFailed(String),
    #[error("its attachment {name:?} is not stored in full: {cause}")]
    Attachment { name: String, cause: Box<Self> },
    #[error("the file exceeds an extraction limit ({0}); split it or exclude it")]
    LimitExceeded(String),
    #[error(
        "{0}; the process has a memory limit (ulimit) that may be the cause, so extraction is retried on each run"
    )]
    UnderMemoryLimit(String),
    #[error("extraction was interrupted ({0}); sync again")]
    Interrupted(String),
    #[error("cannot start an extraction worker: {0}")]
    WorkerUnavailable(String),
}

impl ExtractError {
    /// Whether installing OCR would resolve it.
    pub fn needs_ocr(&self) -> bool {
        match self {
            Self::Attachment { cause, .. } => cause.needs_ocr(),
            other => matches!(other, Self::NeedsOcr(_)),
        }
    }

    /// Whether the same bytes would fail again, unless OCR is installed meanwhile.
    pub fn is_permanent(&self) -> bool {
        match self {
            Self::Attachment { cause, .. } => cause.is_permanent(),
            Self::Interrupted(_) | Self::UnderMemoryLimit(_) | Self::WorkerUnavailable(_) => false,
            Self::OcrLanguageMissing(_) | Self::OcrFailed(_) => false,
            _ => true,
        }
    }
}

#[cfg(feature = "formats")]
pub(crate) fn make_corrupt_error(cause: impl ToString) -> ExtractError {
    ExtractError::Corrupt(format!("{:.200}", cause.to_string()))
}
