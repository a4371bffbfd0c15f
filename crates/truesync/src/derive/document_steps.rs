//! Runs the steps that process one document at a time: chunking and custom steps.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender, bounded};
use truesync_sources::{
    limits,
    parallel::{WorkerPool, get_worker_count},
};
use truesync_store::{
    StoredDocument, Token,
    derived::{CHUNKS_STEP, DerivedCommit, EMBEDDINGS_STEP, StepOutput},
};

use super::{
    Chunker, Step, StepError, StepInput,
    chunker::{ChunkSource, compute_input_fingerprint},
    fingerprint::compute_fingerprint,
    run::DeriveRun,
    step::StepFailure,
    step_reader::{Page, StaleDocument, StepReader, VersionedStep},
};
use crate::{Result, sync::replace_nul};

/// The interval between commits, which bounds the completed work that a crash can lose.
const COMMIT_INTERVAL: Duration = Duration::from_millis(500);

pub(super) enum DocumentStep<'a> {
    /// If `may_stage`, the chunks of other settings stay in use until the new ones have their vectors.
    Chunks {
        chunker: &'a Chunker,
        may_stage: bool,
    },
    Custom(&'a Step),
}

/// The fingerprint of the output and the output itself, or the failure.
type StepOutcome = std::result::Result<(Token, StepOutput), StepFailure>;
type JobResult = (StaleDocument, StepOutcome);
/// Each page has its own result channel, which disconnects when all jobs of the page are finished or discarded.
type Job = (StaleDocument, Sender<JobResult>);

fn compute_title_and_body_fingerprint(document: &StoredDocument) -> Token {
    compute_fingerprint(&[&*document.content_digest, &document.title].concat())
}

impl DocumentStep<'_> {
    pub fn to_versioned_step(&self) -> VersionedStep<'_> {
        match self {
            Self::Chunks { chunker, .. } => {
                VersionedStep { name: CHUNKS_STEP, version: chunker.get_version() }
            }
            Self::Custom(step) => {
                VersionedStep { name: &step.name, version: compute_fingerprint(&step.version) }
            }
        }
    }

    pub fn get_fingerprint_function(&self) -> fn(&StoredDocument) -> Token {
        if matches!(self, Self::Chunks { .. }) {
            compute_input_fingerprint
        } else {
            compute_title_and_body_fingerprint
        }
    }

    fn process_document(
        &self,
        StaleDocument { document, has_outdated_result, .. }: &StaleDocument,
    ) -> StepOutcome {
        let StoredDocument { source_id, external_id, title, body, .. } = document;
        match self {
            Self::Chunks { chunker, may_stage } => {
                let chunks = chunker.build_chunks(&ChunkSource::from_stored(document));
                let digests: Vec<_> = chunks.iter().map(|chunk| chunk.digest).collect();
                let is_staged = *may_stage && *has_outdated_result;
                let output =
                    if is_staged { StepOutput::StagedChunks(chunks) } else { StepOutput::Chunks(chunks) };
                Ok((truesync_sources::Token::of(digests.as_flattened()).0, output))
            }
            Self::Custom(step) => {
                match replace_nul(&(step.function)(StepInput { source_id, external_id, title, body })?) {
                    text if text.len() > limits::MAX_DOCUMENT_BYTES => {
                        Err(StepError::Document(limits::format_size_error(text.len() as u64)).into())
                    }
                    text => Ok((
                        compute_fingerprint(&text),
                        StepOutput::Text { version: step.version.clone(), text },
                    )),
                }
            }
        }
    }

    fn run_job(&self, (stale_document, result_sender): Job) {
        let handle_panic = |_| {
            Err(StepError::Document("the step panicked; correct the step or the document".to_owned()).into())
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| self.process_document(&stale_document)))
            .unwrap_or_else(handle_panic);
        let _ = result_sender.send((stale_document, outcome));
    }
}

