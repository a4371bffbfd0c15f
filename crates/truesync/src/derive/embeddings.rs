//! Embeds each distinct chunk text once, and activates a new model when it has enough vectors.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender, unbounded};
use foldhash::{HashMap, HashSet};
use truesync_embed::{BatchEmbedder, Embedder, EmbeddingResult};
use truesync_sources::parallel::WorkerPool;
use truesync_store::{
    Failure, FailureKind, Token,
    derived::{CHUNKS_STEP, DerivedCommit, EMBEDDINGS_STEP, Model, StepCursor, StepOutput},
};

use super::{
    Chunker,
    chunker::{ChunkSource, compute_input_fingerprint},
    fingerprint::compute_fingerprint,
    run::DeriveRun,
    step_reader::{Page, StaleDocument, StepReader, VersionedStep},
    stored_settings::{format_model_key, save_model_settings},
};
use crate::{Result, sync::truncate_error_message};

/// The interval between commits, which bounds the embeddings that a crash can lose.
const COMMIT_INTERVAL: Duration = Duration::from_millis(250);
/// Keeps a request below the usual token limits.
const MAX_BATCH_BYTES: usize = 256 << 10;
/// Pages are prefetched until this many requests per thread are queued.
const PREFETCH_REQUESTS_PER_THREAD: usize = 4;
const MAX_PREFETCH_PAGES: usize = 16;
/// A new model is activated when it lacks at most 1 in this many of the active model's vectors.
const MISSING_VECTOR_DIVISOR: u64 = 100;

/// The digest and text of each chunk in one request.
type Batch = Vec<(Token, String)>;
type Job = (Batch, Sender<BatchResult>);

struct BatchResult {
    batch: Batch,
    /// The results for a prefix of `batch`. Complete unless `unavailable_error` is set.
    results: Vec<EmbeddingResult>,
    unavailable_error: Option<String>,
}

/// A page whose batches were submitted to the workers.
struct InFlightPage {
    documents: Vec<(StaleDocument, Vec<Token>)>,
    cursor: StepCursor,
    batch_results: Receiver<BatchResult>,
    request_count: usize,
}

struct EmbeddingRun<'r, 'a, 's> {
    run: &'r mut DeriveRun<'a>,
    chunker: &'r Chunker,
    embedder: &'r dyn Embedder,
    worker_pool: WorkerPool<'s, Job>,
    thread_count: usize,
    /// Until the first vector is received, `model.dimensions` is 0 and the model is not stored.
    model: Model,
    /// The digests of the submitted texts whose vectors are not stored yet.
    requested_digests: HashSet<Token>,
    /// The error message for each rejected text, by digest.
    rejections: HashMap<Token, String>,
    unavailable_error: Option<String>,
}

pub(super) fn build_step_chain(chunker: &Chunker, model: &Model) -> [VersionedStep<'static>; 2] {
    [
        VersionedStep { name: CHUNKS_STEP, version: chunker.get_version() },
        VersionedStep { name: EMBEDDINGS_STEP, version: compute_fingerprint(&model.id.to_string()) },
    ]
}

impl DeriveRun<'_> {
    pub(super) fn resolve_model(&mut self, embedder: &dyn Embedder) -> Result<Model> {
        let name = embedder.get_model_name();
        let stored_model =
            self.get_derived_store()?.list_models()?.into_iter().find(|model| model.name == name);
        Ok(stored_model.unwrap_or(Model { id: fastrand::i64(0..), name, dimensions: 0, active: false }))
    }

    pub(super) fn run_embedding_step(&mut self, chunker: &Chunker, embedder: &dyn Embedder) -> Result<()> {
        let model = self.resolve_model(embedder)?;
        if model.active && self.get_derived_store()?.list_models()?.len() > 1 {
            self.get_derived_store()?.stage_model(None)?;
        }
        if model.dimensions > 0 {
            save_model_settings(self.get_derived_store()?, &model, embedder)?;
        }
        let chain = build_step_chain(chunker, &model);
        let mut readers = Vec::new();
        (self.completed_count, self.total_count) = (0, 0);
        for source_index in 0..self.sources.len() {
            let mut reader = StepReader::open(self, source_index, &chain, compute_input_fingerprint)?;
            // A status counts the pending vectors from the stored cursor.
            reader.commit(self)?;
            self.total_count +=
                self.get_derived_store()?.count_missing_vectors(&reader.source, reader.get_position())?;
            readers.push(reader);
        }
        let batch_embedder = BatchEmbedder::new(embedder, model.dimensions, &self.options.cancel);
        let run_job = |(batch, result_sender): Job| {
            let texts: Vec<_> = batch.iter().map(|(_, text)| text.as_str()).collect();
            let mut results = Vec::new();
            let unavailable_error =
                batch_embedder.embed_texts(&texts, &mut results).err().map(|error| error.to_string());
            let _ = result_sender.send(BatchResult { batch, results, unavailable_error });
        };
        let thread_count = embedder.get_concurrency().max(1);
        std::thread::scope(|scope| {
            let worker_pool = WorkerPool::new(scope, thread_count, run_job);
            let mut embedding_run = EmbeddingRun {
                run: self,
                chunker,
                embedder,
                worker_pool,
                thread_count,
                model,
                requested_digests: HashSet::default(),
                rejections: HashMap::default(),
                unavailable_error: None,
            };
            for mut reader in readers {
                embedding_run.process_pending(&mut reader)?;
            }
            embedding_run.activate_if_ready()
        })
    }

    /// Records a failure of the embedding step in each source, and leaves its cursors unchanged.
    pub(super) fn record_unavailable_embedder(&mut self, cause: &str) -> Result<()> {
        let reason = truncate_error_message(cause);
        let failure = Failure { kind: FailureKind::Derived, subject: EMBEDDINGS_STEP.to_owned(), reason };
        for (source, _) in self.sources.clone() {
            let commit = DerivedCommit {
                cursor: self
                    .get_derived_store()?
                    .get_step_cursor(&source, EMBEDDINGS_STEP)?
                    .unwrap_or_default(),
                timestamp: self.options.now(),
                failures: vec![failure.clone()],
                ..DerivedCommit::default()
            };
            self.get_derived_store()?.commit_derived(&source, EMBEDDINGS_STEP, &commit)?;
            self.report.add_failure(&source, failure.clone());
        }
        Ok(())
    }
}

