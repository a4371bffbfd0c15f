use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::Mutex,
};

use serde_json::json;
use truesync_testkit::mock_server::{Response, start_server};

use super::server::*;
use crate::harness::{RunResult, wait_until};

#[test]
fn only_a_valid_and_unexpired_signature_is_accepted() {
    let sandbox = create_sandbox_with_docs(1);
    let server = Server::start(&sandbox, &format!("{WEBHOOK_CONFIG}[sources.plain]\nfrom = 'docs'\n"));
    let post_hook = |headers: &str| server.post("/hooks/docs", headers, "{}");
    let invalid_headers = [
        format_signature_headers(b"wrong", 0, "{}"),
        format_signature_headers(KEY, 400, "{}"),
        format_signature_headers(KEY, -400, "{}"),
        format_signature_headers(KEY, 0, "{ }"),
        String::new(),
    ];
    assert_eq!(invalid_headers.map(|headers| post_hook(&headers)), [401; 5]);
    assert_eq!(post_hook(&format_signature_headers(KEY, 200, "{}")), 202);
    assert_eq!(server.post("/hooks/plain", &format_signature_headers(b"", 0, "{}"), "{}"), 404);
    let oversized_body = " ".repeat(2 << 20);
    assert_eq!(
        server.post("/hooks/docs", &format_signature_headers(KEY, 0, &oversized_body), &oversized_body),
        413
    );
    assert!(!server.read_log().contains(&SECRET[6..]));
}

