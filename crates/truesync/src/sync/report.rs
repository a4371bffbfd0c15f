use std::collections::BTreeMap;

use serde::Serialize;
use truesync_core::{HintIssueKind, SyncMode};
use truesync_store::Failure;

/// The result of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[must_use = "a run can end with held deletes or failures; see `needs_attention`"]
pub struct Report {
    /// The source's name.
    pub source: String,
    /// Full if the run took a snapshot, and stream if it only fetched hints.
    pub mode: SyncMode,
    /// The source's generation after the run.
    pub generation: u64,
    /// Whether the listing was complete.
    pub complete: bool,
    /// New documents.
    pub added: u64,
    /// Documents that changed.
    pub updated: u64,
    /// Documents that were listed and had not changed.
    pub unchanged: u64,
    /// Documents that were removed.
    pub deleted: u64,
    /// Absent or emptied documents whose change requires approval.
    pub held: u64,
    /// The condition that held them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_reason: Option<String>,
    /// Whether a snapshot is still required. If so, approving held changes runs one, in any configured mode.
    #[serde(skip)]
    pub needs_snapshot: bool,
    /// Documents, and parts of the listing, that could not be synced.
    pub failed: u64,
    /// Files in scope that are not documents.
    pub skipped: u64,
    /// The ids of the first 100 skipped files that contain credentials.
    #[serde(skip)]
    pub credential_file_ids: Vec<String>,
    /// The first 10 failures. [`Mirror::list_failures`](crate::Mirror::list_failures) returns all of them.
    #[serde(skip)]
    pub first_failures: Vec<Failure>,
    /// The number of fetch results that contradicted their hint, by kind.
    #[serde(skip)]
    pub hint_mismatches: BTreeMap<HintIssueKind, u64>,
}

impl Report {
    pub(super) const MAX_REPORTED_FAILURES: usize = 10;
    pub(super) const MAX_CREDENTIAL_FILE_IDS: usize = 100;

    pub(super) fn new(source: &str, generation: u64) -> Self {
        Self {
            source: source.to_owned(),
            mode: SyncMode::Stream,
            generation,
            complete: false,
            added: 0,
            updated: 0,
            unchanged: 0,
            deleted: 0,
            held: 0,
            held_reason: None,
            needs_snapshot: false,
            credential_file_ids: Vec::new(),
            failed: 0,
            skipped: 0,
            first_failures: Vec::new(),
            hint_mismatches: BTreeMap::new(),
        }
    }

    /// Whether changes are held, there are failures, or the listing was incomplete.
    pub fn needs_attention(&self) -> bool {
        self.held > 0 || self.failed > 0 || !self.complete
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { source, added, updated, unchanged, deleted, .. } = self;
        write!(
            formatter,
            "{source}: {added} added, {updated} updated, {unchanged} unchanged, {deleted} deleted"
        )?;
        for (count, label) in [(self.held, "held"), (self.failed, "failed"), (self.skipped, "skipped")] {
            if count > 0 {
                write!(formatter, ", {count} {label}")?;
            }
        }
        Ok(())
    }
}
