use serde_json::json;

use crate::{
    harness::wait_until,
    serve::server::{Server, create_sandbox_with_docs},
};

const CONFIG: &str =
    "sources.docs.from = 'docs'\nderive.steps.copy = { command = ['cat', 'reply'], version = '1' }\n";

#[test]
fn a_failure_shows_in_status_and_the_exit_code_until_a_retry_succeeds() {
    let sandbox = create_sandbox_with_docs(1);
    sandbox.write_file("truesync.toml", CONFIG);
    sandbox
        .run_cli("sync --json")
        .assert_exit_code(3)
        .assert_report(json!({"added": 1}))
        .assert_stderr_contains("docs: copy: 000.md: cat exited");
    sandbox.run_cli("status --json").assert_report(json!({"failures": 1}));
    sandbox.run_cli("derive").assert_exit_code(3);
    sandbox.write_file("reply", "done");
    sandbox.run_cli("derive --json").assert_exit_code(0).assert_report(json!({"outputs": 1, "failed": 0}));
    sandbox.run_cli("status --json").assert_report(json!({"failures": 0}));
}

#[test]
fn a_dry_run_counts_chunks_to_embed_and_sends_no_request() {
    let sandbox = create_sandbox_with_docs(2);
    sandbox.write_file("truesync.toml", "derive.embeddings = { url = 'http://127.0.0.1:1/v1', model = 'm' }");
    sandbox
        .run_cli("sync docs --dry-run")
        .assert_exit_code(0)
        .assert_stdout_contains("2 chunks of 12 characters would be embedded");
    assert!(!sandbox.path("mirror.db").exists());
}

#[test]
fn serve_retries_failed_derive_steps() {
    let sandbox = create_sandbox_with_docs(1);
    let server = Server::start(&sandbox, CONFIG);
    wait_until(|| server.read_log().contains("cat exited"));
    sandbox.write_file("reply", "done");
    wait_until(|| sandbox.run_sql("SELECT output FROM outputs") == ["done"]);
}
