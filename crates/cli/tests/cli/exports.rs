//! Records as other programs export them, and one file as a source.

use serde_json::json;

use crate::{
    formats::read_sample,
    harness::{DATABASE, Sandbox},
};

#[test]
fn a_json_array_is_an_export_and_a_truncated_one_deletes_nothing() {
    let sandbox = Sandbox::new();
    let array = "\u{feff}\n[\n {\"id\": 1,\n  \"body\": \"a, \\\"b\\\" ]\\\\\", \"tags\": [1, 2]},\r\n {\"id\": 2, \"body\": \"c\"}\n]\n[{\"id\": 3, \"body\": \"d\"}]";
    sandbox.write_file("feed.json", array);
    sandbox.run_cli("sync feed.json --json").assert_exit_code(0).assert_report(json!({"added": 3}));
    assert_eq!(sandbox.list_bodies(), ["a, \"b\" ]\\", "c", "d"]);
    for (content, expected) in [
        (r#"[{"id": 2, "body": "c"},"#, "not closed"),
        (r#"[{"id": 2, "body": "c"}] error"#, "text follows"),
        (r#"[{"id": 2, "body": "c"}, 7]"#, "element 2"),
    ] {
        sandbox.write_file("feed.json", content);
        sandbox.run_cli("sync feed.json").assert_stderr_contains(expected);
        assert_eq!(sandbox.list_ids(), ["1", "2", "3"], "{content}");
    }
}

#[test]
fn nan_is_null_and_extended_json_is_unwrapped() {
    let sandbox = Sandbox::new();
    let record = r#"{"_id": {"$oid": "65a1"}, "body": "\"NaN\" \\", "title": NaN, "score": [-Infinity],
        "updated_at": {"$date": {"$numberLong": "1769851800000"}}}"#;
    sandbox.sync_records(record.replace('\n', "")).assert_exit_code(0);
    let document = sandbox.get_document("feed", "65a1");
    assert_eq!((&document["body"], &document["metadata"]["score"]), (&json!("\"NaN\" \\"), &json!([null])));
    assert!(document["updated_at"].as_str().unwrap().starts_with("2026-01-31T09:30"), "{document}");
}

#[test]
fn date_order_settles_an_ambiguous_date_and_a_contradiction_fails() {
    let sandbox = Sandbox::new();
    sandbox.write_file("feed.csv", "id,body,updated_at\na,x,04/03/2026\nb,y,25/03/2026\n");
    sandbox.run_cli("sync feed.csv").assert_exit_code(3).assert_stderr_contains("--date-order");
    let get_date = || sandbox.get_document("feed", "a")["updated_at"].as_str().unwrap()[..10].to_owned();
    sandbox.run_cli("sync feed.csv --date-order dmy").assert_exit_code(0);
    assert_eq!(get_date(), "2026-03-04");
    sandbox
        .run_cli("sync feed.csv --date-order mdy")
        .assert_exit_code(3)
        .assert_stderr_contains("contradicts");
    assert_eq!(get_date(), "2026-04-03");
}

#[test]
fn a_row_of_totals_is_skipped_unless_it_has_text() {
    let sandbox = Sandbox::new();
    sandbox.write_file("feed.csv", "id,body,amount\na,x,2\nsum,How to add,3\nTotal:,,5\n");
    sandbox.run_cli("sync feed.csv --json").assert_exit_code(0).assert_report(json!({"skipped": 1}));
    assert_eq!(sandbox.list_ids(), ["a", "sum"]);
}

#[test]
fn one_file_is_a_source_of_one_document() {
    let sandbox = Sandbox::new();
    sandbox.write_file("docs/policy.pdf", read_sample("policy.pdf"));
    sandbox.write_file("docs/other.md", "not synced");
    sandbox.run_cli("sync docs/policy.pdf --json").assert_exit_code(0).assert_report(json!({"added": 1}));
    assert_eq!(sandbox.get_document("policy", "policy.pdf")["title"], "Refund policy");
    sandbox.write_file("docs/server.pem", "secret");
    sandbox.run_cli("sync docs/server.pem --json").assert_report(json!({"added": 0, "skipped": 1}));
    sandbox.write_file("docs/data.bin", [0, 1, 2]);
    sandbox.run_cli("sync docs/data.bin").assert_exit_code(3).assert_stderr_contains("binary");
    sandbox
        .run_cli(&format!("sync {DATABASE}"))
        .assert_exit_code(2)
        .assert_stderr_contains("is the database");
    assert_eq!(sandbox.list_ids(), ["policy.pdf"]);
}
