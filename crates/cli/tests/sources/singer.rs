use std::io::Write;

use serde_json::{Value, json};

use truesync_testkit::{
    harness::{RunResult, Sandbox},
    suite::{Provider, SECRET, SourceFixture},
};

const TAP_SCRIPT: &str = r#"test -z "$2" || cp "$2" given; cat schema rows/*; . ./end"#;

pub struct Tap;

impl Provider for Tap {
    fn new(sandbox: &Sandbox) -> Self {
        sandbox.write_file("tap.sh", TAP_SCRIPT);
        sandbox.write_file(
            "schema",
            format!("{}\n", json!({"type": "SCHEMA", "stream": "s", "key_properties": ["id"], "schema": {}})),
        );
        sandbox.write_file("end", "");
        Self
    }

    fn format_config(&self) -> String {
        "singer = ['sh', 'tap.sh']".to_owned()
    }

    fn set_document(&self, sandbox: &Sandbox, name: &str, body: Option<&str>) {
        sandbox.write_file(
            &format!("rows/{name}"),
            body.map_or_default(|body| {
                format!("{}\n", build_record_message(json!({"id": name, "body": body})))
            }),
        );
    }

    fn to_external_id(name: &str) -> String {
        format!("s:{name}")
    }

    fn set_truncated_listing(&self, sandbox: &Sandbox, is_truncated: bool) {
        sandbox.write_file("end", if is_truncated { "exit 1" } else { "" });
    }

    fn set_access_denied(&self, sandbox: &Sandbox, is_denied: bool) {
        sandbox.write_file("tap.sh", if is_denied { "echo $SECRET >&2; exit 1" } else { TAP_SCRIPT });
    }
}

truesync_testkit::source_suite!(Tap: provenance);

pub fn build_record_message(record: Value) -> Value {
    json!({"type": "record", "stream": "s", "record": record})
}

pub fn build_state_message(bookmark: u8) -> Value {
    json!({"type": "STATE", "value": {"bookmarks": {"s": {"replication_key_value": bookmark}}}})
}

fn build_version_message(number: u8) -> Value {
    json!({"type": "ACTIVATE_VERSION", "stream": "s", "version": number})
}

pub fn sync_messages(fixture: &SourceFixture<Tap>, messages: &[Value]) -> RunResult {
    fixture
        .sandbox
        .write_file("rows/all", messages.iter().map(|message| format!("{message}\n")).collect::<String>());
    fixture.run_sync("")
}

#[test]
fn state_is_the_cursor_and_only_a_tombstone_deletes_in_a_poll() {
    let fixture = SourceFixture::<Tap>::new();
    sync_messages(
        &fixture,
        &[
            build_record_message(json!({"id": 1, "n": 1, "_sdc_deleted_at": null})),
            build_record_message(json!({"id": 2, "n": 1, "_sdc_lsn": 1})),
            build_state_message(1),
        ],
    )
    .assert_exit_code(0);
    let messages = [
        build_record_message(json!({"id": 1, "n": 2})),
        build_record_message(json!({"id": 1, "_sdc_deleted_at": "2026-01-01"})),
        json!({"type": "METRIC"}),
    ];
    sync_messages(&fixture, &messages)
        .assert_exit_code(0)
        .assert_report(json!({"mode": "incremental", "deleted": 1}));
    assert_eq!(
        std::fs::read_to_string(fixture.sandbox.path("given")).unwrap(),
        build_state_message(1)["value"].to_string()
    );
    sync_messages(&fixture, &[build_record_message(json!({"id": 2, "n": 1, "_sdc_lsn": 9}))])
        .assert_report(json!({"unchanged": 1}));
    assert_eq!(
        (fixture.sandbox.list_ids(), fixture.sandbox.list_bodies()),
        (vec!["s:2".to_owned()], vec!["id: 2\nn: 1".to_owned()])
    );
}

