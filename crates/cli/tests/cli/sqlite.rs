//! The SQLite file itself.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::harness::{DATABASE, RunResult, Sandbox, format_record, format_records};

fn assert_rejected_unmodified(sandbox: &Sandbox, cause: &str) {
    sandbox.write_file("feed.jsonl", format_record("b", "beta"));
    let read_state =
        || (fs::read(sandbox.path(DATABASE)).unwrap(), fs::read_dir(sandbox.path("")).unwrap().count());
    let before = read_state();
    for command in ["sync feed.jsonl", "sync feed.jsonl --dry-run", "ls", "verify --repair", "remove feed -y"]
    {
        sandbox.run_cli(command).assert_exit_code(2).assert_stderr_contains(cause);
        assert!(read_state() == before, "{command} modified the database or its directory");
    }
}

#[test]
fn the_database_of_another_program_is_rejected_unmodified() {
    for journal in ["DELETE", "WAL"] {
        let sandbox = Sandbox::new();
        sandbox.run_sql(&format!("PRAGMA journal_mode = {journal}"));
        sandbox.run_sql("CREATE TABLE documents (name TEXT)");
        assert_rejected_unmodified(&sandbox, "not a truesync database");
    }
}

#[test]
fn a_non_database_file_is_rejected_unmodified() {
    for content in ["my notes\n", "\n"] {
        let sandbox = Sandbox::new();
        sandbox.write_file(DATABASE, content);
        assert_rejected_unmodified(&sandbox, "not a truesync database");
    }
}

#[test]
fn a_newer_database_is_rejected_unmodified() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_record("a", "alpha")).assert_exit_code(0);
    sandbox.run_sql("PRAGMA user_version = 9999");
    assert_rejected_unmodified(&sandbox, "upgrade truesync");
}

#[test]
fn a_new_database_and_its_wal_are_readable_by_their_owner_only() {
    let sandbox = Sandbox::new();
    let mut sync = sandbox.spawn_stdin_sync("", &format_record("a", "alpha"), "a");
    for suffix in ["", "-wal", "-shm"] {
        let mode = fs::metadata(sandbox.path(&format!("{DATABASE}{suffix}"))).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600, "{suffix}");
    }
    assert!(sync.wait().unwrap().success());
}

#[test]
fn a_user_who_cannot_write_the_directory_reads_a_shared_database_between_runs() {
    let sandbox = Sandbox::new();
    sandbox.write_file("data/feed.jsonl", format_record("a", "alpha"));
    let sync = || sandbox.run_cli("sync data/feed.jsonl --db data/shared.db").assert_exit_code(0);
    let get_log_mode = |suffix| {
        let metadata = fs::metadata(sandbox.path(&format!("data/shared.db{suffix}")));
        metadata.ok().map(|metadata| metadata.permissions().mode() & 0o777)
    };
    sync();
    for mode in [0o640, 0o644] {
        sandbox.set_mode("data/shared.db", mode);
        sync();
        assert_eq!(["-wal", "-shm"].map(get_log_mode), [Some(mode); 2]);
    }
    sandbox.run_cli("ls feed --db data/shared.db").assert_exit_code(0);
    assert_eq!(fs::metadata(sandbox.path("data/shared.db-wal")).unwrap().len(), 0);

    sandbox.set_mode("data", 0o555);
    let run = RunResult::capture(&mut sandbox.build_unprivileged_command("ls feed --db data/shared.db"));
    sandbox.set_mode("data", 0o755);
    assert_eq!(run.assert_exit_code(0).stdout, "a\n");

    sandbox.set_mode("data/shared.db", 0o600);
    sync();
    assert_eq!(["-wal", "-shm"].map(get_log_mode), [None; 2]);
}

#[test]
fn readers_and_writers_do_not_block_each_other() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_record("a", "alpha")).assert_exit_code(0);
    let client = rusqlite::Connection::open(sandbox.path(DATABASE)).unwrap();
    client.execute_batch("BEGIN EXCLUSIVE; DELETE FROM documents").unwrap();
    assert_eq!(sandbox.run_cli("ls feed").assert_exit_code(0).stdout, "a\n");

    client.execute_batch("ROLLBACK; BEGIN").unwrap();
    let read_body =
        || client.query_row("SELECT body FROM documents", [], |row| row.get::<_, String>(0)).unwrap();
    assert_eq!(read_body(), "alpha");
    sandbox.sync_records(format_record("a", "changed")).assert_exit_code(0);
    assert_eq!(read_body(), "alpha");
}

#[test]
fn a_failed_write_reports_the_cause_and_loses_no_data() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_records(0..5, "old")).assert_exit_code(0);
    let before = sandbox.list_bodies();
    sandbox.write_file("feed.jsonl", format_records(1..200, &"new ".repeat(5000)));
    let run = sandbox.run_shell("trap '' XFSZ; ulimit -f 1024; exec truesync sync feed.jsonl");
    run.assert_exit_code(1).assert_stderr_contains("disk").assert_stderr_contains("earlier commits are safe");
    sandbox.run_cli("verify").assert_exit_code(0);
    assert_eq!(sandbox.list_bodies()[0], before[0], "an absent document was deleted");
    assert!(sandbox.list_ids().len() >= before.len());

    sandbox.run_cli("sync feed.jsonl").assert_exit_code(0);
    assert_eq!(sandbox.list_ids().len(), 199);
}

#[test]
fn verify_detects_a_corrupt_index() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_records(0..3, "text")).assert_exit_code(0);
    // Corrupt an index: build it on `body`, then change its definition to `title`.
    rusqlite::Connection::open(sandbox.path(DATABASE))
        .unwrap()
        .execute_batch(
            "CREATE INDEX own ON documents (body); PRAGMA writable_schema = ON;
             UPDATE sqlite_schema SET sql = 'CREATE INDEX own ON documents (title)' WHERE name = 'own'",
        )
        .unwrap();
    for command in ["verify", "verify --repair"] {
        sandbox.run_cli(command).assert_exit_code(3).assert_stderr_contains("the database is corrupt");
    }
}

#[test]
fn a_run_commits_nothing_to_a_deleted_file() {
    let sandbox = Sandbox::new();
    let mut sync = sandbox.spawn_stdin_sync("", &format_record("a", "alpha"), "a");
    sandbox.delete_file(DATABASE);
    std::io::Write::write_all(sync.stdin.as_mut().unwrap(), format_record("b", "beta").as_bytes()).unwrap();
    RunResult::wait_for(sync).assert_exit_code(1).assert_stderr_contains("deleted or replaced");
}
