//! Faults that occur while the server is running.

use std::{io::Write, net::TcpStream};

use serde_json::json;

use super::server::*;
use crate::harness::{DATABASE, format_record, wait_until};

#[test]
fn a_deleted_database_is_rebuilt() {
    for pattern in ["", "*"] {
        let sandbox = create_sandbox_with_docs(3);
        let server = Server::start(&sandbox, WEBHOOK_CONFIG);
        sandbox.run_shell(&format!("rm -r {DATABASE}{pattern}")).assert_exit_code(0);
        wait_until(|| sandbox.run_cli("ls").stdout.lines().count() == 3);
        assert!(server.read_log().contains("deleted or replaced"));
        sandbox.run_cli("verify").assert_exit_code(0);
    }
}

#[test]
fn a_backup_that_is_copied_over_the_database_is_not_corrupted() {
    let sandbox = create_sandbox_with_docs(3);
    sandbox.run_shell(&format!("truesync sync docs && cp {DATABASE} backup.db")).assert_exit_code(0);
    for number in 0..200 {
        sandbox.write_file(&format!("docs/new{number}.md"), "text ".repeat(200));
    }
    let server = Server::start(&sandbox, WEBHOOK_CONFIG);
    sandbox.run_shell(&format!("cp backup.db {DATABASE}")).assert_exit_code(0);
    sandbox.write_file("docs/last.md", "last");
    wait_until(|| server.send_hook(json!({"external_id": "last.md"})) == 202);
    wait_until(|| sandbox.run_cli("ls").stdout.lines().count() == 204);
    assert!(server.read_log().contains("deleted or replaced"));
    sandbox.run_cli("verify").assert_exit_code(0);
}

#[test]
fn a_migration_by_a_newer_release_is_logged_as_a_format_change() {
    let sandbox = create_sandbox_with_docs(3);
    let server = Server::start(&sandbox, WEBHOOK_CONFIG);
    sandbox.run_sql("PRAGMA user_version = 9999");
    assert_eq!(server.send_hook(json!({"external_id": "a.md"})), 503);
    wait_until(|| server.read_log().contains("changed the database to format version 9999"));
    assert!(!server.read_log().contains("deleted or replaced"));
}

#[test]
fn waiting_for_another_writer_is_logged_and_shown() {
    let sandbox = create_sandbox_with_docs(0);
    sandbox.write_file("feed.jsonl", format_record("a", "alpha"));
    let mut lock_holder = sandbox.spawn_stdin_sync("", &format_record("a", "alpha"), "a");
    let server = Server::start(&sandbox, "sources.feed.from = 'feed.jsonl'");
    assert!(server.read_log().contains("another run holds the lock"));
    assert!(server.get("/", "").1.contains("0 of 1 source in sync"));
    assert!(lock_holder.wait().unwrap().success());
    wait_until(|| server.get("/", "").1.contains("1 of 1 source in sync"));
}

#[test]
fn stalled_requests_use_bounded_memory_and_do_not_block_other_requests() {
    for headers in [String::new(), format_signature_headers(b"wrong key", 0, "")] {
        let sandbox = create_sandbox_with_docs(1);
        let server = Server::start(&sandbox, WEBHOOK_CONFIG);
        let request_head =
            format!("POST /hooks/docs HTTP/1.1\r\nHost: x\r\nContent-Length: 1048576\r\n{headers}\r\n");
        let request = request_head + &"x".repeat(1_000_000);
        let send_partial_request = |_| {
            let mut stream = TcpStream::connect(&server.address).unwrap();
            stream.set_nonblocking(true).unwrap();
            assert!(stream.write(request.as_bytes()).unwrap() > 0);
            stream
        };
        let _streams: Vec<_> = (0..530).map(send_partial_request).collect();
        assert_eq!(server.get("/healthz", "").0, 200);
        assert_eq!(server.send_hook(json!({"external_id": "000.md"})), 202);
        assert!(
            !server.get("/metrics", "").1.contains("timed_out"),
            "the server responded only after the stalled requests timed out"
        );
        #[cfg(target_os = "linux")]
        assert!(crate::harness::read_peak_mib(server.process.id()).unwrap() < 250);
    }
}

#[test]
fn a_last_listing_time_in_the_future_does_not_skip_the_initial_sync() {
    let sandbox = create_sandbox_with_docs(1);
    sandbox.run_cli("sync docs").assert_exit_code(0);
    sandbox.run_sql("UPDATE sources SET state = json_set(state, '$.last_listing', '2999-01-01T00:00:00Z')");
    sandbox.write_file("docs/new.md", "new");
    let _server = Server::start(&sandbox, WEBHOOK_CONFIG);
    assert_eq!(sandbox.list_ids(), ["000.md", "new.md"]);
}
