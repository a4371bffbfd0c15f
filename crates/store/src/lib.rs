//! The databases that truesync writes to.
//!
//! A store has no sync logic. It runs lookups, and applies a [`Commit`] atomically and durably if the generation
//! matches. [`Ledger`] is the interface for a sync run; [`Store`] adds locks and the read API.

mod commit;
#[cfg(feature = "conformance")]
pub mod conformance;
mod constants;
pub mod delivery;
pub mod derived;
mod error;
mod migration;
#[cfg(feature = "postgres")]
mod postgres;
mod rows;
pub mod search;
mod sqlite;
mod traits;
mod types;

pub use commit::{
    CachedExtractionResult, Commit, Delete, Failure, FailureCleanup, FailureKind, ReplacedDocument,
    StoredMembership, Write,
};
pub use constants::{FORMAT_VERSION, MAX_FEED_COMMITS, REMOVED_REASON};
pub use error::StoreError;
#[cfg(feature = "postgres")]
pub use postgres::{PostgresStore, PostgresUrl};
pub use rows::{
    Deletion, FeedBounds, FeedCommit, ManifestEntry, RecordedFailure, SourceSummary, StoredDocument,
    StoredHint, StoredProvenance, StoredSourceState, VerificationRow,
};
pub use sqlite::SqliteStore;
pub use traits::{Ledger, Store};
pub use types::{Access, PageSize, Result, Row, Token};
