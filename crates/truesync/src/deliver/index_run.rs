//! One index during one delivery: its state, its marker and its commits.

use std::sync::Arc;

use foldhash::HashSet;
use truesync_core::Digest;
use truesync_store::delivery::{DeliveredDocument, DeliveryCommit, DocumentKey};
use truesync_targets::{ListingSupport, Target, TargetDescription, TargetError};

use super::{
    context::DeliveryContext, entries::compute_model_fingerprint, marker::Marker, state::IndexState,
};
use crate::{Error, Result, SyncOptions, locks::DATABASE_ID_LOCK};

const DATABASE_ID_SETTING: &str = "database_id";
/// Differs from the fingerprint of every model.
const INCOMPATIBLE_MODEL: &str = "incompatible";

pub(super) struct IndexRun<'t> {
    /// The key of the stored state.
    pub state_key: String,
    pub target: &'t mut dyn Target,
    pub description: TargetDescription,
    pub state: IndexState,
    /// Whether the index has the current model, and has accepted this run's upserts.
    pub can_upsert: bool,
    /// Whether the index has vectors of another length than the model's.
    pub is_incompatible: bool,
    /// The documents that the target has rejected in this run.
    pub rejected_keys: HashSet<DocumentKey>,
    /// The positions of this run's two passes over the pending rows; `None` once a pass has ended.
    pub revocation_cursor: Option<DocumentKey>,
    pub retry_cursor: Option<DocumentKey>,
    /// How many documents the next page examines.
    pub candidate_limit: usize,
    is_index_created: bool,
    has_marker_failed: bool,
    has_written: bool,
}

impl<'t> IndexRun<'t> {
    pub fn new(
        context: &DeliveryContext,
        state_key: String,
        target: &'t mut dyn Target,
        mut state: IndexState,
    ) -> Self {
        let description = target.describe();
        let location_digest = format!("{:.32}", &*Digest::of(&description.location).to_hex());
        // The manifest is kept, since the new location may be the same index under another address.
        if state.location_digest != location_digest {
            (state.needs_reconciliation, state.is_inherited) = (true, true);
            (state.location_digest, state.index_id) = (location_digest, String::new());
        }
        (state.sources, state.uses_vectors) = (context.sources.clone(), context.uses_vectors);
        Self {
            state_key,
            target,
            description,
            state,
            can_upsert: false,
            is_incompatible: false,
            rejected_keys: HashSet::default(),
            revocation_cursor: Some(DocumentKey::default()),
            retry_cursor: Some(DocumentKey::default()),
            candidate_limit: 0,
            is_index_created: false,
            has_marker_failed: false,
            has_written: false,
        }
    }

    /// Makes this the run of another index, which has `state`. Returns the previous state.
    pub fn replace_state(&mut self, state: IndexState) -> IndexState {
        let IndexState { location_digest, sources, uses_vectors, .. } = self.state.clone();
        (self.is_index_created, self.has_marker_failed, self.has_written) = (false, false, false);
        std::mem::replace(&mut self.state, IndexState { location_digest, sources, uses_vectors, ..state })
    }

    pub fn read_marker(&mut self) -> Result<Option<String>> {
        if !self.description.has_marker {
            return Ok(None);
        }
        Ok(self.target.read_marker(&self.state.index_id)?)
    }

    /// Compares `marker`, which the index has, with the state.
    pub fn apply_marker(&mut self, context: &mut DeliveryContext, marker: Option<String>) -> Result<()> {
        if self.description.has_marker && !self.state.is_expected_marker(marker.as_ref()) {
            (self.state.needs_reconciliation, self.state.index_id) = (true, String::new());
            if let Some(found) = marker.as_deref().and_then(Marker::parse) {
                let database_id = context.mirror.get_derived_store()?.get_setting(DATABASE_ID_SETTING)?;
                self.state.is_inherited = database_id != Some(found.database_id);
                self.state.sequence = self.state.sequence.max(found.sequence);
                self.state.model = Some(found.model).filter(|model| !model.is_empty());
            }
        }
        (self.state.marker, self.state.next_marker) = (marker, None);
        Ok(())
    }

    /// Allows upserts if the index has the current model, or may be given it.
    pub fn apply_model(&mut self, context: &mut DeliveryContext, replaces_model: bool) -> Result<()> {
        if !context.can_build_entries() {
            return Ok(());
        }
        let model = compute_model_fingerprint(context.model.as_ref());
        self.can_upsert = replaces_model || self.state.model.as_ref().is_none_or(|stored| *stored == model);
        if self.can_upsert {
            self.state.model = Some(model);
        }
        self.apply_content_version(context)
    }

    pub fn apply_content_version(&mut self, context: &mut DeliveryContext) -> Result<()> {
        let content_version = context.mirror.get_content_version(context.model.as_ref())?;
        if self.state.content_version != content_version {
            self.state.content_version = content_version;
            self.state.reset_addition_cursors();
        }
        Ok(())
    }

