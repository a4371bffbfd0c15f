//! `POST /search`.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use serde_json::{Value, json};

use super::server::*;
use crate::{
    harness::{Sandbox, format_record, wait_until},
    mock_server::{Response, start_server},
    search::{FEED_CONFIG, create_sandbox_with_acls, get_sorted_ids, start_embedder},
};

const TOKEN_CONFIG: &str = "serve.token_env = 'HOOK'\n";

fn format_authorization(token: &str) -> String {
    format!("Authorization: Bearer {token}\r\n")
}

fn post_search(server: &Server, headers: &str, body: &str) -> (u16, Value) {
    let (status, body) = send_request(&server.address, "POST /search", headers, body).unwrap();
    (status, serde_json::from_str(&body).unwrap())
}

fn search_ids(server: &Server, request: Value) -> Vec<String> {
    let (status, response) = post_search(server, &format_authorization(SECRET), &request.to_string());
    assert_eq!(status, 200, "{response}");
    get_sorted_ids(&response["results"])
}

#[test]
fn a_token_is_required_even_on_loopback() {
    let sandbox = create_sandbox_with_acls();
    let body = r#"{"query": "budget"}"#;
    let (status, response) =
        post_search(&Server::start(&sandbox, FEED_CONFIG), &format_authorization(""), body);
    assert!(status == 401 && response["error"].as_str().unwrap().contains("set token_env"), "{response}");

    let server = Server::start(&sandbox, &format!("{TOKEN_CONFIG}{FEED_CONFIG}"));
    let headers = [String::new(), format_authorization("wrong"), format_authorization(SECRET)];
    assert_eq!(headers.map(|headers| post_search(&server, &headers, body).0), [401, 401, 200]);
    assert_eq!(server.get("/search", &format_authorization(SECRET)).0, 405);
}

#[test]
fn principals_and_filters_select_the_documents() {
    let sandbox = create_sandbox_with_acls();
    let server = Server::start(&sandbox, &format!("{TOKEN_CONFIG}{FEED_CONFIG}"));
    assert_eq!(search_ids(&server, json!({"query": "budget"})), ["open"]);
    assert_eq!(search_ids(&server, json!({"query": "budget", "principals": []})), ["open"]);
    assert_eq!(search_ids(&server, json!({"query": "budget", "principals": null, "mode": null})), ["open"]);
    let search_as_hr = |key: &str, value: Value| {
        search_ids(&server, json!({"query": "budget", "principals": ["group:hr"], key: value}))
    };
    assert_eq!(search_as_hr("mode", json!("keyword")), ["open", "pay"]);
    assert_eq!(search_as_hr("sources", json!(["feed"])), ["open", "pay"]);
    assert_eq!(search_as_hr("since", json!("2025-01-01")), ["pay"]);
    assert_eq!(search_as_hr("where", json!({"floor": 1, "team": "office"})), ["open"]);
    assert_eq!(search_as_hr("limit", json!(1)).len(), 1);
    let response = post_search(&server, &format_authorization(SECRET), r#"{"query": "salary"}"#);
    assert_eq!(response, (200, json!({"results": []})));
}

#[test]
fn an_invalid_request_is_rejected_with_its_cause() {
    let sandbox = create_sandbox_with_acls();
    let server = Server::start(&sandbox, &format!("{TOKEN_CONFIG}{FEED_CONFIG}"));
    let deeply_nested = format!(r#"{{"query": {}"#, "[".repeat(10_000));
    for (body, cause) in [
        ("", "expected a JSON object"),
        (r#"["budget"]"#, "expected a JSON object"),
        (&deeply_nested, "recursion limit"),
        ("{}", "`query` is missing"),
        (r#"{"query": 1}"#, "invalid `query`"),
        (r#"{"query": "a", "all": true}"#, r#"unknown key "all"; expected one of principals, query"#),
        (r#"{"query": "a", "principals": "group:hr"}"#, "invalid `principals`"),
        (r#"{"query": "a", "principals": ["unrestricted"]}"#, "KIND:IDENTIFIER"),
        (r#"{"query": "a", "mode": "fuzzy"}"#, "invalid `mode`"),
        (r#"{"query": "a", "mode": "vector"}"#, "embeddings"),
        (r#"{"query": "a", "since": "someday"}"#, "someday"),
        (r#"{"query": "a", "where": {"team": []}}"#, "`where`"),
        (r#"{"query": "a", "limit": -1}"#, "invalid `limit`"),
        (r#"{"query": "a", "limit": 1000000000}"#, "limit"),
    ] {
        let (status, response) = post_search(&server, &format_authorization(SECRET), body);
        assert!(status == 400 && response["error"].as_str().unwrap().contains(cause), "{cause}: {response}");
    }
    assert_eq!(post_search(&server, &format_authorization(SECRET), &" ".repeat(1 << 20)).0, 413);
}

#[test]
fn blocked_searches_delay_neither_webhooks_nor_monitoring() {
    let (blocked_count, is_released) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let url = start_server({
        let (blocked_count, is_released) = (blocked_count.clone(), is_released.clone());
        move |request| {
            let text = serde_json::from_slice::<Value>(&request.body).unwrap()["input"][0].to_string();
            if text.contains("blocked") {
                blocked_count.fetch_add(1, SeqCst);
                wait_until(|| is_released.load(SeqCst));
            }
            Response::json(json!({"data": [{"index": 0, "embedding": [1, 0]}]}))
        }
    });
    let sandbox = create_sandbox_with_docs(1);
    let config =
        format!("{TOKEN_CONFIG}derive.embeddings = {{ url = '{url}', model = 'm' }}\n{WEBHOOK_CONFIG}");
    sandbox.write_file("truesync.toml", &config);
    sandbox.run_cli("sync").assert_exit_code(0);
    let server = Server::start(&sandbox, &config);

    let authorization = format_authorization(SECRET);
    std::thread::scope(|scope| {
        let search = || post_search(&server, &authorization, r#"{"query": "blocked"}"#).0;
        let searches: Vec<_> = (0..6).map(|_| scope.spawn(search)).collect();
        wait_until(|| blocked_count.load(SeqCst) >= 4);
        assert_eq!(server.send_hook(json!({"external_id": "000.md"})), 202);
        assert_eq!(["/healthz", "/metrics"].map(|path| server.get(path, &authorization).0), [200, 200]);
        assert_eq!(blocked_count.load(SeqCst), 4);
        is_released.store(true, SeqCst);
        for search in searches {
            assert_eq!(search.join().unwrap(), 200);
        }
    });
}

#[test]
fn the_page_and_the_metrics_show_pending_work() {
    let sandbox = Sandbox::new();
    sandbox.write_file("feed.jsonl", format_record("a", "alpha") + &format_record("b", "outage"));
    let server = Server::start(&sandbox, &format!("{FEED_CONFIG}{}", start_embedder()));
    wait_until(|| server.get("/metrics", "").1.contains("truesync_pending_vectors{source=\"feed\"} 2\n"));
    assert!(server.get("/metrics", "").1.contains("truesync_pending_chunks{source=\"feed\"} 0\n"));
    let page = server.get("/", "").1;
    assert!(page.contains("Pending chunks<dd>0<") && page.contains("Pending vectors<dd>2<"), "{page}");
}
