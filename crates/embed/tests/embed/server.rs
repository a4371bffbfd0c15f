//! The OpenAI-compatible client.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use truesync_embed::EmbedError;
use truesync_testkit::mock_server::{Response, start_server};

use crate::fixture::{assert_error, embed_document, open_embedder, parse_config};

type Responder = fn(&str) -> Response;

/// Returns the server's URL and the first text of each request.
fn start_embedding_server(respond: Responder) -> (String, Arc<Mutex<Vec<String>>>) {
    let texts = Arc::new(Mutex::new(Vec::new()));
    let server_texts = texts.clone();
    let url = start_server(move |request| {
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        let text = body["input"][0].as_str().unwrap();
        server_texts.lock().push(text.to_owned());
        respond(text)
    });
    (url, texts)
}

fn respond_to_short_text(text: &str) -> Response {
    if text.len() > 2000 {
        return Response::new(400, "");
    }
    Response::json(json!({"data": [{"index": 0, "embedding": [1.0, 2.0]}]}))
}

#[test]
fn prefixes_are_sent_and_only_the_document_prefix_changes_the_name() {
    let (url, texts) = start_embedding_server(respond_to_short_text);
    let embedder =
        open_embedder(json!({"url": url, "model": "m", "query_prefix": "q: ", "document_prefix": "d: "}));
    embed_document(&embedder, "one").unwrap();
    embedder.embed_query("two").unwrap();
    assert_eq!(*texts.lock(), ["d: one", "q: two"]);
    assert_eq!(embedder.get_model_name(), "m document_prefix=\"d: \"");
    let settings =
        json!({"url": url, "model": "m", "dimensions": 2, "query_prefix": "q", "document_prefix": ""});
    assert_eq!(open_embedder(settings).get_model_name(), "m/2");
}

#[test]
fn rejected_query_is_truncated() {
    let (url, texts) = start_embedding_server(respond_to_short_text);
    let embedder = open_embedder(json!({"url": url, "model": "m"}));
    assert_eq!(embedder.embed_query(&"語".repeat(1000)).unwrap(), [1.0, 2.0]);
    assert_eq!(texts.lock().iter().map(String::len).collect::<Vec<_>>(), [3000, 1023]);
}

#[test]
fn query_is_retried_once_and_does_not_wait_for_a_rate_limit() {
    let failures: [(Responder, _); 2] =
        [(|_| Response::new(503, ""), 2), (|_| Response::rate_limited(429, 60), 1)];
    for (respond, expected_count) in failures {
        let (url, texts) = start_embedding_server(respond);
        let result = open_embedder(json!({"url": url, "model": "m"})).embed_query("text");
        assert!(matches!(result, Err(EmbedError::Unavailable(_))));
        assert_eq!(texts.lock().len(), expected_count);
    }
}

#[test]
fn stored_settings_omit_the_connection() {
    let config = parse_config(
        json!({"url": "http://127.0.0.1/secret", "model": "old", "api_key_env": "KEY", "timeout": "90s"}),
    );
    assert_eq!(parse_config(serde_json::to_value(&config).unwrap()), config);
    let stored = parse_config(serde_json::to_value(config.to_stored()).unwrap());
    assert_eq!(serde_json::to_value(&stored).unwrap(), json!({"url": "", "model": "old"}));
    let in_process = parse_config(json!({"model": "owner/name"}));
    assert_error(stored.with_connection_of(&in_process).open().map(drop), "set `embeddings.url`");
    assert_eq!(in_process.with_connection_of(&config), in_process);
    let mut current = config.clone();
    current.model = "new".to_owned();
    assert_eq!(stored.with_connection_of(&current), config);
}
