//! A worker that opened the database before a migration cannot write after it.

use std::assert_matches;

use truesync::{
    Timestamp,
    store::{
        Access, Commit, StoreError,
        derived::{DerivedCommit, Model},
    },
};

use super::fixture::{Fixture, SqlClient, test_on_each_store};
use crate::harness::{RunResult, wait_until};

test_on_each_store!(
    every_write_of_format_1_fails_after_the_migration,
    every_write_fails_after_a_migration_by_a_newer_release
);

/// A statement that each write transaction of format 1 always runs, with values for its parameters.
const SQLITE_WRITES: [(&str, &str); 9] = [
    (
        "commit",
        "INSERT INTO sources (source_id, generation, state, seen) VALUES ('wiki', 3, '{}', NULL)
                ON CONFLICT (source_id) DO UPDATE SET generation = 3, state = '{}', seen = NULL",
    ),
    (
        "remove",
        "UPDATE sources SET generation = generation + 1, state = NULL, seen = NULL WHERE source_id = 'wiki'",
    ),
    (
        "put_hints",
        "INSERT INTO hints (source_id, key, version, content) VALUES ('wiki', 'a', 1, '{}')
                   ON CONFLICT (source_id, key) DO UPDATE SET version = version + 1, content = '{}'",
    ),
    (
        "commit_derived",
        "INSERT OR REPLACE INTO marks SELECT source_id, 'note', x'00', 2, 0 FROM sources WHERE source_id = 'wiki' AND state IS NOT NULL",
    ),
    ("drop_step", "DELETE FROM marks WHERE step = 'note'"),
    ("stage_model", "DELETE FROM models WHERE active = 0"),
    ("activate_model", "DELETE FROM models WHERE active = 1"),
    ("put_vectors", "INSERT OR IGNORE INTO vectors VALUES (1, x'00', x'00')"),
    ("drop_unused_vectors", "DELETE FROM loose WHERE source_id = 'wiki' AND generation <= 2"),
];

