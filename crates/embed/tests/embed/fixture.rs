use std::{fmt::Debug, sync::Arc};

use serde_json::Value;
use truesync_embed::{CancellationToken, EmbedError, Embedder, EmbeddingsConfig};

pub fn parse_config(settings: Value) -> EmbeddingsConfig {
    serde_json::from_value(settings).unwrap()
}

pub fn open_embedder(settings: Value) -> Arc<dyn Embedder> {
    parse_config(settings).open().unwrap()
}

pub fn embed_document(embedder: &Arc<dyn Embedder>, text: &str) -> Result<Vec<f32>, EmbedError> {
    Ok(embedder.embed_documents(&[text], &CancellationToken::default())?.remove(0))
}

pub fn compute_cosine(left: &[f32], right: &[f32]) -> f32 {
    assert_eq!(left.len(), right.len());
    let dot = |left: &[f32], right: &[f32]| left.iter().zip(right).map(|(a, b)| a * b).sum::<f32>();
    dot(left, right) / (dot(left, left) * dot(right, right)).sqrt()
}

#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32) {
    let is_close =
        actual.iter().zip(expected).all(|(actual, expected)| (actual - expected).abs() <= tolerance);
    assert!(is_close && actual.len() == expected.len(), "got {actual:?}, expected {expected:?}");
}

#[track_caller]
pub fn assert_error<T: Debug>(result: Result<T, EmbedError>, expected_text: &str) -> EmbedError {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(expected_text), "{error:?} lacks {expected_text:?}");
    error
}
