//! The result and the atomicity of the migration.

use std::fs;

use serde_json::json;
use truesync::store::{Access, derived::Model};

use super::fixture::{Fixture, read_fixture, test_on_each_store};
use crate::harness::{DATABASE, RunResult, format_records, wait_until};

test_on_each_store!(
    the_migrated_schema_equals_a_new_one,
    racing_workers_migrate_once,
    a_killed_migration_changes_nothing,
    a_failed_migration_changes_nothing_and_names_the_cause,
);

#[track_caller]
fn assert_same_lines(actual: &[String], expected: &[String]) {
    let extra: Vec<_> = actual.iter().filter(|line| !expected.contains(line)).collect();
    let missing: Vec<_> = expected.iter().filter(|line| !actual.contains(line)).collect();
    assert!(extra.is_empty() && missing.is_empty(), "extra: {extra:#?}\nmissing: {missing:#?}");
}

fn the_migrated_schema_equals_a_new_one(fixture: &Fixture) {
    // Both databases get an active and a staged model, because models add objects to the schema.
    let new_database = fixture.create_empty();
    let mut store = new_database.open_store(Access::Create);
    let store = store.as_derived_store().unwrap();
    let make_model = |id| Model { id, name: "model".to_owned(), dimensions: 2, active: false };
    store.stage_model(Some(&make_model(1))).unwrap();
    store.activate_model().unwrap();
    store.stage_model(Some(&make_model(2))).unwrap();
    if let Fixture::Postgres(_) = fixture {
        fixture.run_sql(
            "CREATE TABLE next_vectors (digest bytea PRIMARY KEY, embedding public.vector(2) NOT NULL)",
        );
    }
    fixture.migrate();

    // A view's column cannot change its type in place, so a migrated `chunks` keeps the length of its vectors.
    let mut expected = new_database.dump_catalog();
    for line in &mut expected {
        *line = line
            .replace("|chunks|embedding|8|public.vector|", "|chunks|embedding|8|public.vector(2)|")
            .replace("(vectors.embedding)::public.vector AS embedding", "vectors.embedding");
    }
    assert!(expected.len() > 20, "{expected:?}");
    assert_same_lines(&fixture.dump_catalog(), &expected);
}

#[test]
fn a_sqlite_file_without_a_model_migrates_to_the_schema_of_a_new_one() {
    let fixture = Fixture::load_sqlite();
    fixture.get_sandbox().write_file(DATABASE, read_fixture("default_acl.db"));
    fixture.migrate();
    let new_database = fixture.create_empty();
    new_database.open_store(Access::Create);
    assert_same_lines(&fixture.dump_catalog(), &new_database.dump_catalog());
}

fn racing_workers_migrate_once(fixture: &Fixture) {
    fixture.get_sandbox().write_file("feed.jsonl", format_records(0..3, "text"));
    let spawn = |arguments: &str| fixture.build_command(arguments).spawn().unwrap();
    let workers =
        ["a", "b", "c", "d", "e", "f"].map(|name| spawn(&format!("sync feed.jsonl --name {name} --json")));
    for worker in workers {
        RunResult::wait_for(worker).assert_exit_code(0).assert_report(json!({"added": 3}));
    }
    assert_eq!(fixture.run_sql("SELECT count(*) || '' FROM feed_commits WHERE source_id = 'wiki'"), ["1"]);
    assert_eq!(
        fixture.run_cli("verify --json").assert_exit_code(0).get_field_values("checked"),
        [3, 3, 3, 3, 3, 3, 1, 2]
    );
}

/// A trigger suspends the migration in its last update of `sources`, after all renames.
fn a_killed_migration_changes_nothing(fixture: &Fixture) {
    let mut client = fixture.connect();
    let (create_trigger, drop_trigger) = match fixture {
        // The blob exceeds the page cache, so that uncommitted pages reach the log.
        Fixture::Sqlite(_) => (
            "CREATE TABLE padding (bytes);
             CREATE TRIGGER suspend AFTER UPDATE ON sources BEGIN
                 INSERT INTO padding VALUES (zeroblob(16000000));
                 SELECT * FROM (WITH RECURSIVE endless AS (SELECT 1 UNION ALL SELECT 1 FROM endless) SELECT count(*) FROM endless);
             END",
            "DROP TRIGGER suspend",
        ),
        Fixture::Postgres(_) => (
            "CREATE FUNCTION suspend() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
             AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
             CREATE TRIGGER suspend AFTER UPDATE ON sources EXECUTE FUNCTION suspend();
             SELECT pg_advisory_lock(1)",
            "DROP TRIGGER suspend ON sources",
        ),
    };
    client.execute(create_trigger).unwrap();
    let before = fixture.dump_catalog();
    let mut worker = fixture.build_command("verify --repair").spawn().unwrap();
    wait_until(|| match fixture {
        Fixture::Sqlite(sandbox) => {
            fs::metadata(sandbox.path(&format!("{DATABASE}-wal"))).is_ok_and(|log| log.len() > 8_000_000)
        }
        Fixture::Postgres(scratch) => scratch.has_lock_waiter(),
    });
    worker.kill().unwrap();
    worker.wait().unwrap();
    drop(client);

    assert_eq!(fixture.get_format_version(), "1");
    assert_same_lines(&fixture.dump_catalog(), &before);
    fixture.run_cli("verify").assert_exit_code(0);
    fixture.run_sql(drop_trigger);
    fixture.migrate();
}

fn a_failed_migration_changes_nothing_and_names_the_cause(fixture: &Fixture) {
    fixture.run_sql("CREATE TABLE connector_state (name text)");
    let before = fixture.dump_content();
    fixture
        .run_cli("remove wiki --yes")
        .assert_exit_code(2)
        .assert_stderr_contains("from format version 1 to 2")
        .assert_stderr_contains("connector_state");
    assert!(fixture.dump_content() == before, "the database was modified");
    fixture.run_sql("DROP TABLE connector_state");
    fixture.migrate();
}

#[test]
fn views_in_a_sqlite_file_follow_the_renames_and_an_unresolvable_one_is_kept() {
    let fixture = Fixture::load_sqlite();
    let views = "CREATE VIEW own_steps AS SELECT DISTINCT step FROM receipts WHERE input IS NOT NULL;
                 CREATE VIEW own_texts AS SELECT text FROM chunks;
                 CREATE VIEW own_unresolvable AS SELECT extension_function(x) FROM extension_table";
    fixture.connect().execute(views).unwrap();
    let list_root_pages = || fixture.run_sql("SELECT rootpage || '' FROM sqlite_schema WHERE type = 'table'");
    let old_root_pages = list_root_pages();
    fixture.migrate();
    let new_root_pages = list_root_pages();
    assert!(old_root_pages.iter().all(|page| new_root_pages.contains(page)), "a table was copied");
    assert_eq!(fixture.run_sql("SELECT step FROM own_steps ORDER BY step"), ["chunks", "embeddings", "note"]);
    assert_eq!(fixture.run_sql("SELECT text FROM own_texts").len(), 4);
    assert_eq!(fixture.run_sql("SELECT name FROM sqlite_schema WHERE name LIKE 'own%'").len(), 3);
}
