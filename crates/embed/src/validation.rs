//! The rules that apply to every embedder: vectors are validated, and a rejected text fails no other text.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use truesync_http::CancellationToken;

use crate::{embedder::Embedder, error::EmbedError};

/// After this many consecutive rejections, plus the depth of one batch's bisection, a request for `PROBE_TEXT` tests
/// whether the embedder rejects every input.
const REJECTIONS_BEFORE_PROBE: usize = 4;
const PROBE_TEXT: &str = "test";

/// A vector, or the error message if the embedder rejected the text.
pub type EmbeddingResult = Result<Vec<f32>, String>;

/// Embeds the batches of one run. Its worker threads share it.
pub struct BatchEmbedder<'a> {
    embedder: &'a dyn Embedder,
    cancellation: CancellationToken,
    /// The dimension count of the model's vectors; 0 until the first vector is received.
    dimensions: AtomicUsize,
    consecutive_rejections: AtomicUsize,
}

impl<'a> BatchEmbedder<'a> {
    /// `dimensions` is the length of the model's stored vectors, or 0 if it has none.
    pub fn new(embedder: &'a dyn Embedder, dimensions: usize, cancellation: &CancellationToken) -> Self {
        Self {
            embedder,
            cancellation: cancellation.clone(),
            dimensions: AtomicUsize::new(dimensions),
            consecutive_rejections: AtomicUsize::new(0),
        }
    }

    /// Appends one result per text to `results`, bisecting a rejected batch to isolate the rejected texts. Fails if
    /// the embedder is unavailable or the run is cancelled, in which case `results` is incomplete.
    pub fn embed_texts(&self, texts: &[&str], results: &mut Vec<EmbeddingResult>) -> Result<(), EmbedError> {
        if texts.is_empty() {
            return Ok(());
        }
        let cause = match self.request_vectors(texts) {
            Ok(vectors) => {
                results.extend(vectors.into_iter().map(Ok));
                return Ok(());
            }
            Err(EmbedError::Rejected(cause)) => cause,
            Err(error) => return Err(error),
        };
        let rejection_count = self.consecutive_rejections.fetch_add(1, Relaxed) + 1;
        let bisection_depth = self.embedder.get_batch_size().max(1).ilog2() as usize;
        if rejection_count >= REJECTIONS_BEFORE_PROBE + bisection_depth {
            match self.request_vectors(&[PROBE_TEXT]) {
                Ok(_) => {}
                Err(EmbedError::Cancelled) => return Err(EmbedError::Cancelled),
                Err(_) => {
                    return Err(EmbedError::Unavailable(format!(
                        "{cause}; the probe text failed too, so check `embeddings.model` and the server"
                    )));
                }
            }
        }
        if texts.len() == 1 {
            results
                .push(Err(format!("{cause}; if the chunk is too long for the model, lower `chunks.size`")));
            return Ok(());
        }
        let (first_half, second_half) = texts.split_at(texts.len() / 2);
        self.embed_texts(first_half, results)?;
        self.embed_texts(second_half, results)
    }

    fn request_vectors(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, EmbedError> {
        if self.cancellation.is_cancelled() {
            return Err(EmbedError::Cancelled);
        }
        let vectors = self.embedder.embed_documents(texts, &self.cancellation)?;
        if vectors.len() != texts.len() {
            return Err(EmbedError::Rejected(format!(
                "the response does not have exactly one vector per text ({} vectors, {} texts)",
                vectors.len(),
                texts.len()
            )));
        }
        let actual_dimensions = validate_vectors(&vectors)?;
        // After a rejection, a single vector may be the invalid one, so it must not set `self.dimensions`.
        let may_be_invalid =
            texts.len() == 1 && texts != [PROBE_TEXT] && self.consecutive_rejections.load(Relaxed) > 0;
        if may_be_invalid && self.dimensions.load(Relaxed) == 0 {
            self.request_vectors(&[PROBE_TEXT])?;
        }
        if let Err(expected) = self.dimensions.compare_exchange(0, actual_dimensions, Relaxed, Relaxed) {
            check_dimensions(actual_dimensions, expected)?;
        }
        self.consecutive_rejections.store(0, Relaxed);
        Ok(vectors)
    }
}

/// Returns the vector of `query`, after checking that it is finite and has `dimensions` values.
pub fn compute_query_vector(
    embedder: &dyn Embedder,
    query: &str,
    dimensions: usize,
) -> Result<Vec<f32>, EmbedError> {
    let vector = embedder.embed_query(query)?;
    check_dimensions(validate_vectors(std::slice::from_ref(&vector))?, dimensions)?;
    Ok(vector)
}

/// Returns the length that all `vectors` share.
fn validate_vectors(vectors: &[Vec<f32>]) -> Result<usize, EmbedError> {
    let dimensions = vectors.first().map_or(0, Vec::len);
    let is_valid =
        |vector: &Vec<f32>| vector.len() == dimensions && vector.iter().all(|value| value.is_finite());
    if dimensions == 0 || !vectors.iter().all(is_valid) {
        return Err(EmbedError::Rejected(
            "the response has vectors that are empty, differ in length or have a non-finite value".to_owned(),
        ));
    }
    Ok(dimensions)
}

fn check_dimensions(actual: usize, expected: usize) -> Result<(), EmbedError> {
    if actual == expected {
        return Ok(());
    }
    Err(EmbedError::Rejected(format!("the response has vectors of {actual} dimensions, expected {expected}")))
}
