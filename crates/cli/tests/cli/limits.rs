//! A document that exceeds a limit fails without affecting other documents.

use std::{fs::File, io::Write};

use serde_json::json;
use truesync::{
    planner::MAX_NESTING,
    sources::limits::{MAX_DOCUMENT_BYTES, MAX_ID_BYTES, MAX_LINE_BYTES},
};

use crate::harness::{Sandbox, format_record};

#[test]
fn an_id_over_the_limit_fails_only_its_record() {
    let sandbox = Sandbox::new();
    let max_length_id = "x".repeat(MAX_ID_BYTES);
    let run = sandbox
        .sync_records(
            format_record(&format!("{max_length_id}x"), "over") + &format_record(&max_length_id, "at"),
        )
        .assert_exit_code(3);
    run.assert_stderr_contains(&MAX_ID_BYTES.to_string()).assert_report(json!({"failed": 1}));
    assert_eq!(sandbox.list_ids(), [max_length_id]);
}

#[test]
fn nesting_over_the_limit_fails_only_its_record() {
    let sandbox = Sandbox::new();
    let format_nested_record = |id, depth| {
        format!("{{\"id\":\"{id}\",\"body\":\"text\",\"x\":{}{}}}\n", "[".repeat(depth), "]".repeat(depth))
    };
    let lines = [
        format_nested_record("over", MAX_NESTING + 1),
        format_nested_record("far", 100_000),
        format_nested_record("within", MAX_NESTING - 1),
    ];
    let run = sandbox
        .sync_records(lines.concat())
        .assert_exit_code(3)
        .assert_stderr_contains(&MAX_NESTING.to_string());
    run.assert_report(json!({"failed": 2, "complete": true}));
    assert_eq!(sandbox.list_ids(), ["within"]);
}

/// PostgreSQL would reject the whole commit for a `jsonb` value with too many elements.
#[test]
fn too_many_json_values_fail_only_their_record() {
    let sandbox = Sandbox::new();
    let values = "1,".repeat(4_000_000);
    let lines = format!(
        "{{\"id\":\"list\",\"body\":\"text\",\"x\":[{values}1]}}\n{{\"id\":\"string\",\"body\":\"text\",\"x\":\"\\\"{values}\"}}\n"
    );
    let run = sandbox.sync_records(lines).assert_exit_code(3).assert_stderr_contains("4000000 JSON values");
    run.assert_report(json!({"failed": 1, "complete": true}));
    assert_eq!(sandbox.list_ids(), ["string"]);
}

#[test]
fn a_file_that_exceeds_the_limit_keeps_its_last_version() {
    let sandbox = Sandbox::new();
    sandbox.write_file("docs/a.md", "small");
    sandbox.run_cli("sync docs").assert_exit_code(0);
    let file = File::options().write(true).open(sandbox.path("docs/a.md")).unwrap();
    file.set_len(MAX_DOCUMENT_BYTES as u64 + 1).unwrap();
    sandbox.write_file("docs/b.md", "new");
    sandbox
        .run_cli("sync docs")
        .assert_exit_code(3)
        .assert_stderr_contains("a.md: it is 65 MiB, past the limit");
    assert_eq!(sandbox.list_bodies(), ["small", "new"]);
}

#[test]
fn a_record_over_the_document_or_line_limit_keeps_its_last_version() {
    for (size, reason) in
        [(MAX_DOCUMENT_BYTES, "a: it is 65 MiB"), (MAX_LINE_BYTES, "a: its line exceeds the limit")]
    {
        let sandbox = Sandbox::new();
        sandbox
            .sync_records(format_record("a", "small") + &format_record("gone", "text"))
            .assert_exit_code(0);
        let mut file = File::create(sandbox.path("feed.jsonl")).unwrap();
        // The id comes last, so the parser has to scan beyond the limit to find it.
        write!(file, "{{\"body\":\"{}\",\"id\":\"a\"}}\n{}", "x".repeat(size + 1), format_record("b", "new"))
            .unwrap();
        let run =
            sandbox.run_cli("sync feed.jsonl --json").assert_exit_code(3).assert_stderr_contains(reason);
        run.assert_report(json!({"failed": 1, "deleted": 1}));
        assert_eq!(sandbox.list_bodies(), ["small", "new"]);
    }
}
