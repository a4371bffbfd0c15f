//! Access control and the deletion guard under a long-running server.

use serde_json::json;

use super::server::*;
use crate::harness::{format_acl, wait_until};

#[test]
fn a_running_server_does_not_restore_an_older_acl() {
    let sandbox = create_sandbox_with_docs(1);
    let server = Server::start(&sandbox, &format!("{WEBHOOK_CONFIG}{}", format_acl(&["eng", "hr"])));
    sandbox.write_file("truesync.toml", format!("{WEBHOOK_CONFIG}{}", format_acl(&["hr"])));
    sandbox.run_cli("sync").assert_exit_code(0);
    sandbox.write_file("docs/new.md", "new");
    assert_eq!(server.send_hook(json!({"external_id": "new.md"})), 202);
    wait_until(|| sandbox.list_ids().len() == 2);
    assert_eq!(["000.md", "new.md"].map(|id| sandbox.get_readers("docs", id).concat()), ["hr"; 2]);
    assert!(server.read_log().contains("newer access settings"));
}

#[test]
fn a_watched_file_that_becomes_owner_only_is_restricted() {
    let sandbox = create_sandbox_with_docs(1);
    sandbox.write_file("docs/sub/a.md", "alpha");
    let _server = Server::start(&sandbox, &format!("{WEBHOOK_CONFIG}watch = true\n{}", format_acl(&["eng"])));
    for (path, id) in [("000.md", "000.md"), ("sub", "sub/a.md")] {
        sandbox.run_shell(&format!("chmod go-rwx docs/{path}")).assert_exit_code(0);
        wait_until(|| sandbox.get_readers("docs", id).is_empty());
    }
}

#[test]
fn hooks_do_not_apply_held_deletes() {
    let sandbox = create_sandbox_with_docs(40);
    let server = Server::start(&sandbox, WEBHOOK_CONFIG);
    for number in 0..30 {
        sandbox.delete_file(&format!("docs/{number:03}.md"));
    }
    sandbox.run_cli("sync").assert_exit_code(3);
    sandbox.write_file("docs/039.md", "edited");
    for number in [0, 1, 2, 39] {
        assert_eq!(server.send_hook(json!({"external_id": format!("{number:03}.md")})), 202);
        wait_until(|| sandbox.run_cli("status --json").parse_json()["backlog"] == 0);
    }
    assert_eq!(sandbox.list_bodies()[39], "edited");
    assert!(server.get("/", "").1.contains("30 of 40 documents"));
}

#[test]
fn deleted_text_is_removed_from_the_wal_after_a_reader_closes() {
    let sandbox = create_sandbox_with_docs(2);
    sandbox.write_file("docs/secret.md", "CANARY");
    let server = Server::start(&sandbox, WEBHOOK_CONFIG);
    let reader = rusqlite::Connection::open(sandbox.path(crate::harness::DATABASE)).unwrap();
    reader.execute_batch("BEGIN; SELECT 1 FROM documents WHERE 0").unwrap();
    sandbox.delete_file("docs/secret.md");
    assert_eq!(server.send_hook(json!({"external_id": "secret.md"})), 202);
    wait_until(|| server.count_runs("docs") == 2);
    drop(reader);
    wait_until(|| !sandbox.has_stored_bytes("CANARY"));
}

#[test]
fn a_hook_does_not_sync_a_credential_file() {
    let sandbox = create_sandbox_with_docs(1);
    let server = Server::start(&sandbox, WEBHOOK_CONFIG);
    for id in ["id_rsa", "truesync.toml", "new.md"] {
        sandbox.write_file(&format!("docs/{id}"), "text");
        assert_eq!(server.send_hook(json!({"external_id": id})), 202);
    }
    wait_until(|| sandbox.run_cli("status --json").parse_json()["backlog"] == 0);
    assert_eq!(sandbox.list_ids(), ["000.md", "new.md"]);
}

#[test]
fn hooks_do_not_delete_from_a_directory_that_has_only_hidden_files_left() {
    let sandbox = create_sandbox_with_docs(100);
    for number in 0..11 {
        sandbox.write_file(&format!("docs/mount/{number}.md"), format!("mounted {number}"));
    }
    let server = Server::start(&sandbox, WEBHOOK_CONFIG);
    sandbox.run_shell("rm docs/mount/* && touch docs/mount/.DS_Store").assert_exit_code(0);
    assert_eq!(server.send_hook(json!({"external_id": "mount/0.md"})), 202);
    wait_until(|| server.count_runs("docs") == 2);
    sandbox.run_cli("status --json").assert_report(json!({"documents": 111, "held": 11}));
}
