//! Synchronizes a database with the documents of external sources.
//!
//! A [`Mirror`] is one connection to the database. Given a [`Source`], it fetches the changed documents, commits
//! them in crash-safe batches, and deletes only documents whose removal the source has confirmed.
//!
//! ```
//! use truesync::{Database, KnowledgeDocument, Mirror, SyncOptions, sources::Documents};
//!
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path().join("truesync.db");
//! let mut mirror = Mirror::open(&Database::Sqlite(path))?;
//! let page = KnowledgeDocument::builder("wiki", "refunds").title("Refunds").body("Within 30 days.").build()?;
//!
//! let report = mirror.sync("wiki", &mut Documents::new([page]), &SyncOptions::default())?;
//! assert_eq!(report.added, 1);
//! assert!(!report.needs_attention());
//!
//! for change in mirror.changes("wiki", 0)? {
//!     println!("{:?}", change?);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`MirrorPool`] shares connections among threads, and opens configured sources.
//!
//! [`sources`] contains the built-in sources and the trait for custom sources; [`store`] contains the same for
//! databases; [`planner`] contains the pure planner that the engine uses.

mod config;
mod connections;
mod database;
#[cfg(feature = "derive")]
pub mod deliver;
#[cfg(feature = "derive")]
pub mod derive;
pub mod display;
mod duration;
mod error;
mod feed_position;
mod feed_position_text;
mod groups;
mod hint;
mod locks;
mod mirror;
mod pagination;
mod pool;
mod principals;
#[cfg(feature = "derive")]
pub mod search;
mod status;
mod sync;
mod verify;

pub use config::{Config, GroupConfig, ServeConfig, SourceConfig, WebhookConfig};
pub use database::Database;
pub use duration::{get_age, measure_age, parse_duration};
pub use error::{Error, ErrorKind};
pub use feed_position::FeedPosition;
pub use hint::Hint;
pub use mirror::{Mirror, validate_source_name};
pub use pagination::{Change, ChangeFeed, DocumentPages};
pub use pool::MirrorPool;
pub use status::SourceStatus;
pub use sync::{Batching, DeriveProgress, DirectoryAccess, Observer, Report, SyncOptions, WATCH_PROVIDER};
pub use truesync_core::{
    self as planner, Caller, ChangeHint, DocumentAcl, KnowledgeDocument, Membership, Metadata, PathAcls,
    Principal, Reader, ShortAcl, SyncMode, Timestamp, Tombstone, Visibility,
};
pub use truesync_sources::{self as sources, Source, http::CancellationToken};
pub use truesync_store as store;
pub use verify::{IntegrityError, Verification};

/// The result of an operation on a mirror.
pub type Result<T> = std::result::Result<T, Error>;
