//! A pure planner for synchronizing your own storage with a document source.
//!
//! [`plan_sync`] takes a durable [`SyncState`] and one [`PollPage`], and returns a [`SyncPlan`]. The crate
//! does no I/O and reads no clock. You fetch the pages, and commit each plan and its next state in one
//! transaction with [`apply_sync_plan`].
//!
//! ```
//! use std::{collections::BTreeMap, convert::Infallible};
//! use truesync_core::*;
//!
//! #[derive(Default)]
//! struct Storage {
//!     bodies: BTreeMap<String, String>,
//!     state: SyncState,
//! }
//!
//! impl SyncTransaction for Storage {
//!     type Error = Infallible;
//!     fn generation(&mut self) -> Result<u64, Infallible> {
//!         Ok(self.state.position().generation)
//!     }
//!     fn upsert(&mut self, document: &KnowledgeDocument) -> Result<(), Infallible> {
//!         self.bodies.insert(document.document_id(), document.body().to_owned());
//!         Ok(())
//!     }
//!     fn delete(&mut self, tombstone: &Tombstone) -> Result<(), Infallible> {
//!         self.bodies.remove(&tombstone.document_id());
//!         Ok(())
//!     }
//!     fn commit(&mut self, state: &SyncState) -> Result<(), Infallible> {
//!         self.state = state.clone();
//!         Ok(())
//!     }
//! }
//!
//! let scope = connector_configuration_fingerprint(r#"{"space": "ENG"}"#)?;
//! let run = Run { source_id: "wiki", mode: SyncMode::Full, configuration_fingerprint: &scope };
//! let build_document = |id| KnowledgeDocument::builder("wiki", id).body("text").revision("1").build();
//! let mut storage = Storage::default();
//!
//! for upserts in [vec![build_document("a")?, build_document("b")?], vec![build_document("a")?]] {
//!     let page = PollPage { upserts, snapshot_complete: true, ..PollPage::default() };
//!     let plan = plan_sync(&storage.state, &page, run)?;
//!     apply_sync_plan(&plan, &mut storage)?;
//! }
//! assert_eq!(storage.bodies.keys().collect::<Vec<_>>(), ["wiki/a"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Retrying
//!
//! When a commit's outcome is unknown, apply the same plan again: the generation check fails if the first
//! attempt was committed. Planning the page again against reloaded state is also safe. The state stores the
//! fingerprint of the terminal page of a multi-page snapshot, and a replay of that page infers no deletes. Any
//! other terminal full page with no open run is a complete snapshot: every document that it omits is deleted.
//!
//! # A manifest that does not fit in memory
//!
//! [`rules::plan_page`] works with any [`rules::Manifest`]. [`plan_sync`] calls it with an in-memory
//! persistent map.

mod access_rules;
mod access_settings;
mod acl;
mod apply;
pub mod deletion_guard;
pub mod dependencies;
mod document;
mod fingerprint;
mod hints;
mod invalid_value;
mod membership;
mod metadata;
mod page;
mod path_acls;
mod plan;
mod plan_error;
mod position;
mod principal;
mod reader;
pub mod rules;
mod short_acl;
mod state;

pub use access_rules::AccessRules;
pub use access_settings::{AccessSettings, SettingsUpdate};
pub use acl::{AclOrigin, DocumentAcl, Visibility};
pub use apply::{ApplyError, SyncTransaction, apply_sync_plan};
pub use dependencies::plan_dependency_updates;
pub use document::{
    DocumentBuilder, InferredFields, KnowledgeDocument, canonical_document_id, document_fingerprint,
    document_id,
};
pub use fingerprint::{Digest, Fingerprint, connector_configuration_fingerprint};
pub use hints::{
    ChangeHint, HintIssue, HintIssueKind, coalesce_hints, hydrate_hints, validate_hint_hydration,
    validate_hint_hydration_with,
};
pub use invalid_value::{InvalidValue, MAX_NESTING};
pub use jiff::Timestamp;
pub use membership::Membership;
pub use metadata::Metadata;
pub use page::{PollPage, SyncMode, Tombstone};
pub use path_acls::{PathAcls, iter_path_and_directories, normalize_path};
pub use plan::{SyncPlan, SyncStream, plan_sync, stream_sync};
pub use plan_error::PlanError;
pub use position::{Position, Run};
pub use principal::Principal;
pub use reader::{Caller, Reader};
pub use rules::Warning;
pub use short_acl::ShortAcl;
pub use state::{ManifestEntry, SyncState};
