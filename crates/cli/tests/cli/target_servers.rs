//! The responses of target servers that a real one gives only under load or behind a proxy.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use crate::{
    harness::{RunResult, Sandbox, format_records},
    mock_server::{Request, Response, start_server},
    search::start_embedder,
};

/// Syncs two records, with a target of `kind` whose server is `handler`.
fn sync_to_server(
    kind: &str,
    settings: &str,
    handler: impl Fn(Request) -> Response + Send + Sync + 'static,
) -> (Sandbox, RunResult) {
    let (sandbox, url) = (Sandbox::new(), start_server(handler));
    sandbox.write_file("feed.jsonl", format_records(0..2, "text"));
    sandbox.write_file(
        "truesync.toml",
        format!("{}[targets.index]\nto = '{kind}+{url}/docs'\n{settings}", start_embedder()),
    );
    let result = RunResult::capture(sandbox.build_command("sync feed.jsonl").env("KEY", "hunter2-key"));
    (sandbox, result)
}

#[test]
fn each_server_gets_its_credential_which_is_never_shown_or_stored() {
    for (kind, settings, header, expected_value) in [
        ("chroma", "api_key_env = 'KEY'", "x-chroma-token", "hunter2-key"),
        ("qdrant", "api_key_env = 'KEY'", "api-key", "hunter2-key"),
        ("elasticsearch", "api_key_env = 'KEY'", "authorization", "ApiKey hunter2-key"),
        ("opensearch", "api_key_env = 'KEY'", "authorization", "Bearer hunter2-key"),
        (
            "opensearch",
            "username = 'ann'\npassword_env = 'KEY'",
            "authorization",
            "Basic YW5uOmh1bnRlcjIta2V5",
        ),
    ] {
        let (sandbox, result) = sync_to_server(kind, settings, move |request| {
            let is_expected = request.get_header(header) == expected_value;
            Response::new(
                403,
                json!({"message": format!("{is_expected}: hunter2-key may not read")}).to_string(),
            )
        });
        result.assert_exit_code(3).assert_stderr_contains("403 (true: *** may not read)");
        assert!(!sandbox.has_stored_bytes("hunter2"));
    }
}

#[test]
fn the_error_page_of_a_proxy_is_not_a_missing_index() {
    let (_, result) = sync_to_server("chroma", "", |_| Response::new(404, "<html>Not found</html>"));
    result.assert_exit_code(3).assert_stderr_contains("responded with 404");
}

#[test]
fn a_qdrant_write_that_is_not_completed_does_not_count() {
    let (sandbox, result) = sync_to_server("qdrant", "", |request| {
        let collection = json!({"config": {"params": {"vectors": {"size": 2}}}, "points_count": 0});
        let result = match (&*request.method, &*request.path) {
            ("GET", "/aliases") => json!({"aliases": []}),
            ("GET", _) => collection,
            (_, "/collections/docs/points/scroll") => json!({"points": [], "next_page_offset": null}),
            (_, "/collections/docs/points") => json!({"operation_id": 1, "status": "wait_timeout"}),
            ("PATCH", _) => json!(true),
            _ => json!({"operation_id": 0, "status": "completed"}),
        };
        Response::json(json!({"result": result, "status": "ok", "time": 0}))
    });
    result.assert_exit_code(3).assert_stderr_contains("did not complete a write");
    sandbox.run_cli("status index --json").assert_report(json!({"pending": 2}));
}

#[test]
fn a_bulk_item_with_status_429_is_sent_again_alone() {
    let action_counts = Arc::new(Mutex::new(Vec::new()));
    let recorded_counts = action_counts.clone();
    let (_, result) = sync_to_server("elasticsearch", "", move |request| {
        let body = String::from_utf8(request.body).unwrap();
        if !request.path.ends_with("_bulk") {
            let status = if request.method == "PUT" { 200 } else { 404 };
            return Response::new(status, "{}");
        }
        let mut items = vec![json!({"index": {"status": 201}}); body.lines().count() / 2];
        if body.contains("external_id") {
            recorded_counts.lock().push(items.len());
        }
        if let Some(item) = items.get_mut(1) {
            *item = json!({"index": {"status": 429, "error": {"type": "es_rejected_execution_exception"}}});
        }
        Response::json(json!({"items": items}))
    });
    result.assert_exit_code(0);
    assert_eq!(action_counts.lock()[..2], [2, 1]);
}
