//! Change feed positions, and the feed entries that `remove` writes.

use serde_json::json;

use crate::{
    harness::{DATABASE, RunResult, Sandbox, format_record, format_records},
    postgres::scratch::ScratchDatabase,
};

fn get_last_position(run: RunResult) -> String {
    run.assert_exit_code(0).get_field_values("position").pop().unwrap().as_str().unwrap().to_owned()
}

fn check_remove_and_purge(sync_records: impl Fn(String) -> RunResult, run_cli: impl Fn(&str) -> RunResult) {
    sync_records(format_records(0..3, "text")).assert_exit_code(0);
    let position = get_last_position(run_cli("changes feed"));
    let read_feed = || run_cli(&format!("changes feed --since {position}"));
    run_cli("remove feed --yes").assert_exit_code(0);
    assert_eq!(read_feed().assert_exit_code(0).get_field_values("reason"), ["source_removed"; 3]);
    assert_eq!(run_cli("status --json").assert_exit_code(0).stdout, "");

    sync_records(format_records(2..4, "text")).assert_exit_code(0);
    assert_eq!(read_feed().get_field_values("op"), ["delete", "delete", "upsert", "upsert"]);
    run_cli("remove feed --yes").assert_exit_code(0);
    run_cli("remove feed --yes --purge --json").assert_exit_code(0).assert_report(json!({"removed": 0}));
    assert_eq!(run_cli("changes feed").assert_exit_code(0).stdout, "");
    sync_records(format_records(0..1, "text")).assert_exit_code(0);
    read_feed().assert_exit_code(2).assert_stderr_contains("read the feed from 0");
    run_cli("remove never --yes --purge").assert_exit_code(2);
}

#[test]
fn remove_leaves_deletions_and_purge_invalidates_positions() {
    let sandbox = Sandbox::new();
    check_remove_and_purge(|lines| sandbox.sync_records(lines), |arguments| sandbox.run_cli(arguments));
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn remove_leaves_deletions_and_purge_invalidates_positions_on_postgresql() {
    let scratch = ScratchDatabase::new();
    check_remove_and_purge(|lines| scratch.sync_records(lines), |arguments| scratch.run_cli(arguments));
}

#[test]
fn a_consumer_can_resume_after_any_line_without_missing_changes() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_records(0..4, "old")).assert_exit_code(0);
    sandbox.sync_records(format_records(1..2, "old") + &format_records(2..6, "new")).assert_exit_code(0);
    let all_changes = sandbox.run_cli("changes feed").assert_exit_code(0);
    let ids = all_changes.get_field_values("external_id");
    for (index, position) in all_changes.get_field_values("position").iter().enumerate() {
        let resumed = sandbox
            .run_cli(&format!("changes feed --since {}", position.as_str().unwrap()))
            .assert_exit_code(0);
        assert!(resumed.get_field_values("external_id").ends_with(&ids[index + 1..]), "after line {index}");
    }
    assert_eq!(
        sandbox.run_cli(&format!("changes feed --since {}", get_last_position(all_changes))).stdout,
        ""
    );
}

#[test]
fn a_restored_backup_rejects_a_later_position_even_after_passing_its_generation() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_record("a", "1")).assert_exit_code(0);
    let backup_position = get_last_position(sandbox.run_cli("changes feed"));
    sandbox.run_shell(&format!("cp {DATABASE} backup.db")).assert_exit_code(0);
    sandbox.sync_records(format_record("a", "1") + &format_record("lost", "1")).assert_exit_code(0);
    let lost_position = get_last_position(sandbox.run_cli("changes feed"));
    sandbox.run_shell(&format!("cp backup.db {DATABASE}")).assert_exit_code(0);
    for body in ["2", "3", "4"] {
        sandbox
            .run_cli(&format!("changes feed --since {lost_position}"))
            .assert_exit_code(2)
            .assert_stderr_contains("restored backup");
        sandbox.sync_records(format_record("a", body)).assert_exit_code(0);
    }
    assert_eq!(
        sandbox
            .run_cli(&format!("changes feed --since {backup_position}"))
            .assert_exit_code(0)
            .get_field_values("body"),
        ["4"]
    );
    sandbox
        .run_cli("changes feed --since yesterday")
        .assert_exit_code(2)
        .assert_stderr_contains("not a feed position");
}
