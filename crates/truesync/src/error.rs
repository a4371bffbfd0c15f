use std::{fmt, time::Duration};

use truesync_core::PlanError;
use truesync_sources::{ProgramError, SourceError, http::MissingSecret, target::TargetError};
use truesync_store::{FORMAT_VERSION, StoreError};

use crate::{FeedPosition, Hint, Report};

/// Why an operation failed. `Display` gives the cause, [`get_hint`](Self::get_hint) the next step, and
/// [`source`](std::error::Error::source) the error of the store, the source or the planner.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// An argument or a setting is invalid. The text says how to correct it, in terms of config keys.
    Configuration(String),
    /// An argument is invalid, and each front end has its own way to correct it.
    InvalidArgument {
        /// What is wrong with the argument.
        cause: String,
        /// The next step.
        hint: Hint,
    },
    /// A setting that selects the source's documents differs from its stored value.
    ScopeChanged {
        /// The source name.
        name: String,
        /// Each setting, with its old and new value.
        changes: String,
    },
    /// The database has no source of this name.
    UnknownSource(String),
    /// The change feed has no such position.
    UnknownPosition {
        /// The source name.
        name: String,
        /// The requested position.
        position: FeedPosition,
    },
    /// A store error.
    Store(StoreError),
    /// A source error.
    Source(SourceError),
    /// A target error.
    Target(TargetError),
    /// The planner rejected the source's data.
    Plan(PlanError),
    /// Another run holds the source's lock, and [`SyncOptions::wait_for_lock`](crate::SyncOptions::wait_for_lock) is
    /// false.
    Locked,
    /// The run's [`CancellationToken`](crate::CancellationToken) was cancelled.
    Cancelled,
    /// A run failed after it started. No document was deleted for being absent from the listing.
    BrokeOff {
        /// The error that ended the run.
        cause: Box<Error>,
        /// The changes committed before the error.
        report: Box<Report>,
    },
}

/// The category of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or a setting is invalid.
    Configuration,
    /// The source's scope differs from the stored one.
    ScopeChanged,
    /// The database, the source name or the feed position does not exist.
    NotFound,
    /// The database failed or is unusable.
    Database,
    /// The source failed.
    Source,
    /// A target failed.
    Target,
    /// The planner rejected the source's data.
    Plan,
    /// Another run holds the lock.
    Locked,
    /// The run was cancelled.
    Cancelled,
}

impl Error {
    /// Returns the category of the error. For [`BrokeOff`](Self::BrokeOff), it is that of the cause.
    pub fn get_kind(&self) -> ErrorKind {
        match self {
            Self::Configuration(_)
            | Self::InvalidArgument { .. }
            | Self::Source(SourceError::Configuration(_)) => ErrorKind::Configuration,
            Self::ScopeChanged { .. } => ErrorKind::ScopeChanged,
            Self::UnknownSource(_) | Self::UnknownPosition { .. } | Self::Store(StoreError::NotFound(_)) => {
                ErrorKind::NotFound
            }
            Self::Store(_) => ErrorKind::Database,
            Self::Source(_) => ErrorKind::Source,
            Self::Target(_) => ErrorKind::Target,
            Self::Plan(_) => ErrorKind::Plan,
            Self::Locked => ErrorKind::Locked,
            Self::Cancelled => ErrorKind::Cancelled,
            Self::BrokeOff { cause, .. } => cause.get_kind(),
        }
    }

    /// Returns the next step, unless the message already names the setting or the data to correct.
    pub fn get_hint(&self) -> Option<Hint> {
        match self {
            Self::InvalidArgument { hint, .. } => Some(*hint),
            Self::ScopeChanged { .. } => Some(Hint::AcceptScope),
            Self::UnknownSource(_) => Some(Hint::ListSources),
            Self::UnknownPosition { .. } => Some(Hint::RestartFeed),
            Self::Store(error) => get_store_hint(error),
            Self::Source(SourceError::Expired) => Some(Hint::SyncFull),
            Self::Locked => Some(Hint::WaitForRun),
            Self::Cancelled => Some(Hint::RunAgain),
            Self::BrokeOff { cause, .. } => cause.get_hint(),
            Self::Configuration(_) | Self::Source(_) | Self::Target(_) | Self::Plan(_) => None,
        }
    }

    /// Returns the delay that the provider asked for, if the error is a rate limit.
    pub fn get_retry_after(&self) -> Option<Duration> {
        match self {
            Self::Source(error) => error.get_retry_after(),
            Self::BrokeOff { cause, .. } => cause.get_retry_after(),
            _ => None,
        }
    }

    /// Returns the cause, followed by the hint as `format_hint` words it.
    pub fn format_with_hint(&self, format_hint: impl FnOnce(Hint) -> String) -> String {
        match self.get_hint() {
            Some(hint) => format!("{self}; {}", format_hint(hint)),
            None => self.to_string(),
        }
    }

