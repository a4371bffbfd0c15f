//! Real models from the hub. The expected values come from float32 runs of the original weights in NumPy, and for
//! MiniLM also in ONNX Runtime.

use serde_json::json;
use truesync_embed::{CancellationToken, EmbedError};

use crate::fixture::{assert_close, compute_cosine, embed_document, open_embedder};

const TEXT: &str = "Refunds are accepted within 30 days of delivery. Café, naïve, 東京!";
const MINILM: &str = "sentence-transformers/all-MiniLM-L6-v2";
/// The error that 8-bit quantization may add to a vector's value.
const QUANTIZATION_TOLERANCE: f32 = 0.02;

#[test]
#[ignore = "needs the Hugging Face hub"]
fn minilm_matches_the_reference() {
    let embedder = open_embedder(json!({"model": MINILM}));
    let name = format!("{MINILM}@751bff37182d:onnx/model_quantized.onnx");
    assert_eq!(embedder.get_model_name(), name);
    let vector = embedder.embed_query(TEXT).unwrap();
    assert_close(
        &vector[..6],
        &[-0.01324, 0.00077, 0.09933, 0.01612, 0.0202, 0.01612],
        QUANTIZATION_TOLERANCE,
    );
    // The example in the documentation of sentence-transformers, where float32 gives 0.666 and 0.1046. The expected
    // similarities come from ONNX Runtime with the quantized file, and rounding differs among CPUs.
    let texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium.", TEXT];
    let vectors = embedder.embed_documents(&texts, &CancellationToken::default()).unwrap();
    let similarities = [1, 2].map(|index| compute_cosine(&vectors[0], &vectors[index]));
    assert_close(&similarities, &[0.6599, 0.1296], 0.01);
    assert_eq!(vectors[3], vector, "a vector must not depend on its batch");
    assert_eq!(embed_document(&embedder, &"word ".repeat(254)).unwrap().len(), 384);
    assert!(matches!(embed_document(&embedder, &"word ".repeat(255)), Err(EmbedError::Rejected(_))));

    let stored_config = embedder.get_config().unwrap().to_stored();
    assert_eq!(stored_config.open().unwrap().get_model_name(), name);
    assert_eq!(embedder.get_model_name(), name);
}

#[test]
#[ignore = "needs the Hugging Face hub"]
fn export_repository_equals_the_original_name() {
    let [exported, original] = ["Xenova/all-MiniLM-L6-v2", MINILM].map(|model| {
        let embedder = open_embedder(json!({"model": model}));
        assert_eq!(embedder.load_token_limit().unwrap().unwrap().max_tokens, 254);
        embedder.embed_query("refund window").unwrap()
    });
    assert_eq!(exported, original);
}

#[test]
#[ignore = "needs the Hugging Face hub"]
fn static_model_matches_the_reference() {
    let embedder = open_embedder(json!({"model": "minishlab/potion-retrieval-32M"}));
    let vector = embedder.embed_query(TEXT).unwrap();
    assert_close(&vector[..6], &[0.01264, -0.00645, 0.01476, 0.04395, -0.06548, 0.08362], 1e-4);
    assert_eq!(embed_document(&embedder, TEXT).unwrap(), vector);
    assert!(embedder.load_token_limit().unwrap().is_none());
}
