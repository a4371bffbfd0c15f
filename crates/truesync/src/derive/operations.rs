//! The methods of [`Mirror`] that update and delete derived data.

use std::{collections::BTreeSet, sync::Arc};

use truesync_embed::Embedder;
use truesync_store::derived::CHUNKS_STEP;

use super::{
    Chunker, DeriveReport, Pipeline,
    document_steps::DocumentStep,
    run::DeriveRun,
    stored_settings::{CHUNK_SETTINGS_KEY, ChunkSettings, apply_token_limit},
};
use crate::{Error, Mirror, Result, SyncOptions, locks::DERIVE_LOCK};

impl Mirror {
    /// Updates the derived data of every source. Runs are serialized by a database-wide lock.
    ///
    /// A step failure is not an error: it is in the report and in [`list_failures`](Self::list_failures), and the
    /// next run retries it.
    pub fn derive(&mut self, pipeline: &Pipeline, options: &SyncOptions) -> Result<DeriveReport> {
        if options.dry_run {
            return Err(Error::Configuration(
                "`derive` does not support `dry_run`; call `estimate_derived_work` instead".to_owned(),
            ));
        }
        self.run_with_lock(DERIVE_LOCK, options, |mirror| {
            let mut run = DeriveRun::new(mirror, options)?;
            if let Some(chunker) = &pipeline.chunker {
                match &pipeline.embedder {
                    Some(embedder) => run.update_chunks_and_vectors(chunker, embedder)?,
                    None => run.update_chunks_only(chunker)?,
                }
                run.drop_unused_vectors()?;
            }
            for step in &pipeline.steps {
                run.run_document_step(&DocumentStep::Custom(step))?;
            }
            let DeriveReport { chunked, embedded, outputs, failed, .. } = run.report;
            tracing::info!(chunked, embedded, outputs, failed, "derived work finished");
            Ok(run.report)
        })
    }

    /// Deletes the data of all steps that are not in `pipeline`, and returns their names.
    pub fn prune(&mut self, pipeline: &Pipeline, options: &SyncOptions) -> Result<Vec<String>> {
        self.run_with_lock(DERIVE_LOCK, options, |mirror| {
            let mut run = DeriveRun::new(mirror, options)?;
            let configured_steps: BTreeSet<_> = pipeline.step_names().collect();
            let mut obsolete_steps = run.get_derived_store()?.list_steps()?;
            obsolete_steps.retain(|step| !configured_steps.contains(step.as_str()));
            if !options.dry_run {
                // Reverse order drops embeddings before the chunks that they depend on.
                for step in obsolete_steps.iter().rev() {
                    run.write_chunks(|run| {
                        if step == CHUNKS_STEP {
                            run.get_derived_store()?.put_setting(CHUNK_SETTINGS_KEY, None)?;
                        }
                        Ok(run.get_derived_store()?.drop_step(step)?)
                    })?;
                    tracing::info!(step, "step pruned");
                }
            }
            Ok(obsolete_steps)
        })
    }
}

impl DeriveRun<'_> {
    fn update_chunks_only(&mut self, chunker: &Chunker) -> Result<()> {
        self.write_chunks(|run| {
            ChunkSettings::save(run.get_derived_store()?, chunker, None)?;
            run.run_document_step(&DocumentStep::Chunks { chunker, may_stage: false })?;
            Ok(run.get_derived_store()?.activate_chunks(false)?)
        })
    }

    fn update_chunks_and_vectors(&mut self, chunker: &Chunker, embedder: &Arc<dyn Embedder>) -> Result<()> {
        let may_stage = self.has_active_model()?;
        let chunker = match apply_token_limit(chunker, &**embedder, &self.options.cancel) {
            Ok(chunker) => chunker,
            Err(error) => {
                self.options.check_cancelled()?;
                // Keyword search needs no model, so documents are chunked if that is possible without this one.
                let stored_settings = ChunkSettings::load(self.get_derived_store()?)?;
                let fallback = match stored_settings {
                    Some(settings) => settings.open_chunker(None, &self.options.cancel).ok(),
                    None => Some(chunker.clone()),
                };
                if let Some(chunker) = &fallback {
                    self.write_chunks(|run| {
                        run.run_document_step(&DocumentStep::Chunks { chunker, may_stage })
                    })?;
                }
                return self.record_unavailable_embedder(&error.to_string());
            }
        };
        self.write_chunks(|run| {
            ChunkSettings::save(run.get_derived_store()?, &chunker, Some(&**embedder))?;
            run.run_document_step(&DocumentStep::Chunks { chunker: &chunker, may_stage })
        })?;
        self.run_embedding_step(&chunker, &**embedder)
    }
}
