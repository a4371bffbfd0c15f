use crate::FORMAT_VERSION;

/// An error of a store operation. The message names the cause; `truesync::Error::get_hint` gives the next step.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum StoreError {
    #[error("there is no truesync database at {0}")]
    NotFound(String),
    #[error("{0} is not a truesync database and was not modified")]
    UnrecognizedDatabase(String),
    #[error(
        "{database} has format version {found}, but this release supports up to {FORMAT_VERSION}; it was not modified"
    )]
    UnsupportedVersion { database: String, found: u32 },
    #[error(
        "{database} has format version {found} and was not modified; only the owner of its tables may migrate it to {FORMAT_VERSION}, so write to it once as the role {owner}"
    )]
    MigrationDenied { database: String, found: u32, owner: String },
    #[error(
        "cannot migrate {database} from format version {found} to {FORMAT_VERSION}: {cause}; it was not modified"
    )]
    MigrationFailed { database: String, found: u32, cause: String },
    #[error(
        "the database changed to format version {found} while it was open, but this release uses {FORMAT_VERSION}; nothing more was written"
    )]
    FormatChanged { found: u32 },
    #[error("the database was opened read-only, so nothing was written; open it with write access")]
    ReadOnly,
    #[error("the model {0:?} is neither active nor staged, so its vectors were not stored; stage it first")]
    UnknownModel(String),
    #[error(
        "each vector of the model {model:?} must have {dimensions} finite components; no vector was stored"
    )]
    InvalidVector { model: String, dimensions: usize },
    #[error("cannot open {database}: {cause}")]
    OpenFailed { database: String, cause: String },
    #[error(
        "commit conflict: expected generation {expected}, but another writer advanced the source to {found}; nothing was written"
    )]
    Conflict { expected: u64, found: u64 },
    #[error("the connection was lost and another run acquired the source's writer lock; no data is lost")]
    LockLost,
    #[error("the database's disk is full; all earlier commits are safe")]
    DiskFull,
    #[error("timed out waiting for a database lock that another program holds")]
    Busy,
    #[error("the database is corrupt ({0})")]
    Corrupt(String),
    #[error("{0} was deleted or replaced while it was open, so nothing more was written to it")]
    Replaced(String),
    /// If a commit returns this error, it may or may not have been applied.
    #[error("no connection to the database ({0}); all earlier commits are safe")]
    Disconnected(String),
    #[error("database operation failed ({0}); all earlier commits are safe")]
    Failed(String),
}
