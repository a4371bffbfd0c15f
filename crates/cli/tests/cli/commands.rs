//! Each command's output and exit codes.

use serde_json::json;

use crate::harness::{DATABASE, Sandbox, format_record, format_records};

fn create_synced_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_record("a", "alpha") + &format_record("b", "beta")).assert_exit_code(0);
    sandbox
}

#[test]
fn sync_prints_one_summary_line_and_no_progress_without_a_terminal() {
    let sandbox = Sandbox::new();
    sandbox.write_file("docs/a.md", "alpha");
    let run = sandbox.run_cli("sync docs").assert_exit_code(0);
    assert_eq!((&*run.stdout, &*run.stderr), ("docs: 1 added, 0 updated, 0 unchanged, 0 deleted\n", ""));

    let mut report = sandbox.run_cli("sync docs/ --json").assert_exit_code(0).parse_json();
    assert!(report["generation"].take().is_u64());
    let expected = json!({
        "source": "docs", "mode": "full", "generation": null, "complete": true, "added": 0, "updated": 0,
        "unchanged": 1, "deleted": 0, "held": 0, "failed": 0, "skipped": 0,
    });
    assert_eq!(report, expected);
}

#[test]
fn a_usage_error_exits_with_2_reports_the_cause_and_creates_no_database() {
    let sandbox = Sandbox::new();
    sandbox.write_file("docs/a.md", "alpha");
    sandbox.write_file("feed.jsonl", format_record("a", "alpha"));
    for (arguments, cause) in [
        ("", "Usage"),
        ("frobnicate", "frobnicate"),
        ("sync", "nothing to sync"),
        ("sync missing", "cannot read missing"),
        ("sync missing.jsonl", "cannot read missing.jsonl"),
        ("sync /dev/null", "neither a directory"),
        ("sync -", "--name"),
        ("sync docs --name=", "--name"),
        ("sync docs --mode sideways", "sideways"),
        ("sync docs --allow-deletes many", "many"),
        ("sync docs --encoding klingon", "klingon"),
        ("sync docs --include [a", "correct the pattern"),
        ("sync docs --id-field key", "means nothing to a directory source"),
        ("sync feed.jsonl --exclude *.md", "means nothing to a record file source"),
        ("sync docs --config missing.toml", "missing.toml"),
        ("sync docs --db missing/a.db", "cannot open"),
        ("status --max-age soon", "soon"),
        ("status", "run `truesync sync` first"),
        ("remove docs --yes", "run `truesync sync` first"),
    ] {
        assert_eq!(sandbox.run_cli(arguments).assert_exit_code(2).assert_stderr_contains(cause).stdout, "");
        assert!(!sandbox.path(DATABASE).exists(), "{arguments}");
    }
}

#[test]
fn help_version_and_completions_go_to_stdout() {
    let sandbox = Sandbox::new();
    sandbox.run_cli("--help").assert_exit_code(0).assert_stdout_contains("Exit codes");
    sandbox.run_cli("--version").assert_exit_code(0).assert_stdout_contains(env!("CARGO_PKG_VERSION"));
    for shell in ["bash", "zsh", "fish"] {
        sandbox
            .run_cli(&format!("completions {shell}"))
            .assert_exit_code(0)
            .assert_stdout_contains("allow-deletes");
    }
}

#[test]
fn every_command_rejects_an_unknown_source() {
    let sandbox = create_synced_sandbox();
    for command in ["status x", "ls x", "show x a", "failures x", "changes x", "verify x", "remove x --yes"] {
        sandbox.run_cli(command).assert_exit_code(2).assert_stderr_contains("no source named \"x\"");
    }
}

