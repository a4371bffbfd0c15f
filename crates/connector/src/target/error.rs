use truesync_http::{HttpError, MissingSecret};

use crate::program::ProgramError;

/// The result of an operation of a target.
pub type TargetResult<T> = Result<T, TargetError>;

/// Why a whole request to a target failed. Each text names the cause and the next step, and has no secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TargetError {
    /// A setting is invalid.
    #[error("{0}")]
    Configuration(String),
    /// The target rejected the content of the request. The engine splits the batch to find the entries at fault.
    #[error("{0}")]
    Rejected(String),
    /// The index exists, and its vectors have another length.
    #[error(
        "the index has vectors of length {found}, but the model's have length {expected}; deliver to a new index"
    )]
    Incompatible {
        /// The length in the index.
        found: usize,
        /// The length of the model's vectors.
        expected: usize,
    },
    /// Any other request would fail too. A write may or may not have been applied.
    #[error("{0}")]
    Unavailable(String),
    /// The target's program failed.
    #[error(transparent)]
    Program(#[from] ProgramError),
    /// The run was cancelled.
    #[error("the delivery was cancelled")]
    Cancelled,
}

impl From<HttpError> for TargetError {
    fn from(error: HttpError) -> Self {
        match error {
            HttpError::Cancelled => Self::Cancelled,
            HttpError::InvalidBaseUrl => Self::Configuration(error.to_string()),
            other => Self::Unavailable(other.to_string()),
        }
    }
}

impl From<MissingSecret> for TargetError {
    fn from(error: MissingSecret) -> Self {
        Self::Configuration(error.to_string())
    }
}
