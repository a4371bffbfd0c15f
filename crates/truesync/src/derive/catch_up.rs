//! Brings the chunks, and with them the keyword index, up to date before a search.

use truesync_store::derived::CHUNKS_STEP;

use super::{
    Chunker, Pipeline, chunker::DEFAULT_CHUNK_SIZE, document_steps::DocumentStep, run::DeriveRun,
    stored_settings::ChunkSettings,
};
use crate::{
    Error, Mirror, Result, SyncOptions,
    locks::{DERIVE_LOCK, run_with_lock},
};

impl Mirror {
    /// Whether chunks have been built since the database has had a keyword index.
    pub(crate) fn has_keyword_index(&mut self) -> Result<bool> {
        Ok(ChunkSettings::load(self.get_derived_store()?)?.is_some())
    }

    /// Whether [`update_keyword_index`](Self::update_keyword_index) has nothing to do. Only reads.
    pub(crate) fn is_keyword_index_current(&mut self) -> Result<bool> {
        for source in self.select_sources(None)? {
            let store = self.get_derived_store()?;
            let cursor = store.get_step_cursor(&source, CHUNKS_STEP)?.unwrap_or_default();
            if store.count_changed_documents(&source, cursor.position)? > 0 {
                return Ok(false);
            }
        }
        Ok(ChunkSettings::load(self.get_derived_store()?)?.is_some_and(|settings| !settings.is_outdated()))
    }

    /// Chunks the new and changed documents with the stored settings, so that a search never undoes those of `derive`.
    /// If none are stored, it takes those of `pipeline`, or the defaults.
    pub(crate) fn update_keyword_index(&mut self, pipeline: &Pipeline, options: &SyncOptions) -> Result<()> {
        let mut run = DeriveRun::new(self, options)?;
        run.write_chunks(|run| {
            let stored_settings = ChunkSettings::load(run.get_derived_store()?)?;
            let chunker = match (&stored_settings, &pipeline.chunker) {
                (Some(settings), _) => settings.open_chunker(pipeline.embedder.as_ref(), &options.cancel)?,
                (None, Some(chunker)) => chunker.clone(),
                (None, None) => Chunker::new(DEFAULT_CHUNK_SIZE, 0)?,
            };
            let may_stage = run.has_active_model()?;
            run.run_document_step(&DocumentStep::Chunks { chunker: &chunker, may_stage })?;
            // Saved last, so that an interrupted first run does not pass for an index.
            match stored_settings {
                Some(settings) => settings.save_current_versions(run.get_derived_store()?),
                None => ChunkSettings::save(run.get_derived_store()?, &chunker, None),
            }
        })?;
        let options = SyncOptions { wait_for_lock: false, ..options.clone() };
        match run_with_lock(&mut run, |run| run.store, DERIVE_LOCK, &options, DeriveRun::drop_unused_vectors)
        {
            // The run that holds the lock drops them.
            Err(Error::Locked) => Ok(()),
            result => result,
        }
    }
}
