//! Estimates the cost of pending derived work.

use std::fmt;

use foldhash::HashMap;
use serde::Serialize;
use truesync_store::Token;

use super::{
    Chunker, Pipeline,
    chunker::{ChunkSource, compute_input_fingerprint},
    document_steps::DocumentStep,
    embeddings,
    run::DeriveRun,
    step_reader::StepReader,
};
use crate::{KnowledgeDocument, Mirror, Result, SyncOptions};

/// The amount of pending derived work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Estimate {
    /// The number of distinct texts that would be embedded.
    pub chunks: u64,
    /// The total character count of those texts.
    pub characters: u64,
    /// The number of outputs that custom steps would produce for stored documents.
    pub outputs: u64,
    #[serde(skip)]
    chunk_lengths: HashMap<Token, u64>,
}

impl Estimate {
    /// Adds the chunks of a `document` that is not stored yet, such as one from the dry run of a sync.
    pub fn add_document(&mut self, chunker: &Chunker, document: &KnowledgeDocument) {
        self.add_chunks(chunker, &ChunkSource::from_document(document));
    }

    fn add_chunks(&mut self, chunker: &Chunker, source: &ChunkSource) {
        for (digest, text) in chunker.list_embedded_texts(source) {
            self.chunk_lengths.insert(digest, text.chars().count() as u64);
        }
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "derived work: {} chunks of {} characters would be embedded",
            self.chunks, self.characters
        )?;
        if self.outputs > 0 { write!(formatter, ", and {} outputs produced", self.outputs) } else { Ok(()) }
    }
}

impl Mirror {
    /// Adds the pending work of [`derive`](Self::derive) to `estimate`. Writes nothing and sends no request.
    pub fn estimate_derived_work(&mut self, pipeline: &Pipeline, mut estimate: Estimate) -> Result<Estimate> {
        let options = SyncOptions::default();
        let mut run = DeriveRun::new(self, &options)?;
        if let (Some(chunker), Some(embedder)) = (&pipeline.load_chunker(), &pipeline.embedder) {
            let model = run.resolve_model(embedder.as_ref())?;
            let chain = embeddings::build_step_chain(chunker, &model);
            // Depth 1 finds the documents with stale chunks; depth 2 finds those with current chunks and stale vectors.
            for (source_index, depth) in
                (0..run.sources.len()).flat_map(|source_index| [(source_index, 1), (source_index, 2)])
            {
                let mut reader =
                    StepReader::open(&mut run, source_index, &chain[..depth], compute_input_fingerprint)?;
                while let Some(page) = reader.read_next_page(&mut run)? {
                    for stale_document in &page.stale_documents {
                        estimate.add_chunks(chunker, &ChunkSource::from_stored(&stale_document.document));
                    }
                }
            }
            let (digests, chunk_lengths): (Vec<_>, Vec<_>) =
                std::mem::take(&mut estimate.chunk_lengths).into_iter().unzip();
            for (has_vector, length) in run.has_vectors(&model, &digests)?.into_iter().zip(chunk_lengths) {
                if !has_vector {
                    estimate.chunks += 1;
                    estimate.characters += length;
                }
            }
        }
        for step in pipeline.steps.iter().map(DocumentStep::Custom) {
            let chain = [step.to_versioned_step()];
            for source_index in 0..run.sources.len() {
                let mut reader =
                    StepReader::open(&mut run, source_index, &chain, step.get_fingerprint_function())?;
                while let Some(page) = reader.read_next_page(&mut run)? {
                    estimate.outputs += page.stale_documents.len() as u64;
                }
            }
        }
        Ok(estimate)
    }
}
