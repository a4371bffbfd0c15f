//! Downloads from a mock hub.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use truesync_embed::{CancellationToken, EmbedError, Embedder, HubSettings};
use truesync_http::Secret;
use truesync_testkit::mock_server::{Request, Response, start_server};

use crate::{
    fixture::{assert_close, assert_error, embed_document, parse_config},
    model_files::{ModelFiles, TABLE, build_onnx_model, build_static_model, encode_tensors, write_files},
};

const MODEL: &str = "owner/tiny";
const WEIGHTS: &str = "model.safetensors";
const COMMIT: &str = "1111111111111111111111111111111111111111";

struct HubState {
    commit: String,
    files: ModelFiles,
    /// Modifies the response to each request for the weights.
    alter_response: fn(&Request, &mut Response),
    requests: Vec<Request>,
}

struct MockHub {
    state: Arc<Mutex<HubState>>,
    settings: HubSettings,
    _directory: TempDir,
}

fn compute_checksum(name: &str, content: &[u8]) -> String {
    if name == WEIGHTS {
        return hex::encode(digest(&SHA256, content));
    }
    let object = [format!("blob {}\0", content.len()).as_bytes(), content].concat();
    hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, &object))
}

fn handle_request(state: &HubState, request: &Request) -> Response {
    if request.path == format!("/api/models/{MODEL}/revision/main") {
        return Response::json(json!({"sha": state.commit}));
    }
    if request.path == format!("/api/models/{MODEL}/tree/{}", state.commit) {
        // Each page lists one file.
        let index = request.get_query_parameter("cursor").parse().unwrap_or(0);
        let Some((name, content)) = state.files.iter().nth(index) else { return Response::json(json!([])) };
        let checksum = compute_checksum(name, content);
        let mut entry = json!({"type": "file", "path": name, "size": content.len(), "oid": checksum});
        if *name == WEIGHTS {
            (entry["oid"], entry["lfs"]) = (json!(COMMIT), json!({"oid": checksum}));
        }
        let link = format!("<{}?cursor={}>; rel=\"next\"", request.path, index + 1);
        return Response::json(json!([entry])).with_header("Link", &link);
    }
    let name = request.path.split_once("/resolve/").map_or("", |(_, rest)| &rest[COMMIT.len() + 1..]);
    let Some(content) = state.files.get(name) else { return Response::new(401, "") };
    let mut response = match request.get_header("range").trim_start_matches("bytes=").split_once('-') {
        Some((start, end)) => Response::new(206, &content[start.parse().unwrap()..=end.parse().unwrap()]),
        None => Response::new(200, content.clone()),
    };
    if name == WEIGHTS {
        (state.alter_response)(request, &mut response);
    }
    response
}

impl MockHub {
    fn start(files: ModelFiles) -> Self {
        let state =
            HubState { commit: COMMIT.to_owned(), files, alter_response: |_, _| {}, requests: Vec::new() };
        let (state, directory) = (Arc::new(Mutex::new(state)), TempDir::new().unwrap());
        let server_state = state.clone();
        let endpoint = start_server(move |request| {
            let mut state = server_state.lock();
            state.requests.push(request.clone());
            handle_request(&state, &request)
        });
        let cache_directory = directory.path().join("hub");
        let settings =
            HubSettings { endpoint, cache_directory, token: None, token_path: None, is_offline: false };
        Self { state, settings, _directory: directory }
    }

    fn open_embedder(&self, settings: Value) -> Arc<dyn Embedder> {
        parse_config(settings).open_with_hub(self.settings.clone()).unwrap()
    }

    /// Checks the model's vectors with a new embedder, and returns the model's name.
    fn use_model(&self) -> Result<String, EmbedError> {
        let embedder = self.open_embedder(json!({"model": MODEL}));
        assert_close(&embed_document(&embedder, "a b")?, &[0.6, 0.8], 1e-6);
        Ok(embedder.get_model_name())
    }

    fn get_cache_path(&self, path: &str) -> PathBuf {
        self.settings.cache_directory.join("models--owner--tiny").join(path)
    }

    fn get_blob_path(&self) -> PathBuf {
        self.get_cache_path("blobs").join(compute_checksum(WEIGHTS, &self.state.lock().files[WEIGHTS]))
    }

    fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.lock().requests)
    }

    /// Returns the `Range` header of each request for the weights.
    fn take_weight_ranges(&self) -> Vec<String> {
        let requests = self.take_requests().into_iter().filter(|request| request.path.ends_with(WEIGHTS));
        requests.map(|request| request.get_header("range").to_owned()).collect()
    }
}

