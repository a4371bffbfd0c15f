//! Credential files are not synced, and no secret is printed or stored.

use serde_json::json;

use crate::harness::{RunResult, Sandbox, format_record};

const SECRET: &str = "CANARY-0123456789";

fn assert_no_secret(sandbox: &Sandbox, run: &RunResult) {
    assert!(!format!("{run:?}").contains(SECRET), "{run:?}");
    assert!(!sandbox.has_stored_bytes(SECRET));
}

#[test]
fn credential_files_are_skipped_unless_include_names_one_exactly() {
    let sandbox = Sandbox::new();
    for name in ["id_rsa", "tls/server.PEM", "prod.env", "credentials.json"] {
        sandbox.write_file(&format!("docs/{name}"), SECRET);
    }
    sandbox.write_file(
        "docs/notes.txt",
        format!("-----BEGIN PRIVATE KEY-----\n{SECRET}\n-----END PRIVATE KEY-----\n"),
    );
    sandbox.write_file("docs/a.md", "alpha");
    sandbox.write_file("docs/settings.toml", format!("# {SECRET}\n[sources.docs]\nfrom = '.'"));
    let run_sync = |options| {
        sandbox
            .run_cli(&format!("sync --config docs/settings.toml --json --rescope {options}"))
            .assert_exit_code(0)
    };
    for options in ["", "", "--include *.env --include *.md"] {
        assert_no_secret(
            &sandbox,
            &run_sync(options).assert_stderr_contains("prod.env: skipped as a credential file"),
        );
        assert_eq!(sandbox.list_ids(), ["a.md"]);
    }
    run_sync("--include prod.env --include *.md").assert_report(json!({"added": 1}));
    assert_eq!(sandbox.list_ids(), ["a.md", "prod.env"]);
}

#[test]
fn a_document_that_becomes_a_private_key_is_deleted() {
    let sandbox = Sandbox::new();
    for name in ["a.txt", "b.txt"] {
        sandbox.write_file(&format!("docs/{name}"), name);
    }
    sandbox.run_cli("sync docs").assert_exit_code(0);
    sandbox.write_file("docs/b.txt", format!("-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n"));
    assert_no_secret(&sandbox, &sandbox.run_cli("sync docs").assert_exit_code(0));
    assert_eq!(sandbox.list_ids(), ["a.txt"]);
}

#[test]
fn a_secret_in_a_url_is_not_printed_or_stored() {
    for source in [
        format!("git+http://{SECRET}@127.0.0.1:1/r.git"),
        format!("git+http://user:{SECRET}@127.0.0.1:1/r.git"),
        format!("git+http://127.0.0.1:1/r.git?private_token={SECRET}"),
        format!("https://user:{SECRET}@127.0.0.1:1/feed"),
        format!("s3://key:{SECRET}@bucket/docs?signature={SECRET}"),
    ] {
        let sandbox = Sandbox::new();
        let run = sandbox.run_cli(&format!("sync {source}"));
        assert_ne!(run.exit_code, Some(0));
        assert_no_secret(&sandbox, &run);
    }
}

#[test]
fn the_stderr_of_a_child_is_shown_redacted_and_never_stored() {
    let command = "command = ['sh', '-c', 'echo refused by $((6 * 7))-server: $API_KEY >&2; exit 1']";
    let step = format!("sources.feed.from = 'feed.jsonl'\n[derive.steps.copy]\nversion = '1'\n{command}");
    for config in [format!("[sources.feed]\n{command}"), step] {
        let sandbox = Sandbox::new();
        sandbox.write_file("feed.jsonl", format_record("a", "alpha"));
        sandbox.write_file("truesync.toml", config);
        assert_no_secret(
            &sandbox,
            &RunResult::capture(sandbox.build_command("sync").env("API_KEY", SECRET))
                .assert_stderr_contains("42-server"),
        );
        assert!(!sandbox.has_stored_bytes("42-server"));
    }
}
