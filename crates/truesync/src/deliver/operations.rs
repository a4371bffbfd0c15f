//! The methods of [`Mirror`] that deliver to a target and verify it.

use truesync_store::delivery::{DeliveryCommit, DocumentKey};
use truesync_targets::Target;

use super::{
    DeliveryReport, NamedTarget, TargetVerification,
    comparison::compare_listing,
    context::DeliveryContext,
    listing::Listing,
    run::DeliveryRun,
    state::{format_staged_key, load_states},
};
use crate::{Error, Mirror, Result, SyncOptions, derive::Pipeline, locks::format_target_lock};

/// How much of the target a delivery examines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DeliveryMode {
    /// The changes in the database.
    Changes,
    /// Those, and the documents that failed before.
    ChangesAndFailures,
    /// Every entry.
    Repair,
}

impl Mirror {
    /// Makes `target` equal to the view `chunks`: deletes and ACL changes first, and then the chunks that have their
    /// vectors. Deliveries to one target are serialized by a lock, which derived work does not take.
    ///
    /// `pipeline` is the derived work of this database. If it makes no chunks, this call makes them.
    /// With [`SyncOptions::dry_run`], the report has what a delivery would do now.
    ///
    /// A failure of the target is not an error: see [`DeliveryReport::needs_attention`].
    pub fn deliver(
        &mut self,
        target: &mut NamedTarget,
        pipeline: &Pipeline,
        options: &SyncOptions,
    ) -> Result<DeliveryReport> {
        if options.dry_run {
            return self.preview_delivery(target, pipeline, options);
        }
        self.run_delivery(target, pipeline, options, DeliveryMode::ChangesAndFailures)
    }

    /// Compares the entries of `target` with the database. Takes no lock, so a concurrent change may show as a
    /// difference.
    pub fn verify_target(
        &mut self,
        target: &mut NamedTarget,
        pipeline: &Pipeline,
        options: &SyncOptions,
    ) -> Result<TargetVerification> {
        let mut context = DeliveryContext::new(self, target, pipeline, options)?;
        let manifest_id =
            load_states(context.get_store()?)?.remove(&target.name).unwrap_or_default().manifest_id;
        let listing = Listing::from_target_or_manifest(&mut context, &mut *target.target, manifest_id)?;
        Ok(TargetVerification {
            listing: target.target.describe().listing,
            ..compare_listing(&mut context, listing)?
        })
    }

    /// Like [`deliver`](Self::deliver), after a reconciliation that holds no deletes. A target that cannot be read gets
    /// every entry again.
    pub fn repair_target(
        &mut self,
        target: &mut NamedTarget,
        pipeline: &Pipeline,
        options: &SyncOptions,
    ) -> Result<DeliveryReport> {
        if options.dry_run {
            return Err(Error::Configuration(
                "`repair_target` does not support `dry_run`; call `verify_target` instead".to_owned(),
            ));
        }
        self.run_delivery(
            target,
            pipeline,
            &SyncOptions { allow_deletes: u64::MAX, ..options.clone() },
            DeliveryMode::Repair,
        )
    }

    /// Drops the state and the manifest of the target `name`. Its entries are not deleted.
    pub fn forget_target(&mut self, name: &str, options: &SyncOptions) -> Result<()> {
        self.run_with_lock(&format_target_lock(name), options, |mirror| {
            let store = mirror.get_delivery_store()?;
            let mut states = load_states(store)?;
            if !states.contains_key(name) {
                return Err(Error::Configuration(format!(
                    "the database has no target named {name:?}; check the name"
                )));
            }
            for key in [format_staged_key(name), name.to_owned()] {
                let dropped_manifest_id = states.remove(&key).map(|state| state.manifest_id);
                if !options.dry_run {
                    store.commit_delivery(&DeliveryCommit {
                        states: vec![(key, None)],
                        dropped_manifest_id,
                        ..DeliveryCommit::default()
                    })?;
                }
            }
            Ok(())
        })
    }

    pub(super) fn run_delivery(
        &mut self,
        target: &mut NamedTarget,
        pipeline: &Pipeline,
        options: &SyncOptions,
        mode: DeliveryMode,
    ) -> Result<DeliveryReport> {
        self.run_with_lock(&format_target_lock(&target.name), options, |mirror| {
            let mut context = DeliveryContext::new(mirror, target, pipeline, options)?;
            context.retries_failures = mode != DeliveryMode::Changes;
            let mut staged_target = target.target.open_staged_index();
            let staged_target = staged_target.as_deref_mut().map(|target| target as &mut dyn Target);
            let mut run = DeliveryRun::new(&mut context, &mut *target.target, staged_target)?;
            if mode == DeliveryMode::Repair {
                let state = &mut run.live.state;
                (state.needs_reconciliation, state.sweep_cursor) = (true, Some(DocumentKey::default()));
                state.reset_addition_cursors();
            }
            run.run_delivery(pipeline)?;
            let DeliveryReport { upserted, deleted, pending, failed, .. } = context.report;
            tracing::debug!(
                target_name = target.name,
                upserted,
                deleted,
                pending,
                failed,
                "delivery finished"
            );
            Ok(context.report)
        })
    }

    fn preview_delivery(
        &mut self,
        target: &mut NamedTarget,
        pipeline: &Pipeline,
        options: &SyncOptions,
    ) -> Result<DeliveryReport> {
        let mut context = DeliveryContext::new(self, target, pipeline, options)?;
        let state = load_states(context.get_store()?)?.remove(&target.name).unwrap_or_default();
        let target = &mut *target.target;
        let is_manifest_valid = target.describe().has_marker
            && !state.needs_reconciliation
            && state.held_count == 0
            && state.is_expected_marker(target.read_marker(&state.index_id)?.as_ref());
        let listing = if is_manifest_valid {
            Listing::from_manifest(&mut context, state.manifest_id)?
        } else {
            Listing::from_target_or_manifest(&mut context, target, state.manifest_id)?
        };
        let TargetVerification { missing, stale, extra, waiting, .. } =
            compare_listing(&mut context, listing)?;
        Ok(DeliveryReport { upserted: missing + stale, deleted: extra, pending: waiting, ..context.report })
    }
}
