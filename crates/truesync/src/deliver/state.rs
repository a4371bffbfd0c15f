//! The stored state of one index of a target.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use truesync_core::Timestamp;
use truesync_store::{
    Row, StoreError,
    delivery::{DeliveryStore, DocumentKey, FeedOffset, SourceProgress},
};

use crate::Result;

/// No target name has a tab.
const STAGED_SUFFIX: &str = "\tstaged";
/// Follows every row of a generation.
pub(super) const LAST_ROW: Row = Row::MAX;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct IndexState {
    pub manifest_id: i64,
    /// The number of entries in the manifest.
    pub entry_count: u64,
    /// A hash, since the arguments of a command may have a secret.
    pub location_digest: String,
    /// `None` selects every source.
    pub sources: Option<BTreeSet<String>>,
    pub uses_vectors: bool,
    /// The fingerprint of the model whose vectors the index has; `None` if that is unknown.
    pub model: Option<String>,
    /// The last marker that the target confirmed.
    pub marker: Option<String>,
    /// A marker that was sent, or was about to be.
    pub next_marker: Option<String>,
    pub sequence: u64,
    pub index_id: String,
    pub needs_reconciliation: bool,
    /// Whether the index may have entries that another database wrote.
    pub is_inherited: bool,
    pub held_count: u64,
    /// The position of a pass over the manifest that finds documents whose deletions are not in the change feed.
    pub sweep_cursor: Option<DocumentKey>,
    /// The model and the chunk revision for which the `additions` cursors are valid.
    pub content_version: String,
    pub cursors: BTreeMap<String, SourceCursors>,
    pub last_success: Option<Timestamp>,
    /// When a delivery last ended with nothing pending.
    pub last_current: Option<Timestamp>,
    pub last_error: Option<String>,
}

/// The position of each phase in the change feed of one source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SourceCursors {
    /// A generation and an external id.
    pub deletions: (u64, String),
    pub acl_changes: FeedOffset,
    pub edits: FeedOffset,
    pub additions: FeedOffset,
    /// The source's generation when these cursors were created.
    pub initial_generation: u64,
}

pub(super) fn format_staged_key(name: &str) -> String {
    format!("{name}{STAGED_SUFFIX}")
}

/// Returns every state by its key: a target's name, or the result of [`format_staged_key`].
pub(super) fn load_states(store: &mut dyn DeliveryStore) -> Result<BTreeMap<String, IndexState>> {
    let mut states = BTreeMap::new();
    for (key, json) in store.list_target_states()? {
        let to_error = |error| StoreError::Corrupt(format!("the state of the target {key:?}: {error}"));
        let state = serde_json::from_str(&json).map_err(to_error)?;
        states.insert(key, state);
    }
    Ok(states)
}

pub(super) fn is_staged_key(key: &str) -> bool {
    key.ends_with(STAGED_SUFFIX)
}

impl IndexState {
    pub fn with_new_manifest() -> Self {
        Self { manifest_id: fastrand::i64(1..), ..Self::default() }
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// Whether `marker` is the last one that was sent, or the one before it if that was not confirmed.
    pub fn is_expected_marker(&self, marker: Option<&String>) -> bool {
        marker.is_some() && [self.marker.as_ref(), self.next_marker.as_ref()].contains(&marker)
    }

    pub fn is_selected(&self, source: &str) -> bool {
        self.sources.as_ref().is_none_or(|sources| sources.contains(source))
    }

    /// Adds and drops cursors to match `sources`, which are the selected ones, and starts a sweep if that is necessary.
    pub fn update_cursors(&mut self, sources: &[SourceProgress]) {
        let cursor_count = self.cursors.len();
        self.cursors.retain(|name, _| sources.binary_search_by(|source| source.name.cmp(name)).is_ok());
        let mut needs_sweep = self.cursors.len() < cursor_count;
        for SourceProgress { name, generation, purged_generation, .. } in sources {
            // The manifest has no document of a new source, so that has no earlier change to revoke.
            let cursors = self.cursors.entry(name.clone()).or_insert_with(|| SourceCursors {
                deletions: (generation + 1, String::new()),
                acl_changes: (*generation, LAST_ROW),
                edits: (*generation, LAST_ROW),
                additions: FeedOffset::default(),
                initial_generation: *generation,
            });
            if cursors.deletions.0 <= *purged_generation {
                cursors.deletions = (purged_generation + 1, String::new());
                needs_sweep = true;
            }
        }
        if needs_sweep {
            self.sweep_cursor = Some(DocumentKey::default());
        }
    }

    /// Makes the next delivery compare every document with the manifest.
    pub fn reset_addition_cursors(&mut self) {
        for cursors in self.cursors.values_mut() {
            cursors.additions = FeedOffset::default();
        }
    }
}
