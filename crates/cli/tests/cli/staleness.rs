//! `status --max-age` fails whenever the mirror is out of date.

use truesync::{Database, KnowledgeDocument, Mirror, SyncOptions, Timestamp, sources::Documents};

use crate::harness::{DATABASE, Sandbox, format_record};

#[test]
fn a_success_in_the_future_is_stale() {
    let sandbox = Sandbox::new();
    let next_year = Timestamp::now() + std::time::Duration::from_hours(365 * 24);
    let options = SyncOptions { fixed_time: Some(next_year), ..SyncOptions::default() };
    let mut source = Documents::new([KnowledgeDocument::builder("feed", "a").body("alpha").build().unwrap()]);
    let mut mirror = Mirror::open(&Database::Sqlite(sandbox.path(DATABASE))).unwrap();
    assert_eq!(mirror.sync("feed", &mut source, &options).unwrap().added, 1);
    sandbox.run_cli("status --max-age 1h").assert_exit_code(3).assert_stderr_contains("in the future");
    sandbox.sync_records(format_record("a", "alpha")).assert_exit_code(0);
    sandbox.run_cli("status --max-age 1h").assert_exit_code(0);
}

#[test]
fn a_source_whose_records_all_fail_is_stale_but_one_failure_is_not() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_record("a", "alpha") + r#"{"id":"b"}"#).assert_exit_code(3);
    sandbox.run_cli("status --max-age 1h").assert_exit_code(0);
    sandbox.sync_records("{\"id\":\"a\"}\n{\"id\":\"b\"}").assert_exit_code(3);
    sandbox.run_cli("status --max-age 1h").assert_exit_code(3).assert_stderr_contains("every record");
    sandbox.sync_records(format_record("a", "alpha")).assert_exit_code(0);
    sandbox.run_cli("status --max-age 1h").assert_exit_code(0);
}

#[test]
fn a_source_whose_embedder_is_unavailable_is_stale() {
    let sandbox = Sandbox::new();
    sandbox.write_file("truesync.toml", "derive.embeddings = { url = 'http://127.0.0.1:1/v1', model = 'm' }");
    sandbox.sync_records(format_record("a", "alpha")).assert_exit_code(3);
    sandbox
        .run_cli("status --max-age 1h")
        .assert_exit_code(3)
        .assert_stderr_contains("embeddings is unavailable");
}