#[test]
fn a_dry_run_lists_the_ids_and_writes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write_file("feed.jsonl", format_record("a", "alpha") + &format_record("b", "beta"));
    sandbox
        .run_cli("sync feed.jsonl --dry-run")
        .assert_exit_code(0)
        .assert_stdout_contains("add    a\n")
        .assert_stdout_contains("nothing was written");
    assert!(!sandbox.path(DATABASE).exists());

    sandbox.run_cli("sync feed.jsonl").assert_exit_code(0);
    let before = sandbox.run_cli("status --json").stdout;
    sandbox.write_file("feed.jsonl", format_record("a", "changed") + &format_record("c", "gamma"));
    sandbox
        .run_cli("sync feed.jsonl --dry-run")
        .assert_stdout_contains("update a\n")
        .assert_stdout_contains("add    c\n")
        .assert_stdout_contains("delete b\n");
    sandbox
        .run_cli("sync feed.jsonl --dry-run --json")
        .assert_exit_code(0)
        .assert_stdout_contains(r#""would":"delete""#);
    assert_eq!(sandbox.list_bodies(), ["alpha", "beta"]);
    assert_eq!(sandbox.run_cli("status --json").stdout, before);
}

#[test]
fn status_counts_documents_and_failures() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_record("a", "alpha") + r#"{"id":"b"}"#).assert_exit_code(3);
    let expected = json!({"source": "feed", "documents": 1, "failures": 1, "held": 0, "backlog": 0});
    sandbox.run_cli("status feed --json").assert_exit_code(0).assert_report(expected);
    sandbox
        .run_cli("status")
        .assert_exit_code(0)
        .assert_stdout_contains("LAST SUCCESS")
        .assert_stdout_contains("\nfeed ");
}

#[test]
fn max_age_fails_a_source_that_is_stale_or_never_succeeded() {
    let sandbox = create_synced_sandbox();
    sandbox.run_cli("status --max-age 1h").assert_exit_code(0);
    sandbox.run_cli("status --max-age 1ns").assert_exit_code(3).assert_stderr_contains("feed: last success");
    sandbox.run_with_stdin("sync - --name cut --mode full", format_record("a", "alpha")).assert_exit_code(1);
    sandbox
        .run_cli("status --max-age 1h")
        .assert_exit_code(3)
        .assert_stderr_contains("cut: last success never")
        .assert_stdout_contains("the last run failed");
    sandbox.run_cli("status feed --max-age 1h").assert_exit_code(0);
}

#[test]
fn ls_prints_the_source_only_when_listing_all_sources() {
    let sandbox = create_synced_sandbox();
    sandbox.run_with_stdin("sync - --name other", format_record("z", "zeta")).assert_exit_code(0);
    assert_eq!(sandbox.run_cli("ls").assert_exit_code(0).stdout, "feed\ta\nfeed\tb\nother\tz\n");
    assert_eq!(sandbox.run_cli("ls feed").assert_exit_code(0).stdout, "a\nb\n");
    assert_eq!(
        sandbox.run_cli("ls --json").assert_exit_code(0).get_field_values("source_id"),
        ["feed", "feed", "other"]
    );
}

