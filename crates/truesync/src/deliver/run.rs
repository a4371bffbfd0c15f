//! One delivery to one target, and the switch to an index with a new model.

use truesync_core::deletion_guard::{Loss, check_loss};
use truesync_store::delivery::DeliveryCommit;
use truesync_targets::{ListedEntry, Target, TargetError};

use super::{
    context::DeliveryContext,
    entries::compute_model_fingerprint,
    index_run::IndexRun,
    priority::{Priority, deliver_priority},
    reconciliation::check_without_marker,
    state::{IndexState, format_staged_key, load_states},
    status::{count_pending_work, list_failures},
};
use crate::{Error, Result, derive::Pipeline};

const MAX_REPORTED_FAILURES: usize = 10;

/// Whether the live index can be replaced without dropping anything that truesync did not create.
fn can_replace_index(target: &mut dyn Target) -> Result<bool> {
    if !target.is_replaceable()? {
        return Ok(false);
    }
    let mut has_foreign_entry = false;
    target.list_entries(&mut |entry| has_foreign_entry |= entry == ListedEntry::Foreign)?;
    Ok(!has_foreign_entry)
}

pub(super) struct DeliveryRun<'r, 'a, 't> {
    context: &'r mut DeliveryContext<'a>,
    pub live: IndexRun<'t>,
    /// `None` if the target cannot have a staged index.
    staged: Option<IndexRun<'t>>,
    /// Whether the staged index has a stored state.
    is_staging: bool,
}

impl<'r, 'a, 't> DeliveryRun<'r, 'a, 't> {
    pub fn new(
        context: &'r mut DeliveryContext<'a>,
        target: &'t mut dyn Target,
        staged_target: Option<&'t mut dyn Target>,
    ) -> Result<Self> {
        let (name, mut states) = (context.report.target.clone(), load_states(context.get_store()?)?);
        let staged_key = format_staged_key(&name);
        let is_staging = staged_target.is_some() && states.contains_key(&staged_key);
        let mut open_index = |key: String, target| {
            let state = states.remove(&key).unwrap_or_else(IndexState::with_new_manifest);
            IndexRun::new(context, key, target, state)
        };
        let (live, staged) =
            (open_index(name, target), staged_target.map(|target| open_index(staged_key, target)));
        Ok(Self { context, live, staged, is_staging })
    }

    /// An error of the target is recorded in the report and the state. Any other is returned.
    pub fn run_delivery(mut self, pipeline: &Pipeline) -> Result<()> {
        match self.deliver_changes(pipeline) {
            Err(error @ Error::Target(_)) => self.context.record_error(&error),
            result => result?,
        }
        let context = self.context;
        let mut newest_state = &self.live.state;
        if self.is_staging
            && let Some(staged) = &mut self.staged
        {
            staged.commit(context, &[], 0)?;
            newest_state = &staged.state;
        }
        (context.report.pending, context.report.failed) = count_pending_work(context.mirror, newest_state)?;
        if context.report.failed > 0 {
            context.report.first_failures =
                list_failures(context.mirror, &context.report.target, newest_state, MAX_REPORTED_FAILURES)?;
        }
        let state = &mut self.live.state;
        (context.report.held, state.last_error) = (state.held_count, context.stored_error.clone());
        if state.last_error.is_none() {
            state.last_success = Some(context.options.now());
            if context.report.pending + context.report.held == 0 {
                state.last_current = state.last_success;
            }
        }
        self.live.commit(context, &[], 0)
    }

    fn deliver_live(&mut self, priority: Priority) -> Result<()> {
        deliver_priority(self.context, &mut [&mut self.live], priority)
    }

    fn deliver_changes(&mut self, pipeline: &Pipeline) -> Result<()> {
        self.check_live_index()?;
        self.live.apply_model(self.context, false)?;
        // Otherwise derived work makes the chunks.
        if !self.context.uses_vectors
            && !pipeline.has_chunker()
            && !self.context.mirror.is_keyword_index_current()?
        {
            self.deliver_live(Priority::AclChanges)?;
            self.context.mirror.update_keyword_index(pipeline, self.context.options)?;
            self.live.apply_content_version(self.context)?;
        }
        // This only revokes if the index has another model, which its first upsert may reveal.
        self.deliver_live(Priority::Additions)?;
        if self.context.can_build_entries() && self.live.state.model != self.get_model_fingerprint() {
            self.replace_model()?;
        } else if self.is_staging {
            self.drop_staged_index()?;
        }
        self.live.end_writes(self.context)?;
        if self.context.uses_vectors && !self.context.has_embeddings {
            let cause = "the target needs vectors, and the database has none; configure `embeddings` for derived work";
            return Err(TargetError::Configuration(cause.to_owned()).into());
        }
        Ok(())
    }

    fn get_model_fingerprint(&self) -> Option<String> {
        Some(compute_model_fingerprint(self.context.model.as_ref()))
    }

