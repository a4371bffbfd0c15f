//! What a target lacks, from the database alone.

use serde::Serialize;
use truesync_core::Timestamp;
use truesync_store::delivery::{DocumentKey, FeedOffset};

use super::{
    listing::MANIFEST_PAGE_SIZE,
    report::DeliveryFailure,
    state::{IndexState, format_staged_key, is_staged_key, load_states},
};
use crate::{Config, Mirror, Result, get_age};

/// The status of one target.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TargetStatus {
    /// The target's name.
    pub target: String,
    /// The number of entries that it was sent.
    #[serde(rename = "entries")]
    pub entry_count: u64,
    /// The number of changed or deleted documents that are not delivered yet, failed ones included.
    #[serde(rename = "pending")]
    pub pending_count: u64,
    /// The number of documents of which it rejects an entry.
    #[serde(rename = "failures")]
    pub failure_count: u64,
    /// The number of documents from another database whose deletion awaits approval.
    #[serde(rename = "held")]
    pub held_count: u64,
    /// 0 if nothing is pending, or else the time since nothing was; `None` if that has never been so.
    pub lag_seconds: Option<u64>,
    /// Whether its entries have the vectors of the database.
    pub uses_vectors: bool,
    /// Whether an index with a new model is being built. The pending and failed documents are then those of that index.
    pub is_rebuilding: bool,
    /// When a delivery last ended without an error.
    pub last_success: Option<Timestamp>,
    /// The error of the last delivery.
    pub last_error: Option<String>,
}

/// Returns the number of pending documents of the index that has `state`, and how many of those have failed. The cost
/// is proportional to them.
pub(super) fn count_pending_work(mirror: &mut Mirror, state: &IndexState) -> Result<(u64, u64)> {
    let model = mirror.get_active_model()?.filter(|_| state.uses_vectors);
    let is_content_current = mirror.get_content_version(model.as_ref())? == state.content_version;
    let (mut pending_count, failed_count) =
        mirror.get_delivery_store()?.count_pending_deliveries(state.manifest_id)?;
    for source in mirror.get_delivery_store()?.list_source_progress()? {
        if !state.is_selected(&source.name) {
            continue;
        }
        let mut after = FeedOffset::default();
        if let Some(cursors) = state.cursors.get(&source.name) {
            let deletions = (cursors.deletions.0, &*cursors.deletions.1);
            pending_count += mirror.get_delivery_store()?.count_deletions(&source.name, deletions)?;
            if is_content_current {
                after = cursors.additions;
            }
        }
        pending_count += mirror.get_derived_store()?.count_changed_documents(&source.name, after)?;
    }
    Ok((pending_count, failed_count))
}

/// Returns the first `limit` failures in the manifest of `state`.
pub(super) fn list_failures(
    mirror: &mut Mirror,
    target: &str,
    state: &IndexState,
    limit: usize,
) -> Result<Vec<DeliveryFailure>> {
    let (mut failures, mut after) = (Vec::new(), DocumentKey::default());
    while failures.len() < limit {
        let rows = mirror.get_delivery_store()?.list_delivered(
            state.manifest_id,
            &after,
            true,
            MANIFEST_PAGE_SIZE,
        )?;
        let Some(last_row) = rows.last() else { break };
        after = last_row.key.clone();
        for row in rows {
            if let Some(reason) = row.error {
                let DocumentKey { source_id, external_id } = row.key;
                failures.push(DeliveryFailure { target: target.to_owned(), source_id, external_id, reason });
            }
        }
    }
    failures.truncate(limit);
    Ok(failures)
}

impl Mirror {
    /// Returns each target's name, the state of its live index and that of its staged one.
    fn list_target_states(&mut self) -> Result<Vec<(String, IndexState, Option<IndexState>)>> {
        let Some(store) = self.store.as_delivery_store() else { return Ok(Vec::new()) };
        let states = load_states(store)?;
        let live_states = states.iter().filter(|(key, _)| !is_staged_key(key));
        Ok(live_states
            .map(|(name, live)| (name.clone(), live.clone(), states.get(&format_staged_key(name)).cloned()))
            .collect())
    }

    /// Returns the status of every target that the database has delivered to, followed by those that are only in
    /// `config`. Sends no request.
    pub fn list_target_statuses(&mut self, config: &Config) -> Result<Vec<TargetStatus>> {
        let mut statuses = Vec::new();
        for (target, live, staged) in self.list_target_states()? {
            let (pending_count, failure_count) = count_pending_work(self, staged.as_ref().unwrap_or(&live))?;
            let lag_seconds = match pending_count + live.held_count {
                0 => Some(0),
                _ => live.last_current.and_then(get_age).map(|age| age.as_secs()),
            };
            statuses.push(TargetStatus {
                target,
                entry_count: live.entry_count,
                pending_count,
                failure_count,
                held_count: live.held_count,
                lag_seconds,
                uses_vectors: live.uses_vectors,
                is_rebuilding: staged.is_some(),
                last_success: live.last_success,
                last_error: live.last_error,
            });
        }
        for name in config.targets.keys() {
            if !statuses.iter().any(|status| status.target == *name) {
                statuses.push(TargetStatus { target: name.clone(), ..TargetStatus::default() });
            }
        }
        Ok(statuses)
    }

    /// Returns up to `limit` failures of the target `name`, or else of each target.
    pub fn list_delivery_failures(
        &mut self,
        name: Option<&str>,
        limit: usize,
    ) -> Result<Vec<DeliveryFailure>> {
        let mut failures = Vec::new();
        for (target, live, staged) in self.list_target_states()? {
            if name.is_none_or(|name| name == target) {
                failures.extend(list_failures(self, &target, staged.as_ref().unwrap_or(&live), limit)?);
            }
        }
        Ok(failures)
    }
}