impl DeriveRun<'_> {
    pub(super) fn run_document_step(&mut self, step: &DocumentStep) -> Result<()> {
        let thread_count = if let DocumentStep::Custom(custom_step) = step {
            custom_step.concurrency
        } else {
            get_worker_count()
        };
        let chain = [step.to_versioned_step()];
        std::thread::scope(|scope| {
            let mut worker_pool = WorkerPool::new(scope, thread_count, |job| step.run_job(job));
            let mut readers = Vec::new();
            (self.completed_count, self.total_count) = (0, 0);
            for source_index in 0..self.sources.len() {
                let reader = StepReader::open(self, source_index, &chain, step.get_fingerprint_function())?;
                self.total_count += self
                    .get_derived_store()?
                    .count_changed_documents(&reader.source, reader.get_position())?;
                readers.push(reader);
            }
            for mut reader in readers {
                if reader.is_cursor_reset
                    && matches!(step, DocumentStep::Chunks { .. })
                    && self.get_derived_store()?.get_step_cursor(&reader.source, EMBEDDINGS_STEP)?.is_some()
                {
                    // Reset the embeddings cursor: if the old chunk size is restored, its vectors may have been deleted.
                    self.get_derived_store()?.commit_derived(
                        &reader.source,
                        EMBEDDINGS_STEP,
                        &DerivedCommit::default(),
                    )?;
                }
                self.process_pending(&mut reader, &mut worker_pool)?;
            }
            Ok(())
        })
    }

    /// Processes all pages of `reader`. The workers process the next page while the current page is committed.
    fn process_pending(&mut self, reader: &mut StepReader, worker_pool: &mut WorkerPool<Job>) -> Result<()> {
        let mut current_page = None;
        loop {
            let mut next_page = None;
            if let Some(Page { document_count, stale_documents, cursor }) = reader.read_next_page(self)? {
                let (result_sender, results) = bounded(stale_documents.len());
                for stale_document in stale_documents {
                    worker_pool.submit((stale_document, result_sender.clone()));
                }
                next_page = Some((results, cursor, document_count));
            }
            if let Some((results, cursor, document_count)) = current_page {
                if let Some(cause) = self.collect_results(reader, &results, worker_pool)? {
                    if let Some((next_results, ..)) = &next_page {
                        self.collect_results(reader, next_results, worker_pool)?;
                    }
                    reader.stage_failure(self, None, &cause);
                    return reader.commit(self);
                }
                reader.staged.cursor = cursor;
                self.completed_count += document_count;
                reader.commit(self)?;
            }
            current_page = next_page;
            if current_page.is_none() {
                return Ok(());
            }
        }
    }

    /// Stages the `results` of one page. Returns the error message if the step is unavailable.
    fn collect_results(
        &mut self,
        reader: &mut StepReader,
        results: &Receiver<JobResult>,
        worker_pool: &WorkerPool<Job>,
    ) -> Result<Option<String>> {
        let (mut unavailable_error, mut last_commit_time) = (None, Instant::now());
        loop {
            match results.recv_timeout(COMMIT_INTERVAL) {
                Ok((stale_document, Ok((result, output)))) => {
                    if output.as_chunks().is_some() {
                        self.report.chunked += 1;
                    } else {
                        self.report.outputs += 1;
                    }
                    reader.stage_output(&stale_document, result, output);
                }
                Ok((stale_document, Err(StepFailure { error: StepError::Document(cause), stderr }))) => {
                    reader.stage_failure_with_stderr(self, Some(&stale_document), &cause, &stderr);
                }
                Ok((_, Err(StepFailure { error: StepError::Unavailable(cause), .. }))) => {
                    worker_pool.discard_queued_jobs();
                    unavailable_error = Some(cause);
                }
                Err(error) if error.is_disconnected() => return Ok(unavailable_error),
                Err(_) => {}
            }
            if last_commit_time.elapsed() >= COMMIT_INTERVAL || self.options.cancel.is_cancelled() {
                reader.commit(self)?;
                self.options.check_cancelled()?;
                last_commit_time = Instant::now();
            }
        }
    }
}
