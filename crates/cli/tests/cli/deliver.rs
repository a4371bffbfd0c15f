//! The commands that deliver to targets and report on them.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Sandbox, format_record, format_records};

/// Logs each line. It rejects the document `bad`, and fails with a secret while the file `down` exists.
const SCRIPT: &str = r#"
if [ -e down ]; then echo "password hunter2" >&2; exit 7; fi
tee -a received.jsonl | grep '"external_id":"bad"' | sed 's/.*"op":"upsert",\("id":"[^"]*"\).*/{\1,"error":"too <long>"}/'
"#;
pub const CONFIG: &str = "sources.feed = { from = 'feed.jsonl', acl = 'public', watch = true }\n\
                          targets.index.command = ['sh', 'target.sh']\n";

pub fn create_sandbox(records: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, content) in [("target.sh", SCRIPT), ("truesync.toml", CONFIG), ("feed.jsonl", records)] {
        sandbox.write_file(name, content);
    }
    sandbox
}

/// Returns the `op` of each line that the target has received.
pub fn list_operations(sandbox: &Sandbox) -> Vec<String> {
    let text = fs::read_to_string(sandbox.path("received.jsonl")).unwrap_or_default();
    let lines = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.map(|line| line["op"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn sync_deliver_and_remove_update_a_target() {
    let sandbox = create_sandbox(&format_records(0..2, "text"));
    sandbox.run_cli("sync --dry-run").assert_exit_code(0);
    sandbox.run_cli("sync").assert_exit_code(0).assert_stdout_contains("target index: 2 upserted, 0 deleted");
    sandbox.write_file("other.toml", "");
    sandbox.write_file("feed.jsonl", format_records(0..1, "text"));
    sandbox.run_cli("sync feed.jsonl --config other.toml").assert_exit_code(0);
    sandbox.run_cli("status index --json").assert_report(json!({"entries": 2, "pending": 1, "failures": 0}));
    sandbox.run_cli("verify index").assert_exit_code(3).assert_stdout_contains("feed: d1: chunk 0 is extra");
    sandbox
        .run_cli("deliver --dry-run --json")
        .assert_exit_code(0)
        .assert_report(json!({"upserted": 0, "deleted": 1}));
    assert_eq!(list_operations(&sandbox), ["upsert", "upsert"]);

    sandbox
        .run_cli("deliver --json")
        .assert_exit_code(0)
        .assert_report(json!({"target": "index", "deleted": 1}));
    sandbox
        .run_cli("status --max-age 1h")
        .assert_exit_code(0)
        .assert_stdout_contains("TARGET  ENTRIES  PENDING  LAG");
    sandbox.run_cli("verify --repair").assert_exit_code(0).assert_stdout_contains("it cannot be listed");
    sandbox.run_cli("verify index --repair").assert_exit_code(0).assert_stdout_contains("1 upserted");
    sandbox.run_cli("remove feed --yes").assert_exit_code(0).assert_stdout_contains("0 upserted, 1 deleted");
    assert_eq!(list_operations(&sandbox), ["upsert", "upsert", "delete", "upsert", "delete"]);
}

#[test]
fn a_target_that_is_not_in_the_config_is_named_until_it_is_forgotten() {
    let sandbox = create_sandbox(&format_records(0..1, "text"));
    sandbox.run_cli("sync").assert_exit_code(0);
    sandbox.delete_file("truesync.toml");
    sandbox
        .run_cli("remove feed --yes")
        .assert_exit_code(0)
        .assert_stderr_contains("target index: it is not in the config");
    sandbox.run_cli("deliver").assert_exit_code(2).assert_stderr_contains("add [targets.NAME]");
    sandbox.run_cli("deliver index --forget").assert_exit_code(0);
    sandbox.run_cli("deliver index --forget").assert_exit_code(2).assert_stderr_contains("no target named");
}

#[test]
fn failures_and_outages_need_attention_and_store_no_stderr() {
    let sandbox = create_sandbox(&(format_record("bad", "text") + &format_record("good", "text")));
    let failure_line = "target index: feed: bad: chunk 0: too <long>";
    sandbox.run_cli("sync").assert_exit_code(3).assert_stderr_contains(failure_line);
    sandbox.run_cli("failures").assert_stdout_contains(failure_line);
    sandbox.run_cli("failures index --json").assert_report(json!({"target": "index", "external_id": "bad"}));
    sandbox.run_cli("status --max-age 1h").assert_exit_code(3).assert_stderr_contains("target index");

    sandbox.write_file("down", "");
    sandbox.run_cli("remove feed --yes").assert_exit_code(3).assert_stderr_contains("sh exited with code 7");
    sandbox.run_cli("status").assert_stdout_contains("the last delivery failed: sh exited with code 7");
    assert!(!sandbox.has_stored_bytes("hunter2"));
    sandbox.delete_file("down");
    sandbox.run_cli("deliver --json").assert_exit_code(0).assert_report(json!({"deleted": 2, "failed": 0}));
}

#[test]
fn an_invalid_target_is_a_usage_error_that_quotes_no_url() {
    let sandbox = create_sandbox(&format_records(0..1, "text"));
    for (settings, expected_message) in [
        ("", "exactly one of `to` and `command`"),
        ("to = 'http://127.0.0.1:1/docs'", "must start with chroma+"),
        ("to = 'qdrant+http://127.0.0.1:1'", "must end with the name"),
        ("to = 'opensearch+http://127.0.0.1:1/docs,*'", "must end with the name"),
        ("to = 'opensearch+http://127.0.0.1:1/Docs'", "must be lowercase"),
        ("to = 'chroma+ftp://127.0.0.1:1/docs'", "must start with http://"),
        ("to = 'chroma+http://ann:hunter2@127.0.0.1:1/docs'", "must have no user, password or query"),
        ("to = 'chroma+http://127.0.0.1:1/docs'\nvectors = false", "`vectors = false` does not apply"),
        ("to = 'chroma+http://127.0.0.1:1/docs'\nusername = 'ann'", "both `username` and `password_env`"),
        ("to = 'qdrant+http://127.0.0.1:1/docs'\napi_key_env = 'UNSET_KEY'", "UNSET_KEY is unset"),
        ("command = ['true']\n[targets.other]\ncommand = ['true']", "are the same index"),
        ("command = ['true']\nsource = ['feed']", "unknown field `source`"),
    ] {
        sandbox.write_file("truesync.toml", format!("[targets.index]\n{settings}"));
        let result =
            sandbox.run_cli("sync feed.jsonl").assert_exit_code(2).assert_stderr_contains(expected_message);
        assert!(!result.stderr.contains("hunter2") && !sandbox.path("mirror.db").exists(), "{result:?}");
    }
}
