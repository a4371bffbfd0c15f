use truesync_store::{
    Store,
    derived::{DerivedStore, REMOVED_SOURCE_ID},
};

use super::DeriveReport;
use crate::{
    DeriveProgress, Mirror, Result, SyncOptions,
    locks::{CHUNKS_LOCK, run_with_lock},
    mirror::require_derived_store,
};

/// One run of derived work.
pub(super) struct DeriveRun<'a> {
    pub store: &'a mut dyn Store,
    pub options: &'a SyncOptions,
    /// The name of each source, with the last generation that this run processes.
    pub sources: Vec<(String, u64)>,
    pub report: DeriveReport,
    /// The progress of the current step: see [`DeriveProgress`].
    pub completed_count: u64,
    pub total_count: u64,
}

impl<'a> DeriveRun<'a> {
    pub fn new(mirror: &'a mut Mirror, options: &'a SyncOptions) -> Result<Self> {
        let sources =
            mirror.list_statuses()?.into_iter().map(|status| (status.source, status.generation)).collect();
        let report = DeriveReport::default();
        Ok(Self {
            store: mirror.store.as_mut(),
            options,
            sources,
            report,
            completed_count: 0,
            total_count: 0,
        })
    }

    pub fn get_derived_store(&mut self) -> Result<&mut dyn DerivedStore> {
        require_derived_store(self.store)
    }

    pub fn has_active_model(&mut self) -> Result<bool> {
        Ok(self.get_derived_store()?.list_models()?.iter().any(|model| model.active))
    }

    /// Runs `operation` as the only writer of chunks. It always waits, because no holder of this lock embeds.
    pub fn write_chunks(&mut self, operation: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let options = SyncOptions { wait_for_lock: true, ..self.options.clone() };
        run_with_lock(self, |run| run.store, CHUNKS_LOCK, &options, operation)
    }

    /// Call this only after chunking, because a renamed or edited document may reuse the vectors.
    pub fn drop_unused_vectors(&mut self) -> Result<()> {
        for (source, end_generation) in
            self.sources.clone().into_iter().chain([(REMOVED_SOURCE_ID.to_owned(), u64::MAX)])
        {
            self.get_derived_store()?.drop_unused_vectors(&source, end_generation)?;
        }
        Ok(())
    }

    pub fn report_progress(&self, step: &str) {
        self.options.observer.on_derive_progress(&DeriveProgress {
            summary: self.report.to_string(),
            step,
            completed_count: self.completed_count,
            total_count: self.total_count.max(self.completed_count),
        });
    }
}
