//! The own APIs of Ollama and Text Embeddings Inference (TEI).
//!
//! The OpenAI-compatible endpoints of both truncate a long text, and do not report that. Their own endpoints can
//! refuse it instead, and it is then embedded in parts.

use serde::Deserialize;
use serde_json::json;
use truesync_http::{HttpError, HttpRequest, HttpResponse, ResponseClass};

use super::{compatible::CompatibleResponse, endpoint::Endpoint, responses::parse_body};
use crate::error::EmbedError;

#[derive(Clone, Copy)]
pub(super) enum NativeApi {
    Ollama,
    Tei,
}

#[derive(Deserialize)]
struct OllamaResponse {
    embeddings: Vec<Vec<f32>>,
}

impl NativeApi {
    /// Returns the own API of the server that sent `response`, if it has one that can be reached.
    pub fn detect(endpoint: &Endpoint, response: &CompatibleResponse) -> Result<Option<Self>, EmbedError> {
        let api = if response.has_tei_headers {
            Self::Tei
        } else if response.has_usage && endpoint.compatible_path.contains(&"v1") && is_ollama(endpoint)? {
            Self::Ollama
        } else {
            return Ok(None);
        };
        let probe = api.send_request(endpoint, &["test"])?;
        let is_blocked = matches!(
            probe.class,
            ResponseClass::Unauthorized | ResponseClass::Forbidden | ResponseClass::NotFound
        ) || matches!(probe.status, 300..400 | 405 | 501);
        if !is_blocked {
            return Ok(Some(api));
        }
        tracing::warn!(
            "the embedding server may truncate long chunks, because for /{} {}; allow that path, or lower `chunks.size`",
            api.get_path().join("/"),
            probe.summarize()
        );
        Ok(None)
    }

    /// Returns a vector of the whole of each text.
    pub fn embed_texts(self, endpoint: &Endpoint, texts: &[&str]) -> Result<Vec<Vec<f32>>, EmbedError> {
        let response = self.send_request(endpoint, texts)?;
        if !is_too_long(&response) {
            return self.parse_vectors(&response);
        }
        let [text] = texts else {
            let vectors: Result<Vec<_>, _> =
                texts.iter().map(|text| self.embed_texts(endpoint, &[text])).collect();
            return Ok(vectors?.concat());
        };
        let Some(halves) = split_in_half(text) else { return self.parse_vectors(&response) };
        let vectors = self.embed_texts(endpoint, &halves)?;
        match &vectors[..] {
            [first, second] if first.len() == second.len() => {
                Ok(vec![compute_mean([first, second], halves.map(|half| half.len() as f32))])
            }
            _ => Err(EmbedError::Rejected("the response lacks a vector for a part of the text".to_owned())),
        }
    }

    fn get_path(self) -> &'static [&'static str] {
        match self {
            Self::Ollama => &["api", "embed"],
            Self::Tei => &["embed"],
        }
    }

    fn send_request(self, endpoint: &Endpoint, texts: &[&str]) -> Result<HttpResponse, EmbedError> {
        let inputs = endpoint.build_inputs(texts);
        let body = match self {
            Self::Ollama => json!({"model": endpoint.model, "input": inputs, "truncate": false}),
            Self::Tei => json!({"inputs": inputs, "truncate": false}),
        };
        endpoint.send_post(self.get_path(), body)
    }

    fn parse_vectors(self, response: &HttpResponse) -> Result<Vec<Vec<f32>>, EmbedError> {
        match self {
            Self::Ollama => Ok(parse_body::<OllamaResponse>(response)?.embeddings),
            Self::Tei => parse_body(response),
        }
    }
}

/// Nothing in its compatible response tells Ollama apart, but its root page does.
fn is_ollama(endpoint: &Endpoint) -> Result<bool, EmbedError> {
    let request =
        HttpRequest { follows_redirects: false, ..HttpRequest::get(endpoint.client.build_url(&[""], &[])) };
    match endpoint.client.send(request) {
        Ok(response) => Ok(response.body_contains("ollama is running")),
        Err(HttpError::Cancelled) => Err(EmbedError::Cancelled),
        // A gateway may drop the requests for all other paths.
        Err(error) => {
            tracing::warn!("cannot tell whether the embedding server truncates long chunks: {error}");
            Ok(false)
        }
    }
}

fn is_too_long(response: &HttpResponse) -> bool {
    response.status >= 400
        && ["input length exceeds", "must have less than"].iter().any(|text| response.body_contains(text))
}

/// Splits at whitespace in the second quarter of `text`, or else in its middle. Returns `None` for one character.
fn split_in_half(text: &str) -> Option<[&str; 2]> {
    let middle =
        text.ceil_char_boundary(text.len() / 2).min(text.floor_char_boundary(text.len().checked_sub(1)?));
    let index =
        text[..middle].rfind(char::is_whitespace).filter(|index| *index > middle / 2).unwrap_or(middle);
    (index > 0).then(|| text.split_at(index).into())
}

/// Returns the weighted mean of `vectors`, with the length 1 that both servers give to every vector.
fn compute_mean(vectors: [&[f32]; 2], weights: [f32; 2]) -> Vec<f32> {
    let sum: Vec<_> = vectors[0]
        .iter()
        .zip(vectors[1])
        .map(|(first, second)| first * weights[0] + second * weights[1])
        .collect();
    let norm = sum.iter().map(|value| value * value).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    sum.into_iter().map(|value| value / norm).collect()
}