#[test]
fn model_is_downloaded_once_into_the_standard_layout() {
    let mut files = build_static_model();
    files.insert("pytorch_model.bin", vec![0]);
    let mut hub = MockHub::start(files);
    hub.settings.token = Some(Secret::new("hf_secret"));
    assert_eq!(hub.open_embedder(json!({"model": MODEL})).get_model_name(), MODEL);
    assert!(hub.take_requests().is_empty());

    assert_eq!(hub.use_model().unwrap(), "owner/tiny@111111111111");
    for request in hub.take_requests() {
        assert!(request.get_header("authorization") == "Bearer hf_secret" && !request.path.ends_with(".bin"));
    }
    let link_target = hub.get_cache_path(&format!("snapshots/{COMMIT}/{WEIGHTS}")).read_link().unwrap();
    assert_eq!(link_target, PathBuf::from("../../blobs").join(hub.get_blob_path().file_name().unwrap()));

    assert_eq!(hub.open_embedder(json!({"model": MODEL})).get_model_name(), "owner/tiny@111111111111");
    hub.use_model().unwrap();
    assert!(hub.take_requests().is_empty());
}

#[test]
fn first_commit_stays_pinned_and_another_commit_has_another_name() {
    let mut hub = MockHub::start(build_static_model());
    let first_name = hub.use_model().unwrap();
    hub.state.lock().commit = "2".repeat(40);
    assert_eq!(hub.use_model().unwrap(), first_name);
    hub.settings.cache_directory.push("other");
    assert_eq!(hub.use_model().unwrap(), "owner/tiny@222222222222");
}

#[test]
fn stored_settings_name_the_commit_and_open_offline() {
    let mut hub = MockHub::start(build_static_model());
    let embedder = hub.open_embedder(json!({"model": MODEL, "concurrency": 1}));
    embedder.prepare_model(&CancellationToken::default()).unwrap();
    let stored = serde_json::to_value(embedder.get_config().unwrap().to_stored()).unwrap();
    assert_eq!(stored, json!({"model": MODEL, "revision": COMMIT}));
    hub.settings.is_offline = true;
    let reopened = hub.open_embedder(stored);
    assert_eq!(reopened.get_model_name(), embedder.get_model_name());
    assert_eq!(reopened.embed_query("a").unwrap(), [1.0, 0.0]);
}

#[test]
fn corrupt_or_truncated_download_is_not_cached() {
    let hub = MockHub::start(build_static_model());
    hub.state.lock().alter_response = |_, response| *response.body.last_mut().unwrap() ^= 1;
    assert_error(hub.use_model(), "model.safetensors does not have the checksum");
    hub.state.lock().alter_response = |_, response| response.body.truncate(10);
    assert_error(hub.use_model(), "got 10 bytes of model.safetensors");
    assert!(!hub.get_blob_path().exists());
    hub.state.lock().alter_response = |_, _| {};
    hub.use_model().unwrap();
}

#[test]
fn built_in_pin_rejects_other_content() {
    let hub = MockHub::start(ModelFiles::from([("config.json", vec![b' '; 202])]));
    let embedder = hub.open_embedder(json!({"model": "minishlab/potion-retrieval-32M"}));
    assert_eq!(embedder.get_model_name(), "minishlab/potion-retrieval-32M@6fc8051fab2a");
    assert_error(embedder.embed_query("a"), "config.json does not have the checksum");
}

#[test]
fn interrupted_download_resumes() {
    let mut table = TABLE.to_vec();
    table.resize(5 << 20, 0.0);
    let mut files = build_static_model();
    files.insert(WEIGHTS, encode_tensors(&[("embeddings", vec![table.len() / 2, 2], table)]));
    let last_range = format!("bytes={}-{}", 16 << 20, files[WEIGHTS].len() - 1);
    let hub = MockHub::start(files);
    hub.state.lock().alter_response = |request, response| {
        if !request.get_header("range").starts_with("bytes=0-") {
            *response = Response::new(400, "");
        }
    };
    assert!(matches!(hub.use_model(), Err(EmbedError::Unavailable(_))));
    assert_eq!(hub.take_weight_ranges(), ["bytes=0-16777215", last_range.as_str()]);
    hub.state.lock().alter_response = |_, _| {};
    hub.use_model().unwrap();
    assert_eq!(hub.take_weight_ranges(), [last_range]);
}

