//! A change to a folder reaches its descendants in a poll, at a cost that depends only on that subtree.

use serde_json::{Value, json};

use super::{
    capabilities::{ChangedSubtreeProvider, ChildEntries},
    fixture::{DOCUMENT_NAMES, SourceFixture},
};
use crate::harness::RunResult;

const LARGE_FOLDER_COUNT: usize = 20;

/// Polls, and asserts that no request is about a document outside `team`. Returns the number of downloads.
#[track_caller]
fn poll_subtree<P: ChangedSubtreeProvider>(fixture: &SourceFixture<P>, expected_report: Value) -> usize {
    fixture.provider.mock().take_exchanges();
    fixture
        .run_sync("")
        .assert_exit_code(0)
        .assert_report(json!({"mode": "incremental"}))
        .assert_report(expected_report);
    let mut download_count = 0;
    for exchange in fixture.provider.mock().take_exchanges() {
        for name in DOCUMENT_NAMES.into_iter().chain(["minutes.md"]) {
            assert!(!P::is_about_document(&exchange.request, name), "{:?}", exchange.request);
        }
        download_count += usize::from(exchange.status < 400 && P::is_download(&exchange.request));
    }
    download_count
}

fn create_fixture_with_large_folder<P: ChangedSubtreeProvider>() -> SourceFixture<P> {
    let fixture = SourceFixture::<P>::new_synced();
    for index in 0..LARGE_FOLDER_COUNT {
        fixture.write_version(&format!("team/inner{}/doc{index}.md", index % 2), "old");
    }
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"added": LARGE_FOLDER_COUNT}));
    fixture
}

pub fn changes_to_a_folder_propagate_to_its_descendants_only<P: ChangedSubtreeProvider>() {
    let fixture = SourceFixture::<P>::new_synced();
    let (provider, id) = (&fixture.provider, P::to_external_id("team/inner/plan.md"));
    fixture.write_version("board/minutes.md", "old");
    provider.set_readers("board", &["chair"]);
    fixture.run_sync("").assert_exit_code(0);

    fixture.write_version("team/inner/plan.md", "old");
    poll_subtree(&fixture, json!({"added": 1}));
    assert_eq!(fixture.get_principals(&id), ["owner"]);
    provider.set_readers("team", &["staff"]);
    assert_eq!(poll_subtree(&fixture, json!({"updated": 1})), 0);
    assert_eq!(fixture.get_principals(&id), ["owner", "staff"]);
    provider.move_folder("inner", "board");
    assert_eq!(poll_subtree(&fixture, json!({"updated": 1, "deleted": 0})), 0);
    assert_eq!(fixture.get_principals(&id), ["chair", "owner"]);
    provider.delete_folder("team", ChildEntries::Omitted);
    poll_subtree(&fixture, json!({"deleted": 0}));
    provider.delete_folder("inner", ChildEntries::Omitted);
    poll_subtree(&fixture, json!({"deleted": 1}));
    fixture.assert_matches_fresh_sync();
}

pub fn many_deletes_under_a_deleted_folder_are_held<P: ChangedSubtreeProvider>() {
    for child_entries in [ChildEntries::Omitted, ChildEntries::BeforeFolder, ChildEntries::AfterFolder] {
        let fixture = create_fixture_with_large_folder::<P>();
        fixture.provider.delete_folder("team", child_entries);
        let expected_report = json!({"held": LARGE_FOLDER_COUNT, "deleted": 0});
        let run = fixture.run_sync("");
        assert_eq!(run.exit_code, Some(3), "{child_entries:?}: {run:?}");
        run.assert_report(json!({"mode": "incremental"})).assert_report(expected_report.clone());
        fixture.run_sync("").assert_exit_code(3).assert_report(expected_report);
        fixture
            .run_sync(&format!("--allow-deletes {LARGE_FOLDER_COUNT}"))
            .assert_exit_code(0)
            .assert_report(json!({"deleted": LARGE_FOLDER_COUNT}));
        fixture.assert_matches_fresh_sync();
    }
}