#[test]
fn a_new_version_reconciles_at_a_clean_exit_and_not_on_receipt() {
    let fixture = SourceFixture::<Tap>::new();
    sync_messages(
        &fixture,
        &[
            build_version_message(1),
            build_record_message(json!({"id": 1})),
            build_record_message(json!({"id": 2})),
            build_state_message(1),
        ],
    )
    .assert_exit_code(0);
    sync_messages(&fixture, &[build_version_message(1), build_state_message(2)])
        .assert_exit_code(0)
        .assert_report(json!({"mode": "incremental", "deleted": 0}));
    let reload_messages =
        [build_version_message(2), build_record_message(json!({"id": 1})), build_state_message(3)];
    fixture.provider.set_truncated_listing(&fixture.sandbox, true);
    sync_messages(&fixture, &reload_messages).assert_exit_code(1).assert_report(json!({"deleted": 0}));
    fixture.provider.set_truncated_listing(&fixture.sandbox, false);
    sync_messages(&fixture, &reload_messages)
        .assert_exit_code(0)
        .assert_report(json!({"mode": "full", "deleted": 1}));
}

#[test]
fn a_state_that_only_resumes_a_full_load_is_not_passed_to_the_tap() {
    let fixture = SourceFixture::<Tap>::new();
    let messages = [
        build_record_message(json!({"id": 1})),
        json!({"type": "STATE", "value": {"bookmarks": {"s": {"xmin": 7, "version": 1}}}}),
    ];
    sync_messages(&fixture, &messages).assert_exit_code(0);
    sync_messages(&fixture, &messages).assert_report(json!({"mode": "full"}));
}

#[test]
fn a_batch_is_read_or_fails_the_run() {
    let fixture = SourceFixture::<Tap>::new();
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(b"{\"id\":1}\n{\"id\":2}").unwrap();
    fixture.sandbox.write_file("a batch.gz", encoder.finish().unwrap());
    let file_url = format!("file://{}a%20batch.gz", fixture.sandbox.path("").display());
    let build_batch_message = |format| json!({"type": "BATCH", "stream": "s", "encoding": {"format": format}, "manifest": [file_url]});
    sync_messages(&fixture, &[build_batch_message("jsonl")])
        .assert_exit_code(0)
        .assert_report(json!({"added": 2}));
    sync_messages(&fixture, &[build_batch_message("parquet")])
        .assert_exit_code(1)
        .assert_report(json!({"deleted": 0}));
}

#[test]
fn log_replication_a_missing_key_or_a_skip_warning_makes_the_listing_incomplete() {
    let log_based_schema =
        json!({"type": "SCHEMA", "stream": "t", "schema": {"properties": {"_sdc_lsn": {}}}});
    for (message, epilogue_script) in [
        (log_based_schema, ""),
        (build_record_message(json!({"no": "key"})), ""),
        (build_state_message(1), "echo WARNING Skipping invalid line >&2"),
    ] {
        let fixture = SourceFixture::<Tap>::new_synced();
        fixture.set_document("a.md", None);
        fixture.sandbox.write_file("end", epilogue_script);
        sync_messages(&fixture, &[message])
            .assert_exit_code(3)
            .assert_report(json!({"complete": false, "deleted": 0}));
    }
}

#[test]
fn composite_keys_cannot_collide() {
    let fixture = SourceFixture::<Tap>::new();
    let schema = json!({"type": "SCHEMA", "stream": "s", "key_properties": ["a", "b"]});
    sync_messages(
        &fixture,
        &[
            schema,
            build_record_message(json!({"a": "x:y", "b": "z"})),
            build_record_message(json!({"a": "x", "b": "y:z"})),
        ],
    )
    .assert_exit_code(0);
    assert_eq!(fixture.sandbox.list_ids(), ["s:x%3Ay:z", "s:x:y%3Az"]);
}

/// Passes `config` to the tap, whose script ignores it.
fn configure_tap(fixture: &SourceFixture<Tap>, config: Value, extra_config: &str) {
    fixture.sandbox.write_file("tap.json", config.to_string());
    fixture.sandbox.write_file("tap.sh", "cat schema rows/*; . ./end");
    let arguments = "'sh', 'tap.sh', '--config=tap.json', '--catalog', 'catalog.json'";
    fixture
        .sandbox
        .write_file("truesync.toml", format!("[sources.it]\nsinger = [{arguments}]\n{extra_config}"));
}