    /// Commits the state and `documents`. `replaced_entry_count` is the number of entries in the rows that they replace.
    pub fn commit(
        &mut self,
        context: &mut DeliveryContext,
        documents: &[DeliveredDocument],
        replaced_entry_count: usize,
    ) -> Result<()> {
        let entry_count: usize = documents.iter().map(|document| document.entries.len()).sum();
        self.state.entry_count =
            (self.state.entry_count + entry_count as u64).saturating_sub(replaced_entry_count as u64);
        let states = vec![(self.state_key.clone(), Some(self.state.to_json()))];
        let commit = DeliveryCommit {
            states,
            manifest_id: self.state.manifest_id,
            documents,
            dropped_manifest_id: None,
        };
        Ok(context.get_store()?.commit_delivery(&commit)?)
    }

    /// Limits the rest of the run to deletes, which often succeed when upserts do not.
    pub fn stop_upserts(&mut self, context: &mut DeliveryContext, error: TargetError) -> Result<()> {
        self.can_upsert = false;
        match error {
            TargetError::Cancelled => return Err(Error::Cancelled),
            TargetError::Incompatible { .. } => {
                (self.is_incompatible, self.state.model) = (true, Some(INCOMPATIBLE_MODEL.to_owned()));
            }
            _ => {}
        }
        context.record_error(&error.into());
        Ok(())
    }

    /// Creates the index before the first upsert of the run.
    pub fn create_index(&mut self, context: &mut DeliveryContext) -> Result<()> {
        if !std::mem::replace(&mut self.is_index_created, true) {
            match self.target.create_index(context.model.as_ref().map(|model| model.dimensions)) {
                Ok(is_created) => {
                    // The index was dropped, or its name now refers to one that may have entries.
                    let may_differ =
                        self.state.entry_count > 0 || self.description.listing == ListingSupport::Complete;
                    self.state.needs_reconciliation |= is_created && may_differ;
                }
                Err(error) => self.stop_upserts(context, error)?,
            }
        }
        Ok(())
    }

    /// Commits `documents`, and then sends a new marker. An index that has this marker, or the one before, has therefore
    /// received nothing that a backup of this commit lacks.
    pub fn begin_writes(
        &mut self,
        context: &mut DeliveryContext,
        documents: &[DeliveredDocument],
        replaced_entry_count: usize,
    ) -> Result<()> {
        // The clock keeps the sequence above the versions that a wiped marker no longer shows.
        let now_micros = context.options.now().as_microsecond().max(0).cast_unsigned();
        (self.state.sequence, self.has_written) = (now_micros.max(self.state.sequence + 1), true);
        if !self.description.has_marker || self.has_marker_failed {
            return self.commit(context, documents, replaced_entry_count);
        }
        let model = self.state.model.clone().unwrap_or_default();
        let marker = Marker { database_id: get_database_id(context)?, model, sequence: self.state.sequence }
            .to_string();
        self.state.next_marker = Some(marker.clone());
        self.commit(context, documents, replaced_entry_count)?;
        match self.target.write_marker(&marker, self.state.sequence) {
            Ok(index_id) => {
                self.state.needs_reconciliation |=
                    !self.state.index_id.is_empty() && self.state.index_id != index_id;
                (self.state.index_id, self.state.marker) = (index_id, self.state.next_marker.take());
                Ok(())
            }
            Err(error) => {
                self.has_marker_failed = true;
                self.stop_upserts(context, error)
            }
        }
    }

    /// Ends the writes with one more marker, so that a snapshot of the index that lacks some of them is detected.
    pub fn end_writes(&mut self, context: &mut DeliveryContext) -> Result<()> {
        let lacks_marker =
            self.description.has_marker && self.state.marker.is_none() && self.state.entry_count > 0;
        if self.has_written || lacks_marker {
            self.begin_writes(context, &[], 0)?;
            self.has_written = false;
            self.target.refresh_index()?;
        }
        Ok(())
    }
}

fn get_database_id(context: &mut DeliveryContext) -> Result<String> {
    if let Some(id) = context.mirror.get_derived_store()?.get_setting(DATABASE_ID_SETTING)? {
        return Ok(id);
    }
    // The first deliveries to two targets may run at once.
    let options = SyncOptions { wait_for_lock: true, observer: Arc::new(()), ..context.options.clone() };
    context.mirror.run_with_lock(DATABASE_ID_LOCK, &options, |mirror| {
        let store = mirror.get_derived_store()?;
        let id =
            store.get_setting(DATABASE_ID_SETTING)?.unwrap_or_else(|| format!("{:016x}", fastrand::u64(..)));
        store.put_setting(DATABASE_ID_SETTING, Some(&id))?;
        Ok(id)
    })
}
