//! JSON lines, from a file or stdin.

use std::io::Write;

use serde_json::json;

use crate::harness::{SNAPSHOT_COMPLETE_LINE, Sandbox, encode_utf16, format_record, format_records};

fn compress_gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_encoding_of_the_same_records_yields_the_same_documents() {
    let (first, second) = (format_record("a", "café"), format_record("b", "😀"));
    let text = format!("{first}{second}");
    let text_with_bom = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for (name, bytes) in [
        ("feed.jsonl", text_with_bom.clone().into_bytes()),
        ("feed.jsonl", encode_utf16(&text_with_bom, u16::to_le_bytes)),
        ("feed.jsonl", encode_utf16(&text_with_bom, u16::to_be_bytes)),
        ("feed.jsonl", format!("\n{first} \t\n\n{}", second.trim()).into_bytes()),
        ("feed.NDJSON", text.clone().into_bytes()),
        ("feed.jsonl.gz", compress_gzip(&text_with_bom)),
        ("feed.ndjson.gz", [compress_gzip(&first), compress_gzip(&second)].concat()),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write_file(name, &bytes);
        sandbox
            .run_cli(&format!("sync {name} --json"))
            .assert_exit_code(0)
            .assert_report(json!({"source": "feed", "added": 2}));
        assert_eq!(sandbox.list_bodies(), ["café", "😀"]);
        sandbox
            .run_with_stdin("sync - --name feed --json", bytes)
            .assert_exit_code(0)
            .assert_report(json!({"unchanged": 2}));
    }
}

#[test]
fn a_legacy_encoding_must_be_specified() {
    let sandbox = Sandbox::new();
    sandbox
        .sync_records(b"{\"id\":\"a\",\"body\":\"caf\xe9\"}")
        .assert_exit_code(3)
        .assert_stderr_contains("`encoding`");
    sandbox.run_cli("sync feed.jsonl --encoding latin1").assert_exit_code(0);
    assert_eq!(sandbox.list_bodies(), ["café"]);
}

#[test]
fn a_truncated_gzip_file_fails_the_listing_and_deletes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write_file("feed.jsonl.gz", compress_gzip(&format_records(0..5, "text")));
    sandbox.run_cli("sync feed.jsonl.gz").assert_exit_code(0);
    let compressed = compress_gzip(&format_records(0..4, "text"));
    for length in [compressed.len() - 4, compressed.len() / 2, 3] {
        sandbox.write_file("feed.jsonl.gz", &compressed[..length]);
        sandbox.run_cli("sync feed.jsonl.gz").assert_exit_code(1).assert_stderr_contains("export it again");
        assert_eq!(sandbox.list_ids().len(), 5);
    }
}

#[test]
fn field_names_are_case_insensitive_and_unknown_fields_become_metadata() {
    let sandbox = Sandbox::new();
    let line = r#"{"_ID":"a","Content":"text","TITLE":"T","Revision":7,"Source_URL":"u","Metadata":{"x":1},"Team":"eng"}"#;
    sandbox.sync_records(line).assert_exit_code(0);
    sandbox.run_cli("show feed a --json").assert_report(json!({
        "body": "text", "title": "T", "revision": "7", "source_url": "u", "metadata": {"x": 1, "Team": "eng"},
    }));
}

