//! The responses and errors of each provider's OpenAI-compatible endpoint.

use std::sync::Arc;

use serde_json::{Value, json};
use truesync_embed::{CancellationToken, EmbedError, Embedder};
use truesync_testkit::{
    mock_provider::MockProvider,
    mock_server::{Request, Response},
};

use crate::fixture::{assert_error, embed_document, open_embedder};

/// Cargo sets this variable, so no test has to change the environment.
const KEY_VARIABLE: &str = "CARGO_PKG_NAME";
const KEY: &str = env!("CARGO_PKG_NAME");

struct Endpoint {
    path: &'static str,
    key_header: (&'static str, String),
    response: Response,
}

fn handle_request(endpoint: &mut Endpoint, request: &Request) -> Response {
    if request.path != endpoint.path {
        return Response::new(404, "");
    }
    if request.get_header(endpoint.key_header.0) != endpoint.key_header.1 {
        return Response::new(401, "");
    }
    endpoint.response.clone()
}

/// A server with the endpoint `path`, and the `url` setting for it.
struct ProviderFixture {
    mock: MockProvider<Endpoint>,
    url: String,
}

impl ProviderFixture {
    fn new(path: &'static str, url_suffix: &str) -> Self {
        let key_header = ("authorization", format!("Bearer {KEY}"));
        let endpoint = Endpoint { path, key_header, response: Response::new(500, "") };
        let mock = MockProvider::new(endpoint, handle_request);
        Self { url: format!("{}{url_suffix}", mock.url), mock }
    }

    fn open_with_response(&self, response: Response) -> Arc<dyn Embedder> {
        self.mock.lock_state().response = response;
        self.mock.take_requests();
        open_embedder(json!({"url": self.url, "model": "m", "api_key_env": KEY_VARIABLE}))
    }

    /// `body` has the vectors `[1, 0]` and `[0, 1]`.
    #[track_caller]
    fn assert_parsed(&self, body: Value) {
        let embedder = self.open_with_response(Response::json(body));
        let vectors = embedder.embed_documents(&["a", "b"], &CancellationToken::default());
        assert_eq!(vectors.unwrap(), [[1.0, 0.0], [0.0, 1.0]]);
    }

    #[track_caller]
    fn get_error(&self, status: u16, body: Value, expected_text: &str) -> EmbedError {
        // A response that is retried needs no backoff then.
        let response = Response::new(status, body.to_string());
        let response = if status == 403 { response } else { response.with_header("Retry-After", "0") };
        assert_error(embed_document(&self.open_with_response(response), "a"), expected_text)
    }

    /// The batch is split to find the text that is at fault.
    #[track_caller]
    fn assert_rejected(&self, status: u16, body: Value, expected_text: &str) {
        std::assert_matches!(self.get_error(status, body, expected_text), EmbedError::Rejected(_));
    }

    /// The step ends, and no text is blamed.
    #[track_caller]
    fn assert_unavailable(&self, status: u16, body: Value, expected_text: &str) {
        std::assert_matches!(self.get_error(status, body, expected_text), EmbedError::Unavailable(_));
    }

    #[track_caller]
    fn assert_out_of_credit(&self, status: u16, body: Value) {
        self.assert_unavailable(status, body, "add credit");
        assert_eq!(self.mock.take_requests().len(), 1);
    }