    /// Returns the message to store. It omits a subprocess's stderr, which may contain a secret.
    pub(crate) fn redacted_message(&self) -> String {
        match self {
            Self::Source(SourceError::Program(ProgramError::Failed { summary, .. })) => {
                format!("{summary}; sync again to see its stderr")
            }
            Self::Target(TargetError::Program(ProgramError::Failed { summary, .. })) => {
                format!("{summary}; deliver again to see its stderr")
            }
            _ => self.format_with_hint(|hint| hint.to_string()),
        }
    }

    /// Whether the database was replaced or migrated, so that every open [`Mirror`](crate::Mirror) on it must be dropped.
    pub fn is_database_replaced(&self) -> bool {
        match self {
            Self::BrokeOff { cause, .. } => cause.is_database_replaced(),
            other => matches!(other, Self::Store(StoreError::Replaced(_) | StoreError::FormatChanged { .. })),
        }
    }

    /// Whether the error is in the arguments or the configuration, in which case nothing was written.
    pub fn is_usage_error(&self) -> bool {
        use StoreError::{
            MigrationDenied, MigrationFailed, NotFound, OpenFailed, UnrecognizedDatabase, UnsupportedVersion,
        };
        matches!(
            self,
            Self::Configuration(_)
                | Self::InvalidArgument { .. }
                | Self::ScopeChanged { .. }
                | Self::UnknownSource(_)
                | Self::UnknownPosition { .. }
                | Self::Source(SourceError::Configuration(_))
                | Self::Store(
                    NotFound(_)
                        | UnrecognizedDatabase(_)
                        | UnsupportedVersion { .. }
                        | OpenFailed { .. }
                        | MigrationDenied { .. }
                        | MigrationFailed { .. }
                )
        )
    }
}

fn get_store_hint(error: &StoreError) -> Option<Hint> {
    Some(match error {
        StoreError::NotFound(_) => Hint::CreateDatabase,
        StoreError::UnrecognizedDatabase(_) => Hint::ChooseDatabase,
        StoreError::UnsupportedVersion { .. } => Hint::Upgrade,
        StoreError::FormatChanged { found } if *found > FORMAT_VERSION => Hint::Upgrade,
        StoreError::FormatChanged { .. } => Hint::StopBeforeRestore,
        StoreError::OpenFailed { .. } => Hint::CheckDatabaseLocation,
        StoreError::Conflict { .. } => Hint::RunAgain,
        StoreError::LockLost => Hint::WaitForRun,
        StoreError::DiskFull => Hint::FreeDiskSpace,
        StoreError::Busy => Hint::CloseOtherProgram,
        StoreError::Corrupt(_) => Hint::RestoreBackup,
        StoreError::Replaced(_) => Hint::StopBeforeRestore,
        StoreError::Disconnected(_) | StoreError::Failed(_) | StoreError::MigrationFailed { .. } => {
            Hint::CheckDatabase
        }
        _ => return None,
    })
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Configuration(cause) | Self::InvalidArgument { cause, .. } => formatter.write_str(cause),
            Self::ScopeChanged { name, changes } => {
                write!(formatter, "the scope of {name} changed ({changes})")
            }
            Self::UnknownSource(name) => write!(formatter, "there is no source named {name:?}"),
            Self::UnknownPosition { name, position } => write!(
                formatter,
                "the change feed of {name} has no position {position}, possibly because of a restored backup or a purge"
            ),
            Self::Store(error) => error.fmt(formatter),
            Self::Source(error) => error.fmt(formatter),
            Self::Target(error) => error.fmt(formatter),
            Self::Plan(error) => error.fmt(formatter),
            Self::Locked => formatter.write_str("another run holds the lock on the source"),
            Self::Cancelled => formatter.write_str("the run was cancelled; committed changes are kept"),
            Self::BrokeOff { cause, .. } => cause.fmt(formatter),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Store(error) => Some(error),
            Self::Source(SourceError::Other(error)) => Some(error.as_ref()),
            Self::Source(error) => Some(error),
            Self::Target(error) => Some(error),
            Self::Plan(error) => Some(error),
            Self::BrokeOff { cause, .. } => cause.source(),
            _ => None,
        }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl From<SourceError> for Error {
    fn from(error: SourceError) -> Self {
        Self::Source(error)
    }
}

impl From<TargetError> for Error {
    fn from(error: TargetError) -> Self {
        if matches!(error, TargetError::Cancelled) { Self::Cancelled } else { Self::Target(error) }
    }
}

impl From<PlanError> for Error {
    fn from(error: PlanError) -> Self {
        Self::Plan(error)
    }
}

impl From<MissingSecret> for Error {
    fn from(error: MissingSecret) -> Self {
        Self::Source(error.into())
    }
}

#[cfg(feature = "derive")]
impl From<truesync_embed::EmbedError> for Error {
    fn from(error: truesync_embed::EmbedError) -> Self {
        match error {
            truesync_embed::EmbedError::Configuration(cause) => Self::Configuration(cause),
            truesync_embed::EmbedError::Cancelled => Self::Cancelled,
            other => Self::Source(SourceError::Other(other.into())),
        }
    }
}