#[test]
fn the_cloudevents_handshake_names_the_allowed_origin_and_method() {
    let sandbox = create_sandbox_with_docs(1);
    let server = Server::start(&sandbox, &WEBHOOK_CONFIG.replace("standard", "cloudevents"));
    let (mut stream, mut response) = (TcpStream::connect(&server.address).unwrap(), String::new());
    stream
        .write_all(b"OPTIONS /hooks/docs HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        .unwrap();
    stream.read_to_string(&mut response).unwrap();
    for line in ["HTTP/1.1 200 OK", "allow: POST", "webhook-allowed-origin: *"] {
        assert!(response.lines().any(|other| other == line), "{response}");
    }
}

#[test]
fn a_github_payload_is_read_as_json_or_as_a_form() {
    let sandbox = create_sandbox_with_docs(1);
    // The rate limit keeps the hints in the queue.
    let url = start_server(|_| Response::rate_limited(429, 3600));
    let webhook = "{ kind = 'github', secret_env = 'HOOK' }";
    let config = format!("sources.repo = {{ from = 'github:o/r', base_url = '{url}', webhook = {webhook} }}");
    let server = Server::start(&sandbox, &config);
    for (media_type, body) in [
        ("json", r#"{"issue": {"number": 1}}"#),
        ("x-www-form-urlencoded", "payload=%7B%22issue%22%3A+%7B%22number%22%3A2%7D%7D"),
    ] {
        let signature = hex::encode(compute_hmac(SECRET.as_bytes(), body));
        let headers = format!(
            "Content-Type: application/{media_type}\r\nX-GitHub-Event: issues\r\nX-Hub-Signature-256: sha256={signature}\r\n"
        );
        assert_eq!(server.post("/hooks/repo", &headers, body), 202);
    }
    let ids = sandbox.run_sql("SELECT coalesce(content ->> 'external_id', '') FROM pending_hints ORDER BY 1");
    assert_eq!(ids, ["issue:1", "issue:2"]);
}

#[test]
fn the_source_overrides_a_hint_and_the_mismatch_is_counted() {
    let sandbox = create_sandbox_with_docs(2);
    sandbox.write_file("outside.md", "private");
    let server = Server::start(&sandbox, WEBHOOK_CONFIG);
    sandbox.delete_file("docs/001.md");
    assert_eq!(server.send_hook(json!({"external_id": "../outside.md"})), 202);
    assert_eq!(server.send_hook(json!({"external_id": "000.md", "deleted": true})), 202);
    assert_eq!(server.send_hook(json!({"external_id": "001.md"})), 202);
    wait_until(|| sandbox.list_ids() == ["000.md"]);
    wait_until(|| {
        server.get("/metrics", "").1.contains(r#"{source="docs",kind="deleted_hint_returned_upsert"} 1"#)
    });
}

#[test]
fn a_hook_without_an_id_triggers_a_poll() {
    let sandbox = create_sandbox_with_docs(1);
    let server = Server::start(&sandbox, WEBHOOK_CONFIG);
    sandbox.write_file("docs/new.md", "new");
    assert_eq!(server.send_hook(json!({})), 202);
    wait_until(|| sandbox.list_ids().len() == 2);
}

#[test]
fn a_github_hook_requires_a_valid_body_signature() {
    let sandbox = create_sandbox_with_docs(1);
    let server = Server::start(&sandbox, &WEBHOOK_CONFIG.replace("standard", "github"));
    sandbox.write_file("docs/new.md", "new");
    let post_push_event = |key: &str| {
        let headers = format!(
            "X-GitHub-Event: push\r\nX-Hub-Signature-256: sha256={}\r\n",
            hex::encode(compute_hmac(key.as_bytes(), "{}"))
        );
        server.post("/hooks/docs", &headers, "{}")
    };
    assert_eq!((post_push_event("wrong"), post_push_event(SECRET)), (401, 202));
    wait_until(|| sandbox.list_ids().len() == 2);
}

#[test]
fn cloud_events_identify_documents_in_all_three_content_modes() {
    let sandbox = create_sandbox_with_docs(1);
    let server = Server::start(&sandbox, &WEBHOOK_CONFIG.replace("standard", "cloudevents"));
    for name in ["a b.md", "b.md", "c.md", "unnamed.md"] {
        sandbox.write_file(&format!("docs/{name}"), name);
    }
    let post_event = |token, header, body| {
        server.post("/hooks/docs", &format!("Authorization: Bearer {token}\r\n{header}\r\n"), body)
    };
    assert_eq!(post_event("wrong", "ce-subject: unnamed.md", ""), 401);
    assert_eq!(post_event(SECRET, "ce-subject: a%20b.md", ""), 202);
    assert_eq!(
        post_event(SECRET, "Content-Type: Application/CloudEvents+json", r#"{"subject":"b.md"}"#),
        202
    );
    assert_eq!(
        post_event(
            SECRET,
            "Content-Type: application/cloudevents-batch+json",
            r#"[{"data":{"external_id":"c.md"}}]"#
        ),
        202
    );
    wait_until(|| sandbox.list_ids() == ["000.md", "a b.md", "b.md", "c.md"]);
}

#[test]
fn a_webhook_without_its_secret_is_rejected_at_startup() {
    let sandbox = create_sandbox_with_docs(1);
    sandbox.write_file("truesync.toml", WEBHOOK_CONFIG);
    RunResult::capture(sandbox.build_command("serve --listen 127.0.0.1:0").env("HOOK", ""))
        .assert_exit_code(2)
        .assert_stderr_contains("HOOK is unset or empty");
}

#[test]
fn every_hook_acknowledged_with_202_is_applied_after_sigkill() {
    let sandbox = create_sandbox_with_docs(1);
    let mut server = Server::start(&sandbox, WEBHOOK_CONFIG);
    // While another writer holds the source lock, hints stay in the queue.
    let mut lock_holder =
        truesync::store::SqliteStore::open(&sandbox.path("mirror.db"), truesync::store::Access::Write)
            .unwrap();
    wait_until(|| truesync::store::Store::try_lock_source(&mut lock_holder, "docs").unwrap());
    let (address, accepted_ids) = (server.address.clone(), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for sender in 0..4 {
            let (sandbox, address, accepted_ids) = (&sandbox, &address, &accepted_ids);
            scope.spawn(move || {
                for id in (0..).map(|number| format!("{sender}-{number}.md")) {
                    sandbox.write_file(&format!("docs/{id}"), &id);
                    let body = json!({"data": {"external_id": id}}).to_string();
                    let Some((202, _)) = send_request(
                        address,
                        "POST /hooks/docs",
                        &format_signature_headers(KEY, 0, &body),
                        &body,
                    ) else {
                        break;
                    };
                    accepted_ids.lock().unwrap().push(id);
                }
            });
        }
        wait_until(|| accepted_ids.lock().unwrap().len() > 200);
        server.process.kill().unwrap();
    });
    drop(lock_holder);
    let (accepted_ids, queued_ids) = (
        accepted_ids.into_inner().unwrap(),
        sandbox.run_sql("SELECT content ->> 'external_id' FROM pending_hints"),
    );
    assert!(accepted_ids.iter().all(|id| queued_ids.contains(id)));

    let _restarted = Server::start(&sandbox, WEBHOOK_CONFIG);
    wait_until(|| sandbox.run_sql("SELECT key FROM pending_hints").is_empty());
    let stored_ids = sandbox.list_ids();
    assert!(accepted_ids.iter().all(|id| stored_ids.contains(id)));
}
