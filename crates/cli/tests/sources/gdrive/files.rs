use serde_json::json;
use truesync_testkit::{mock_server::Response, suite::SourceFixture};

use super::mock::{GoogleApi, MyDrive, SharedDrive, build_error};
use crate::drive_mock::{
    check_moved_child_is_kept, check_stalled_download_fails_alone,
    check_unreadable_permissions_deny_all_access,
};

mod shared_drive {
    truesync_testkit::source_suite!(super::SharedDrive: provenance, files, http, lookup_by_id, separate_download, acl, change_feed, denied_subtree, changed_subtree);
}

mod my_drive {
    truesync_testkit::source_suite!(super::MyDrive: provenance, files, http, lookup_by_id, separate_download, acl, change_feed, denied_subtree, changed_subtree);
}

#[test]
fn a_moved_child_is_kept_when_its_old_folder_is_deleted() {
    check_moved_child_is_kept::<GoogleApi<true>>();
    check_moved_child_is_kept::<GoogleApi<false>>();
}

#[test]
fn unreadable_permissions_deny_all_access_until_they_can_be_read() {
    check_unreadable_permissions_deny_all_access::<GoogleApi<true>>();
}

#[test]
fn inline_permissions_need_no_request_unless_they_may_be_truncated() {
    let fixture = SourceFixture::<MyDrive>::new_synced();
    fixture.provider.0.lock_state().set_readers("a.md", &["guest"; 100]);
    fixture.run_sync("--mode full").assert_exit_code(0);
    let mut paths: Vec<_> =
        fixture.provider.0.take_requests().into_iter().map(|request| request.path).collect();
    paths.retain(|path| path.ends_with("/permissions"));
    paths.dedup();
    assert_eq!(paths, ["/files/a.md/permissions"]);
}

#[test]
fn the_files_of_a_trashed_or_moved_out_folder_are_deleted_in_a_poll() {
    let fixture = SourceFixture::<MyDrive>::new_synced();
    let lock_drive = || fixture.provider.0.lock_state();
    lock_drive().write_file("team/inner/plan.md", "plan");
    lock_drive().write_file("board/minutes.md", "minutes");
    lock_drive().upsert_node("outside", "hidden", None);
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"added": 2}));
    lock_drive().trash_node("team");
    lock_drive().upsert_node("board", "outside", None);
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"mode": "incremental", "deleted": 2}));
}

#[test]
fn trashed_or_moved_out_files_are_deleted_and_out_of_scope_files_get_no_tombstone() {
    let fixture = SourceFixture::<SharedDrive>::new_synced();
    let lock_drive = || fixture.provider.0.lock_state();
    lock_drive().trash_node("a.md");
    lock_drive().upsert_node("b.md", "outside", Some("b.md"));
    lock_drive().upsert_node("other", "outside", None);
    lock_drive().upsert_node("private.md", "other", Some("private"));
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"added": 0, "deleted": 2}));
    assert_eq!(fixture.sandbox.run_sql("SELECT external_id FROM deletions"), ["a.md", "b.md"]);
    lock_drive().upsert_node("other", "root", None);
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"mode": "incremental", "added": 1}));
}