#[test]
fn truncated_blob_and_corrupt_partial_file_are_replaced() {
    let hub = MockHub::start(build_static_model());
    hub.use_model().unwrap();
    std::fs::write(hub.get_blob_path(), "short").unwrap();
    std::fs::write(hub.get_blob_path().with_extension("incomplete"), "corrupt").unwrap();
    hub.use_model().unwrap();
    assert_eq!(std::fs::read(hub.get_blob_path()).unwrap(), hub.state.lock().files[WEIGHTS]);
}

#[test]
fn concurrent_embedders_download_each_file_once() {
    let hub = MockHub::start(build_static_model());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| hub.use_model().unwrap());
        }
    });
    assert_eq!(hub.take_weight_ranges().len(), 1);
}

#[test]
fn snapshot_from_the_python_client_is_reused() {
    let mut hub = MockHub::start(build_static_model());
    hub.settings.is_offline = true;
    assert_error(hub.use_model(), "HF_HUB_OFFLINE is set");
    write_files(&hub.get_cache_path(&format!("snapshots/{COMMIT}")), &build_static_model());
    write_files(&hub.get_cache_path("refs"), &BTreeMap::from([("main", COMMIT.into())]));
    let name = hub.use_model().unwrap();
    assert!(hub.take_requests().is_empty());
    hub.settings.is_offline = false;
    assert_eq!(hub.use_model().unwrap(), name);
    assert!(hub.take_requests().iter().all(|request| request.path.starts_with("/api/")));
}

#[test]
fn unknown_or_invalid_name_gets_an_error_with_the_next_step() {
    let hub = MockHub::start(build_static_model());
    for (settings, expected_text) in [
        (json!({"model": "owner/missing"}), "cannot find the model owner/missing"),
        (json!({"model": MODEL, "revision": "v9"}), "at revision \"v9\""),
        (json!({"model": MODEL, "revision": "../x"}), "set it to a commit, a tag or a branch"),
        (json!({"model": "all-minilm"}), "set `embeddings.url`"),
    ] {
        let error = assert_error(hub.open_embedder(settings).embed_query("a"), expected_text);
        assert!(matches!(error, EmbedError::Configuration(_)));
    }
    hub.state.lock().commit = "not-a-commit".to_owned();
    assert_error(hub.use_model(), "not hexadecimal");
}

#[test]
fn cancelled_token_sends_no_request_and_accepts_a_cached_model() {
    let (hub, cancellation) = (MockHub::start(build_static_model()), CancellationToken::default());
    cancellation.cancel();
    let prepare_model = |model| hub.open_embedder(json!({"model": model})).prepare_model(&cancellation);
    for model in [MODEL, "sentence-transformers/all-MiniLM-L6-v2"] {
        assert_eq!(prepare_model(model), Err(EmbedError::Cancelled));
    }
    assert!(hub.take_requests().is_empty() && !hub.settings.cache_directory.exists());
    hub.use_model().unwrap();
    hub.take_requests();
    assert_eq!(prepare_model(MODEL), Ok(()));
    std::fs::remove_file(hub.get_blob_path()).unwrap();
    assert_eq!(prepare_model(MODEL), Err(EmbedError::Cancelled));
    assert!(hub.take_requests().is_empty());
}

#[test]
fn quantized_file_is_preferred_and_is_in_the_model_name() {
    let mut files = build_onnx_model("Gather");
    files.insert("onnx/model_quantized.onnx", files["onnx/model.onnx"].clone());
    let hub = MockHub::start(files);
    let [embedder, unprepared] = [(); 2].map(|()| hub.open_embedder(json!({"model": MODEL})));
    assert_eq!(embed_document(&embedder, "a b").unwrap(), [1.75, 2.25]);
    assert!(hub.take_requests().iter().all(|request| !request.path.ends_with("/model.onnx")));
    assert_eq!(embedder.get_model_name(), "owner/tiny@111111111111:onnx/model_quantized.onnx");
    assert_eq!(unprepared.get_model_name(), embedder.get_model_name());
}

#[test]
fn built_in_pin_of_minilm_downloads_from_the_export_repository() {
    let hub = MockHub::start(ModelFiles::from([("config.json", vec![b' '; 650])]));
    let embedder = hub.open_embedder(json!({"model": "sentence-transformers/all-MiniLM-L6-v2"}));
    assert_error(embedder.embed_query("a"), "config.json does not have the checksum");
    assert!(hub.take_requests()[0].path.starts_with("/Xenova/all-MiniLM-L6-v2/resolve/751bff37182d"));
}
