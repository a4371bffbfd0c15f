//! The migration of a PostgreSQL schema that has a user's own roles, views, indexes and policies.

use super::fixture::Fixture;
use crate::harness::{RunResult, format_record};

/// Creates a role that owns nothing, and returns its name. Roles belong to the server, so the name is the database's.
fn create_role(fixture: &Fixture, privileges: &str) -> String {
    let role = fixture.run_sql("SELECT current_database()").concat();
    let statements = format!(
        "CREATE ROLE {role} LOGIN; GRANT {role} TO truesync; GRANT USAGE ON SCHEMA truesync TO {role};
         GRANT {privileges} ON ALL TABLES IN SCHEMA truesync TO {role}; REVOKE TEMPORARY ON DATABASE {role} FROM PUBLIC"
    );
    postgres::Client::connect(&get_url(fixture, "admin"), postgres::NoTls)
        .unwrap()
        .batch_execute(&statements)
        .unwrap();
    role
}

fn get_url(fixture: &Fixture, role: &str) -> String {
    let Fixture::Postgres(scratch) = fixture else { unreachable!() };
    scratch.url.replace("//truesync@", &format!("//{role}@"))
}

fn run_cli_as(fixture: &Fixture, role: &str, arguments: &str) -> RunResult {
    RunResult::capture(fixture.build_command(arguments).env("TRUESYNC_DB", get_url(fixture, role)))
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn a_role_that_may_not_migrate_can_read_and_can_write_after_another_has_migrated() {
    let fixture = Fixture::load_postgres();
    let role = create_role(&fixture, "SELECT, INSERT, UPDATE, DELETE");
    fixture.get_sandbox().write_file("feed.jsonl", format_record("a", "alpha"));
    let before = fixture.dump_content();
    run_cli_as(&fixture, &role, "changes wiki --since 0")
        .assert_exit_code(0)
        .assert_stdout_contains("shipping");
    run_cli_as(&fixture, &role, "sync feed.jsonl")
        .assert_exit_code(2)
        .assert_stderr_contains("as the role truesync");
    assert!(fixture.dump_content() == before, "the database was modified");

    run_cli_as(&fixture, "admin", "verify --repair").assert_exit_code(0);
    let owners = fixture.run_sql(
        "SELECT DISTINCT relowner::regrole FROM pg_class WHERE relnamespace = 'truesync'::regnamespace",
    );
    assert_eq!(owners, ["truesync"]);
    run_cli_as(&fixture, &role, "sync feed.jsonl").assert_exit_code(0);
    run_cli_as(&fixture, &role, "remove feed --yes").assert_exit_code(0);
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn views_indexes_and_policies_are_kept_and_nothing_is_rewritten() {
    let fixture = Fixture::load_postgres();
    let role = create_role(&fixture, "SELECT");
    fixture.run_sql(
        "CREATE VIEW own_documents AS SELECT * FROM documents;
         CREATE MATERIALIZED VIEW own_chunks AS SELECT * FROM chunks;
         CREATE INDEX own_vector_index ON vectors USING hnsw (embedding public.vector_cosine_ops);
         CREATE INDEX own_title_index ON documents (title, number);
         ALTER VIEW chunks SET (security_barrier = true);
         ALTER TABLE documents ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own_policy ON documents USING (source_id = 'held' AND number >= 0);
         ALTER TABLE sources ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own_policy ON sources USING (source_id = 'held')",
    );
    let list_files = || {
        fixture.run_sql(
            "SELECT oid || ' ' || relfilenode FROM pg_class WHERE relnamespace = 'truesync'::regnamespace",
        )
    };
    let files_before = list_files();
    fixture.migrate();

    let files_after = list_files();
    assert!(
        files_before.iter().all(|file| files_after.contains(file)),
        "a relation was dropped or rewritten"
    );
    assert_eq!(fixture.run_sql("SELECT number FROM own_documents WHERE external_id = 'shipping'"), ["2"]);
    assert_eq!(
        fixture.run_sql("REFRESH MATERIALIZED VIEW own_chunks; SELECT count(*) FROM own_chunks"),
        ["4"]
    );
    assert_eq!(
        fixture.run_sql("SELECT reloptions FROM pg_class WHERE relname = 'chunks'"),
        ["{security_barrier=true}"]
    );
    for relation in ["documents", "chunks", "outputs", "feed_commits"] {
        assert_eq!(
            fixture.run_sql(&format!("SET ROLE {role}; SELECT source_id FROM {relation}")),
            ["held"],
            "{relation}"
        );
    }
}
