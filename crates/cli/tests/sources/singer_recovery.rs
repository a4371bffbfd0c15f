//! A tap that is interrupted: checkpoints, and logs that are freed as they are read.

use serde_json::{Value, json};
use truesync_testkit::{harness::RunResult, suite::SourceFixture};

use crate::singer::{Tap, build_record_message, build_state_message, sync_messages};

/// Prints `table` for a catalog without `LOG_BASED`. Otherwise prints `log`, which it frees first.
const LOG_TAP_SCRIPT: &str = r#"
if ! grep -q LOG_BASED "$2"; then cp "$2" given; cat schema table; exit; fi
echo '{"type":"SCHEMA","stream":"s","key_properties":["id"],"schema":{"properties":{"_sdc_lsn":{}}}}'
rows=$(cat log); : > log
. ./end
echo "$rows"
echo '{"type":"STATE","value":{"bookmarks":{"s":{"lsn":1}}}}'
"#;
const CRASH_SCRIPT: &str = "kill -KILL $PPID; exit";

fn build_row(id: u8) -> Value {
    build_record_message(json!({"id": id}))
}

fn take_given_state(fixture: &SourceFixture<Tap>) -> Option<Value> {
    let text = std::fs::read_to_string(fixture.sandbox.path("given")).ok()?;
    fixture.sandbox.delete_file("given");
    Some(serde_json::from_str(&text).unwrap())
}

fn sync_until_failure(fixture: &SourceFixture<Tap>, messages: &[Value]) {
    fixture.sandbox.write_file("end", "exit 1");
    sync_messages(fixture, messages).assert_exit_code(1);
    fixture.sandbox.write_file("end", "");
}

#[test]
fn a_first_load_resumes_from_the_last_state_that_another_has_followed() {
    let fixture = SourceFixture::<Tap>::new();
    let [first, second, third] = [1, 2, 3].map(build_state_message);
    sync_until_failure(
        &fixture,
        &[build_row(1), first.clone(), first.clone(), build_row(2), second.clone(), second.clone()],
    );
    sync_until_failure(&fixture, &[first.clone(), build_row(2), second.clone(), build_row(3), third.clone()]);
    assert_eq!(take_given_state(&fixture).as_ref(), Some(&first["value"]));
    sync_messages(&fixture, &[build_row(3), build_row(4), third.clone()])
        .assert_exit_code(0)
        .assert_report(json!({"mode": "full", "complete": true, "added": 1}));
    assert_eq!(take_given_state(&fixture).as_ref(), Some(&second["value"]));
    assert_eq!(fixture.sandbox.list_ids(), ["s:1", "s:2", "s:3", "s:4"]);
    sync_messages(&fixture, &[]).assert_exit_code(0).assert_report(json!({"mode": "incremental"}));
    assert_eq!(take_given_state(&fixture).as_ref(), Some(&third["value"]));
}

#[test]
fn a_resumed_snapshot_deletes_nothing_and_the_next_one_starts_without_state() {
    let fixture = SourceFixture::<Tap>::new();
    sync_messages(&fixture, &[1, 2, 3].map(build_row)).assert_exit_code(0);
    sync_until_failure(&fixture, &[build_row(1), build_state_message(1), build_state_message(2)]);
    sync_messages(&fixture, &[build_row(3)])
        .assert_exit_code(3)
        .assert_report(json!({"deleted": 0, "held": 1}));
    assert!(take_given_state(&fixture).is_some());
    sync_messages(&fixture, &[1, 3].map(build_row)).assert_exit_code(0).assert_report(json!({"deleted": 1}));
    assert_eq!(take_given_state(&fixture), None);
}

#[test]
fn a_state_that_recurs_does_not_stop_a_snapshot() {
    let fixture = SourceFixture::<Tap>::new();
    let messages = [[1, 2, 1, 2, 1].map(build_state_message).as_slice(), &[build_row(1)]].concat();
    sync_messages(&fixture, &messages).assert_exit_code(0).assert_report(json!({"added": 1}));
}

