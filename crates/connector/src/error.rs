use std::time::Duration;

use truesync_http::{HttpError, MissingSecret};

use crate::program::ProgramError;

/// Why a source could not be opened, or its listing failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SourceError {
    /// The settings are invalid. The text names the cause and the next step.
    #[error("{0}")]
    Configuration(String),
    /// The provider no longer accepts the stored cursor or checkpoint.
    #[error("the saved cursor has expired")]
    Expired,
    /// The listing failed before its end. The text names the cause and the next step.
    #[error("{0}")]
    BrokeOff(String),
    /// A request failed.
    #[error(transparent)]
    Http(HttpError),
    /// A child process failed.
    #[error(transparent)]
    Program(#[from] ProgramError),
    /// The unchanged error of a custom source or iterator.
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
    /// The run was cancelled, or the engine accepts no more items. A source must return this error unchanged.
    #[error("the run was stopped")]
    Stopped,
}

impl SourceError {
    /// Returns the delay that the provider requires, if the error is a rate limit.
    pub fn get_retry_after(&self) -> Option<Duration> {
        if let Self::Http(error) = self { error.get_retry_after() } else { None }
    }
}

impl From<HttpError> for SourceError {
    fn from(error: HttpError) -> Self {
        match error {
            HttpError::InvalidBaseUrl => Self::Configuration(error.to_string()),
            HttpError::Cancelled => Self::Stopped,
            other => Self::Http(other),
        }
    }
}

impl From<MissingSecret> for SourceError {
    fn from(error: MissingSecret) -> Self {
        Self::Configuration(error.to_string())
    }
}