#[test]
fn show_prints_a_document_its_deletion_or_its_failure() {
    let sandbox = create_synced_sandbox();
    sandbox.sync_records(format_record("a", "one\ntwo") + r#"{"id":"c"}"#).assert_exit_code(3);
    sandbox.run_cli("show feed a").assert_exit_code(0).assert_stdout_contains("\n\none\ntwo\n");
    sandbox
        .run_cli("show feed b")
        .assert_exit_code(0)
        .assert_stdout_contains("b was deleted at")
        .assert_stdout_contains("absent_from_complete_snapshot");
    assert_eq!(sandbox.get_document("feed", "b")["op"], "delete");
    sandbox.run_cli("show feed c").assert_exit_code(2).assert_stderr_contains("it has no body");
    sandbox.run_cli("show feed d").assert_exit_code(2).assert_stderr_contains("has no document or deletion");
}

#[test]
fn failures_lists_every_failure_until_it_is_fixed() {
    let sandbox = Sandbox::new();
    sandbox
        .sync_records(format_records(0..15, "text").replace("body", "prose"))
        .assert_exit_code(3)
        .assert_stderr_contains("`truesync failures feed`");
    sandbox.run_cli("failures").assert_exit_code(0).assert_stdout_contains("feed: d14: it has no body");
    assert_eq!(
        sandbox.run_cli("failures feed --json").assert_exit_code(0).get_field_values("subject").len(),
        15
    );
    sandbox.sync_records(format_records(0..15, "text")).assert_exit_code(0);
    assert_eq!(sandbox.run_cli("failures").assert_exit_code(0).stdout, "");
}

#[test]
fn changes_prints_only_changes_after_the_given_generation() {
    let sandbox = Sandbox::new();
    let first = sandbox.sync_records(format_records(0..3, "old")).assert_exit_code(0).parse_json();
    let second = sandbox
        .sync_records(format_records(0..1, "old") + &format_records(1..2, "new"))
        .assert_exit_code(0)
        .parse_json();
    let list_changes_since = |report: &serde_json::Value| {
        sandbox.run_cli(&format!("changes feed --since {}", report["generation"]))
    };

    let run = list_changes_since(&first)
        .assert_exit_code(0)
        .assert_stdout_contains(r#""body":"new 1""#)
        .assert_stdout_contains("absent_from_complete_snapshot");
    let mut ids = run.get_field_values("external_id");
    ids.sort_by_key(ToString::to_string);
    assert_eq!(ids, ["d1", "d2"]);
    assert_eq!(list_changes_since(&second).assert_exit_code(0).stdout, "");
    assert_eq!(sandbox.run_cli("changes feed").assert_exit_code(0).get_field_values("op").len(), 3);
    sandbox
        .run_cli(&format!("changes feed --since {}", u64::MAX))
        .assert_exit_code(2)
        .assert_stderr_contains("has no position");
}

#[test]
fn verify_detects_tampering_and_a_sync_after_repair_reverts_it() {
    let sandbox = create_synced_sandbox();
    sandbox.run_cli("verify").assert_exit_code(0).assert_stdout_contains("2 documents checked, 0 damaged");
    sandbox.run_sql("UPDATE documents SET body = 'forged' WHERE external_id = 'a'");
    sandbox.run_sql("DELETE FROM documents WHERE external_id = 'b'");
    sandbox
        .run_cli("verify feed")
        .assert_exit_code(3)
        .assert_stdout_contains("feed: a: ")
        .assert_stdout_contains("feed: b: ")
        .assert_stderr_contains("--repair");
    sandbox.run_cli("verify --repair").assert_exit_code(0);
    sandbox.run_cli("sync feed.jsonl").assert_exit_code(0);
    assert_eq!(sandbox.list_bodies(), ["alpha", "beta"]);
    sandbox.run_cli("verify --json").assert_exit_code(0).assert_report(json!({"checked": 2, "damaged": []}));
}

#[test]
fn remove_requires_confirmation_and_deletes_only_one_source() {
    let sandbox = create_synced_sandbox();
    sandbox.run_with_stdin("sync - --name other", format_record("z", "zeta")).assert_exit_code(0);
    sandbox.run_cli("remove feed").assert_exit_code(2).assert_stderr_contains("--yes");
    sandbox
        .run_with_stdin("remove feed", "n\n")
        .assert_exit_code(2)
        .assert_stderr_contains("Remove feed and its 2 documents?");
    assert_eq!(sandbox.list_ids(), ["a", "b", "z"]);
    sandbox.run_with_stdin("remove feed", "y\n").assert_exit_code(0);
    assert_eq!(sandbox.list_ids(), ["z"]);
}

#[test]
fn the_generation_keeps_increasing_after_a_remove() {
    let sandbox = create_synced_sandbox();
    let before = sandbox.run_cli("status --json").parse_json()["generation"].as_u64().unwrap();
    sandbox
        .run_cli("remove feed --yes --json")
        .assert_exit_code(0)
        .assert_report(json!({"source": "feed", "removed": 2}));
    assert!(
        sandbox.run_cli("sync feed.jsonl --json").assert_exit_code(0).parse_json()["generation"]
            .as_u64()
            .unwrap()
            > before
    );
}

#[test]
fn a_stored_reason_names_the_setting_and_text_output_adds_its_flag() {
    let sandbox = Sandbox::new();
    let expected = "`body_field` (--body-field)";
    sandbox.sync_records(r#"{"id":"a"}"#).assert_exit_code(3).assert_stderr_contains(expected);
    sandbox.run_cli("failures").assert_stdout_contains(expected);
    sandbox.run_cli("show feed a").assert_stderr_contains(expected);
    assert!(sandbox.run_sql("SELECT reason FROM failures")[0].ends_with("with `body_field`"));
}
