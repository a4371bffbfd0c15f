//! Test data for [`DerivedStore`], and helpers that write and read it.

use std::collections::BTreeMap;

use super::{Database, fixtures::*};
use crate::{
    Store, StoredDocument, Token,
    derived::{
        CHUNKS_STEP, Chunk, CompletedStep, DerivedCommit, DerivedStore, Model, StepCursor, StepOutput,
        StepResult,
    },
    search::ChunkTerms,
};

/// Opens a connection and commits the documents `a` and `b` as rows 1 and 2 of generation 1. Returns `None` if the
/// store has no derived data, in which case the test does not apply.
pub fn connect_with_documents(database: &Database) -> Option<Box<dyn Store>> {
    let mut store = database.connect();
    store.as_derived_store()?;
    commit_next(&mut *store, |commit| commit.writes = vec![make_insert(1, "a"), make_insert(2, "b")]);
    Some(store)
}

pub fn get_derived(store: &mut dyn Store) -> &mut dyn DerivedStore {
    store.as_derived_store().unwrap()
}

pub fn read_document(store: &mut dyn Store, id: &str) -> StoredDocument {
    store.get_document(SOURCE, id).unwrap().unwrap()
}

pub fn make_digest(text: &str) -> Token {
    *truesync_core::Digest::of(text).0.first_chunk().unwrap()
}

pub fn make_chunks(texts: &[&str]) -> StepOutput {
    StepOutput::Chunks(texts.iter().map(|text| make_chunk(text)).collect())
}

/// Each word of `text` is a term.
pub fn make_chunk(text: &str) -> Chunk {
    let mut frequencies = BTreeMap::new();
    for word in text.split_whitespace() {
        *frequencies.entry(word).or_default() += 1;
    }
    Chunk {
        start: 0,
        end: 1,
        digest: make_digest(text),
        text: text.to_owned(),
        headings: vec!["Heading".to_owned()],
        page: Some(7),
        terms: ChunkTerms::new(frequencies, text.split_whitespace().count() as u32),
    }
}

pub fn make_text(text: &str) -> StepOutput {
    StepOutput::Text { version: "1".to_owned(), text: text.to_owned() }
}

/// The output fingerprint identifies `output`.
pub fn make_completed(document: &StoredDocument, output: StepOutput) -> CompletedStep {
    let result = StepResult {
        version: [1; 16],
        input_fingerprint: [2; 16],
        output_fingerprint: make_digest(&format!("{output:?}")),
    };
    CompletedStep {
        row: document.row,
        external_id: document.external_id.clone(),
        generation: document.generation,
        result,
        output,
    }
}

pub fn make_derived_commit(completed: Vec<CompletedStep>) -> DerivedCommit {
    let cursor = StepCursor { version: [1; 16], position: (1, 2) };
    DerivedCommit { cursor, timestamp: make_timestamp(1), completed, ..DerivedCommit::default() }
}

/// Commits `output` of `step` for the current version of the document `id`, and returns the stored result.
pub fn commit_output(store: &mut dyn Store, step: &str, id: &str, output: StepOutput) -> StepResult {
    let completed = make_completed(&read_document(store, id), output);
    get_derived(store).commit_derived(SOURCE, step, &make_derived_commit(vec![completed.clone()])).unwrap();
    completed.result
}

pub fn commit_chunks(store: &mut dyn Store, id: &str, texts: &[&str]) -> StepResult {
    commit_output(store, CHUNKS_STEP, id, make_chunks(texts))
}

pub fn read_chunks(store: &mut dyn Store, document: &StoredDocument) -> Vec<String> {
    let chunks = get_derived(store).get_chunks(SOURCE, &[document]).unwrap();
    chunks.concat().into_iter().map(|(_, text)| text).collect()
}

pub fn read_result(store: &mut dyn Store, step: &str, document: &StoredDocument) -> Option<StepResult> {
    get_derived(store).get_step_results(SOURCE, step, &[document]).unwrap()[0]
}

/// Stages a model of two dimensions.
pub fn stage_model(store: &mut dyn DerivedStore, id: i64) -> Model {
    let model = Model { id, name: format!("model {id}"), dimensions: 2, active: false };
    store.stage_model(Some(&model)).unwrap();
    model
}

pub fn activate_new_model(store: &mut dyn DerivedStore, id: i64) -> Model {
    let model = stage_model(store, id);
    store.activate_model().unwrap();
    Model { active: true, ..model }
}

pub fn make_vectors(texts: &[&str]) -> Vec<(Token, Vec<f32>)> {
    texts.iter().map(|text| (make_digest(text), vec![1.0, 0.5])).collect()
}

/// Returns those of the texts `w`, `x`, `y` and `z` for which `model` has a vector, concatenated.
pub fn list_embedded(store: &mut dyn DerivedStore, model: &Model) -> String {
    let texts = ["w", "x", "y", "z"];
    let flags = store.has_vectors(model, &texts.map(make_digest)).unwrap();
    assert_eq!(flags.len(), texts.len());
    texts.into_iter().zip(flags).filter(|(_, has_vector)| *has_vector).map(|(text, _)| text).collect()
}
