//! Storage for derived data: chunks, vectors and step outputs.

use jiff::Timestamp;

use crate::{
    Failure, Result, Row, StoreError, StoredDocument, Token,
    search::{ChunkTerms, SearchSnapshot},
};

/// The name of the step that splits bodies into chunks.
pub const CHUNKS_STEP: &str = "chunks";
/// The name of the step that computes the vectors of chunks.
pub const EMBEDDINGS_STEP: &str = "embeddings";
/// The source id under which the vectors of removed sources are queued for garbage collection.
pub const REMOVED_SOURCE_ID: &str = "";
/// The setting that changes with any vector. It is part of [`IndexState::revision`](crate::search::IndexState::revision).
pub const VECTOR_REVISION_SETTING: &str = "vector_revision";
/// The setting that changes when other chunk settings replace or drop the current chunks of a document.
pub const CHUNK_REVISION_SETTING: &str = "chunk_revision";

/// A step's position in the change feed of a source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StepCursor {
    /// The step version for which the cursor is valid.
    pub version: Token,
    /// The generation and row of the last processed document.
    pub position: (u64, Row),
}

/// The record that a step has processed a document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepResult {
    /// The fingerprint of the step's version.
    pub version: Token,
    /// The fingerprint of the step's input.
    pub input_fingerprint: Token,
    /// The fingerprint of the step's output.
    pub output_fingerprint: Token,
}

/// A segment of a document body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunk {
    /// The start offset in the body, in characters.
    pub start: u64,
    /// The exclusive end offset in the body, in characters.
    pub end: u64,
    /// The hash of the text that is embedded, which is the key of the chunk's vector.
    pub digest: Token,
    /// The chunk's text.
    pub text: String,
    /// The headings above the chunk, outermost first.
    pub headings: Vec<String>,
    /// The page, from 1, in a format that has pages.
    pub page: Option<u32>,
    /// The chunk's entries in the keyword index.
    pub terms: ChunkTerms,
}

/// The output of a step for one document.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StepOutput {
    /// Replaces the document's chunks, and invalidates an [`EMBEDDINGS_STEP`] result for different chunks.
    Chunks(Vec<Chunk>),
    /// Like `Chunks`, but the current chunks stay in use until [`DerivedStore::activate_chunks`].
    StagedChunks(Vec<Chunk>),
    /// Vectors, which [`DerivedStore::put_vectors`] has already stored.
    Vectors,
    /// A row of `outputs`.
    #[allow(missing_docs)]
    Text { version: String, text: String },
}

impl StepOutput {
    /// Returns the chunks, staged or not.
    pub fn as_chunks(&self) -> Option<&[Chunk]> {
        if let Self::Chunks(chunks) | Self::StagedChunks(chunks) = self { Some(chunks) } else { None }
    }

    /// Whether the current chunks are kept. An empty list has no vector to wait for, so it is not staged.
    pub fn is_staged(&self) -> bool {
        matches!(self, Self::StagedChunks(chunks) if !chunks.is_empty())
    }

    /// Returns the version and text if this is a row of `outputs`.
    pub fn as_text(&self) -> Option<(&str, &str)> {
        if let Self::Text { version, text } = self { Some((version, text)) } else { None }
    }
}

/// A step's result and output, which are stored only if the document is still at `row` and `generation`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompletedStep {
    /// The document's row.
    pub row: Row,
    /// The document's external id.
    pub external_id: String,
    /// The generation of the document version that the step read.
    pub generation: u64,
    /// The fingerprints to record.
    pub result: StepResult,
    /// The output to store.
    pub output: StepOutput,
}

/// The changes of one transaction, for one step of one source.
#[derive(Clone, Debug, Default)]
pub struct DerivedCommit {
    /// The step's cursor after this commit.
    pub cursor: StepCursor,
    /// The timestamp of `failures`.
    pub timestamp: Timestamp,
    /// Outputs with their results. External ids are unique.
    pub completed: Vec<CompletedStep>,
    /// Whether one of them replaces the current chunks of other settings, which changes [`CHUNK_REVISION_SETTING`].
    pub replaces_chunks: bool,
    /// The subjects of derived failures to drop.
    pub recovered_subjects: Vec<String>,
    /// Failures to record, after those in `recovered_subjects` are dropped.
    pub failures: Vec<Failure>,
}

/// A model that has vectors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Model {
    /// Never reused, even after the model is dropped.
    pub id: i64,
    /// The model's name.
    pub name: String,
    /// The length of its vectors.
    pub dimensions: usize,
    /// Whether the `chunks` view returns its vectors. At most one model is active, and at most one is staged.
    pub active: bool,
}

