//! Ollama and Text Embeddings Inference (TEI), whose OpenAI-compatible endpoints truncate a long text.

use serde_json::{Value, json};
use truesync_embed::{CancellationToken, EmbedError};
use truesync_testkit::{
    mock_provider::MockProvider,
    mock_server::{Request, Response},
};

use crate::fixture::{assert_close, assert_error, embed_document, open_embedder};

const MAX_CHARACTERS: usize = 40;

#[derive(Clone, Copy, PartialEq)]
enum ServerKind {
    Ollama,
    Tei,
}

/// Returns the normalized counts of `a` and `語` in the part of `text` that the model reads.
fn compute_vector(text: &str) -> [f32; 2] {
    let counts = ['a', '語']
        .map(|letter| text.chars().take(MAX_CHARACTERS).filter(|other| *other == letter).count() as f32);
    counts.map(|count| count / counts[0].hypot(counts[1]).max(1.0))
}

fn handle_request(kind: &mut ServerKind, request: &Request) -> Response {
    let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let inputs = body["input"].as_array().or(body["inputs"].as_array());
    let texts: Vec<_> = inputs.into_iter().flatten().map(|text| text.as_str().unwrap()).collect();
    let vectors: Vec<_> = texts.iter().map(|text| compute_vector(text)).collect();
    let is_refused =
        body["truncate"] == false && texts.iter().any(|text| text.chars().count() > MAX_CHARACTERS);
    let response = match (*kind, request.path.strip_prefix("/proxy").unwrap()) {
        (_, "/v1/embeddings") | (ServerKind::Tei, "/embeddings") => {
            let data: Vec<_> = (0..)
                .zip(vectors)
                .map(|(index, vector)| json!({"index": index, "embedding": vector}))
                .collect();
            Response::json(json!({"data": data, "usage": {"prompt_tokens": 1, "total_tokens": 1}}))
        }
        (ServerKind::Ollama, "/") => Response::new(200, "Ollama is running"),
        (ServerKind::Ollama, "/api/embed") if is_refused => {
            Response::new(400, r#"{"error":"the input length exceeds the context length"}"#)
        }
        (ServerKind::Ollama, "/api/embed") => Response::json(json!({"model": "m", "embeddings": vectors})),
        (ServerKind::Tei, "/embed") if is_refused => {
            let message = "Input validation error: `inputs` must have less than 40 tokens. Given: 41";
            Response::new(422, json!({"error": message, "error_type": "Validation"}).to_string())
        }
        (ServerKind::Tei, "/embed") => Response::json(json!(vectors)),
        _ => Response::new(404, ""),
    };
    if *kind == ServerKind::Tei { response.with_header("x-tokenization-time", "1") } else { response }
}

#[test]
fn a_text_that_exceeds_the_model_is_embedded_in_parts() {
    for (kind, path) in [(ServerKind::Ollama, "/v1"), (ServerKind::Tei, "/v1"), (ServerKind::Tei, "")] {
        let mock = MockProvider::new(kind, handle_request);
        let url = format!("{}/proxy{path}", mock.url);
        let embedder =
            open_embedder(json!({"url": url, "model": "m", "document_prefix": "d: ", "dimensions": 2}));
        // Both halves have 120 bytes, and the second has no space to split at.
        let long_text = "aaa ".repeat(30) + &"語".repeat(40);
        for _ in 0..2 {
            let vectors =
                embedder.embed_documents(&["a", &long_text, "語"], &CancellationToken::default()).unwrap();
            assert_eq!([&vectors[0], &vectors[2]], [&[1.0, 0.0], &[0.0, 1.0]]);
            assert_close(&vectors[1], &[0.5_f32.sqrt(); 2], 0.02);
        }
        mock.take_requests();
        embed_document(&embedder, "a").unwrap();
        let [request] = &mock.take_requests()[..] else { panic!("expected one request") };
        let body = String::from_utf8_lossy(&request.body);
        assert!(body.contains(r#"["d: a"]"#) && body.contains(r#""dimensions":2"#), "{body}");
    }
}

#[test]
fn a_prefix_that_exceeds_the_model_is_an_error() {
    let mock = MockProvider::new(ServerKind::Ollama, handle_request);
    let url = format!("{}/proxy/v1", mock.url);
    let embedder =
        open_embedder(json!({"url": url, "model": "m", "document_prefix": "d".repeat(MAX_CHARACTERS)}));
    let error = assert_error(embed_document(&embedder, "a 語 a"), "context length");
    std::assert_matches!(error, EmbedError::Rejected(_));
}

#[test]
fn a_proxy_that_has_only_the_compatible_endpoint_still_works() {
    for kind in [ServerKind::Ollama, ServerKind::Tei] {
        let mock = MockProvider::new(kind, handle_request);
        mock.set_fault_handler(|request| request.path.ends_with("/embed").then(|| Response::new(403, "")));
        let embedder = open_embedder(json!({"url": format!("{}/proxy/v1", mock.url), "model": "m"}));
        assert_eq!(embed_document(&embedder, "a").unwrap(), [1.0, 0.0]);
    }
}
