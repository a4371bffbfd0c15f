/// Why an embedder returned no vectors. The message may be stored, so it must not contain secrets.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EmbedError {
    /// At least one of the texts cannot be embedded. Other texts can.
    #[error("{0}")]
    Rejected(String),
    /// No text can be embedded now. The message names the cause and the next step.
    #[error("{0}")]
    Unavailable(String),
    /// A setting is invalid. The message says how to correct it.
    #[error("{0}")]
    Configuration(String),
    /// The [`CancellationToken`](truesync_http::CancellationToken) was cancelled.
    #[error("embedding was cancelled")]
    Cancelled,
}

#[cfg(feature = "in-process")]
impl EmbedError {
    /// Returns the error for a model file that cannot be read or parsed.
    pub(crate) fn from_invalid_file(path: &std::path::Path, cause: impl std::fmt::Display) -> Self {
        Self::Unavailable(format!(
            "cannot load {}: {cause:.300}; replace the file, or delete it if it is in the hub cache",
            path.display(),
            cause = cause.to_string()
        ))
    }
}
