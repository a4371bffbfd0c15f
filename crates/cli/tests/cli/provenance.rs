//! The titles, URLs, times and metadata of local files and of records.

use std::{fs, time::SystemTime};

use serde_json::{Value, json};
use truesync::Timestamp;

use crate::harness::{Sandbox, format_record};

const OLD_TIME: &str = "2020-01-31T09:30:00Z";
const NEW_TIME: &str = "2021-01-31T09:30:00Z";

fn write_with_mtime(sandbox: &Sandbox, name: &str, content: &str, mtime: &str) {
    sandbox.write_file(name, content);
    let mtime = SystemTime::try_from(mtime.parse::<Timestamp>().unwrap()).unwrap();
    fs::File::open(sandbox.path(name)).unwrap().set_modified(mtime).unwrap();
}

fn select_column(sandbox: &Sandbox, column: &str) -> Vec<String> {
    sandbox.run_sql(&format!("SELECT coalesce({column}, '') FROM documents ORDER BY external_id"))
}

/// Assumes that the sandbox's path needs no encoding.
fn format_sandbox_url(sandbox: &Sandbox, encoded_path: &str) -> String {
    format!("file://{}/{encoded_path}", sandbox.path("").canonicalize().unwrap().display())
}

fn sync_markdown(body: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write_file("docs/name.md", body);
    sandbox.run_cli("sync docs").assert_exit_code(0);
    let document = sandbox.get_document("docs", "name.md");
    assert_eq!(document["body"], body);
    document
}

#[test]
fn a_files_time_is_its_mtime_when_its_content_last_changed() {
    let sandbox = Sandbox::new();
    for (content, mtime, updated_count, expected) in
        [("one", OLD_TIME, 0, OLD_TIME), ("one", NEW_TIME, 0, OLD_TIME), ("two", NEW_TIME, 1, NEW_TIME)]
    {
        write_with_mtime(&sandbox, "docs/a.txt", content, mtime);
        sandbox
            .run_cli("sync docs --json")
            .assert_exit_code(0)
            .assert_report(json!({"updated": updated_count}));
        assert_eq!(select_column(&sandbox, "updated_at"), [expected]);
        sandbox.run_cli("verify").assert_exit_code(0);
    }
}

#[test]
fn a_files_url_is_encoded_and_follows_the_root_and_the_template() {
    let sandbox = Sandbox::new();
    write_with_mtime(&sandbox, "my docs/é/50% #1?.md", "text", OLD_TIME);
    let encoded_path = "%C3%A9/50%25%20%231%3F.md";
    sandbox.write_file("truesync.toml", "[sources.docs]\nfrom = 'my docs'");
    sandbox.run_cli("sync").assert_exit_code(0);
    assert_eq!(
        select_column(&sandbox, "source_url"),
        [format_sandbox_url(&sandbox, &format!("my%20docs/{encoded_path}"))]
    );

    write_with_mtime(&sandbox, "moved/é/50% #1?.md", "text", NEW_TIME);
    sandbox.write_file("truesync.toml", "[sources.docs]\nfrom = 'moved'");
    sandbox.run_cli("sync docs --rescope").assert_exit_code(0);
    assert_eq!(
        select_column(&sandbox, "source_url"),
        [format_sandbox_url(&sandbox, &format!("moved/{encoded_path}"))]
    );

    sandbox.run_cli("sync docs --source-url https://example.com/{path}?web=1").assert_exit_code(0);
    assert_eq!(select_column(&sandbox, "source_url"), [format!("https://example.com/{encoded_path}?web=1")]);
    assert_eq!(select_column(&sandbox, "updated_at"), [OLD_TIME]);
}

#[test]
fn a_markdown_title_is_from_front_matter_or_the_first_heading_or_the_name() {
    for (body, expected) in [
        ("---\ntitle: \" Travel\\n policy \"\n---\n# Booking", "Travel policy"),
        ("---\r\nTitle: 2026\r\n---\r\n# Booking", "2026"),
        ("+++\ntitle = 'Travel policy'\n+++\n# Booking", "Travel policy"),
        ("---\ntitle: ''\n# a comment\n---\n\n## Booking", "Booking"),
        ("---\ntitle: [a, b]\n---\nBooking\n===", "Booking"),
        ("---\ntitle: [unclosed\n---\n# Booking", "Booking"),
        ("```sh\n# a comment\n```\n\n# Booking", "Booking"),
        ("# [Booking][b] **now**\n\n[b]: https://example.com", "Booking now"),
        ("# Booking\r\nText", "Booking"),
        ("No heading.", "name"),
        ("", "name"),
    ] {
        assert_eq!(sync_markdown(body)["title"], expected, "{body}");
    }
}

