//! The validated steps of a `[derive]` table.

use std::{sync::Arc, time::Duration};

use truesync_embed::{Embedder, EmbeddingsConfig};
use truesync_sources::Program;
use truesync_store::derived::{CHUNKS_STEP, EMBEDDINGS_STEP};

use super::{
    Chunker, ChunksConfig, DeriveConfig, Step, chunker::DEFAULT_CHUNK_SIZE,
    stored_settings::apply_token_limit,
};
use crate::{CancellationToken, Error, Result};

const DEFAULT_STEP_TIMEOUT: Duration = Duration::from_mins(5);

/// The steps to run. [`DeriveConfig::open`] creates one.
#[derive(Default)]
pub struct Pipeline {
    pub(super) chunker: Option<Chunker>,
    pub(crate) embedder: Option<Arc<dyn Embedder>>,
    pub(super) steps: Vec<Step>,
}

impl Pipeline {
    /// Adds a custom step.
    pub fn with_step(mut self, step: Step) -> Result<Self> {
        let has_valid_characters =
            step.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let is_duplicate =
            [CHUNKS_STEP, EMBEDDINGS_STEP].into_iter().chain(self.step_names()).any(|name| name == step.name);
        if !has_valid_characters || is_duplicate || !(1..=64).contains(&step.name.len()) {
            let rule = "a step name must be unique and have 1 to 64 characters from A-Z, a-z, 0-9, - and _";
            return Err(Error::Configuration(format!("{rule}; rename {:?}", step.name)));
        }
        self.steps.push(step);
        Ok(self)
    }

    /// Sets the embedder, and the default chunking if the pipeline has none.
    pub fn with_embedder(mut self, embedder: Arc<dyn Embedder>) -> Result<Self> {
        if self.chunker.is_none() {
            self.chunker = Some(Chunker::new(DEFAULT_CHUNK_SIZE, 0)?);
        }
        self.embedder = Some(embedder);
        Ok(self)
    }

    /// Whether the pipeline has no steps.
    pub fn is_empty(&self) -> bool {
        self.step_names().next().is_none()
    }

    /// Returns the chunker, if chunking is configured, for an estimate. It has the token limit of the model if that is
    /// already downloaded.
    pub fn load_chunker(&self) -> Option<Chunker> {
        let chunker = self.chunker.as_ref()?;
        let Some(embedder) = &self.embedder else { return Some(chunker.clone()) };
        // A cancelled token prevents a download.
        let cancel = CancellationToken::default();
        cancel.cancel();
        Some(apply_token_limit(chunker, &**embedder, &cancel).unwrap_or_else(|_| chunker.clone()))
    }

    pub(crate) fn has_chunker(&self) -> bool {
        self.chunker.is_some()
    }

    pub(super) fn step_names(&self) -> impl Iterator<Item = &str> {
        let built_in =
            self.chunker.iter().map(|_| CHUNKS_STEP).chain(self.embedder.iter().map(|_| EMBEDDINGS_STEP));
        built_in.chain(self.steps.iter().map(|step| step.name.as_str()))
    }
}

impl DeriveConfig {
    /// Validates the settings and builds the pipeline. Sends no request.
    pub fn open(&self) -> Result<Pipeline> {
        let chunks = self.chunks.or(self.embeddings.as_ref().map(|_| ChunksConfig::default()));
        let chunker = chunks
            .map(|chunks| Chunker::new(chunks.size.map_or(DEFAULT_CHUNK_SIZE, usize::from), chunks.overlap));
        let embedder = self
            .embeddings
            .as_ref()
            .map(|config| EmbeddingsConfig { directory: self.directory.clone(), ..config.clone() }.open());
        let mut pipeline =
            Pipeline { chunker: chunker.transpose()?, embedder: embedder.transpose()?, steps: Vec::new() };
        for (name, step) in &self.steps {
            if step.command.is_empty() {
                return Err(Error::Configuration(format!(
                    "`command` of the step {name} is empty; set it to a program and its arguments"
                )));
            }
            let program =
                Program::new(&step.command, &self.directory, step.timeout.unwrap_or(DEFAULT_STEP_TIMEOUT));
            let concurrency = step
                .concurrency
                .map_or_else(truesync_sources::parallel::get_worker_count, |count| count.get().into());
            pipeline = pipeline
                .with_step(Step::from_program(name, &step.version, program).concurrency(concurrency))?;
        }
        Ok(pipeline)
    }
}