    /// The request succeeds after one `response`.
    #[track_caller]
    fn assert_retried(&self, response: Response) {
        let embedder = self.open_with_response(Response::json(json!({"data": [build_entry(0, [1, 0])]})));
        let mut response = Some(response);
        self.mock.set_fault_handler(move |_| response.take());
        assert_eq!(embed_document(&embedder, "a").unwrap(), [1.0, 0.0]);
    }
}

fn build_entry(index: usize, vector: [u8; 2]) -> Value {
    json!({"object": "embedding", "index": index, "embedding": vector})
}

fn build_list() -> Value {
    json!({
        "object": "list", "model": "m", "data": [build_entry(0, [1, 0]), build_entry(1, [0, 1])],
        "usage": {"prompt_tokens": 2, "total_tokens": 2},
    })
}

fn build_openai_error(kind: &str, code: Option<&str>, message: &str) -> Value {
    json!({"error": {"message": message, "type": kind, "param": null, "code": code}})
}

#[test]
fn openai() {
    let fixture = ProviderFixture::new("/v1/embeddings", "/v1");
    fixture.assert_parsed(build_list());
    let build_error = |code, message| build_openai_error("invalid_request_error", code, message);
    let too_long = build_error(None, "This model's maximum context length is 8192 tokens");
    fixture.assert_rejected(400, too_long, "8192 tokens");
    let (code, message) =
        ("max_tokens_per_request", "Requested 313019 tokens, max 300000 tokens per request");
    fixture.assert_rejected(400, build_openai_error(code, Some(code), message), message);
    let bad_key = build_error(Some("invalid_api_key"), "Incorrect API key provided: sk-1***9");
    assert!(!fixture.get_error(401, bad_key, "check the token or key").to_string().contains("sk-1"));
    let unknown_model = build_error(Some("model_not_found"), "The model `m` does not exist");
    fixture.assert_unavailable(404, unknown_model, "`m` does not exist");
    let code = "insufficient_quota";
    fixture
        .assert_out_of_credit(429, build_openai_error(code, Some(code), "You exceeded your current quota"));
    let rate_limit = build_openai_error("tokens", Some("rate_limit_exceeded"), "Rate limit reached");
    fixture.assert_retried(Response::new(429, rate_limit.to_string()).with_header("Retry-After", "0"));
}

#[test]
fn azure_openai() {
    let deployment_path = "/openai/deployments/d/embeddings";
    for (path, url_suffix, api_version) in [
        (deployment_path, "/openai/deployments/d/embeddings?api-version=2024-10-21", "2024-10-21"),
        (deployment_path, "/openai/deployments/d/?api-version=2024-10-21", "2024-10-21"),
        ("/openai/v1/embeddings", "/openai/v1/", ""),
    ] {
        let fixture = ProviderFixture::new(path, url_suffix);
        // An Entra token is a bearer token.
        fixture.assert_parsed(build_list());
        fixture.mock.lock_state().key_header = ("api-key", KEY.to_owned());
        fixture.assert_parsed(build_list());
        for request in fixture.mock.take_requests().iter().filter(|request| request.method == "POST") {
            assert_eq!(request.get_query_parameter("api-version"), api_version);
        }

        let build_error = |code: &str, message: &str| json!({"error": {"code": code, "message": message}});
        let too_long = "This model's maximum context length is 8192 tokens";
        fixture.assert_rejected(400, build_openai_error("invalid_request_error", None, too_long), too_long);
        let bad_key = build_error("401", "Access denied due to invalid subscription key");
        fixture.assert_unavailable(401, bad_key, "check the token or key");
        let message = "The API deployment for this resource does not exist.";
        fixture.assert_unavailable(404, build_error("DeploymentNotFound", message), message);
        let rate_limit = build_error("429", "Requests have exceeded call rate limit of your pricing tier.");
        fixture.assert_retried(Response::new(429, rate_limit.to_string()).with_header("Retry-After", "0"));
    }
}

#[test]
fn gemini() {
    let fixture = ProviderFixture::new("/v1beta/openai/embeddings", "/v1beta/openai/");
    // An index of 0 is omitted.
    let first = json!({"object": "embedding", "embedding": [1, 0]});
    fixture.assert_parsed(json!({"object": "list", "model": "m", "data": [first, build_entry(1, [0, 1])]}));
    fixture.assert_parsed(json!({"data": [build_entry(1, [0, 1]), first]}));
    fixture.assert_parsed(json!({"data": [first, {"embedding": [0, 1]}]}));

    let build_error = |code: u16, status: &str, message: &str| json!({"error": {"code": code, "message": message, "status": status}});
    let message = "* BatchEmbedContentsRequest.requests: at most 100 requests can be in one batch\n";
    fixture.assert_rejected(400, build_error(400, "INVALID_ARGUMENT", message), "at most 100");
    let bad_key = build_error(400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key.");
    fixture.assert_unavailable(400, json!([bad_key]), "check the token or key");
    fixture.assert_unavailable(400, bad_key, "check the token or key");
    fixture.assert_unavailable(404, build_error(404, "NOT_FOUND", "models/m is not found"), "models/m");
    for status in [402, 429] {
        let message = "Your prepayment credits are depleted.";
        fixture.assert_out_of_credit(status, build_error(status, "RESOURCE_EXHAUSTED", message));
    }

    // The delay is in the body only.
    let mut rate_limit = build_error(429, "RESOURCE_EXHAUSTED", "You exceeded your current quota");
    rate_limit["error"]["details"] =
        json!([{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "78413s"}]);
    let embedder = fixture.open_with_response(Response::new(429, rate_limit.to_string()));
    assert_error(embed_document(&embedder, "a"), "limits the rate");
    assert_eq!(fixture.mock.take_requests().len(), 1);
}

#[test]
fn ollama() {
    let fixture = ProviderFixture::new("/v1/embeddings", "/v1");
    fixture.assert_parsed(build_list());
    let message = "model \"m\" not found, try pulling it first";
    fixture.assert_unavailable(404, build_openai_error("not_found_error", None, message), message);
    let busy = build_openai_error("api_error", None, "server busy, please try again.");
    fixture.assert_unavailable(503, busy.clone(), "server busy");
    fixture.assert_retried(Response::new(503, busy.to_string()));
}

#[test]
fn vllm() {
    let fixture = ProviderFixture::new("/v1/embeddings", "/v1/embeddings");
    let mut list = build_list();
    (list["id"], list["created"]) = (json!("embd-1"), json!(1));
    fixture.assert_parsed(list);
    for (code, kind, message) in [
        (400, "BadRequestError", "This model's maximum context length is 512 tokens."),
        (404, "NotFoundError", "The model `m` does not exist."),
    ] {
        let error = json!({"message": message, "type": kind, "param": null, "code": code});
        // Older releases do not nest the error.
        for body in [json!({"error": error}), error] {
            let is_rejected = matches!(fixture.get_error(code, body, message), EmbedError::Rejected(_));
            assert_eq!(is_rejected, code == 400);
        }
    }
    fixture.assert_unavailable(401, json!({"error": "Unauthorized"}), "check the token or key");
}

#[test]
fn text_embeddings_inference() {
    let fixture = ProviderFixture::new("/v1/embeddings", "/v1");
    fixture.assert_parsed(build_list());
    let build_error =
        |code: u16, kind: &str, message: &str| json!({"message": message, "code": code, "type": kind});
    for message in [
        "batch size 64 > maximum allowed batch size 32",
        "Input validation error: `inputs` must have less than 256 tokens. Given: 402",
    ] {
        // Older releases respond with 413.
        for code in [413, 422] {
            fixture.assert_rejected(code, build_error(code, "Validation", message), message);
        }
    }
    fixture.assert_unavailable(401, Value::Null, "check the token or key");
    fixture.assert_unavailable(424, build_error(424, "Backend", "Backend error: out of memory"), "memory");
    fixture.assert_unavailable(503, build_error(503, "Unhealthy", "unhealthy"), "run again later");
    let overloaded = build_error(429, "Overloaded", "Model is overloaded");
    fixture.assert_retried(Response::new(429, overloaded.to_string()));
}
