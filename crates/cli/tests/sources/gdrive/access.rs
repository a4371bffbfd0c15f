use serde_json::{Value, json};
use truesync_testkit::suite::{AclProvider, HttpProvider, SourceFixture};

use super::mock::{GoogleApi, MyDrive, SharedDrive};
use crate::drive_mock::{
    check_grant_expires, check_reshared_non_documents_are_not_downloaded, list_principals,
};

fn build_permission(kind: &str, address: &str, permission_type: &str) -> Value {
    let key = if kind == "domain" { "domain" } else { "emailAddress" };
    json!({"type": kind, key: address, "allowFileDiscovery": true, "permissionDetails": [{"permissionType": permission_type}]})
}

#[test]
fn the_restrictions_of_a_shared_drive_block_the_grants_that_it_still_lists() {
    let fixture = SourceFixture::<SharedDrive>::new_synced();
    fixture.provider.0.lock_state().share_node("a.md").permissions = vec![
        build_permission("user", "ann@example.com", "file"),
        build_permission("user", "partner@other.example", "member"),
        build_permission("user", "guest@other.example", "file"),
        build_permission("domain", "other.example", "file"),
        build_permission("anyone", "", "file"),
    ];
    for (restrictions, expected) in [
        (json!({}), &["public"][..]),
        (json!({"driveMembersOnly": true}), &["group:owner", "user:partner@other.example"]),
        (json!({"domainUsersOnly": true}), &["internal_group:owner", "user:ann@example.com"]),
        (json!({"domainUsersOnly": true, "driveMembersOnly": true}), &["internal_group:owner"]),
    ] {
        fixture.provider.0.lock_state().restrictions = Some(restrictions);
        fixture.run_sync("").assert_exit_code(0);
        assert_eq!(list_principals(&fixture, "a.md"), expected);
    }
    fixture.write_config("domains = ['example.com', 'Other.example']");
    fixture.run_sync("").assert_exit_code(0);
    assert_eq!(list_principals(&fixture, "a.md"), ["internal_group:owner", "user:partner@other.example"]);
    assert_eq!(fixture.provider.drain_downloads(), 0);
}

#[test]
fn restrictions_that_cannot_be_read_end_the_run() {
    let fixture = SourceFixture::<SharedDrive>::new();
    fixture.write_version("a.md", "new");
    fixture.provider.0.override_response(
        true,
        "/drives/d",
        403,
        r#"{"error":{"message":"insufficient scopes"}}"#,
    );
    fixture
        .run_sync("")
        .assert_exit_code(1)
        .assert_stderr_contains("insufficient scopes")
        .assert_report(json!({"added": 0}));
}

#[test]
fn an_account_of_an_organization_that_is_no_member_assumes_that_outsiders_are_blocked() {
    let fixture = SourceFixture::<SharedDrive>::new();
    fixture.write_version("a.md", "new");
    fixture.provider.0.lock_state().is_non_member = true;
    fixture.provider.0.lock_state().share_node("a.md").permissions =
        ["ann@example.com", "guest@other.example"]
            .map(|address| build_permission("user", address, "file"))
            .into();
    fixture.provider.0.override_response(
        true,
        "/about",
        200,
        r#"{"user":{"emailAddress":"bo@example.com"}}"#,
    );
    fixture.run_sync("").assert_exit_code(0);
    assert_eq!(list_principals(&fixture, "a.md"), ["internal_group:owner", "user:ann@example.com"]);
}

#[test]
fn a_limited_access_folder_is_reported_and_its_files_are_kept_for_nobody() {
    for options in ["", "--mode full"] {
        let fixture = SourceFixture::<MyDrive>::new_synced();
        fixture.write_version("team/inner/plan.md", "old");
        fixture.run_sync("").assert_exit_code(0);
        fixture.provider.0.lock_state().share_node("team").hides_children = true;
        fixture.provider.0.lock_state().log.push(("plan.md".to_owned(), false));
        for _ in 0..2 {
            let run = fixture.run_sync(options).assert_exit_code(3).assert_report(json!({"deleted": 0}));
            run.assert_stderr_contains("folder team").assert_stderr_contains("limited access");
            assert_eq!(fixture.get_principals("plan.md"), [""; 0]);
        }
        fixture.provider.0.lock_state().share_node("team").hides_children = false;
        fixture.run_sync("").assert_exit_code(0);
        fixture.assert_matches_fresh_sync();
    }
}

#[test]
fn a_limited_access_root_deletes_nothing() {
    let fixture = SourceFixture::<MyDrive>::new_synced();
    fixture.provider.0.lock_state().share_node("root").hides_children = true;
    fixture.run_sync("--mode full").assert_exit_code(1).assert_stderr_contains("limited access");
    assert_eq!(fixture.sandbox.list_ids().len(), 5);
}

#[test]
fn a_grant_ends_at_its_expiry_time_even_if_drive_is_down() {
    check_grant_expires::<GoogleApi<true>>(
        |time| json!({"type": "group", "emailAddress": "guest", "expirationTime": time}),
    );
}

#[test]
fn a_shared_drive_needs_permissions_only_of_folders_and_of_files_that_have_their_own() {
    let fixture = SourceFixture::<SharedDrive>::new_synced();
    fixture.provider.set_readers("a.md", &["guest"]);
    fixture.run_sync("--mode full").assert_exit_code(0);
    let mut paths: Vec<_> =
        fixture.provider.0.take_requests().into_iter().map(|request| request.path).collect();
    paths.retain(|path| path.ends_with("/permissions"));
    paths.dedup();
    assert_eq!(paths, ["/files/root/permissions", "/files/a.md/permissions"]);
}

#[test]
fn a_google_doc_is_exported_again_only_if_sharing_does_not_explain_its_new_version() {
    let fixture = SourceFixture::<MyDrive>::new();
    fixture.set_document("Plan", Some("old"));
    fixture.run_sync("").assert_exit_code(0);
    fixture.provider.drain_downloads();
    fixture.provider.set_readers("Plan", &["guest"]);
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"updated": 1}));
    assert_eq!(fixture.provider.drain_downloads(), 0);
    // A client can keep the modification time, as the mock does for a body of the same length.
    fixture.set_document("Plan", Some("new"));
    fixture.run_sync("").assert_exit_code(0);
    assert_eq!(fixture.sandbox.list_bodies(), ["new"]);
}

#[test]
fn reshared_files_that_are_no_documents_are_not_downloaded() {
    check_reshared_non_documents_are_not_downloaded::<GoogleApi<true>>();
}
