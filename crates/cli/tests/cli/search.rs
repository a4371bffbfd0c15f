//! The commands `search` and `principals`.

use serde_json::{Value, json};

use crate::{
    harness::{RunResult, Sandbox, format_record},
    mock_server::{Response, start_server},
};

pub const FEED_CONFIG: &str = "sources.feed.from = 'feed.jsonl'\n";
const TRAVEL_POLICY: &str =
    "# Travel policy\n\n## Trains\n\nBook a [train](https://example.com/rail) two weeks ahead.\n";

/// Syncs three documents about a budget: `open` is public, `pay` is for `group:hr`, and `notes` has no ACL.
pub fn create_sandbox_with_acls() -> Sandbox {
    let hr_acl = json!({"visibility": "restricted", "principals": [{"kind": "group", "identifier": "hr"}]});
    let records = [
        json!({"id": "open", "title": "Lunch", "body": "The lunch budget is fixed.", "acl": {"visibility": "public"},
            "updated_at": "2020-01-01T00:00:00Z", "team": "office", "floor": 1}),
        json!({"id": "pay", "title": "Pay", "body": "The salary budget is secret.", "acl": hr_acl,
            "updated_at": "2026-01-01T00:00:00Z", "team": "people", "floor": 2, "source_url": "https://example.com/pay"}),
        json!({"id": "notes", "body": "Notes on the budget.", "updated_at": "2020-01-01T00:00:00Z"}),
    ];
    let sandbox = Sandbox::new();
    sandbox.sync_records(records.map(|record| format!("{record}\n")).concat()).assert_exit_code(0);
    sandbox
}

/// Returns the external ids of `hits`, sorted.
pub fn get_sorted_ids(hits: &Value) -> Vec<String> {
    let get_id = |hit: &Value| hit["external_id"].as_str().unwrap().to_owned();
    let mut ids: Vec<_> = hits.as_array().unwrap().iter().map(get_id).collect();
    ids.sort();
    ids
}

/// Starts an embedding server that maps texts about trains to one axis and all others to another. It is
/// unavailable for a request that contains `outage`. Returns its config.
pub fn start_embedder() -> String {
    let url = start_server(|request| {
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        let mut data = Vec::new();
        for (index, text) in body["input"].as_array().unwrap().iter().enumerate() {
            let text = text.as_str().unwrap();
            if text.contains("outage") {
                return Response::new(401, "unauthorized");
            }
            let is_about_trains = text.contains("train") || text.contains("railway");
            data.push(json!({"index": index, "embedding": if is_about_trains { [1, 0] } else { [0, 1] }}));
        }
        Response::json(json!({"data": data}))
    });
    format!("derive.embeddings = {{ url = '{url}', model = 'm' }}\n")
}

fn search_ids(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    let result = sandbox.run_cli(&format!("search --json {arguments}")).assert_exit_code(0);
    get_sorted_ids(&result.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect())
}

#[test]
fn a_result_shows_its_citation_and_a_snippet() {
    let sandbox = Sandbox::new();
    let record = json!({"id": "travel.md", "title": "Travel policy", "body": TRAVEL_POLICY,
        "source_url": "https://wiki.example.com/travel", "updated_at": "2026-01-31T09:30:00Z"});
    sandbox.sync_records(format!("{record}\n")).assert_exit_code(0);

    let result = sandbox.run_cli("search when to book a train").assert_exit_code(0);
    let lines: Vec<_> = result.stdout.lines().collect();
    let citation = [
        "1. Travel policy > Trains",
        "   feed: travel.md, updated 2026-01-31",
        "   https://wiki.example.com/travel",
    ];
    assert_eq!(lines[..3], citation);
    assert_eq!(lines[3..], ["   Book a train two weeks ahead."]);
    assert_eq!(result.stderr, "");
    sandbox.run_cli("search train --json").assert_report(json!({
        "source_id": "feed", "external_id": "travel.md", "position": 0, "title": "Travel policy", "page": null,
        "source_url": "https://wiki.example.com/travel", "updated_at": "2026-01-31T09:30:00Z",
    }));
}

#[test]
fn control_characters_are_escaped_and_only_matches_are_highlighted() {
    let sandbox = Sandbox::new();
    let record =
        json!({"id": "a\u{1b}[2J", "title": "b\u{1b}[2J", "body": "c\u{1b}[2J \u{202e} walrus \u{9b}"});
    sandbox.sync_records(format!("{record}\n")).assert_exit_code(0);
    let plain = sandbox.run_cli("search walrus").assert_stdout_contains(r"c\u{1b}[2J").stdout;
    assert!(!plain.contains(['\u{1b}', '\u{202e}', '\u{9b}']), "{plain}");

    let styled = RunResult::capture(sandbox.build_command("search walrus").env("CLICOLOR_FORCE", "1"));
    assert!(!styled.assert_stdout_contains("\u{1b}[1mwalrus\u{1b}[0m").stdout.contains("\u{1b}[2J"));
}

