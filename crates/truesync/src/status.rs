use std::collections::BTreeMap;

use serde::Serialize;
use truesync_core::Timestamp;
use truesync_store::{
    FailureKind, RecordedFailure,
    derived::{CHUNKS_STEP, EMBEDDINGS_STEP},
};

use crate::{Config, Error, Mirror, Result, sync::SourceState};

/// The status of one source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SourceStatus {
    /// The source name.
    pub source: String,
    /// The number of stored documents.
    #[serde(rename = "documents")]
    pub document_count: u64,
    /// The number of unexpired memberships, if it is a group source.
    #[serde(rename = "memberships", skip_serializing_if = "Option::is_none")]
    pub membership_count: Option<u64>,
    /// The generation of its last commit.
    pub generation: u64,
    /// When a run last ended with a complete listing and no held deletes.
    pub last_success: Option<Timestamp>,
    /// The error message of the last run, if it failed.
    pub last_error: Option<String>,
    /// The number of deletes that await approval.
    #[serde(rename = "held")]
    pub held_delete_count: u64,
    /// The deletion guard condition that blocked those deletes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_reason: Option<String>,
    /// The number of recorded failures.
    #[serde(rename = "failures")]
    pub failure_count: u64,
    /// The number of pending hints.
    #[serde(rename = "backlog")]
    pub pending_hint_count: u64,
    /// Whether a full sync is in progress or required, and has not reconciled yet.
    #[serde(rename = "snapshot_owed")]
    pub full_sync_required: bool,
    /// The number of documents that wait to be chunked; `None` if the database has no chunks.
    pub pending_chunks: Option<u64>,
    /// The number of distinct chunk texts that wait for a vector; `None` if nothing is embedded.
    pub pending_vectors: Option<u64>,
}

impl SourceStatus {
    /// Creates the status of a source that has never been synced.
    pub fn never_synced(name: &str) -> Self {
        Self { source: name.to_owned(), ..Self::default() }
    }
}

impl Mirror {
    /// Returns the number of documents of the source `name`.
    pub fn get_document_count(&mut self, name: &str) -> Result<u64> {
        Ok(self.load_state(name)?.document_count)
    }

    /// Returns the start time of the last run that completed a listing or a poll of the source `name`.
    pub fn get_last_listing_time(&mut self, name: &str) -> Result<Option<Timestamp>> {
        let state_json = self.store.get_source_state(name)?.state;
        Ok(state_json.as_deref().map(SourceState::parse).transpose()?.and_then(|state| state.last_listing))
    }

    /// Returns a message if the source `name` is stale although its runs complete: every record fails, or a derived
    /// step is unavailable or fails for every document.
    pub fn find_outage(&mut self, name: &str) -> Result<Option<String>> {
        let state = self.load_state(name)?;
        if state.has_only_failures {
            return Ok(Some("every record of the last run failed".to_owned()));
        }
        let (mut failed_counts, mut unavailable_step) = (BTreeMap::<String, u64>::new(), None);
        self.store.scan_failures(name, &mut |RecordedFailure { failure, .. }| {
            if failure.kind == FailureKind::Derived {
                match failure.subject.split_once(": ") {
                    Some((step, _)) => *failed_counts.entry(step.to_owned()).or_default() += 1,
                    None => unavailable_step = Some(failure.subject),
                }
            }
        })?;
        if let Some(step) = unavailable_step {
            return Ok(Some(format!("the step {step} is unavailable")));
        }
        let failed_step = failed_counts.into_iter().find(|(_, count)| *count >= state.document_count);
        Ok(failed_step.map(|(step, _)| format!("the step {step} fails for every document")))
    }

    /// Returns the status of the source `name`.
    pub fn get_status(&mut self, name: &str) -> Result<SourceStatus> {
        let status = self.list_all_statuses()?.into_iter().find(|status| status.source == name);
        let mut status = status.ok_or_else(|| Error::UnknownSource(name.to_owned()))?;
        self.count_pending_work(std::slice::from_mut(&mut status))?;
        Ok(status)
    }

    /// Sets `pending_chunks` and `pending_vectors`. The cost is proportional to the pending work.
    fn count_pending_work(&mut self, statuses: &mut [SourceStatus]) -> Result<()> {
        let Some(store) = self.store.as_derived_store() else { return Ok(()) };
        let mut steps = store.list_steps()?;
        steps.retain(|step| step == CHUNKS_STEP || step == EMBEDDINGS_STEP);
        for step in steps {
            for status in statuses.iter_mut().filter(|status| status.membership_count.is_none()) {
                let after = store.get_step_cursor(&status.source, &step)?.unwrap_or_default().position;
                if step == CHUNKS_STEP {
                    status.pending_chunks = Some(store.count_changed_documents(&status.source, after)?);
                } else {
                    status.pending_vectors = Some(store.count_missing_vectors(&status.source, after)?);
                }
            }
        }
        Ok(())
    }

    /// Returns the statuses of all sources in the database, group sources included, followed by those that are only in
    /// `config`.
    pub fn list_statuses_with(&mut self, config: &Config) -> Result<Vec<SourceStatus>> {
        let mut sources = self.list_all_statuses()?;
        self.count_pending_work(&mut sources)?;
        let is_new = |name: &&String| sources.binary_search_by(|status| status.source.cmp(name)).is_err();
        let unsynced: Vec<_> = config
            .sources
            .keys()
            .chain(config.groups.keys())
            .filter(is_new)
            .map(|name| SourceStatus::never_synced(name))
            .collect();
        sources.extend(unsynced);
        Ok(sources)
    }

    /// Returns the status of every source of documents, ordered by name, without the pending work. The cost is
    /// independent of the document count.
    pub fn list_statuses(&mut self) -> Result<Vec<SourceStatus>> {
        let mut statuses = self.list_all_statuses()?;
        statuses.retain(|status| status.membership_count.is_none());
        Ok(statuses)
    }

    /// Like [`list_statuses`](Self::list_statuses), and includes the group sources.
    pub fn list_all_statuses(&mut self) -> Result<Vec<SourceStatus>> {
        let statuses = self.store.list_sources()?.into_iter().map(|summary| {
            let state = SourceState::parse(&summary.state)?;
            Ok(SourceStatus {
                source: summary.name,
                document_count: state.document_count,
                membership_count: state
                    .groups
                    .as_ref()
                    .map(|groups| groups.count_memberships(Timestamp::now())),
                generation: state.position.generation,
                last_success: state.last_success,
                held_delete_count: state.count_held(),
                held_reason: state.held_reason,
                last_error: state.last_error,
                failure_count: summary.failure_count,
                pending_hint_count: summary.pending_hint_count,
                full_sync_required: state.full_sync_required,
                ..SourceStatus::default()
            })
        });
        statuses.collect()
    }
}
