//! Mass deletion requires approval.

use serde_json::json;

use crate::harness::{RunResult, Sandbox, format_records};

fn parse_approval_command(run: &RunResult) -> &str {
    run.stderr.lines().find_map(|line| line.split_once("really gone, run: ")).expect(&run.stderr).1
}

#[test]
fn deletes_are_held_only_above_ten_documents_and_25_percent() {
    for (count_before, count_after, held_count) in
        [(11, 1, 0), (12, 1, 11), (44, 33, 0), (43, 32, 11), (1, 0, 1)]
    {
        let sandbox = Sandbox::new();
        sandbox.sync_records(format_records(0..count_before, "text")).assert_exit_code(0);
        let run = sandbox
            .sync_records(format_records(count_before - count_after..count_before, "text"))
            .assert_exit_code(if held_count > 0 { 3 } else { 0 });
        run.assert_report(json!({"held": held_count, "deleted": count_before - count_after - held_count}));
        assert_eq!(sandbox.list_ids().len(), count_after + held_count);
    }
}

#[test]
fn allow_deletes_is_an_upper_bound_and_held_deletes_do_not_block_updates() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_records(0..20, "old")).assert_exit_code(0);
    sandbox
        .sync_records(format_records(0..5, "new"))
        .assert_exit_code(3)
        .assert_report(json!({"updated": 5, "held": 15}));
    sandbox.run_cli("status --json").assert_report(json!({"held": 15, "documents": 20}));
    sandbox.run_cli("sync feed.jsonl --dry-run").assert_exit_code(3).assert_stdout_contains("hold   d19\n");
    sandbox
        .run_cli("sync feed.jsonl --json --allow-deletes 14")
        .assert_exit_code(3)
        .assert_report(json!({"deleted": 0}));
    sandbox
        .run_cli("sync feed.jsonl --json --allow-deletes 15")
        .assert_exit_code(0)
        .assert_report(json!({"deleted": 15}));
    sandbox.run_cli("status --json").assert_report(json!({"held": 0, "documents": 5}));
}

#[test]
fn the_printed_approval_command_works_in_a_shell() {
    for (file, command_line) in [
        ("it's $new.jsonl", r#"truesync sync "it's \$new.jsonl""#),
        ("a.jsonl", "truesync sync a.jsonl --allow-deletes 1"),
        ("a.jsonl", "truesync sync --allow-deletes=1 a.jsonl --name 'my feed'"),
        ("-a.jsonl", "truesync sync -- -a.jsonl"),
        ("a.jsonl", "truesync sync a.jsonl --name=-old"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write_file(file, format_records(0..20, "text"));
        sandbox.run_shell(command_line).assert_exit_code(0);
        sandbox.write_file(file, format_records(0..1, "text"));
        sandbox
            .run_shell(parse_approval_command(&sandbox.run_shell(command_line).assert_exit_code(3)))
            .assert_exit_code(0);
        assert_eq!(sandbox.list_ids(), ["d0"], "{command_line}");
    }
}

#[test]
fn the_approval_command_of_a_dry_run_deletes_from_one_configured_source_only() {
    let sandbox = Sandbox::new();
    sandbox.write_file("truesync.toml", "sources.a.from = 'feed.jsonl'\nsources.b.from = 'feed.jsonl'");
    sandbox.write_file("feed.jsonl", format_records(0..20, "text"));
    sandbox.run_cli("sync").assert_exit_code(0);
    sandbox.write_file("feed.jsonl", "");
    sandbox
        .run_shell(parse_approval_command(&sandbox.run_cli("sync --dry-run").assert_exit_code(3)))
        .assert_exit_code(0);
    assert_eq!(sandbox.run_cli("status --json").get_field_values("documents"), [0, 20]);
}

#[test]
fn renamed_documents_do_not_trigger_the_deletion_guard() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_records(0..20, "text")).assert_exit_code(0);
    let moved = format_records(0..20, "text").replace(":\"d", ":\"moved/d");
    sandbox.sync_records(moved).assert_exit_code(0).assert_report(json!({"added": 20, "deleted": 20}));
}

