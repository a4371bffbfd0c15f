//! A large library under SharePoint's quota. `TRUESYNC_TEST_FILES=100000` sets its size.

use serde_json::json;
use truesync_testkit::{
    mock_server::{Request, Response},
    suite::{AclProvider, SourceFixture},
};

use super::mock::Graph;

const DEFAULT_FILE_COUNT: usize = 2000;
const FILES_PER_FOLDER: usize = 20;
/// What a tenant of up to 1,000 licences gives an application in a minute.
const UNITS_PER_MINUTE: usize = 1200;

fn count_units(request: &Request) -> usize {
    match request.path.rsplit('/').next() {
        Some("permissions") => 5,
        Some("delta") if request.query.is_empty() => 2,
        _ => 1,
    }
}

/// Creates a tree in which 1% of the items have permissions of their own, and each file is in a random folder.
fn create_library(file_count: usize) -> SourceFixture<Graph> {
    let (fixture, mut rng) = (SourceFixture::<Graph>::new(), fastrand::Rng::with_seed(1));
    let (mut drive, mut ids) = (fixture.provider.0.lock_state(), vec!["root".to_owned()]);
    drive.page_size = Some(200);
    let folder_count = file_count / FILES_PER_FOLDER;
    for index in 0..folder_count + file_count {
        let parent_id = ids[rng.usize(..ids.len().min(folder_count))].clone();
        let id = if index < folder_count { format!("area{index:06}") } else { format!("file{index:06}.md") };
        drive.upsert_node(&id, &parent_id, (index >= folder_count).then_some(&id));
        if index % 100 == 50 {
            let node = drive.share_node(&id);
            (node.readers, node.breaks_inheritance) = (vec![["board", "legal"][index / 100 % 2]], rng.bool());
        }
        ids.push(id);
    }
    drop(drive);
    fixture
}

/// Syncs until a run finishes, where each run ends when its requests have cost `limit`. Returns the numbers of
/// downloads and of other requests.
fn sync_under_limit(
    fixture: &SourceFixture<Graph>,
    options: &str,
    limit: usize,
    count_cost: fn(&Request) -> usize,
) -> (usize, usize) {
    let (mut download_count, mut other_count) = (0, 0);
    fixture.provider.0.take_requests();
    for run_index in 0..2000 {
        let mut cost = 0;
        fixture.provider.0.set_fault_handler(move |request| {
            cost += count_cost(request);
            (cost > limit).then(|| Response::rate_limited(429, 300))
        });
        let run = fixture.run_sync(if run_index == 0 { options } else { "" });
        for exchange in fixture.provider.0.take_exchanges() {
            *(if exchange.status == 302 { &mut download_count } else { &mut other_count }) += 1;
        }
        if run.exit_code == Some(0) {
            fixture.provider.0.clear_faults();
            println!("{} runs, {download_count} downloads, {other_count} other requests", run_index + 1);
            return (download_count, other_count);
        }
        run.assert_exit_code(1)
            .assert_stderr_contains("limits the rate")
            .assert_report(json!({"deleted": 0}));
    }
    panic!("no run finishes");
}

fn assert_acls_match_the_provider(fixture: &SourceFixture<Graph>, file_count: usize) {
    let rows = fixture.sandbox.run_sql("SELECT external_id || ' ' || acl FROM documents");
    assert_eq!(rows.len(), file_count);
    let drive = fixture.provider.0.lock_state();
    for (id, acl) in rows.iter().map(|row| row.split_once(' ').unwrap()) {
        let principals = drive.list_permissions(id, |reader| json!({"kind": "group", "identifier": reader}));
        let expected = json!({"visibility": "restricted", "principals": principals}).to_string();
        let [actual, expected] =
            [acl, &expected].map(|text| serde_json::from_str::<truesync::DocumentAcl>(text).unwrap());
        assert_eq!(actual, expected, "{id}");
    }
}

#[test]
fn a_library_takes_one_request_for_each_20_files_beyond_its_downloads() {
    let file_count =
        std::env::var("TRUESYNC_TEST_FILES").map_or(DEFAULT_FILE_COUNT, |text| text.parse().unwrap());
    let fixture = create_library(file_count);
    for (options, changed_id, expected_download_count) in
        [("", None, file_count), ("--mode full", None, 0), ("", Some("root"), 0)]
    {
        if let Some(id) = changed_id {
            fixture.provider.set_readers(id, &["staff"]);
        }
        let (download_count, other_count) =
            sync_under_limit(&fixture, options, UNITS_PER_MINUTE, count_units);
        assert_eq!(download_count, expected_download_count);
        assert!(other_count < file_count / 20, "{other_count} requests");
        assert_acls_match_the_provider(&fixture, file_count);
    }
}

#[test]
fn runs_of_100_requests_finish_even_if_one_page_has_more_changed_folders() {
    let fixture = create_library(400);
    assert_eq!(sync_under_limit(&fixture, "", 100, |_| 1).0, 400);
    for reader in ["board", "legal"] {
        for index in 0..150 {
            let (mut drive, id) = (fixture.provider.0.lock_state(), format!("box{index}"));
            if !drive.nodes.contains_key(&id) {
                drive.write_file(&format!("{id}/memo{index}.md"), "memo");
            }
            drive.set_readers(&id, &[reader]);
            // Without the flag, each folder's permissions must be compared.
            drive.log.last_mut().unwrap().1 = reader == "board";
        }
        sync_under_limit(&fixture, "", 100, |_| 1);
        assert_acls_match_the_provider(&fixture, 550);
    }
}