#[test]
fn the_caller_selects_the_documents() {
    let sandbox = create_sandbox_with_acls();
    assert_eq!(search_ids(&sandbox, "budget"), ["notes", "open"]);
    assert_eq!(search_ids(&sandbox, "budget --as user:bo"), ["open"]);
    assert_eq!(search_ids(&sandbox, "budget --as user:bo --as group:hr"), ["open", "pay"]);
    assert_eq!(search_ids(&sandbox, "budget --all"), ["notes", "open", "pay"]);
}

#[test]
fn filters_and_the_limit_apply() {
    let sandbox = create_sandbox_with_acls();
    let other_record = format_record("other", "Another budget.");
    sandbox.run_with_stdin("sync - --name second", other_record).assert_exit_code(0);
    assert_eq!(search_ids(&sandbox, "budget --all --source second"), ["other"]);
    assert_eq!(search_ids(&sandbox, "budget --all --source feed --since 2025-01-01"), ["pay"]);
    assert_eq!(search_ids(&sandbox, "budget --all --where team=office --where floor=1"), ["open"]);
    assert_eq!(search_ids(&sandbox, "budget --all --limit 2").len(), 2);
}

#[test]
fn the_output_for_a_hidden_match_equals_that_for_no_match() {
    let sandbox = create_sandbox_with_acls();
    for options in ["", "--as user:bo", "--json"] {
        let [hidden, absent] = ["salary", "walrus"]
            .map(|word| sandbox.run_cli(&format!("search {word} {options}")).assert_exit_code(0));
        assert_eq!((hidden.stdout.as_str(), &hidden.stderr), ("", &absent.stderr));
        hidden.assert_stderr_contains("no results");
    }
}

#[test]
fn invalid_arguments_are_usage_errors() {
    let sandbox = create_sandbox_with_acls();
    for (arguments, cause) in [
        ("search", "<QUERY>"),
        ("search budget --as hr", "KIND:IDENTIFIER"),
        ("search budget --as group:hr --all", "cannot be used with"),
        ("search budget --where team", "KEY=VALUE"),
        ("search budget --since someday", "someday"),
        ("search budget --limit 0", "limit"),
        ("search budget --mode fuzzy", "keyword, vector, hybrid"),
        ("search budget --mode vector", "embeddings"),
        ("search budget --db missing.db", "truesync sync"),
        ("principals ann", "KIND:IDENTIFIER"),
    ] {
        assert_eq!(sandbox.run_cli(arguments).assert_exit_code(2).assert_stderr_contains(cause).stdout, "");
    }
    assert!(!sandbox.path("missing.db").exists());
}

#[test]
fn the_configured_embedder_embeds_the_query_and_its_failure_is_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.write_file("truesync.toml", start_embedder());
    sandbox
        .sync_records(format_record("a", "Take the train.") + &format_record("b", "Lunch."))
        .assert_exit_code(0);
    assert_eq!(search_ids(&sandbox, "railway --limit 1"), ["a"]);
    assert!(search_ids(&sandbox, "railway --mode keyword").is_empty());
    sandbox
        .run_cli("search lunch outage --json")
        .assert_exit_code(0)
        .assert_report(json!({"external_id": "b"}))
        .assert_stderr_contains("warning: ");
}

#[test]
fn status_shows_pending_work_once_a_step_has_run() {
    let sandbox = Sandbox::new();
    let mut records = format_record("a", "alpha") + &format_record("b", "outage");
    sandbox.sync_records(&records).assert_exit_code(0);
    sandbox.run_cli("status --json").assert_report(json!({"pending_chunks": null, "pending_vectors": null}));
    assert!(!sandbox.run_cli("status").stdout.contains("PENDING"));

    sandbox.write_file("embeddings.toml", start_embedder());
    sandbox.run_cli("derive --config embeddings.toml").assert_exit_code(3);
    records += &format_record("c", "gamma");
    sandbox.sync_records(&records);
    sandbox.run_cli("status --json").assert_report(json!({"pending_chunks": 1, "pending_vectors": 2}));
    sandbox
        .run_cli("status")
        .assert_stdout_contains("  PENDING CHUNKS  PENDING VECTORS\n")
        .assert_stdout_contains("  1               2\n");
}

#[test]
fn principals_lists_nested_groups() {
    let sandbox = create_sandbox_with_acls();
    sandbox.write_file("members.csv", "group,member\nhr,group:payroll\npayroll,user:bo\nsales,user:ann\n");
    sandbox.write_file("truesync.toml", format!("{FEED_CONFIG}groups.staff.from = 'members.csv'"));
    sandbox.run_cli("sync").assert_exit_code(0);
    let result = sandbox.run_cli("principals user:bo").assert_exit_code(0);
    let mut lines: Vec<_> = result.stdout.lines().collect();
    lines[1..].sort_unstable();
    assert_eq!(lines, ["user:bo", "group:hr", "group:payroll"]);
    sandbox
        .run_cli("principals user:cy --json")
        .assert_report(json!({"principal": "user:cy", "kind": "user", "identifier": "cy"}));
    assert_eq!(search_ids(&sandbox, "budget --as user:bo"), ["open", "pay"]);
}