fn write_catalog(fixture: &SourceFixture<Tap>, metadata_by_stream: Value) {
    let to_entry = |(name, metadata)| json!({"tap_stream_id": name, "metadata": [{"breadcrumb": [], "metadata": metadata}]});
    let streams: Vec<_> = metadata_by_stream.as_object().unwrap().iter().map(to_entry).collect();
    fixture.sandbox.write_file("catalog.json", json!({"streams": streams}).to_string());
}

fn write_second_stream(fixture: &SourceFixture<Tap>, row_count: usize) {
    let schema = json!({"type": "SCHEMA", "stream": "s:2", "key_properties": ["id"]});
    let rows = (0..row_count)
        .map(|id| format!("{}\n", json!({"type": "RECORD", "stream": "s:2", "record": {"id": id}})));
    fixture.sandbox.write_file("rows/second", format!("{schema}\n{}", rows.collect::<String>()));
}

#[test]
fn the_rows_of_a_stream_that_sends_no_message_are_held_until_approved() {
    let fixture = SourceFixture::<Tap>::new_synced();
    write_second_stream(&fixture, 2);
    fixture.run_sync("").assert_exit_code(0);
    fixture.sandbox.delete_file("rows/second");
    for options in ["", "--rescope"] {
        let run =
            fixture.run_sync(options).assert_exit_code(3).assert_report(json!({"deleted": 0, "held": 2}));
        run.assert_stderr_contains("\"s%3A2:0\" is absent");
    }
    fixture.run_sync("--allow-deletes 2").assert_exit_code(0).assert_report(json!({"deleted": 2}));

    write_second_stream(&fixture, 2);
    fixture.run_sync("").assert_exit_code(0);
    write_second_stream(&fixture, 0);
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"deleted": 2}));
}

#[test]
fn the_start_date_and_the_selected_streams_are_scope_and_no_other_setting_is() {
    let fixture = SourceFixture::<Tap>::new_synced();
    write_second_stream(&fixture, 2);
    configure_tap(&fixture, json!({"start_date": "2020-01-01", "pat": "first"}), "");
    write_catalog(&fixture, json!({"s": {"selected": true}, "s:2": {"selected-by-default": true}}));
    fixture.run_sync("--rescope").assert_exit_code(0);

    configure_tap(&fixture, json!({"start_date": "2020-01-01", "pat": SECRET}), "");
    write_catalog(
        &fixture,
        json!({"s": {"selected": true}, "s:2": {"selected": true}, "new": {"selected": false}}),
    );
    fixture.run_sync("").assert_exit_code(0);

    configure_tap(&fixture, json!({"start_date": "2026-01-01", "pat": SECRET}), "");
    fixture.run_sync("").assert_exit_code(2).assert_stderr_contains("start_date was \"2020-01-01\"");
    fixture.run_sync("--rescope").assert_exit_code(0);

    write_catalog(
        &fixture,
        json!({"s": {"selected": true}, "s:2": {"selected": false, "selected-by-default": true}}),
    );
    fixture.sandbox.delete_file("rows/second");
    fixture.run_sync("").assert_exit_code(2).assert_stderr_contains("streams was");
    fixture.run_sync("--rescope").assert_exit_code(0).assert_report(json!({"deleted": 2}));
}

#[test]
fn the_scope_of_an_earlier_release_is_upgraded_with_its_cursor() {
    let fixture = SourceFixture::<Tap>::new();
    sync_messages(&fixture, &[build_record_message(json!({"id": 1})), build_state_message(1)])
        .assert_exit_code(0);
    let scope = r#"{"kind":"singer"}"#;
    let fingerprint = truesync::planner::connector_configuration_fingerprint(scope).unwrap();
    fixture.sandbox.run_sql(&format!(
        "UPDATE sources SET state = json_replace(state, '$.scope', json('{scope}'), \
        '$.position.configuration_fingerprint', '{fingerprint}')"
    ));
    configure_tap(&fixture, json!({"start_date": "2020-01-01"}), "mode = 'incremental'");
    fixture.sandbox.write_file("end", "echo $@ > arguments");
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"unchanged": 1}));
    assert!(std::fs::read_to_string(fixture.sandbox.path("arguments")).unwrap().contains("--state"));
    configure_tap(&fixture, json!({}), "");
    fixture.run_sync("").assert_exit_code(2);
}