    fn check_live_index(&mut self) -> Result<()> {
        let marker = self.live.read_marker()?;
        if self.staged.as_ref().is_some_and(|staged| staged.state.is_expected_marker(marker.as_ref())) {
            // An earlier run ended between the switch and its commit.
            self.commit_switch()?;
        } else if !self.is_staging && !self.live.state.is_expected_marker(marker.as_ref()) {
            // A restored database may not know of a staged index, which would then keep deleted text.
            self.drop_staged_index()?;
        }
        self.live.apply_marker(self.context, marker)?;
        let has_difference =
            !self.live.description.has_marker && check_without_marker(self.context, &mut self.live)?;
        let state = &mut self.live.state;
        state.needs_reconciliation |= has_difference || state.held_count > 0 && self.context.retries_failures;
        Ok(())
    }

    /// Builds the model in a staged index if possible, or else overwrites the entries of the live one.
    fn replace_model(&mut self) -> Result<()> {
        // A switch would apply the held deletes.
        if self.live.state.held_count > 0 {
            return Ok(());
        }
        if self.is_staging
            && self.staged.as_ref().is_some_and(|staged| staged.state.model != self.get_model_fingerprint())
        {
            self.drop_staged_index()?;
        }
        if !self.is_staging && self.staged.is_some() && can_replace_index(self.live.target)? {
            // With a new marker, a backup from before this point learns that there may be a staged index.
            self.live.begin_writes(self.context, &[], 0)?;
            self.drop_staged_index()?;
            self.is_staging = true;
        }
        if self.is_staging {
            if self.live.is_incompatible {
                (self.context.report.error, self.context.stored_error) = (None, None);
            }
            if !self.fill_staged_index()? {
                return Ok(());
            }
            if can_replace_index(self.live.target)? {
                return self.switch_index();
            }
            self.drop_staged_index()?;
        }
        if !self.live.is_incompatible {
            self.live.apply_model(self.context, true)?;
            self.deliver_live(Priority::Additions)?;
        }
        Ok(())
    }

    /// Returns whether the staged index has the documents that existed when it was started.
    fn fill_staged_index(&mut self) -> Result<bool> {
        let (context, Some(staged)) = (&mut *self.context, &mut self.staged) else { return Ok(false) };
        let marker = staged.read_marker()?;
        staged.apply_marker(context, marker)?;
        staged.state.is_inherited = false;
        staged.apply_model(context, true)?;
        staged.create_index(context)?;
        deliver_priority(context, &mut [&mut self.live, staged], Priority::Additions)?;
        staged.end_writes(context)?;
        for (source, cursors) in &staged.state.cursors {
            let next_changes = context.get_store()?.list_changed_ids(source, cursors.additions, 1)?;
            if next_changes.iter().any(|((generation, _), _)| *generation <= cursors.initial_generation) {
                return Ok(false);
            }
        }
        // A switch to an index that rejects many documents would be a mass deletion.
        let (_, lost_count) = context.get_store()?.count_pending_deliveries(staged.state.manifest_id)?;
        let stored_count = context.count_documents()?;
        let loss = Loss {
            lost_count,
            stored_count,
            remaining_count: stored_count.saturating_sub(lost_count),
            ..Loss::default()
        };
        Ok(staged.can_upsert && !staged.state.needs_reconciliation && check_loss(&loss).is_none())
    }

    fn switch_index(&mut self) -> Result<()> {
        let Some(staged) = &mut self.staged else { return Ok(()) };
        // The listing of the live index may have taken a long time.
        deliver_priority(self.context, &mut [staged], Priority::Edits)?;
        staged.end_writes(self.context)?;
        staged.commit(self.context, &[], 0)?;
        self.live.target.activate_staged_index()?;
        self.commit_switch()
    }

    fn commit_switch(&mut self) -> Result<()> {
        let Some(staged) = &mut self.staged else { return Ok(()) };
        staged.target.drop_index()?;
        let states = vec![
            (self.live.state_key.clone(), Some(staged.state.to_json())),
            (staged.state_key.clone(), None),
        ];
        let commit = DeliveryCommit {
            states,
            dropped_manifest_id: Some(self.live.state.manifest_id),
            ..DeliveryCommit::default()
        };
        self.context.get_store()?.commit_delivery(&commit)?;
        self.live.replace_state(staged.replace_state(IndexState::with_new_manifest()));
        (self.is_staging, self.context.report.switched) = (false, true);
        Ok(())
    }

    fn drop_staged_index(&mut self) -> Result<()> {
        let Some(staged) = &mut self.staged else { return Ok(()) };
        staged.target.drop_index()?;
        let dropped_manifest_id = Some(staged.replace_state(IndexState::with_new_manifest()).manifest_id);
        self.is_staging = false;
        let states = vec![(staged.state_key.clone(), None)];
        let commit = DeliveryCommit { states, dropped_manifest_id, ..DeliveryCommit::default() };
        Ok(self.context.get_store()?.commit_delivery(&commit)?)
    }
}