impl EmbeddingRun<'_, '_, '_> {
    fn process_pending(&mut self, reader: &mut StepReader) -> Result<()> {
        let (mut in_flight_pages, mut has_more_pages) = (VecDeque::<InFlightPage>::new(), true);
        loop {
            let count_prefetched_requests = |in_flight_pages: &VecDeque<InFlightPage>| {
                in_flight_pages.iter().skip(1).map(|page| page.request_count).sum::<usize>()
            };
            while has_more_pages
                && in_flight_pages.len() < MAX_PREFETCH_PAGES
                && count_prefetched_requests(&in_flight_pages)
                    < PREFETCH_REQUESTS_PER_THREAD * self.thread_count
            {
                match reader.read_next_page(self.run)? {
                    Some(page) => in_flight_pages.push_back(self.submit_page(&reader.source, page)?),
                    None => has_more_pages = false,
                }
            }
            let Some(page) = in_flight_pages.pop_front() else { return Ok(()) };
            self.receive_results(&page.batch_results)?;
            if let Some(cause) = self.unavailable_error.clone().filter(|_| page.request_count > 0) {
                for page in &in_flight_pages {
                    self.receive_results(&page.batch_results)?;
                }
                reader.stage_failure(self.run, None, &cause);
                return reader.commit(self.run);
            }
            for (stale_document, digests) in &page.documents {
                match digests
                    .iter()
                    .enumerate()
                    .find_map(|(position, digest)| Some((position, self.rejections.get(digest)?)))
                {
                    Some((position, cause)) => reader.stage_failure(
                        self.run,
                        Some(stale_document),
                        &format!("chunk {position}: {cause}"),
                    ),
                    None => reader.stage_output(stale_document, Token::default(), StepOutput::Vectors),
                }
            }
            reader.staged.cursor = page.cursor;
            reader.commit(self.run)?;
        }
    }

    fn submit_page(
        &mut self,
        source: &str,
        Page { mut stale_documents, cursor, .. }: Page,
    ) -> Result<InFlightPage> {
        let documents: Vec<_> =
            stale_documents.iter().map(|stale_document| &stale_document.document).collect();
        let chunks = self.run.get_derived_store()?.get_chunks(source, &documents)?;
        let digests: Vec<Vec<_>> =
            chunks.into_iter().map(|chunks| chunks.iter().map(|chunk| chunk.0).collect()).collect();
        let mut needed_digests = HashSet::default();
        let has_vector_flags = self.run.has_vectors(&self.model, &digests.concat())?;
        for (digest, has_vector) in digests.iter().flatten().zip(has_vector_flags) {
            if !has_vector && !self.rejections.contains_key(digest) {
                needed_digests.insert(*digest);
            }
        }
        let mut texts = Vec::new();
        for (StaleDocument { document, .. }, digests) in stale_documents.iter_mut().zip(&digests) {
            if digests.iter().any(|digest| needed_digests.contains(digest)) {
                texts.extend(self.chunker.list_embedded_texts(&ChunkSource::from_stored(document)));
            }
            document.body = String::new();
        }

        let (mut batches, mut batch_bytes) = (Vec::<Batch>::new(), 0);
        for (digest, text) in texts {
            if !needed_digests.remove(&digest) {
                continue;
            }
            let is_already_requested = !self.requested_digests.insert(digest);
            // If the server is unavailable, the earlier request has no result. A nonzero `request_count` fails this page.
            if is_already_requested && self.unavailable_error.is_none() {
                continue;
            }
            batch_bytes += text.len();
            match batches.last_mut().filter(|batch| {
                batch.len() < self.embedder.get_batch_size() && batch_bytes <= MAX_BATCH_BYTES
            }) {
                Some(batch) => batch.push((digest, text)),
                None => {
                    batch_bytes = text.len();
                    batches.push(vec![(digest, text)]);
                }
            }
        }
        let request_count = batches.len();
        let (result_sender, batch_results) = unbounded();
        if self.unavailable_error.is_none() {
            for batch in batches {
                self.worker_pool.submit((batch, result_sender.clone()));
            }
        }
        let documents = stale_documents.into_iter().zip(digests).collect();
        Ok(InFlightPage { documents, cursor, batch_results, request_count })
    }

    /// Receives the results of one page, and stores their vectors every `COMMIT_INTERVAL`.
    fn receive_results(&mut self, batch_results: &Receiver<BatchResult>) -> Result<()> {
        let (mut vectors, mut last_commit_time) = (Vec::new(), Instant::now());
        loop {
            match batch_results.recv_timeout(COMMIT_INTERVAL) {
                Ok(BatchResult { batch, results, unavailable_error }) => {
                    for ((digest, text), result) in batch.into_iter().zip(results) {
                        match result {
                            Ok(vector) => {
                                self.run.report.embedded += 1;
                                self.run.completed_count += 1;
                                self.run.report.characters += text.chars().count() as u64;
                                vectors.push((digest, vector));
                            }
                            Err(cause) => {
                                self.rejections.insert(digest, cause);
                            }
                        }
                    }
                    if unavailable_error.is_some() {
                        self.worker_pool.discard_queued_jobs();
                        self.unavailable_error = unavailable_error;
                    }
                }
                Err(error) if error.is_disconnected() => return self.store_vectors(&mut vectors),
                Err(_) => {}
            }
            if last_commit_time.elapsed() >= COMMIT_INTERVAL || self.run.options.cancel.is_cancelled() {
                last_commit_time = Instant::now();
                self.store_vectors(&mut vectors)?;
                self.run.options.check_cancelled()?;
            }
        }
    }

    fn store_vectors(&mut self, vectors: &mut Vec<(Token, Vec<f32>)>) -> Result<()> {
        let Some((_, first_vector)) = vectors.first() else { return Ok(()) };
        let derived_store = self.run.get_derived_store()?;
        if self.model.dimensions == 0 {
            self.model.dimensions = first_vector.len();
            derived_store.stage_model(Some(&self.model))?;
            save_model_settings(derived_store, &self.model, self.embedder)?;
            // The first model is activated immediately, because no other model serves queries.
            if derived_store.list_models()?.len() == 1 {
                derived_store.activate_model()?;
                self.model.active = true;
            }
        }
        derived_store.put_vectors(&self.model, vectors)?;
        for (digest, _) in vectors.drain(..) {
            self.requested_digests.remove(&digest);
        }
        self.run.report_progress(EMBEDDINGS_STEP);
        Ok(())
    }

    /// Activates the staged model and the staged chunks, if they have their vectors.
    fn activate_if_ready(&mut self) -> Result<()> {
        if self.model.dimensions == 0 || self.unavailable_error.is_some() {
            return Ok(());
        }
        let model = &self.model;
        self.run.write_chunks(|run| {
            let store = run.get_derived_store()?;
            if model.active {
                return Ok(store.activate_chunks(true)?);
            }
            let (used_count, missing_count) = store.get_vector_coverage()?;
            if missing_count * MISSING_VECTOR_DIVISOR <= used_count {
                let replaced_model = store.list_models()?.into_iter().find(|stored| stored.active);
                store.activate_model()?;
                if let Some(replaced_model) = replaced_model {
                    store.put_setting(&format_model_key(&replaced_model), None)?;
                }
                tracing::info!(model = model.name, used_count, missing_count, "embedding model activated");
            }
            Ok(())
        })?;
        if self.run.report.embedded > 0 {
            self.run.get_derived_store()?.create_vector_index()?;
        }
        Ok(())
    }
}

impl DeriveRun<'_> {
    pub(super) fn has_vectors(&mut self, model: &Model, digests: &[Token]) -> Result<Vec<bool>> {
        if model.dimensions == 0 {
            Ok(vec![false; digests.len()])
        } else {
            Ok(self.get_derived_store()?.has_vectors(model, digests)?)
        }
    }
}