#[test]
fn a_failed_export_keeps_the_last_version_and_a_rate_limit_restricts_nothing() {
    let fixture = SourceFixture::<SharedDrive>::new();
    fixture.set_document("Notes", Some("first"));
    let mut rate_limit_response =
        Some(Response::new(403, r#"{"error":{"errors":[{"reason":"userRateLimitExceeded"}]}}"#));
    fixture
        .provider
        .0
        .set_fault_handler(move |request| rate_limit_response.take_if(|_| request.path.ends_with("export")));
    fixture.run_sync("").assert_exit_code(0);
    fixture.set_document("Notes", Some("second"));
    fixture.provider.0.override_response(
        true,
        "export",
        403,
        r#"{"error":{"errors":[{"reason":"exportSizeLimitExceeded"}]}}"#,
    );
    fixture.run_sync("").assert_exit_code(3).assert_stderr_contains("too large to export");
    assert_eq!(
        (fixture.sandbox.list_bodies(), fixture.get_principals("Notes")),
        (vec!["first".into()], vec!["owner".into()])
    );
}

#[test]
fn the_title_of_a_native_document_is_its_name() {
    let fixture = SourceFixture::<MyDrive>::new();
    fixture.set_document("Plan", Some("# Introduction"));
    fixture.run_sync("").assert_exit_code(0);
    assert_eq!(fixture.sandbox.get_document("it", "Plan")["title"], "Plan");
}

#[test]
fn a_stalled_download_fails_alone() {
    check_stalled_download_fails_alone::<GoogleApi<true>>();
}

#[test]
fn a_file_that_leaves_the_feed_is_kept_while_it_can_be_read() {
    let fixture = SourceFixture::<MyDrive>::new_synced();
    fixture.set_document("b.md", None);
    let changes = ["a.md", "b.md"].map(|id| json!({"fileId": id, "removed": true}));
    let page = json!({"changes": changes, "newStartPageToken": "log-6"});
    fixture.provider.0.override_response(true, "log-5", 200, &page.to_string());
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"mode": "incremental", "deleted": 1}));
    assert_eq!(fixture.sandbox.list_ids()[..2], ["a.md", "c.md"]);
    let request = fixture.provider.0.take_requests().into_iter().find(|request| request.path == "/changes");
    assert_eq!(request.unwrap().get_query_parameter("includeCorpusRemovals"), "true");
}

#[test]
fn a_folder_in_a_drive_of_which_the_account_is_no_member_syncs_by_snapshots() {
    for is_member_at_first in [false, true] {
        let fixture = SourceFixture::<SharedDrive>::new();
        fixture.provider.0.lock_state().is_non_member = !is_member_at_first;
        fixture.write_version("a.md", "old");
        fixture.write_version("team/plan.md", "old");
        fixture.run_sync("").assert_exit_code(0).assert_report(json!({"added": 2}));
        fixture.provider.0.lock_state().is_non_member = true;
        fixture.set_document("a.md", None);
        fixture
            .run_sync("")
            .assert_exit_code(0)
            .assert_report(json!({"mode": "full", "deleted": 1, "unchanged": 1}));
        fixture.write_version("team/plan.md", "new");
        fixture.run_sync("").assert_exit_code(0).assert_report(json!({"mode": "full", "updated": 1}));
        assert_eq!(fixture.get_principals("plan.md"), ["owner"]);
    }
}

#[test]
fn a_google_doc_loses_its_images_and_escapes() {
    let fixture = SourceFixture::<MyDrive>::new();
    let export = "# 1\\. Plan\n\nSet max\\_rows \\- now\\! ![Chart][image1]![][image2]\n\n\
        [image1]: <data:image/png;base64,AAAA>\n\n[image2]: <data:image/png;base64,BBBB>";
    fixture.set_document("Plan", Some(export));
    fixture.run_sync("").assert_exit_code(0);
    assert_eq!(fixture.sandbox.list_bodies(), ["# 1. Plan\n\nSet max_rows - now! Chart"]);
}

#[test]
fn a_google_doc_whose_images_exceed_the_export_limit_is_read_as_plain_text() {
    let fixture = SourceFixture::<MyDrive>::new();
    fixture.set_document("Plan", Some("text"));
    fixture.provider.0.set_fault_handler(|request| {
        (request.get_query_parameter("mimeType") == "text/markdown")
            .then(|| build_error(403, "exportSizeLimitExceeded"))
    });
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"added": 1}));
}

#[test]
fn the_media_type_selects_the_format_unless_the_name_is_that_of_a_text_format() {
    let fixture = SourceFixture::<MyDrive>::new();
    for (name, media_type, body) in [
        ("Q3.pdf", "text/plain", "plain text"),
        ("Page", "text/html", "<p>A <b>page</b></p>"),
        ("notes.md", "text/plain", "# Notes"),
        ("Recording", "video/quicktime", "video"),
        ("Link", "application/vnd.google-apps.shortcut", ""),
    ] {
        fixture.set_document(name, Some(body));
        fixture.provider.0.lock_state().nodes.get_mut(name).unwrap().media_type = Some(media_type);
    }
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"added": 3, "skipped": 2}));
    assert_eq!(fixture.sandbox.list_bodies(), ["A page", "plain text", "# Notes"]);
    let media_types =
        fixture.sandbox.run_sql("SELECT metadata ->> 'media_type' FROM documents ORDER BY external_id");
    assert_eq!(media_types, ["text/html", "text/plain", "text/markdown"]);
}
