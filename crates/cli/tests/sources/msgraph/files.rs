use serde_json::json;
use truesync_testkit::{
    mock_server::{Response, start_server},
    suite::SourceFixture,
};

use super::mock::{Graph, GraphApi, STORAGE_URL, Site, build_drive_item};
use crate::drive_mock::{
    check_moved_child_is_kept, check_stalled_download_fails_alone,
    check_unreadable_permissions_deny_all_access,
};

mod drive {
    truesync_testkit::source_suite!(super::Graph: provenance, files, http, lookup_by_id, separate_download, acl, change_feed, changed_subtree);
}

mod site {
    truesync_testkit::source_suite!(super::Site: provenance, files, http, lookup_by_id, separate_download, acl, change_feed, changed_subtree);
}

#[test]
fn a_moved_child_is_kept_when_its_old_folder_is_deleted() {
    check_moved_child_is_kept::<GraphApi<false>>();
}

#[test]
fn unreadable_permissions_deny_all_access_until_they_can_be_read() {
    check_unreadable_permissions_deny_all_access::<GraphApi<false>>();
}

#[test]
fn a_cross_origin_link_fails_the_run_and_is_not_stored() {
    let fixture = SourceFixture::<Graph>::new_synced();
    for link_key in ["@odata.nextLink", "@odata.deltaLink"] {
        fixture.write_version("a.md", link_key);
        let page = json!({"value": [], link_key: *STORAGE_URL});
        fixture.provider.0.override_response(true, "log-", 200, &page.to_string());
        fixture.run_sync("").assert_exit_code(1).assert_stderr_contains("next-page URL has origin");
        fixture.provider.0.clear_faults();
        fixture.run_sync("").assert_exit_code(0).assert_report(json!({"mode": "incremental", "updated": 1}));
    }
}

#[test]
fn the_last_occurrence_of_an_item_wins() {
    let fixture = SourceFixture::<Graph>::new_synced();
    let (state, url) = (fixture.provider.0.lock_state(), &fixture.provider.0.url);
    let value = [
        json!({"id": "a.md", "deleted": {}}),
        build_drive_item(&state, "b.md"),
        build_drive_item(&state, "a.md"),
        json!({"id": "b.md", "deleted": {}}),
    ];
    drop(state);
    fixture.provider.0.override_response(
        true,
        "log-",
        200,
        &json!({"value": value, "@odata.deltaLink": url}).to_string(),
    );
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"unchanged": 1, "deleted": 1}));
    assert_eq!(fixture.sandbox.list_ids()[..2], ["a.md", "c.md"]);
}

#[test]
fn a_stalled_download_fails_alone() {
    check_stalled_download_fails_alone::<GraphApi<false>>();
}

#[test]
fn a_download_url_that_is_rejected_fails_its_file_alone() {
    let (fixture, location) =
        (SourceFixture::<Graph>::new_synced(), start_server(|_| Response::new(401, "")));
    fixture.write_version("a.md", "edited");
    fixture.write_version("b.md", "edited");
    fixture.provider.0.set_fault_handler(move |request| {
        request
            .path
            .ends_with("a.md/content")
            .then(|| Response::new(302, "").with_header("Location", &location))
    });
    fixture.run_sync("").assert_exit_code(3).assert_report(json!({"failed": 1, "updated": 1}));
}