#[test]
fn deselecting_a_field_triggers_a_snapshot() {
    let fixture = SourceFixture::<Tap>::new();
    configure_tap(&fixture, json!({}), "");
    for (is_selected, mode) in [(true, "full"), (true, "incremental"), (false, "full")] {
        let field = json!({"breadcrumb": ["properties", "salary"], "metadata": {"selected": is_selected}});
        fixture.sandbox.write_file(
            "catalog.json",
            json!({"streams": [{"stream": "s", "metadata": [field]}]}).to_string(),
        );
        sync_messages(&fixture, &[build_state_message(1)])
            .assert_exit_code(0)
            .assert_report(json!({"mode": mode}));
    }
}

#[test]
fn a_log_line_that_loses_no_row_leaves_the_listing_complete() {
    let fixture = SourceFixture::<Tap>::new_synced();
    fixture.sandbox.write_file("end", "cat stderr >&2");
    for line in [
        "WARNING | tap-x.projects | Properties ('new',) were present in the 'projects' stream but not found in catalog schema. Ignoring.",
        "2026-01-01 | INFO | tap-x | Skipping deselected stream 'errors'.",
        r#"{"level": "info", "message": "skipping the warning about an invalid option"}"#,
        "WARNING | tap-x.invalid_emails | New replication value is null",
        "client.py:3: SyntaxWarning: invalid escape sequence",
        "ERROR Backing off 2 seconds after 1 tries: 404 Not Found",
    ] {
        fixture.sandbox.write_file("stderr", line);
        assert_eq!(fixture.run_sync("").exit_code, Some(0), "{line}");
    }
}

#[test]
fn a_skip_warning_is_quoted_without_secrets_and_can_be_ignored() {
    let fixture = SourceFixture::<Tap>::new_synced();
    let config = json!({"account": {"pat": "CANARY-a"}, "url": "db://u:CANARY-b@h"});
    fixture
        .sandbox
        .write_file("end", "echo WARNING Skipping ünit 7 for CANARY-a, CANARY-b and CANARY0123456789 >&2");
    configure_tap(&fixture, config.clone(), "");
    fixture
        .run_sync("")
        .assert_exit_code(3)
        .assert_stderr_contains("WARNING Skipping ünit 7 for ***, *** and ***");
    assert!(!fixture.sandbox.has_stored_bytes("CANARY"));
    for (text, exit_code) in [("Skipping unit 8", 3), ("skipping Ünit", 0), ("", 0)] {
        configure_tap(&fixture, config.clone(), &format!("ignored_warnings = ['{text}']"));
        fixture.run_sync("").assert_exit_code(exit_code);
    }
}

#[test]
fn only_the_batch_files_that_the_sdk_wrote_for_this_run_are_removed() {
    let fixture = SourceFixture::<Tap>::new();
    let [generated, old, link] =
        [1, 2, 3].map(|number| format!("tap-x--s-0f8fad5b-d9cb-469f-a165-70867728950e-{number}.json.gz"));
    for name in [&generated, &old, "input.jsonl"] {
        fixture.sandbox.write_file(name, "{\"id\":1}\n");
    }
    fixture
        .sandbox
        .run_shell(&format!("touch -t 202001010000 {old}; ln -s input.jsonl {link}"))
        .assert_exit_code(0);
    let manifest = [&generated, &old, &link, "input.jsonl"];
    let message =
        json!({"type": "BATCH", "stream": "s", "encoding": {"format": "jsonl"}, "manifest": manifest});
    fixture.sandbox.write_file("tap.sh", format!("touch {generated}; {TAP_SCRIPT}"));
    sync_messages(&fixture, &[message]).assert_exit_code(0).assert_report(json!({"added": 1}));
    assert_eq!(manifest.map(|name| fixture.sandbox.path(name).exists()), [false, true, true, true]);
}
