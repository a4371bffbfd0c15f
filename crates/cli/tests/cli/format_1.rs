//! Every release must read all data in the databases in `tests/format_1`. Never regenerate these fixtures.

mod fencing;
mod fixture;
mod migration;
mod postgres_objects;
mod reading;

use fixture::{Fixture, read_fixture, test_on_each_store};
use serde_json::json;
use truesync::{
    Caller, MirrorPool, SyncOptions,
    derive::Pipeline,
    search::{SearchMode, SearchQuery},
};

use crate::harness::{DATABASE, Sandbox, format_acl, format_record};

test_on_each_store!(a_database_opens_without_data_loss);

fn a_database_opens_without_data_loss(fixture: &Fixture) {
    let (sandbox, run_cli) = (fixture.get_sandbox(), |arguments| fixture.run_cli(arguments));
    let run_sql = |statement| fixture.run_sql(statement);
    run_cli("status wiki --json")
        .assert_exit_code(0)
        .assert_report(json!({"documents": 2, "generation": 2, "failures": 1}));
    run_cli("status held --json")
        .assert_exit_code(0)
        .assert_report(json!({"documents": 1, "held": 1, "backlog": 1}));
    run_cli("show wiki 007 --json").assert_exit_code(0).assert_report(json!({
        "title": "Café",
        "body": "# Refunds\n\nWithin 30 days.\n\nAfter that, ask the support team.",
        "revision": "r2",
        "updated_at": "2026-01-31T09:30:00.25Z",
        "source_url": "https://example.com/007",
        "acl": {"visibility": "restricted", "principals": [{"kind": "group", "identifier": "eng"}]},
        "metadata": {"views": 9_007_199_254_740_993_u64},
    }));
    run_cli("show wiki old")
        .assert_exit_code(0)
        .assert_stdout_contains("in generation 2: absent_from_complete_snapshot");
    assert_eq!(
        run_cli("changes wiki --since 1").assert_exit_code(0).get_field_values("external_id"),
        ["old", "007"]
    );
    run_cli("failures").assert_exit_code(0).assert_stdout_contains("wiki: no-body: it has no body");
    assert_eq!(run_cli("verify --json").assert_exit_code(0).get_field_values("checked"), [1, 2]);
    let list_embedded_chunks = || {
        run_sql("SELECT text FROM chunks WHERE embedding IS NOT NULL AND model = 'two-numbers' ORDER BY text")
    };
    let expected_chunks =
        ["# Refunds\n\nWithin 30 days.", "After that, ask the support team.", "Free.", "Kept."];
    assert_eq!(list_embedded_chunks(), expected_chunks);
    assert_eq!(run_sql("SELECT output FROM outputs"), ["noted"; 3]);

    // Work resumes from the stored state, and no generation decreases. A title is now embedded with each chunk, so the
    // old chunks serve while the embedder is down. The only update is of the record that had no time.
    fixture.write_config();
    run_cli("derive --json")
        .assert_exit_code(3)
        .assert_report(json!({"chunked": 3, "embedded": 0, "outputs": 0}));
    assert_eq!(list_embedded_chunks(), expected_chunks);
    for (mode, text) in [(SearchMode::Keyword, "support"), (SearchMode::Vector, "")] {
        let mut query = SearchQuery::new(text, Caller::Unrestricted);
        (query.mode, query.vector) = (Some(mode), Some(vec![1.0, 0.0]));
        let hits = MirrorPool::new(fixture.get_database())
            .search(&query, &Pipeline::default(), &SyncOptions::default())
            .unwrap()
            .hits;
        assert!(
            hits.iter().any(|hit| hit.position == 1 && hit.text == expected_chunks[1]),
            "{mode}: {hits:?}"
        );
    }
    run_cli("sync --json")
        .assert_exit_code(3)
        .assert_report(json!({"unchanged": 1, "added": 0, "updated": 1, "failed": 1}));
    assert!(run_cli("show wiki shipping --json").parse_json()["updated_at"].is_string());
    assert_eq!(std::fs::read_to_string(sandbox.path("cursor")).unwrap(), "page-2\n");
    assert_eq!(list_embedded_chunks(), expected_chunks);
    run_cli("sync - --name removed --json").assert_exit_code(3).assert_report(json!({"generation": 3}));
    match fixture {
        Fixture::Sqlite(_) => assert_eq!(
            run_sql("SELECT hex(embedding) FROM chunks WHERE text = 'Free.'"),
            ["0000A0400000003F"]
        ),
        Fixture::Postgres(_) => {
            assert_eq!(run_sql("SELECT embedding FROM chunks WHERE text = 'Free.'"), ["[5,0.5]"])
        }
    }
}

/// The source `feed` was synced from stdin, with a configured ACL of the groups `eng` and `hr`.
#[test]
fn a_configured_acl_is_recovered_and_distinguished_from_record_acls() {
    let sandbox = Sandbox::new();
    sandbox.write_file(DATABASE, read_fixture("default_acl.db"));
    let get_all_readers = || ["default", "new", "own"].map(|id| sandbox.get_readers("feed", id).join(" "));
    sandbox.run_with_stdin("sync - --name feed", format_record("new", "gamma")).assert_exit_code(0);
    assert_eq!(get_all_readers(), ["eng hr", "eng hr", "public"]);
    sandbox.write_file("truesync.toml", format!("[sources.feed]\nfrom = '-'\n{}", format_acl(&["hr"])));
    sandbox.run_with_stdin("sync", format_record("own", "has no acl")).assert_exit_code(3);
    assert_eq!(get_all_readers(), ["hr", "hr", "public"]);
}