pub fn a_reshared_folder_resumes_after_rate_limits<P: ChangedSubtreeProvider>() {
    let fixture = create_fixture_with_large_folder::<P>();
    // Only the folders, and the documents that have readers of their own, need a request.
    for index in 1..LARGE_FOLDER_COUNT {
        fixture.write_version(&format!("team/box{index}/memo{index}.md"), "old");
        fixture.provider.set_readers(&format!("doc{index}.md"), &["guest"]);
    }
    fixture.run_sync("").assert_exit_code(0);
    fixture.provider.drain_downloads();
    fixture.provider.set_readers("team", &["staff"]);
    fixture.sync_under_rate_limit("", |run| {
        run.assert_report(json!({"mode": "incremental", "deleted": 0}));
    });
    assert_eq!(fixture.provider.drain_downloads(), 0);
    fixture.assert_matches_fresh_sync();
}

/// The feed shows only the folder's last state, which is the stored one.
pub fn a_document_that_was_read_during_a_temporary_grant_loses_it<P: ChangedSubtreeProvider>() {
    let (fixture, id) = (SourceFixture::<P>::new_synced(), P::to_external_id("team/plan.md"));
    fixture.write_version("team/plan.md", "old");
    fixture.provider.set_readers("team", &["staff"]);
    fixture.run_sync("").assert_exit_code(0);
    fixture.run_sync("").assert_exit_code(0);
    fixture.write_version("team/plan.md", "new");
    fixture.provider.set_readers_silently("team", &["guest", "staff"]);
    fixture.run_sync("").assert_exit_code(0);
    assert_eq!(fixture.get_principals(&id), ["guest", "owner", "staff"]);
    fixture.provider.set_readers("team", &["staff"]);
    fixture.run_sync("").assert_exit_code(0);
    assert_eq!(fixture.get_principals(&id), ["owner", "staff"]);
}

/// Each run finds few enough absences that it could delete them without approval.
pub fn many_deletes_are_held_even_if_rate_limits_split_them<P: ChangedSubtreeProvider>() {
    for child_entries in [ChildEntries::Omitted, ChildEntries::BeforeFolder, ChildEntries::AfterFolder] {
        let fixture = create_fixture_with_large_folder::<P>();
        fixture.provider.delete_folder("team", child_entries);
        for _ in 0..6 {
            fixture.run_rate_limited_sync("").assert_report(json!({"deleted": 0}));
        }
        fixture
            .run_sync("")
            .assert_exit_code(3)
            .assert_report(json!({"held": LARGE_FOLDER_COUNT, "deleted": 0}));
    }
}

pub fn remove_and_rescope_erase_the_connector_state<P: ChangedSubtreeProvider>() {
    let fixture = SourceFixture::<P>::new_synced();
    let list_keys = |source: &str| {
        fixture.sandbox.run_sql(&format!(
            "SELECT CAST(key AS TEXT) FROM connector_state WHERE source_id = '{source}' ORDER BY 1"
        ))
    };
    let driver_keys = list_keys("it");
    assert!(!driver_keys.is_empty());
    // No listing writes or deletes this key.
    for source in ["it", "other"] {
        fixture.sandbox.run_sql(&format!(
            "INSERT INTO connector_state VALUES ('{source}', CAST('marker' AS BLOB), x'')"
        ));
    }
    fixture.run_sync("--mode full").assert_exit_code(0);
    assert_eq!(list_keys("it").len(), driver_keys.len() + 1);

    fixture.write_config("exclude = ['*.tmp']");
    fixture.run_sync("--rescope").assert_exit_code(0);
    assert_eq!(list_keys("it"), driver_keys);
    RunResult::capture(&mut fixture.build_command("remove it --yes")).assert_exit_code(0);
    assert_eq!(list_keys("it"), [""; 0]);
    assert_eq!(list_keys("other"), ["marker"]);
}
