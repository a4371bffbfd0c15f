//! The OpenAI-compatible API.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use super::{endpoint::Endpoint, responses::parse_body};
use crate::error::EmbedError;

#[derive(Deserialize)]
struct EmbeddingList {
    data: Vec<IndexedEmbedding>,
    usage: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct IndexedEmbedding {
    index: Option<usize>,
    embedding: Vec<f32>,
}

/// The vectors, and what the response shows about the server.
pub(super) struct CompatibleResponse {
    pub vectors: Vec<Vec<f32>>,
    pub has_usage: bool,
    pub has_tei_headers: bool,
}

pub(super) fn request_vectors(endpoint: &Endpoint, texts: &[&str]) -> Result<CompatibleResponse, EmbedError> {
    let body = json!({"model": endpoint.model, "input": endpoint.build_inputs(texts)});
    let response = endpoint.send_post(endpoint.compatible_path, body)?;
    tracing::debug!(text_count = texts.len(), status = response.status, "embeddings requested");
    let EmbeddingList { mut data, usage } = parse_body(&response)?;
    // Gemini omits an index of 0. A list without any index is in the order of the texts.
    if data.iter().any(|entry| entry.index.is_some()) {
        data.sort_by_key(|entry| entry.index);
        if !data.iter().map(|entry| entry.index.unwrap_or(0)).eq(0..data.len()) {
            return Err(EmbedError::Rejected("the response repeats or skips a vector's `index`".to_owned()));
        }
    }
    Ok(CompatibleResponse {
        vectors: data.into_iter().map(|entry| entry.embedding).collect(),
        has_usage: usage.is_some(),
        has_tei_headers: response.get_header("x-tokenization-time").is_some(),
    })
}