#[test]
fn the_suggested_commands_work_for_a_name_that_starts_with_a_hyphen() {
    let sandbox = Sandbox::new();
    sandbox.write_file("truesync.toml", "sources.-old.from = 'feed.jsonl'");
    sandbox.write_file("feed.jsonl", format_records(0..20, "text"));
    sandbox.run_cli("sync").assert_exit_code(0);
    sandbox
        .write_file("feed.jsonl", (0..12).map(|number| format!("{{\"id\":{number}}}\n")).collect::<String>());
    let run =
        sandbox.run_cli("sync").assert_exit_code(3).assert_stderr_contains("see `truesync failures -- -old`");
    sandbox.run_cli("failures -- -old").assert_exit_code(0).assert_stdout_contains("-old: 11: ");
    sandbox.run_shell(parse_approval_command(&run)).assert_exit_code(3).assert_stdout_contains("20 deleted");
}

#[test]
fn a_truncated_export_is_held_but_one_with_a_gap_is_not() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_records(0..200, "text")).assert_exit_code(0);
    sandbox
        .sync_records(format_records(0..189, "text"))
        .assert_exit_code(3)
        .assert_stderr_contains("lacks exactly its last 11 records");
    sandbox.run_cli("status").assert_stdout_contains("last 11 records");
    sandbox
        .sync_records(format_records(0..100, "text") + &format_records(120..200, "text"))
        .assert_exit_code(0)
        .assert_report(json!({"deleted": 20}));
    sandbox
        .sync_records(format_records(0..100, "text") + &format_records(120..190, "text"))
        .assert_exit_code(0)
        .assert_report(json!({"deleted": 10}));
}

#[test]
fn steady_turnover_needs_no_approval_in_either_order() {
    for is_newest_first in [false, true] {
        let sandbox = Sandbox::new();
        for first_number in (0..300).step_by(20) {
            let mut lines: Vec<_> = (first_number..first_number + 100)
                .map(|number| format_records(number..number + 1, "text"))
                .collect();
            if is_newest_first {
                lines.reverse();
            }
            sandbox.sync_records(lines.concat()).assert_exit_code(0);
        }
        assert_eq!(sandbox.list_ids().len(), 100);
    }
}

#[test]
fn deletes_are_held_for_an_emptied_directory_but_not_a_removed_or_renamed_one() {
    let sandbox = Sandbox::new();
    for (directory, count) in [("kept", 100), ("mount", 11), ("gone", 11), ("old", 50)] {
        for number in 0..count {
            sandbox.write_file(&format!("docs/{directory}/{number}.md"), format!("{directory} {number}"));
        }
    }
    sandbox
        .run_shell("truesync sync docs && rm -r docs/gone && mkdir docs/new && mv docs/old/* docs/new")
        .assert_exit_code(0);
    sandbox
        .run_cli("sync docs --json")
        .assert_exit_code(0)
        .assert_report(json!({"added": 50, "deleted": 61}));
    sandbox.run_shell("rm docs/mount/*").assert_exit_code(0);
    sandbox
        .run_cli("sync docs --json")
        .assert_exit_code(3)
        .assert_stderr_contains("\"mount/\" had 11 documents")
        .assert_report(json!({"held": 11}));
    sandbox.write_file("docs/mount/.DS_Store", "");
    sandbox.run_cli("sync docs --json").assert_exit_code(3).assert_report(json!({"held": 11}));
}

#[test]
fn files_that_become_empty_are_held_until_approved() {
    let sandbox = Sandbox::new();
    for number in 0..30 {
        sandbox.write_file(&format!("docs/{number}.md"), "text");
    }
    sandbox.run_cli("sync docs").assert_exit_code(0);
    for number in 0..20 {
        sandbox.write_file(&format!("docs/{number}.md"), "");
    }
    sandbox.run_cli("sync docs").assert_exit_code(3);
    let run = sandbox.run_cli("sync docs --json").assert_exit_code(3).assert_report(json!({"held": 20}));
    assert_eq!(sandbox.list_bodies(), ["text"; 30]);
    sandbox.run_shell(parse_approval_command(&run)).assert_exit_code(0);
    assert_eq!(sandbox.list_bodies().iter().filter(|body| *body == "text").count(), 10);
}
