//! `truesync mcp`, at the level of its JSON-RPC lines.

use std::{
    io::{BufRead, BufReader, Read, Write},
    process::{Child, ChildStdout, Stdio},
};

use serde_json::{Value, json};

use crate::{
    harness::{RunResult, Sandbox, format_record},
    search::{create_sandbox_with_acls, get_sorted_ids},
};

struct Session {
    process: Child,
    stdout: BufReader<ChildStdout>,
}

impl Session {
    fn start(sandbox: &Sandbox, options: &str) -> Self {
        let mut process =
            sandbox.build_command(&format!("mcp {options}")).stdin(Stdio::piped()).spawn().unwrap();
        let mut session = Self { stdout: BufReader::new(process.stdout.take().unwrap()), process };
        let client = json!({"name": "test", "version": "1"});
        let parameters = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        assert!(session.send_request("initialize", parameters).contains("\"name\":\"truesync\""));
        session.send_message(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        session
    }

    fn send_message(&mut self, message: Value) {
        writeln!(self.process.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    /// Returns the next line of stdout.
    fn send_request(&mut self, method: &str, parameters: Value) -> String {
        self.send_message(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}));
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line
    }

    fn call_tool(&mut self, name: &str, arguments: Value) -> Value {
        let line = self.send_request("tools/call", json!({"name": name, "arguments": arguments}));
        serde_json::from_str::<Value>(&line).unwrap()["result"].take()
    }

    fn search_ids(&mut self, arguments: Value) -> Vec<String> {
        get_sorted_ids(&self.call_tool("search", arguments)["structuredContent"]["results"])
    }
}

#[test]
fn the_command_line_selects_the_caller() {
    let sandbox = create_sandbox_with_acls();
    let query = json!({"query": "budget"});
    assert_eq!(Session::start(&sandbox, "").search_ids(query.clone()), ["notes", "open"]);
    assert_eq!(Session::start(&sandbox, "--as user:bo").search_ids(query.clone()), ["open"]);
    assert_eq!(Session::start(&sandbox, "--as user:bo --as group:hr").search_ids(query), ["open", "pay"]);
    sandbox.run_cli("mcp --all").assert_exit_code(2);
}

#[test]
fn an_invalid_argument_is_a_tool_error_and_cannot_change_the_caller() {
    let sandbox = create_sandbox_with_acls();
    let mut session = Session::start(&sandbox, "--as user:bo");
    for (tool, arguments, cause) in [
        ("search", json!({"query": "salary", "principals": ["group:hr"]}), "unknown key \"principals\""),
        ("search", json!({"query": "salary", "all": true}), "unknown key \"all\""),
        ("search", json!({"query": "salary", "limit": "many"}), "invalid `limit`"),
        ("search", json!({}), "`query` is missing"),
        ("get_document", json!({"source_id": "feed", "external_id": "pay", "as": "group:hr"}), "unknown key"),
        ("get_document", json!({"source_id": "feed"}), "are required"),
        ("get_document", json!({"source_id": "feed", "external_id": "open", "offset": u64::MAX}), "exceeds"),
    ] {
        let result = session.call_tool(tool, arguments);
        assert_eq!(result["isError"], true, "{result}");
        assert!(result["content"][0]["text"].as_str().unwrap().contains(cause), "{result}");
    }
    assert!(session.send_request("tools/call", json!({"name": "remove"})).contains("there is no tool"));
    assert_eq!(session.search_ids(json!({"query": "budget", "where": {"floor": 1}})), ["open"]);
}

#[test]
fn a_forbidden_document_has_the_response_of_a_missing_one() {
    let sandbox = create_sandbox_with_acls();
    let mut session = Session::start(&sandbox, "--as user:bo");
    let mut get_response = |source_id: &str, external_id: &str| {
        let arguments = json!({"source_id": source_id, "external_id": external_id, "offset": 1000});
        session.send_request("tools/call", json!({"name": "get_document", "arguments": arguments}))
    };
    let missing_response = get_response("feed", "missing");
    assert!(missing_response.contains("document not found"), "{missing_response}");
    for (source_id, external_id) in
        [("feed", "pay"), ("feed", "notes"), ("other", "pay"), ("", ""), ("feed", "\0")]
    {
        assert_eq!(get_response(source_id, external_id), missing_response);
    }
}

#[test]
fn a_document_has_no_acl_and_follows_a_later_sync() {
    let sandbox = create_sandbox_with_acls();
    let mut session = Session::start(&sandbox, "--as group:hr");
    let arguments = json!({"source_id": "feed", "external_id": "pay"});
    let expected = json!({
        "source_id": "feed", "external_id": "pay", "title": "Pay", "source_url": "https://example.com/pay",
        "updated_at": "2026-01-01T00:00:00Z", "metadata": {"floor": 2, "team": "people"},
        "body": "The salary budget is secret.", "offset": 0, "next_offset": null, "total_characters": 28,
    });
    assert_eq!(session.call_tool("get_document", arguments.clone())["structuredContent"], expected);
    assert_eq!(session.search_ids(json!({"query": "salary"})), ["pay"]);

    sandbox.sync_records(format_record("notes", "Notes.")).assert_exit_code(0);
    assert_eq!(session.call_tool("get_document", arguments)["isError"], true);
    assert!(session.search_ids(json!({"query": "salary"})).is_empty());
}

#[test]
fn the_pages_of_a_large_body_concatenate_to_it() {
    let sandbox = Sandbox::new();
    let body = "é語 🙂".repeat(10_000);
    sandbox.sync_records(format_record("large", &body)).assert_exit_code(0);
    let mut session = Session::start(&sandbox, "");
    let (mut pages, mut offset) = (Vec::new(), json!(0));
    while !offset.is_null() {
        let arguments = json!({"source_id": "feed", "external_id": "large", "offset": offset});
        let mut page = session.call_tool("get_document", arguments)["structuredContent"].take();
        pages.push(page["body"].as_str().unwrap().to_owned());
        offset = page["next_offset"].take();
    }
    assert!(pages.len() == 2 && pages.concat() == body);
}

#[test]
fn logs_stay_off_stdout_and_the_end_of_stdin_exits_with_success() {
    let sandbox = create_sandbox_with_acls();
    let mut session = Session::start(&sandbox, "-vv");
    assert_eq!(session.search_ids(json!({"query": "lunch"})), ["open"]);
    RunResult::wait_for(session.process).assert_exit_code(0).assert_stderr_contains("database connection");
    assert_eq!(session.stdout.read_to_string(&mut String::new()).unwrap(), 0);
    assert_eq!(sandbox.run_cli("mcp").assert_exit_code(0).stdout, "");
}

#[test]
fn a_missing_database_is_reported_at_start() {
    Sandbox::new().run_cli("mcp").assert_exit_code(2).assert_stderr_contains("--db");
}
