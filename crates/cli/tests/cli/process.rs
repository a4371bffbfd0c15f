//! Pipes, signals and terminals.

use std::io::{self, BufRead, BufReader, Write};

use crate::harness::{RunResult, SNAPSHOT_COMPLETE_LINE, Sandbox, format_record};

fn run_with_closed_stdout(sandbox: &Sandbox, arguments: &str) -> RunResult {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    RunResult::capture(sandbox.build_command(arguments).stdout(writer))
}

#[test]
fn every_command_exits_silently_on_a_broken_pipe() {
    let sandbox = Sandbox::new();
    sandbox.write_file("feed.jsonl", format_record("a", "alpha"));
    for command in [
        "sync feed.jsonl --dry-run",
        "sync feed.jsonl",
        "status",
        "search alpha",
        "search alpha --json",
        "principals user:ann",
        "ls",
        "show feed a",
        "changes feed",
        "verify",
        "completions bash",
        "--help",
    ] {
        assert_eq!(run_with_closed_stdout(&sandbox, command).assert_exit_code(0).stderr, "", "{command}");
    }
    assert_eq!(sandbox.list_ids(), ["a"]);
}

#[test]
fn a_broken_pipe_does_not_mask_the_exit_code() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_record("a", "alpha") + r#"{"id":"b"}"#).assert_exit_code(3);
    sandbox.run_sql("UPDATE documents SET body = 'forged'");
    for command in ["sync feed.jsonl", "verify", "verify --json", "status --max-age 1ns"] {
        run_with_closed_stdout(&sandbox, command).assert_exit_code(3);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_cannot_be_written_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_record("a", "alpha")).assert_exit_code(0);
    sandbox
        .run_shell("truesync changes feed > /dev/full")
        .assert_exit_code(1)
        .assert_stderr_contains("cannot write the output");
}

#[test]
fn sigint_keeps_committed_documents_and_deletes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_record("a", "alpha")).assert_exit_code(0);
    let mut sync = sandbox.spawn_stdin_sync("--mode full", &format_record("b", "beta"), "b");
    let _open_stdin = sync.stdin.take();
    sandbox.run_shell(&format!("kill -INT {}", sync.id())).assert_exit_code(0);
    RunResult::wait_for(sync).assert_exit_code(128 + libc::SIGINT).assert_stderr_contains("run again");
    assert_eq!(sandbox.list_ids(), ["a", "b"]);
    sandbox.run_cli("sync feed.jsonl").assert_exit_code(0);
    assert_eq!(sandbox.list_ids(), ["a"]);
}

#[test]
fn a_running_sync_blocks_only_writers_of_the_same_source() {
    let sandbox = Sandbox::new();
    let mut first = sandbox.spawn_stdin_sync("--mode full", &format_record("a", "alpha"), "a");
    for command in ["status", "ls", "changes feed", "failures", "verify", "sync - --name other"] {
        sandbox.run_cli(command).assert_exit_code(0);
    }
    sandbox.write_file("feed.jsonl", format_record("b", "beta"));
    let mut second = sandbox.build_command("sync feed.jsonl --name feed").spawn().unwrap();
    let mut message = String::new();
    BufReader::new(second.stderr.as_mut().unwrap()).read_line(&mut message).unwrap();
    assert!(message.contains("waiting"), "{message}");
    assert_eq!(sandbox.list_ids(), ["a"]);

    first.stdin.as_mut().unwrap().write_all(SNAPSHOT_COMPLETE_LINE.as_bytes()).unwrap();
    RunResult::wait_for(first).assert_exit_code(0);
    RunResult::wait_for(second).assert_exit_code(0);
    assert_eq!(sandbox.list_ids(), ["b"]);
}

#[test]
fn control_characters_are_stored_verbatim_but_printed_escaped() {
    let sandbox = Sandbox::new();
    let id = "a\x1b[2J\r\u{9b}\u{202e}";
    let invalid_record = serde_json::json!({"id": format!("b{id}"), id: 1});
    sandbox.write_file("feed.jsonl", format!("{}{invalid_record}", format_record(id, id)));
    for arguments in [
        &["sync", "feed.jsonl", "--dry-run"][..],
        &["sync", "feed.jsonl"],
        &["ls"],
        &["failures"],
        &["show", "feed", id],
    ] {
        let run = RunResult::capture(sandbox.build_command("").args(arguments));
        let output = run.stdout + &run.stderr;
        assert!(output.contains(r"a\u{1b}[2J"), "{output:?}");
        assert!(!output.contains(['\x1b', '\r', '\u{9b}', '\u{202e}']), "{output:?}");
    }
    assert_eq!(sandbox.list_ids(), [id]);
}
