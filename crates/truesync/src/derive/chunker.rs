//! Turns a document into chunks, with their digests and their entries in the keyword index.

use serde::Deserialize;
use truesync_embed::TokenLimit;
use truesync_store::{StoredDocument, Token, derived::Chunk, search::ChunkTerms};
use truesync_text::{
    ALGORITHM_VERSION, ANALYZER_VERSION, ChunkInput, Splitter, TextChunk, TokenBudget, count_terms,
};

use super::fingerprint::compute_fingerprint;
use crate::{Error, KnowledgeDocument, Result};

pub(super) const DEFAULT_CHUNK_SIZE: usize = 1200;

/// Splits Markdown or plain text at the highest-level boundaries that fit the chunk size and the model.
#[derive(Clone, Debug)]
pub struct Chunker {
    pub(super) size: usize,
    pub(super) overlap: usize,
    splitter: Splitter,
    /// The name of the model, and its limit.
    pub(super) token_limit: Option<(String, TokenLimit)>,
}

/// The parts of a document that its chunks depend on.
pub(super) struct ChunkSource<'a> {
    title: &'a str,
    file_name: String,
    body: &'a str,
    page_offsets: Vec<u64>,
}

/// The metadata of a file. A record may have other values under these keys, which are then ignored.
#[derive(Default, Deserialize)]
struct FileMetadata {
    #[serde(default)]
    path: serde_json::Value,
    #[serde(default)]
    page_offsets: serde_json::Value,
}

impl<'a> ChunkSource<'a> {
    fn new(external_id: &str, title: &'a str, body: &'a str, metadata: &str) -> Self {
        let FileMetadata { path, page_offsets } = serde_json::from_str(metadata).unwrap_or_default();
        let file_name =
            path.as_str().unwrap_or(external_id).rsplit('/').next().unwrap_or_default().to_owned();
        Self {
            title,
            file_name,
            body,
            page_offsets: serde_json::from_value(page_offsets).unwrap_or_default(),
        }
    }

    pub fn from_stored(document: &'a StoredDocument) -> Self {
        Self::new(&document.external_id, &document.title, &document.body, &document.metadata)
    }

    pub fn from_document(document: &'a KnowledgeDocument) -> Self {
        Self::new(document.external_id(), document.title(), document.body(), document.metadata().as_json())
    }
}

pub(super) fn compute_input_fingerprint(document: &StoredDocument) -> Token {
    let ChunkSource { title, file_name, page_offsets, .. } = ChunkSource::from_stored(document);
    compute_fingerprint(
        &serde_json::json!([document.content_digest, title, file_name, page_offsets]).to_string(),
    )
}

impl Chunker {
    pub(super) fn new(size: usize, overlap: usize) -> Result<Self> {
        let splitter =
            Splitter::new(size, overlap).map_err(|error| Error::Configuration(error.to_string()))?;
        Ok(Self { size, overlap, splitter, token_limit: None })
    }

    pub(super) fn get_version(&self) -> Token {
        let model =
            self.token_limit.as_ref().map_or_default(|(name, limit)| format!(" {} {name}", limit.max_tokens));
        compute_fingerprint(&format!(
            "{ALGORITHM_VERSION} {ANALYZER_VERSION} {} {}{model}",
            self.size, self.overlap
        ))
    }

    fn split(&self, source: &ChunkSource) -> Vec<TextChunk> {
        let ChunkSource { title, file_name, body, page_offsets } = source;
        let input = ChunkInput { title, file_name, body, page_offsets };
        let Some((_, limit)) = &self.token_limit else { return self.splitter.split(&input, None) };
        let budget =
            TokenBudget { max_tokens: limit.max_tokens, count_tokens: &|text| limit.count_tokens(text) };
        self.splitter.split(&input, Some(&budget))
    }

    pub(super) fn build_chunks(&self, source: &ChunkSource) -> Vec<Chunk> {
        let build_chunk = |TextChunk { start, end, text, headings, page, embedded_text, indexed_text }| {
            let counts = count_terms(&indexed_text);
            let terms = ChunkTerms::new(counts.iter(), counts.get_length());
            Chunk { start, end, digest: compute_fingerprint(&embedded_text), text, headings, page, terms }
        };
        self.split(source).into_iter().map(build_chunk).collect()
    }

    /// Returns the text that is embedded for each chunk, with its digest. That text is not stored.
    pub(super) fn list_embedded_texts(&self, source: &ChunkSource) -> Vec<(Token, String)> {
        let chunks = self.split(source).into_iter();
        chunks.map(|chunk| (compute_fingerprint(&chunk.embedded_text), chunk.embedded_text)).collect()
    }
}
