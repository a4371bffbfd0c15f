use super::server::*;
use crate::harness::wait_until;

#[test]
fn the_status_page_escapes_failures_and_shows_the_approval_command() {
    let sandbox = create_sandbox_with_docs(20);
    sandbox.run_cli("sync docs").assert_exit_code(0);
    for number in 0..15 {
        sandbox.delete_file(&format!("docs/{number:03}.md"));
    }
    sandbox.write_file("docs/<img src=x>.txt", b"caf\xe9");
    let server = Server::start(&sandbox, "sources.docs.from = 'docs'");
    let (status, page) = server.get("/", "");
    assert!(status == 200 && page.contains("&lt;img src=x&gt;.txt") && !page.contains("<img"), "{page}");
    assert!(server.get("/metrics", "").1.contains("truesync_held_deletes{source=\"docs\"} 15\n"));

    sandbox
        .run_shell(page.split(['<', '>']).find(|text| text.contains("--allow-deletes")).unwrap())
        .assert_exit_code(3);
    wait_until(|| !server.get("/", "").1.contains("held"));
    assert_eq!(sandbox.list_ids().len(), 5);
}

#[test]
fn without_a_token_only_loopback_hosts_are_authorized() {
    let sandbox = create_sandbox_with_docs(1);
    let server = Server::start(&sandbox, "sources.docs.from = 'docs'");
    for headers in ["Host: sync.example.com\r\n", "X-Forwarded-For: 192.0.2.1\r\n"] {
        assert_eq!(["/", "/metrics", "/healthz"].map(|path| server.get(path, headers).0), [401, 401, 200]);
    }
    assert_eq!(server.post("/", "", ""), 405);
}

#[test]
fn a_configured_token_is_required() {
    let sandbox = create_sandbox_with_docs(1);
    let server = Server::start(&sandbox, "serve.token_env = 'HOOK'\nsources.docs.from = 'docs'");
    let get_status_with_token =
        |token: &str| server.get("/metrics", &format!("Authorization: Bearer {token}\r\n")).0;
    assert_eq!(
        [server.get("/", "").0, get_status_with_token("wrong"), get_status_with_token(SECRET)],
        [401, 401, 200]
    );
}

#[test]
fn unknown_paths_and_methods_are_rejected() {
    let sandbox = create_sandbox_with_docs(1);
    let server = Server::start(&sandbox, WEBHOOK_CONFIG);
    let paths = ["/other", "/hooks/", "/hooks/other", "/hooks/%ff", "/hooks/docs", "/hooks/%64ocs"];
    assert_eq!(paths.map(|path| server.get(path, "").0), [404, 404, 404, 404, 405, 405]);
    assert_eq!(send_request(&server.address, "HEAD /metrics", "", ""), Some((200, String::new())));
    assert!(send_request(&server.address, "POST /healthz", "", "").unwrap().1.contains("read-only"));
}
