//! The rules that a custom embedder gets.

use truesync_embed::{BatchEmbedder, CancellationToken, EmbedError, Embedder, compute_query_vector};

use crate::fixture::assert_error;

/// Returns an invalid result for each text that names one.
struct FaultyEmbedder;

impl Embedder for FaultyEmbedder {
    fn get_model_name(&self) -> String {
        "faulty".to_owned()
    }

    fn embed_documents(&self, texts: &[&str], _: &CancellationToken) -> Result<Vec<Vec<f32>>, EmbedError> {
        let mut vectors = Vec::new();
        for text in texts {
            match *text {
                "rejected" => return Err(EmbedError::Rejected("too long".to_owned())),
                "unavailable" => return Err(EmbedError::Unavailable("down".to_owned())),
                "missing" => {}
                "infinite" => vectors.push(vec![f32::INFINITY, 0.0]),
                "short" => vectors.push(vec![1.0]),
                _ => vectors.push(vec![1.0, 2.0]),
            }
        }
        Ok(vectors)
    }
}

#[test]
fn invalid_result_fails_only_its_text() {
    let texts = ["short", "valid", "rejected", "missing", "valid", "infinite", "valid"];
    let mut results = Vec::new();
    BatchEmbedder::new(&FaultyEmbedder, 0, &CancellationToken::default())
        .embed_texts(&texts, &mut results)
        .unwrap();
    assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), texts.map(|text| text == "valid"));
}

#[test]
fn unavailable_embedder_or_cancellation_ends_the_batch() {
    let cancellation = CancellationToken::default();
    let batch_embedder = BatchEmbedder::new(&FaultyEmbedder, 2, &cancellation);
    assert_error(batch_embedder.embed_texts(&["valid", "unavailable"], &mut Vec::new()), "down");
    cancellation.cancel();
    assert_eq!(batch_embedder.embed_texts(&["valid"], &mut Vec::new()), Err(EmbedError::Cancelled));
}

#[test]
fn query_vector_is_validated() {
    assert_eq!(compute_query_vector(&FaultyEmbedder, "valid", 2).unwrap(), [1.0, 2.0]);
    for (query, expected_text) in
        [("short", "expected 2"), ("infinite", "non-finite"), ("missing", "no vector")]
    {
        assert_error(compute_query_vector(&FaultyEmbedder, query, 2), expected_text);
    }
}
