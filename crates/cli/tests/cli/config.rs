//! `truesync.toml`.

use serde_json::json;

use crate::harness::{DATABASE, RunResult, Sandbox, format_record};

const TWO_SOURCES: &str = r#"
[sources.handbook]
from = "./docs"
include = ["*.md"]
acl = { visibility = "public" }

[sources.tickets]
from = "tickets.jsonl"
id_field = "key"
"#;

fn create_project(directory: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_file(&format!("{directory}/truesync.toml"), TWO_SOURCES);
    sandbox.write_file(&format!("{directory}/docs/a.md"), "alpha");
    sandbox.write_file(&format!("{directory}/docs/b.txt"), "beta");
    sandbox.write_file(&format!("{directory}/tickets.jsonl"), r#"{"key":"t1","body":"help"}"#);
    sandbox
}

#[test]
fn all_sources_are_synced_from_paths_relative_to_the_file() {
    let sandbox = create_project("project");
    let run = sandbox.run_cli("sync --config project/truesync.toml --json").assert_exit_code(0);
    assert_eq!(run.get_field_values("source"), ["handbook", "tickets"]);
    assert_eq!(sandbox.list_ids(), ["a.md", "t1"]);
}

#[test]
fn a_source_keeps_its_settings_however_it_is_selected() {
    let sandbox = create_project(".");
    for selector in ["handbook", "--name handbook", "docs --name handbook"] {
        sandbox
            .run_cli(&format!("sync {selector} --json"))
            .assert_exit_code(0)
            .assert_report(json!({"source": "handbook"}));
        assert_eq!(sandbox.list_ids(), ["a.md"]);
        assert_eq!(sandbox.get_document("handbook", "a.md")["acl"]["visibility"], "public");
    }
    sandbox
        .run_cli("status tickets --json")
        .assert_exit_code(0)
        .assert_report(json!({"documents": 0, "last_success": null}));
}

#[test]
fn a_changed_default_acl_applies_to_unchanged_documents() {
    let sandbox = create_project(".");
    sandbox.run_cli("sync").assert_exit_code(0);
    sandbox.write_file("truesync.toml", TWO_SOURCES.replace("public", "restricted"));
    sandbox.run_cli("sync handbook --json").assert_exit_code(0).assert_report(json!({"updated": 1}));
    assert_eq!(sandbox.get_document("handbook", "a.md")["acl"]["visibility"], "restricted");
}

#[test]
fn database_precedence_is_option_then_environment_then_config_then_default() {
    let sandbox = Sandbox::new();
    sandbox.write_file("docs/a.md", "alpha");
    sandbox.write_file("project/truesync.toml", "db = 'configured.db'");
    let files = ["option.db", DATABASE, "project/configured.db", "truesync.db"];
    let sync_with_config = "sync docs --config project/truesync.toml";
    let runs =
        [&format!("{sync_with_config} --db option.db"), sync_with_config, sync_with_config, "sync docs"];
    for (run_index, arguments) in runs.into_iter().enumerate() {
        let mut command = sandbox.build_command(arguments);
        RunResult::capture(if run_index < 2 { &mut command } else { command.env_remove("TRUESYNC_DB") })
            .assert_exit_code(0);
        assert_eq!(
            files.map(|file| sandbox.path(file).exists()),
            [0, 1, 2, 3].map(|file_index| file_index <= run_index)
        );
    }
}

#[test]
fn an_unknown_key_is_reported_with_its_line_but_not_its_value() {
    let sandbox = Sandbox::new();
    sandbox.write_file("truesync.toml", "[sources.a]\nfrom = '.'\npassword = 'hunter2'\n");
    let run = sandbox
        .run_cli("sync")
        .assert_exit_code(2)
        .assert_stderr_contains("line 3")
        .assert_stderr_contains("password");
    assert!(!run.stderr.contains("hunter2"));
    assert!(!sandbox.path(DATABASE).exists());
}

#[test]
fn a_config_with_a_bom_and_crlf_is_parsed() {
    let sandbox = create_project(".");
    sandbox.write_file("truesync.toml", format!("\u{feff}{}", TWO_SOURCES.replace('\n', "\r\n")));
    sandbox.run_cli("sync").assert_exit_code(0);
    assert_eq!(sandbox.list_ids(), ["a.md", "t1"]);
}

#[test]
fn a_failing_source_stops_no_other_and_the_most_severe_exit_code_wins() {
    let sandbox = Sandbox::new();
    sandbox.write_file("good.jsonl", format_record("a", "alpha"));
    sandbox.write_file("flawed.jsonl", "not json");
    let mut config = "sources.z.from = 'good.jsonl'\n".to_owned();
    for (source_config, exit_code) in [
        ("sources.c.from = 'flawed.jsonl'\n", 3),
        ("sources.b = { from = '-', mode = 'full' }\n", 1),
        ("sources.a.from = 'missing'\n", 2),
    ] {
        config += source_config;
        sandbox.write_file("truesync.toml", &config);
        sandbox.run_cli("sync").assert_exit_code(exit_code).assert_stdout_contains("z: ");
        assert_eq!(sandbox.list_ids(), ["a"]);
    }
}

#[test]
fn a_key_of_another_kind_is_accepted_only_if_it_is_false_or_empty() {
    let sandbox = Sandbox::new();
    sandbox.write_file("docs/a.md", "alpha");
    let sync_with = |line: &str| {
        sandbox.write_file("truesync.toml", format!("[sources.docs]\nfrom = 'docs'\n{line}"));
        sandbox.run_cli("sync")
    };
    for line in ["anonymous = false", "instance_credentials = false", "options_env = {}", "content = []"] {
        sync_with(line).assert_exit_code(0);
    }
    assert_eq!(sandbox.list_ids(), ["a.md"]);
    for (line, expected_error) in [
        ("anonymous = true", "`anonymous` means nothing to a directory source"),
        ("options_env = { a = 'B' }", "`options_env` means nothing to a directory source"),
        ("anonymus = false", "unknown key `anonymus`"),
        ("include = false", "line 3: `include`: invalid type"),
    ] {
        sync_with(line).assert_exit_code(2).assert_stderr_contains(expected_error);
    }
}
