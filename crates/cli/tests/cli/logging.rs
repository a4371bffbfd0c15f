//! `-v`, `RUST_LOG` and the format of log lines.

use std::sync::mpsc;

use serde_json::{Value, json};

use crate::{
    harness::{RunResult, Sandbox, format_record, wait_until},
    mock_server::{Response, start_server},
    postgres::scratch::ScratchDatabase,
    serve::server::{SECRET, Server, create_sandbox_with_docs},
};

const CANARY: &str = "CANARY-0123456789";
const ALL_DIRECTIVES: &str =
    "trace,hyper=trace,hyper_util=trace,reqwest=trace,tokio_postgres=trace,object_store=trace";

fn run_with_directives(sandbox: &Sandbox, arguments: &str, directives: &str) -> RunResult {
    RunResult::capture(sandbox.build_command(arguments).env("RUST_LOG", directives))
}

#[test]
fn each_verbose_flag_adds_a_level_and_rust_log_selects_modules() {
    let sandbox = create_sandbox_with_docs(1);
    sandbox.write_file("truesync.toml", "[derive.chunks]");
    for (flags, directives, expected) in [
        ("", "", [false, false, false]),
        ("-v", "", [true, false, false]),
        ("-vv", "", [true, true, true]),
        ("", "debug", [true, true, true]),
        ("", "truesync::derive=debug", [false, false, true]),
        ("-v", "truesync::derive=debug", [true, false, true]),
    ] {
        let run =
            run_with_directives(&sandbox, &format!("sync docs {flags}"), directives).assert_exit_code(0);
        let lines =
            ["Z info  docs: sync finished", "Z debug opening a database", "Z debug docs: step started"];
        assert_eq!(lines.map(|line| run.stderr.contains(line)), expected, "{flags} {directives}: {run:?}");
        assert!(run.stdout.starts_with("docs: "));
    }
    run_with_directives(&sandbox, "status", "a=b=c")
        .assert_exit_code(0)
        .assert_stderr_contains("RUST_LOG is invalid");
}

#[test]
fn an_id_cannot_add_a_line_or_a_terminal_escape_to_the_log() {
    let id = "a\nforged\u{1b}[2J\u{9b}2J\u{202e}\u{2028}";
    for flags in ["", "--json"] {
        let sandbox = Sandbox::new();
        sandbox.write_file("feed.jsonl", format_record(id, "alpha"));
        sandbox.write_file("truesync.toml", "derive.steps.copy = { command = ['false'], version = '1' }");
        let run = sandbox.run_cli(&format!("sync feed.jsonl -vvv {flags}")).assert_exit_code(3);
        let line = run.stderr.lines().find(|line| line.contains("step failed")).unwrap();
        assert!(
            line.contains("forged") && run.stderr.is_ascii() && !run.stderr.contains('\u{1b}'),
            "{run:?}"
        );
        if flags == "--json" {
            assert_eq!(serde_json::from_str::<Value>(line).unwrap()["subject"], format!("copy: {id}"));
        }
    }
}

#[test]
fn trace_logs_have_no_secret_and_no_event_of_a_dependency() {
    let (sender, requests) = mpsc::channel();
    let url = start_server(move |request| {
        let _ = sender.send(request);
        Response::json(json!({"data": [{"index": 0, "embedding": [1.0]}]}))
    });
    let sandbox = create_sandbox_with_docs(1);
    let git_url = url.replace("://", &format!("://user:{CANARY}@"));
    let config = format!(
        "derive.embeddings = {{ url = '{url}', model = 'm', api_key_env = 'API_KEY' }}\n[sources]\n\
         docs = {{ from = 'docs', webhook = {{ kind = 'cloudevents', secret_env = 'HOOK' }} }}\n\
         issues = {{ from = 'github:o/r', base_url = '{url}', token_env = 'API_KEY' }}\n\
         code.from = 'git+{git_url}/r.git?private_token={CANARY}'"
    );
    sandbox.write_file("truesync.toml", config);
    let mut command = sandbox.build_command("serve -vvv");
    command.env("RUST_LOG", ALL_DIRECTIVES).env("API_KEY", CANARY);
    let mut server = Server::spawn(&sandbox, command);
    let path = format!("/hooks/docs?access_token={SECRET}");
    assert_eq!(server.post(&path, "", "{}"), 202);
    let has_failed = |source| {
        server.read_events().iter().any(|event| event["source"] == source && event["level"] == "error")
    };
    wait_until(|| {
        has_failed("issues") && has_failed("code") && server.read_log().contains("embeddings requested")
    });
    assert_eq!(server.terminate(), Some(0));

    assert!(requests.try_iter().any(|request| request.get_header("authorization").contains(CANARY)));
    let log = server.read_log();
    assert!(log.contains(r#""level":"trace""#) && log.contains("hook received"), "{log}");
    assert!(!log.contains(CANARY) && !log.contains(SECRET), "{log}");

    let mut command = sandbox.build_command("sync issues");
    command.env("RUST_LOG", "hyper_util=trace,reqwest=trace").env("API_KEY", CANARY);
    let run = RunResult::capture(&mut command).assert_exit_code(1);
    assert!(!run.stderr.contains("Z trace") && !run.stderr.contains("Z debug"), "{run:?}");
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn trace_logs_have_no_sql_parameter_or_password() {
    let scratch = ScratchDatabase::new();
    scratch.sandbox.write_file("feed.jsonl", format_record("a", CANARY));
    let mut command = scratch.build_command("sync feed.jsonl -vvv");
    command.env("RUST_LOG", ALL_DIRECTIVES).env("PGPASSWORD", CANARY);
    let run = RunResult::capture(&mut command).assert_exit_code(0).assert_stderr_contains("sync finished");
    assert!(!run.stderr.contains(CANARY) && !run.stderr.contains("SELECT"), "{run:?}");
}