/// `arguments` follow `sh` in the config.
fn create_log_fixture(arguments: &str, extra_config: &str) -> SourceFixture<Tap> {
    let fixture = SourceFixture::<Tap>::new();
    let build_entry = |name, method| {
        let metadata = json!({"selected": true, "replication-method": method, "replication-key": "_sdc_lsn"});
        json!({"tap_stream_id": name, "metadata": [{"breadcrumb": [], "metadata": metadata}]})
    };
    let catalog = json!({"streams": [build_entry("s", "LOG_BASED"), build_entry("t", "INCREMENTAL")]});
    fixture.sandbox.write_file("catalog.json", catalog.to_string());
    fixture.sandbox.write_file("tap.sh", LOG_TAP_SCRIPT);
    fixture
        .sandbox
        .write_file("truesync.toml", format!("[sources.it]\nsinger = ['sh', {arguments}]\n{extra_config}"));
    write_rows(&fixture, "table", &[1, 2].map(build_row));
    write_rows(&fixture, "log", &[]);
    fixture
}

fn write_rows(fixture: &SourceFixture<Tap>, name: &str, rows: &[Value]) {
    fixture.sandbox.write_file(name, rows.iter().map(|row| format!("{row}\n")).collect::<String>());
}

fn sync_until_crash(fixture: &SourceFixture<Tap>) {
    fixture.sandbox.write_file("end", CRASH_SCRIPT);
    assert_eq!(RunResult::capture(&mut fixture.build_command("sync")).exit_code, None);
    fixture.sandbox.write_file("end", "");
}

#[test]
fn a_snapshot_reads_log_streams_as_tables_and_recovers_from_a_crash() {
    let fixture = create_log_fixture("'tap.sh', '--catalog', 'catalog.json'", "");
    write_rows(&fixture, "log", &[build_row(9)]);
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"mode": "full", "added": 2}));
    let catalog = take_given_state(&fixture).unwrap();
    let get_metadata = |index: usize| &catalog["streams"][index]["metadata"][0]["metadata"];
    assert_eq!(get_metadata(0), &json!({"selected": true, "replication-method": "FULL_TABLE"}));
    assert_eq!(get_metadata(1)["selected"], false);

    write_rows(&fixture, "log", &[build_row(3)]);
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"mode": "incremental", "added": 1}));
    write_rows(&fixture, "table", &[1, 3, 4].map(build_row));
    sync_until_crash(&fixture);
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"mode": "full", "added": 1, "deleted": 1}));
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"mode": "incremental"}));
}

#[test]
fn a_crash_while_a_log_is_read_is_recovered_in_incremental_mode() {
    let fixture = create_log_fixture("'tap.sh', '--catalog', 'catalog.json'", "mode = 'incremental'");
    write_rows(&fixture, "log", &[build_row(1)]);
    fixture.run_sync("").assert_exit_code(0);
    write_rows(&fixture, "log", &[build_row(2)]);
    sync_until_crash(&fixture);
    fixture.run_sync("").assert_exit_code(0);
    assert_eq!(fixture.sandbox.list_ids(), ["s:1", "s:2"]);
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"mode": "incremental"}));
}

#[test]
fn a_dry_run_does_not_consume_the_log() {
    let fixture = create_log_fixture("'tap.sh', '--catalog', 'catalog.json'", "mode = 'incremental'");
    fixture.run_sync("").assert_exit_code(0);
    write_rows(&fixture, "log", &[1, 2].map(build_row));
    fixture.run_sync("--dry-run").assert_exit_code(0).assert_stdout_contains("\"added\":2");
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"mode": "incremental", "added": 2}));
}

#[test]
fn without_a_catalog_an_interrupted_log_is_reported_until_a_snapshot_completes() {
    let fixture = create_log_fixture("'tap.sh', 'hidden', 'catalog.json'", "mode = 'incremental'");
    fixture.run_sync("").assert_exit_code(0);
    fixture.run_sync("").assert_exit_code(0);
    sync_until_failure(&fixture, &[]);
    for _ in 0..2 {
        fixture.run_sync("").assert_exit_code(3).assert_stderr_contains("changes may be missing");
    }
    fixture.sandbox.write_file("catalog.json", "{}");
    fixture.run_sync("--mode full").assert_exit_code(0).assert_report(json!({"added": 2}));
    fixture.run_sync("").assert_exit_code(0);
}
