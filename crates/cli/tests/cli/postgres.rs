//! The binary against a PostgreSQL server.

mod certificates;
mod connecting;
pub use truesync_testkit::scratch;

use std::{
    io::Write,
    process::{Child, Stdio},
};

use scratch::ScratchDatabase;
use serde_json::json;

use crate::harness::{RunResult, SNAPSHOT_COMPLETE_LINE, format_record, format_records, wait_until};

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn every_command_works() {
    let scratch = ScratchDatabase::new();
    scratch.sandbox.write_file("docs/a.md", "alpha");
    scratch.run_cli("sync docs --dry-run").assert_exit_code(0).assert_stdout_contains("add    a.md\n");
    scratch.run_cli("status").assert_exit_code(2).assert_stderr_contains("run `truesync sync` first");
    scratch.run_cli("sync docs").assert_exit_code(0).assert_stdout_contains("1 added");

    let first = scratch.sync_records(format_records(0..3, "old")).assert_exit_code(0).parse_json();
    let second =
        scratch.sync_records(format_records(0..1, "old") + &format_records(1..2, "new")).assert_exit_code(0);
    second.assert_report(json!({"added": 0, "updated": 1, "unchanged": 1, "deleted": 1}));
    assert_eq!(
        scratch.run_cli("status --json --max-age 1h").assert_exit_code(0).get_field_values("documents"),
        [1, 2]
    );
    assert_eq!(scratch.run_cli("ls").assert_exit_code(0).stdout, "docs\ta.md\nfeed\td0\nfeed\td1\n");
    scratch.run_cli("show feed d1 --json").assert_exit_code(0).assert_report(json!({"body": "new 1"}));
    scratch.run_cli("show feed d2").assert_exit_code(0).assert_stdout_contains("d2 was deleted at");
    let changes =
        scratch.run_cli(&format!("changes feed --since {}", first["generation"])).assert_exit_code(0);
    let mut ids = changes.get_field_values("external_id");
    ids.sort_by_key(ToString::to_string);
    assert_eq!(ids, ["d1", "d2"]);

    scratch.sync_records(format_records(0..2, "new") + r#"{"id":"empty"}"#).assert_exit_code(3);
    scratch.run_cli("failures").assert_exit_code(0).assert_stdout_contains("feed: empty: it has no body");
    scratch
        .run_cli("verify feed")
        .assert_exit_code(0)
        .assert_stdout_contains("2 documents checked, 0 damaged");
    scratch.run_cli("remove feed --yes --json").assert_exit_code(0).assert_report(json!({"removed": 2}));
    assert_eq!(scratch.list_ids(), ["a.md"]);
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn verify_detects_tampering_and_a_sync_after_repair_reverts_it() {
    let scratch = ScratchDatabase::new();
    scratch.sync_records(format_records(0..3, "text")).assert_exit_code(0);
    scratch.run_sql(
        "UPDATE documents SET body = 'forged' WHERE external_id = 'd0';
         DELETE FROM documents WHERE external_id = 'd1';
         INSERT INTO documents (source_id, external_id, row_id, generation, title, revision, content_digest, acl, metadata, body)
         VALUES ('feed', 'stray', 999, 1, '', '', '', '{}', '{}', 'by hand')",
    );
    scratch
        .run_cli("verify")
        .assert_exit_code(3)
        .assert_stdout_contains("feed: d0: ")
        .assert_stdout_contains("feed: d1: ")
        .assert_stdout_contains("feed: stray: ");
    scratch.run_cli("verify --repair").assert_exit_code(0);
    scratch.run_cli("sync feed.jsonl").assert_exit_code(0);
    assert_eq!(
        scratch.run_sql("SELECT body FROM documents ORDER BY external_id"),
        ["text 0", "text 1", "text 2"]
    );
    scratch.run_cli("verify --json").assert_exit_code(0).assert_report(json!({"checked": 3, "damaged": []}));
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn a_document_without_a_manifest_entry_gets_no_derived_data() {
    let scratch = ScratchDatabase::new();
    scratch.sync_records(format_records(0..2, "text")).assert_exit_code(0);
    scratch.run_sql("DELETE FROM manifest WHERE external_id = 'd0'");
    scratch.sandbox.write_file("truesync.toml", "[derive.chunks]\nsize = 40\n");
    scratch.run_cli("derive").assert_exit_code(0);
    assert_eq!(scratch.run_sql("SELECT external_id FROM chunks"), ["d1"]);
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn text_that_postgres_cannot_store_does_not_abort_a_sync() {
    let scratch = ScratchDatabase::new();
    let mut random = fastrand::Rng::with_seed(1);
    let long_id: String = (0..4000).map(|_| random.alphanumeric()).collect();
    let edge_cases = [
        json!({"id": "nul\0id", "body": "text"}),
        json!({"id": "body", "title": "a\0b", "body": "a\0b"}),
        json!({"id": "metadata", "body": "text", "metadata": {"a\0b": "a\0b"}}),
        json!({"id": long_id, "body": "text"}),
        json!({"id": long_id + "without a body"}),
    ];
    let lines = edge_cases.map(|line| format!("{line}\n")).concat() + &format_record("last", "text");
    let sqlite_report = scratch.sandbox.sync_records(&lines).assert_exit_code(3).parse_json();
    scratch
        .sync_records(&lines)
        .assert_exit_code(3)
        .assert_report(json!({"added": sqlite_report["added"], "failed": sqlite_report["failed"]}));
    scratch.run_cli("show feed last").assert_exit_code(0);
    scratch.run_cli("verify").assert_exit_code(0);
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn an_unchanged_sync_rewrites_no_row() {
    let scratch = ScratchDatabase::new();
    let list_row_versions =
        || scratch.run_sql("SELECT xmin FROM documents UNION ALL SELECT xmin FROM manifest");
    scratch.sync_records(format_records(0..300, "text")).assert_exit_code(0);
    let before = list_row_versions();
    assert_eq!(before.len(), 600);
    scratch
        .sync_records(format_records(0..300, "text"))
        .assert_exit_code(0)
        .assert_report(json!({"unchanged": 300}));
    assert_eq!(list_row_versions(), before);
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn workers_can_start_concurrently_on_an_empty_database() {
    let scratch = ScratchDatabase::new();
    scratch.sandbox.write_file("feed.jsonl", format_records(0..150, "text"));
    let spawn_worker =
        |name| scratch.build_command(&format!("sync feed.jsonl --name {name} --json")).spawn().unwrap();
    let workers = ["a", "b", "c", "d", "a", "b", "c", "d"].map(spawn_worker);
    let added_counts = workers.map(|worker| {
        RunResult::wait_for(worker).assert_exit_code(0).parse_json()["added"].as_u64().unwrap()
    });
    assert_eq!(added_counts.iter().sum::<u64>(), 600);
    assert_eq!(scratch.run_sql("SELECT count(*) FROM format"), ["1"]);
    assert_eq!(scratch.run_cli("verify --json").assert_exit_code(0).get_field_values("checked"), [150; 4]);
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn an_unrecognized_or_newer_schema_is_rejected_unmodified() {
    let (unrecognized, newer) = (ScratchDatabase::new(), ScratchDatabase::new());
    unrecognized.run_sql("CREATE SCHEMA truesync; CREATE TABLE sources AS SELECT 'theirs' AS name");
    newer.sync_records(format_record("a", "alpha")).assert_exit_code(0);
    newer.run_sql("UPDATE format SET version = version + 1");
    for (scratch, cause) in [(unrecognized, "not a truesync database"), (newer, "upgrade truesync")] {
        let dump_schema = || scratch.run_sql("SELECT schema_to_xml('truesync', true, false, '')");
        let before = dump_schema();
        scratch.sync_records(format_record("b", "beta")).assert_exit_code(2).assert_stderr_contains(cause);
        for command in ["status", "verify --repair", "remove feed --yes"] {
            scratch.run_cli(command).assert_exit_code(2).assert_stderr_contains(cause);
        }
        assert_eq!(dump_schema(), before);
    }
}

/// Spawns a full sync of `feed` from stdin and waits until the document `id` is committed. Stdin stays open.
fn spawn_stdin_sync(scratch: &ScratchDatabase, id: &str) -> Child {
    let mut child =
        scratch.build_command("sync - --name feed --mode full").stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(format_record(id, "text").as_bytes()).unwrap();
    wait_until(|| scratch.run_cli(&format!("show feed {id}")).exit_code == Some(0));
    child
}

fn finish_sync(mut sync: Child, last_id: &str) -> RunResult {
    sync.stdin
        .as_mut()
        .unwrap()
        .write_all((format_record(last_id, "text") + SNAPSHOT_COMPLETE_LINE).as_bytes())
        .unwrap();
    RunResult::wait_for(sync)
}

fn kill_lock_connection(scratch: &ScratchDatabase) {
    let killed = scratch.run_sql(
        "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_database d ON d.oid = database
         WHERE locktype = 'advisory' AND granted AND datname = current_database()",
    );
    assert_eq!(killed, ["t"]);
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn a_run_whose_lock_connection_is_killed_continues_if_the_lock_is_still_free() {
    let scratch = ScratchDatabase::new();
    let sync = spawn_stdin_sync(&scratch, "a");
    kill_lock_connection(&scratch);
    finish_sync(sync, "b").assert_exit_code(0);
    assert_eq!(scratch.list_ids(), ["a", "b"]);
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn a_killed_lock_connection_cannot_lead_to_two_writers() {
    for new_writer_finishes_first in [false, true] {
        let scratch = ScratchDatabase::new();
        let old_writer = spawn_stdin_sync(&scratch, "a");
        kill_lock_connection(&scratch);
        let new_writer = spawn_stdin_sync(&scratch, "b");
        if new_writer_finishes_first {
            finish_sync(new_writer, "c").assert_exit_code(0);
            finish_sync(old_writer, "late").assert_exit_code(1).assert_stderr_contains("another writer");
        } else {
            finish_sync(old_writer, "late")
                .assert_exit_code(1)
                .assert_stderr_contains("acquired the source's writer lock");
            finish_sync(new_writer, "c").assert_exit_code(0);
        }
        assert_eq!(scratch.list_ids(), ["b", "c"]);
        scratch.run_cli("verify").assert_exit_code(0);
    }
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn failures_span_many_pages() {
    let scratch = ScratchDatabase::new();
    scratch
        .sync_records((0..9000).map(|number| format!("{{\"id\":{number}}}\n")).collect::<String>() + "{")
        .assert_exit_code(3);
    assert_eq!(scratch.run_cli("failures").assert_exit_code(0).stdout.lines().count(), 9001);
}