#[test]
fn changing_the_field_mapping_reparses_unchanged_lines() {
    let sandbox = Sandbox::new();
    sandbox.write_file("feed.jsonl", r#"{"key":"a","body":"short","prose":"long","heading":"H"}"#);
    sandbox.run_cli("sync feed.jsonl").assert_exit_code(3).assert_stderr_contains("--id-field");
    sandbox.run_cli("sync feed.jsonl --id-field key").assert_exit_code(0);
    sandbox
        .run_cli("sync feed.jsonl --id-field key --body-field prose --title-field heading")
        .assert_exit_code(0);
    sandbox.run_cli("show feed a --json").assert_report(json!({"body": "long", "title": "H"}));
}

#[test]
fn numeric_ids_keep_every_digit() {
    let sandbox = Sandbox::new();
    let ids = ["-5", "123456789012345678901234567890", "7", "9007199254740993"];
    sandbox
        .sync_records(ids.map(|id| format!("{{\"id\":{id},\"body\":\"text\"}}\n")).concat())
        .assert_exit_code(0);
    assert_eq!(sandbox.list_ids(), ids);
    assert_eq!(sandbox.get_document("feed", "-5")["body"], "text");
}

#[test]
fn the_same_timestamp_in_any_format_is_unchanged_and_an_ambiguous_date_fails() {
    let sandbox = Sandbox::new();
    let sync_with_time =
        |time| sandbox.sync_records(json!({"id": "a", "body": "text", "updated_at": time}).to_string());
    sync_with_time(json!("2026-01-31T09:30:00Z")).assert_exit_code(0);
    for time in [
        json!("2026-01-31T10:30:00+01:00"),
        json!("2026-01-31 09:30"),
        json!("31.01.2026 09:30"),
        json!("1/31/2026 9:30 AM"),
        json!("Sat, 31 Jan 2026 09:30:00 GMT"),
        json!(1_769_851_800),
        json!(1_769_851_800_000_u64),
    ] {
        sync_with_time(time).assert_exit_code(0).assert_report(json!({"unchanged": 1}));
    }
    sync_with_time(json!("01/02/2026")).assert_exit_code(3).assert_stderr_contains("ambiguous");
    sync_with_time(json!("yesterday")).assert_exit_code(3).assert_stderr_contains("yesterday");
    assert!(
        sandbox.get_document("feed", "a")["updated_at"].as_str().unwrap().starts_with("2026-01-31T09:30:00")
    );
}

#[test]
fn a_malformed_acl_denies_all_access_until_it_is_corrected() {
    let sandbox = Sandbox::new();
    let sync_with_acl = |acl| sandbox.sync_records(format!(r#"{{"id":"a","body":"text","acl":{acl}}}"#));
    for acl in [
        r#""public""#,
        r#"["public"]"#,
        r#"{"visibility":"everyone"}"#,
        r#"{"visiblity":"restricted"}"#,
        r#"{"visibility":"restricted","principals":["eng"]}"#,
        r#"{"visibility":"restricted","visibility":"public"}"#,
    ] {
        sync_with_acl(r#"{"Visibility":"PUBLIC"}"#).assert_exit_code(0);
        assert_eq!(sandbox.get_document("feed", "a")["acl"]["visibility"], "public");
        sync_with_acl(acl).assert_exit_code(3).assert_stderr_contains("acl is malformed");
        assert_eq!(
            sandbox.get_document("feed", "a")["acl"],
            json!({"visibility": "restricted", "principals": []})
        );
    }
}

#[test]
fn the_first_duplicate_wins_in_a_full_sync_and_the_last_in_an_incremental_sync() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_record("a", "first").repeat(2)).assert_exit_code(0);
    let duplicates = format_record("a", "first") + &format_record("a", "second");
    sandbox.sync_records(&duplicates).assert_exit_code(3).assert_report(json!({"failed": 1}));
    assert_eq!(sandbox.list_bodies(), ["first"]);
    sandbox.run_with_stdin("sync - --name feed", &duplicates).assert_exit_code(0);
    assert_eq!(sandbox.list_bodies(), ["second"]);
}

#[test]
fn a_line_without_an_id_is_reported_and_disables_deletes() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_record("a", "alpha") + &format_record("b", "beta")).assert_exit_code(0);
    for invalid_line in
        ["oops", r#"{"id":"b","body":"be"#, "[1]", "7", r#"{"body":"x"}"#, r#"{"id":" ","body":"x"}"#]
    {
        let run = sandbox
            .sync_records(format!("\r\n{invalid_line}\r\n{}", format_record("a", invalid_line)))
            .assert_exit_code(3)
            .assert_stderr_contains("line 2: ");
        run.assert_report(json!({"complete": false, "updated": 1, "deleted": 0}));
    }
    sandbox
        .sync_records(format_record("a", "alpha"))
        .assert_exit_code(0)
        .assert_report(json!({"deleted": 1}));
}

#[test]
fn an_invalid_record_with_an_id_keeps_its_last_version_and_does_not_block_deletes() {
    let sandbox = Sandbox::new();
    sandbox
        .sync_records(
            format_record("a", "alpha") + &format_record("b", "beta") + &format_record("c", "gamma"),
        )
        .assert_exit_code(0);
    let run =
        sandbox.sync_records(format_record("c", "gamma") + r#"{"id":"a","body":["x"]}"#).assert_exit_code(3);
    run.assert_report(json!({"complete": true, "failed": 1, "deleted": 1}));
    assert_eq!(sandbox.list_bodies(), ["alpha", "gamma"]);
}

#[test]
fn nul_is_replaced_in_text_and_fails_an_id() {
    let sandbox = Sandbox::new();
    sandbox
        .sync_records(format_record("a", "x\0y") + &format_record("b\0", "beta"))
        .assert_exit_code(3)
        .assert_report(json!({"failed": 1}));
    assert_eq!(sandbox.list_bodies(), ["x\u{fffd}y"]);
}

#[test]
fn syncing_another_file_into_a_source_requires_its_name() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_record("a", "alpha")).assert_exit_code(0);
    sandbox.write_file("other/feed.jsonl", format_record("b", "beta"));
    sandbox.run_cli("sync other/feed.jsonl").assert_exit_code(2).assert_stderr_contains("--name");
    assert_eq!(sandbox.list_ids(), ["a"]);
    sandbox.run_cli("sync other/feed.jsonl --name feed").assert_exit_code(0);
    assert_eq!(sandbox.list_ids(), ["b"]);
}

#[test]
fn stdin_and_incremental_files_delete_by_tombstone_only() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_records(0..3, "text")).assert_exit_code(0);
    let input = format!("{}\n{SNAPSHOT_COMPLETE_LINE}", json!({"external_id": "d0", "deleted": true}));
    let run = sandbox.run_with_stdin("sync - --name feed --json", input).assert_exit_code(0);
    run.assert_report(json!({"mode": "incremental", "deleted": 1}));
    assert_eq!(sandbox.run_sql("SELECT reason FROM deletions"), ["provider_deleted"]);
    sandbox.write_file("feed.jsonl", format_record("e", "text"));
    sandbox.run_cli("sync feed.jsonl --mode incremental").assert_exit_code(0);
    assert_eq!(sandbox.list_ids(), ["d1", "d2", "e"]);
}

#[test]
fn a_snapshot_on_stdin_reconciles_only_if_its_last_line_is_snapshot_complete() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_record("a", "alpha")).assert_exit_code(0);
    let sync_snapshot = |input: String| sandbox.run_with_stdin("sync - --name feed --mode full", input);
    sync_snapshot(format_record("b", "beta")).assert_exit_code(1).assert_stderr_contains("snapshot_complete");
    sync_snapshot(SNAPSHOT_COMPLETE_LINE.to_owned() + &format_record("b", "beta")).assert_exit_code(1);
    assert_eq!(sandbox.list_ids(), ["a", "b"]);
    sync_snapshot(format_record("c", "gamma") + SNAPSHOT_COMPLETE_LINE + "\n").assert_exit_code(0);
    assert_eq!(sandbox.list_ids(), ["c"]);
}
