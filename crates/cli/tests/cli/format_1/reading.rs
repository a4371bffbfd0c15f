//! Read-only access to a database that is not migrated.

use std::assert_matches;

use truesync::store::{Access, Commit, PageSize, Store, StoreError};

use super::fixture::{Fixture, test_on_each_store};

test_on_each_store!(
    read_only_commands_do_not_modify_the_database,
    a_reader_gets_the_same_results_before_and_after_the_migration
);

fn read_only_commands_do_not_modify_the_database(fixture: &Fixture) {
    fixture.write_config();
    fixture.get_sandbox().write_file("target.toml", "targets.index.command = ['true']");
    let before = fixture.dump_content();
    for (command, exit_code, expected_output) in [
        ("status", 0, "wiki"),
        ("ls", 0, "wiki\tshipping"),
        ("show wiki shipping", 0, "Free."),
        ("failures", 0, "no-body"),
        ("changes wiki --since 0", 0, "absent_from_complete_snapshot"),
        ("verify", 0, "2 documents checked"),
        ("sync --dry-run --json", 3, r#""updated":1,"unchanged":1"#),
        // Only the document that has a title needs new vectors.
        ("derive --dry-run --json", 0, r#""chunks":2,"outputs":0"#),
        ("deliver --dry-run --config target.toml", 0, "4 upserted"),
        ("verify index --config target.toml", 3, "4 missing"),
        // Format 1 dropped the deletions of a removed source, so this position is unknown.
        ("changes removed --since 1", 2, ""),
    ] {
        fixture.run_cli(command).assert_exit_code(exit_code).assert_stdout_contains(expected_output);
        assert!(fixture.dump_content() == before, "{command} modified the database");
    }
}

/// Formats the result of each read of a table that the migration changes.
fn dump_store(store: &mut dyn Store) -> Vec<String> {
    let size = PageSize::default();
    let documents = store.list_changed("wiki", (0, 0), u64::MAX, size).unwrap();
    let documents: Vec<_> = documents.iter().collect();
    let mut results = vec![
        format!("{documents:?}"),
        format!("{:?}", store.list_sources().unwrap()),
        format!("{:?}", store.get_source_state("held").unwrap()),
        format!("{:?}", store.get_manifest_entries("wiki", &["007", "old"]).unwrap()),
        format!("{:?}", store.get_external_ids("wiki", &[0, 1]).unwrap()),
        format!("{:?}", store.get_acls("wiki", &[0, 1]).unwrap()),
        format!("{:?}", store.scan_for_verification("wiki", 0, size).unwrap()),
        format!("{:?}", store.list_groups(&["user:ann".to_owned()]).unwrap()),
        format!("{:?}", store.list_memberships("wiki").unwrap()),
        format!("{:?}", store.list_orphan_ids("wiki").unwrap()),
        format!("{:?}", store.list_cached_extraction_results("wiki").unwrap()),
        format!("{:?}", store.list_pending_hints("held", 9).unwrap()),
        format!("{:?}", store.get_feed_bounds("removed").unwrap().purged_generation),
    ];
    store.scan_manifest("wiki", &mut |row, token| results.push(format!("{row} {token:?}"))).unwrap();
    store.scan_connector_state("wiki", "", &mut |key, _| results.push(key.to_owned())).unwrap();
    let store = store.as_derived_store().unwrap();
    let (models, chunks) = (store.list_models().unwrap(), store.get_chunks("wiki", &documents).unwrap());
    results.extend([
        format!("{models:?} {chunks:?}"),
        format!("{:?}", store.list_steps().unwrap()),
        format!("{:?}", store.get_step_cursor("wiki", "note").unwrap()),
        format!("{:?}", store.get_step_results("wiki", "note", &documents).unwrap()),
        format!("{:?}", store.has_vectors(&models[0], &[chunks[0][0].0, [0; 16]]).unwrap()),
    ]);
    results
}

fn a_reader_gets_the_same_results_before_and_after_the_migration(fixture: &Fixture) {
    let insert =
        "INSERT INTO verdicts VALUES ('wiki', $1, 'needs 2 GiB of memory', 'a'), ('wiki', $2, NULL, NULL)";
    let format_token = |digit: &str| match fixture {
        Fixture::Sqlite(_) => format!("x'{}'", digit.repeat(32)),
        Fixture::Postgres(_) => format!("'\\x{}'", digit.repeat(32)),
    };
    fixture.run_sql(&insert.replace("$1", &format_token("1")).replace("$2", &format_token("2")));
    let mut reader = fixture.open_store(Access::Read);
    let before = dump_store(&mut *reader);
    assert_eq!(reader.list_cached_extraction_results("wiki").unwrap().len(), 1);
    assert_matches!(reader.apply_commit("new", &Commit::default()), Err(StoreError::ReadOnly));

    fixture.migrate();
    assert_eq!(reader.get_feed_bounds("wiki").unwrap().last_commit.sequence, 1);
    assert_eq!(dump_store(&mut *reader), before);
    assert_matches!(reader.apply_commit("new", &Commit::default()), Err(StoreError::ReadOnly));
}