#[test]
fn front_matter_cannot_set_reserved_keys_or_access() {
    let front_matter =
        "path: a\nmedia_type: b\npage_offsets: [1]\nacl: public\nACL: public\nsource_url: c\nowner: \"x\\0\"";
    let document = sync_markdown(&format!("---\n{front_matter}\n---\nText"));
    let expected =
        json!({"path": "name.md", "media_type": "text/markdown", "source_url": "c", "owner": "x\u{fffd}"});
    assert_eq!(document["metadata"], expected);
    assert_eq!(document["acl"]["visibility"], "connector_scope");
    assert!(document["source_url"].as_str().unwrap().ends_with("/docs/name.md"));
}

#[test]
fn a_record_keeps_the_url_and_time_of_the_export_in_which_its_body_last_changed() {
    let sandbox = Sandbox::new();
    write_with_mtime(&sandbox, "old.csv", "id,body\na/1,same\nb,old\n", OLD_TIME);
    sandbox.run_cli("sync old.csv --name feed").assert_exit_code(0);
    let records = [format_record("a/1", "same"), format_record("b", "new")].concat();
    write_with_mtime(&sandbox, "new.jsonl", &records, NEW_TIME);
    sandbox.run_cli("sync new.jsonl --name feed --json").assert_report(json!({"updated": 1, "unchanged": 1}));
    let piped_run = sandbox.run_with_stdin("sync - --name feed --checksum --json", &records);
    piped_run.assert_exit_code(0).assert_report(json!({"updated": 0, "unchanged": 2}));
    let expected_urls = ["old.csv#a%2F1", "new.jsonl#b"].map(|path| format_sandbox_url(&sandbox, path));
    assert_eq!(select_column(&sandbox, "source_url"), expected_urls);
    assert_eq!(select_column(&sandbox, "updated_at"), [OLD_TIME, NEW_TIME]);
}

#[test]
fn a_piped_record_has_the_time_of_the_sync_and_its_identical_duplicate_is_no_failure() {
    let (sandbox, start_second) = (Sandbox::new(), Timestamp::now().as_second());
    let input = format_record("a", "text").repeat(1000) + r#"{"snapshot_complete":true}"#;
    let run = sandbox.run_with_stdin("sync - --name feed --mode full --json", input);
    run.assert_exit_code(0).assert_report(json!({"added": 1, "failed": 0}));
    let updated_at: Timestamp = select_column(&sandbox, "updated_at")[0].parse().unwrap();
    assert!((start_second..=Timestamp::now().as_second()).contains(&updated_at.as_second()));
    assert_eq!(select_column(&sandbox, "source_url"), [""]);
}

#[test]
fn conventional_columns_are_used_if_valid_and_stay_in_the_metadata() {
    let sandbox = Sandbox::new();
    let table = "id,body,Subject,Link,Created,Last Modified\n\
                 a,x,Refunds,https://example.com/a,2019-01-01,2019-02-02\n\
                 b,x,,see a,2019-01-01,yes\n\
                 https://example.com/c,x,,,,\n";
    write_with_mtime(&sandbox, "feed.csv", table, OLD_TIME);
    sandbox.run_cli("sync feed.csv").assert_exit_code(0);
    assert_eq!(select_column(&sandbox, "title"), ["Refunds", "", ""]);
    let expected_urls =
        ["https://example.com/a", &format_sandbox_url(&sandbox, "feed.csv#b"), "https://example.com/c"];
    assert_eq!(select_column(&sandbox, "source_url"), expected_urls);
    assert_eq!(
        select_column(&sandbox, "updated_at"),
        ["2019-02-02T00:00:00Z", "2019-01-01T00:00:00Z", OLD_TIME]
    );
    assert_eq!(select_column(&sandbox, "metadata ->> 'link'"), ["https://example.com/a", "see a", ""]);
}

#[test]
fn url_field_takes_precedence_over_the_template() {
    let sandbox = Sandbox::new();
    sandbox.write_file("feed.csv", "id,body,Wiki Page\na,x,https://wiki.example.com/a\nb c,x,\n");
    let config =
        "[sources.feed]\nfrom = 'feed.csv'\nurl_field = 'Wiki Page'\nsource_url = 'https://example.com/{id}'";
    sandbox.write_file("truesync.toml", config);
    sandbox.run_cli("sync").assert_exit_code(0);
    assert_eq!(
        select_column(&sandbox, "source_url"),
        ["https://wiki.example.com/a", "https://example.com/b%20c"]
    );
    assert_eq!(select_column(&sandbox, "metadata"), ["{}", "{}"]);
    let run = sandbox.run_cli("sync feed --source-url https://example.com/{path}");
    run.assert_exit_code(2).assert_stderr_contains("unknown placeholder {path}; use {id}");
}