impl Model {
    /// Fails with [`StoreError::InvalidVector`] unless each of `vectors` has `dimensions` finite components.
    pub fn validate_vectors(&self, vectors: &[(Token, Vec<f32>)]) -> Result<()> {
        for (_, vector) in vectors {
            if vector.len() != self.dimensions || !vector.iter().all(|component| component.is_finite()) {
                return Err(StoreError::InvalidVector {
                    model: self.name.clone(),
                    dimensions: self.dimensions,
                });
            }
        }
        Ok(())
    }
}

/// Storage for derived data. One connection at a time writes chunks, and one at a time writes the rest.
///
/// A [`Commit`](crate::Commit) that deletes a document or changes its body also drops its chunks, outputs and
/// step results, and queues the digests of those chunks for garbage collection.
pub trait DerivedStore {
    /// Returns the cursor of `step` in `source`.
    fn get_step_cursor(&mut self, source: &str, step: &str) -> Result<Option<StepCursor>>;

    /// Returns the result of `step` for each of `documents`, in the same order.
    fn get_step_results(
        &mut self,
        source: &str,
        step: &str,
        documents: &[&StoredDocument],
    ) -> Result<Vec<Option<StepResult>>>;

    /// Returns the digest and text of the chunks of each of `documents`, in the same order: the staged ones, if any.
    fn get_chunks(
        &mut self,
        source: &str,
        documents: &[&StoredDocument],
    ) -> Result<Vec<Vec<(Token, String)>>>;

    /// Applies `commit` atomically and durably. Does nothing if `source` has been removed.
    fn commit_derived(&mut self, source: &str, step: &str, commit: &DerivedCommit) -> Result<()>;

    /// Returns the names of the steps that have a cursor in any source.
    fn list_steps(&mut self) -> Result<Vec<String>>;

    /// Drops the outputs, results, cursors and failures of `step` in every source. For [`CHUNKS_STEP`], it changes
    /// [`CHUNK_REVISION_SETTING`].
    fn drop_step(&mut self, step: &str) -> Result<()>;

    /// Returns the active and the staged model, in that order, if they exist.
    fn list_models(&mut self) -> Result<Vec<Model>>;

    /// Drops the staged model and its vectors, and stages `next`.
    fn stage_model(&mut self, next: Option<&Model>) -> Result<()>;

    /// Atomically activates the staged model, drops the previously active one, and activates the staged chunks that
    /// then have their vectors. Does nothing if no model is staged.
    fn activate_model(&mut self) -> Result<()>;

    /// Atomically replaces the chunks of each document by its staged ones. If `requires_vectors`, a document is
    /// skipped unless the active model has a vector for each of those. Any replacement changes
    /// [`CHUNK_REVISION_SETTING`].
    fn activate_chunks(&mut self, requires_vectors: bool) -> Result<()>;

    /// Returns the number of vectors that the staged model must have in order to replace the active one, and how many
    /// of those it lacks: all of them, if no model is staged. It needs those of the staged chunks, and those that the
    /// active model has for the other documents.
    fn get_vector_coverage(&mut self) -> Result<(u64, u64)>;

    /// Whether `model` has a vector for each of `digests`. A model is identified by its `id`.
    fn has_vectors(&mut self, model: &Model, digests: &[Token]) -> Result<Vec<bool>>;

    /// Durably stores `vectors` for `model`. Stores nothing if [`Model::validate_vectors`] fails, or if `model` is
    /// neither active nor staged, which is [`StoreError::UnknownModel`].
    fn put_vectors(&mut self, model: &Model, vectors: &[(Token, Vec<f32>)]) -> Result<()>;

    /// Drops the unreferenced vectors among those that `source` queued for garbage collection through generation
    /// `until`.
    fn drop_unused_vectors(&mut self, source: &str, until: u64) -> Result<()>;

    /// Creates an index for [`SearchSnapshot::score_vectors`], if the active model has enough vectors to need one.
    fn create_vector_index(&mut self) -> Result<()> {
        Ok(())
    }

    /// Returns the number of documents of `source` after the change feed position `after`.
    fn count_changed_documents(&mut self, source: &str, after: (u64, Row)) -> Result<u64>;

    /// Returns the number of distinct vectors that the newest model lacks, for the newest chunks of those documents.
    fn count_missing_vectors(&mut self, source: &str, after: (u64, Row)) -> Result<u64>;

    /// Returns the value of the setting `key`.
    fn get_setting(&mut self, key: &str) -> Result<Option<String>>;

    /// Durably stores `value` as the setting `key`, or drops that setting if `value` is `None`.
    fn put_setting(&mut self, key: &str, value: Option<&str>) -> Result<()>;

    /// Calls `operation` with a snapshot. It may be called again after a lost connection.
    fn read_snapshot(
        &mut self,
        operation: &mut dyn FnMut(&mut dyn SearchSnapshot) -> Result<()>,
    ) -> Result<()>;
}