const POSTGRES_WRITES: [(&str, &str); 11] = [
    ("first commit", "INSERT INTO truesync.sources VALUES ('new', 1, '{}', NULL) ON CONFLICT DO NOTHING"),
    ("commit", "UPDATE truesync.sources SET generation = 3, state = '{}', seen = NULL WHERE source_id = 'wiki' AND generation = 2"),
    ("remove", "UPDATE truesync.sources SET generation = generation + 1, state = NULL, seen = NULL WHERE source_id = 'wiki'"),
    ("put_hints", "INSERT INTO truesync.hints SELECT 'wiki', 'a', (txid_current() << 20) + 1, 1, '{}'
                   ON CONFLICT (source_id, key) DO UPDATE SET version = hints.version + 1, content = excluded.content"),
    ("commit_derived", "INSERT INTO truesync.marks
                        SELECT source_id, 'note', '', 2, 0 FROM truesync.sources WHERE source_id = 'wiki' AND state IS NOT NULL FOR SHARE
                        ON CONFLICT (source_id, step) DO UPDATE SET version = '', generation = 2, number = 0"),
    ("drop_step", "DELETE FROM truesync.marks WHERE step = 'note'"),
    ("stage_model", "DELETE FROM truesync.models WHERE NOT active"),
    ("activate_model", "DELETE FROM truesync.models WHERE active"),
    ("put_vectors", "INSERT INTO truesync.vectors SELECT '', ARRAY[1, 2]::real[] ON CONFLICT DO NOTHING"),
    ("put_vectors when staged", "INSERT INTO truesync.next_vectors SELECT '', ARRAY[1, 2]::real[] ON CONFLICT DO NOTHING"),
    ("drop_unused_vectors", "DELETE FROM truesync.loose WHERE source_id = 'wiki' AND generation <= 2"),
];

/// Runs `sql` in a transaction that is rolled back. Like format 1, it prepares a statement once per connection.
fn try_write(client: &mut SqlClient, index: usize, sql: &str) -> Result<(), String> {
    client.execute("BEGIN").unwrap();
    let result = match client {
        SqlClient::Sqlite(connection) => connection
            .prepare_cached(sql)
            .and_then(|mut statement| statement.execute([]))
            .map(drop)
            .map_err(|error| error.to_string()),
        SqlClient::Postgres(_) => client.execute(&format!("EXECUTE write_{index}")),
    };
    client.execute("ROLLBACK").unwrap();
    result
}

fn every_write_of_format_1_fails_after_the_migration(fixture: &Fixture) {
    let mut old_worker = fixture.connect();
    let writes = match fixture {
        Fixture::Sqlite(_) => &SQLITE_WRITES[..],
        Fixture::Postgres(_) => {
            fixture.run_sql(
                "CREATE TABLE next_vectors (digest bytea PRIMARY KEY, embedding public.vector(2) NOT NULL)",
            );
            for (index, (_, sql)) in POSTGRES_WRITES.iter().enumerate() {
                old_worker.execute(&format!("PREPARE write_{index} AS {sql}")).unwrap();
            }
            &POSTGRES_WRITES[..]
        }
    };
    for (index, (operation, sql)) in writes.iter().enumerate() {
        assert_eq!(try_write(&mut old_worker, index, sql), Ok(()), "{operation}");
    }
    // A source lock does not delay the migration.
    let mut lock_holder = fixture.open_store(Access::Read);
    assert!(lock_holder.try_lock_source("wiki").unwrap());
    fixture.run_cli("sync - --name other").assert_exit_code(0);
    for (index, (operation, sql)) in writes.iter().enumerate() {
        assert!(try_write(&mut old_worker, index, sql).is_err(), "{operation} succeeded");
    }
}

fn every_write_fails_after_a_migration_by_a_newer_release(fixture: &Fixture) {
    let mut store = fixture.open_store(Access::Write);
    store.remove_source("held", Timestamp::UNIX_EPOCH).unwrap();
    let active_model = store.as_derived_store().unwrap().list_models().unwrap().remove(0);
    fixture.run_sql(match fixture {
        Fixture::Sqlite(_) => "PRAGMA user_version = 3",
        Fixture::Postgres(_) => "UPDATE format SET version = 3",
    });
    let before = fixture.dump_content();
    let mut results = vec![
        store.apply_commit("new", &Commit::default()),
        store.put_hints("wiki", &[("a".to_owned(), "{}".to_owned())]),
        store.remove_source("wiki", Timestamp::UNIX_EPOCH),
        store.purge_source("wiki"),
    ];
    let store = store.as_derived_store().unwrap();
    results.extend([
        store.commit_derived("wiki", "note", &DerivedCommit::default()),
        store.drop_step("note"),
        store.stage_model(Some(&Model { id: 1, ..active_model.clone() })),
        store.activate_model(),
        store.put_vectors(&active_model, &[([0; 16], vec![1.0, 2.0])]),
        store.drop_unused_vectors("", u64::MAX),
    ]);
    for (index, result) in results.into_iter().enumerate() {
        assert_matches!(result, Err(StoreError::FormatChanged { found: 3 }), "write {index}");
    }
    assert!(fixture.dump_content() == before, "the database was modified");
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn the_migration_waits_for_an_open_transaction_of_format_1_without_blocking_readers() {
    let fixture = Fixture::load_postgres();
    let Fixture::Postgres(scratch) = &fixture else { unreachable!() };
    let mut old_worker = fixture.connect();
    old_worker.execute("BEGIN; INSERT INTO sources VALUES ('new', 1, NULL, NULL)").unwrap();
    let migration = fixture.build_command("verify --repair").spawn().unwrap();
    wait_until(|| scratch.has_lock_waiter());
    assert_eq!(fixture.run_sql("SELECT count(*) FROM sources"), ["3"]);
    old_worker.execute("DELETE FROM marks WHERE source_id = 'new'; COMMIT").unwrap();
    RunResult::wait_for(migration).assert_exit_code(0);
    assert_eq!(fixture.run_sql("SELECT purged_generation FROM sources WHERE source_id = 'new'"), ["1"]);
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn a_write_that_begins_during_a_newer_migration_fails_when_that_commits() {
    let fixture = Fixture::load_postgres();
    let Fixture::Postgres(scratch) = &fixture else { unreachable!() };
    let (mut store, mut newer_worker) = (fixture.open_store(Access::Write), fixture.connect());
    newer_worker.execute("BEGIN; LOCK TABLE format; UPDATE format SET version = 3").unwrap();
    let write = std::thread::spawn(move || store.apply_commit("new", &Commit::default()));
    wait_until(|| scratch.has_lock_waiter());
    newer_worker.execute("COMMIT").unwrap();
    assert_matches!(write.join().unwrap(), Err(StoreError::FormatChanged { found: 3 }));
}
