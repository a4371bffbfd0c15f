use serde_json::{Value, json};
use truesync_testkit::suite::{AclProvider, HttpProvider, SourceFixture};

use super::mock::{Graph, GraphApi, SITE_ID};
use crate::drive_mock::{
    check_grant_expires, check_reshared_non_documents_are_not_downloaded, list_principals,
};

/// A grant to the owners of `group_id`, as SharePoint reports it.
pub fn build_owners_permission(group_id: &str) -> Value {
    let login_name = format!("c:0o.c|federateddirectoryclaimprovider|{group_id}_o");
    json!({
        "roles": ["owner"],
        "grantedToV2": {"group": {"id": group_id}, "siteUser": {"id": "6", "loginName": login_name}},
        "grantedTo": {"user": {"id": group_id}},
    })
}

fn set_permissions(fixture: &SourceFixture<Graph>, id: &str, permissions: Vec<Value>) {
    let drive = &mut *fixture.provider.0.lock_state();
    let node = drive.share_node(id);
    (node.permissions, node.breaks_inheritance) = (permissions, true);
}

fn list_requested_paths(fixture: &SourceFixture<Graph>) -> Vec<String> {
    let exchanges = fixture.provider.0.take_exchanges().into_iter().filter(|exchange| exchange.status < 400);
    exchanges
        .filter_map(|exchange| Some(exchange.request.path.strip_prefix("/drives/d/items/")?.to_owned()))
        .collect()
}

#[test]
fn each_kind_of_grantee_has_a_principal_that_is_unique_across_sites() {
    let fixture = SourceFixture::<Graph>::new_synced();
    let grant_to_claim = |login_name| json!({"grantedToV2": {"siteUser": {"loginName": login_name}}});
    let user = json!({"user": {"id": "U"}, "siteUser": {"loginName": "i:0#.f|membership|ann@example.com"}});
    for (permission, expected) in [
        (build_owners_permission("G"), "group_owners:G site_user:SITE/6"),
        (json!({"grantedToV2": {"siteGroup": {"id": "5"}}}), "site_group:SITE/5"),
        (
            json!({"grantedToV2": {"sharePointGroup": {"id": "Z", "principalId": "5"}}}),
            "sharepoint_group:Z site_group:SITE/5",
        ),
        (json!({"grantedToV2": user}), "user:U"),
        (
            json!({"link": {"scope": "users", "preventsDownload": true}, "grantedToIdentitiesV2": [user]}),
            "user:U",
        ),
        (json!({"link": {"scope": "organization"}}), ""),
        (grant_to_claim("c:0-.f|rolemanager|spo-grid-all-users/t"), "tenant_members:t"),
        (grant_to_claim("c:0(.s|true"), "site_everyone:SITE"),
        (grant_to_claim("c:0t.c|tenant|G"), "group:G"),
        (
            grant_to_claim("i:0#.f|membership|urn%3aspo%3aguest#Guest@other.example"),
            "user:guest@other.example",
        ),
        (grant_to_claim("i:0#.f|membership|urn%3aspo%3aanon#0123"), ""),
    ] {
        set_permissions(&fixture, "a.md", vec![permission]);
        fixture.run_sync("").assert_exit_code(0);
        assert_eq!(list_principals(&fixture, "a.md").join(" ").replace(SITE_ID, "SITE"), expected);
    }
}

#[test]
fn the_first_run_after_an_upgrade_narrows_the_acls_of_format_1_even_if_graph_is_down() {
    let fixture = SourceFixture::<Graph>::new_synced();
    set_permissions(
        &fixture,
        "a.md",
        vec![json!({"grantedToV2": {"user": {"id": "U"}}}), json!({"grantedToV2": {"group": {"id": "G"}}})],
    );
    fixture.run_sync("").assert_exit_code(0);
    // Format 1 stored the whole group for a grant to its owners, and had no access settings.
    fixture.sandbox.run_sql("UPDATE sources SET state = json_remove(state, '$.access')");
    set_permissions(&fixture, "a.md", vec![build_owners_permission("G")]);
    fixture.provider.0.override_response(true, "/drives", 400, "");
    fixture.run_sync("").assert_exit_code(1);
    assert_eq!(list_principals(&fixture, "a.md"), ["user:U"]);
    fixture.provider.0.clear_faults();
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"mode": "full"}));
    fixture.assert_matches_fresh_sync();
}

#[test]
fn a_reshared_folder_needs_requests_only_for_the_items_that_have_permissions_of_their_own() {
    let fixture = SourceFixture::<Graph>::new();
    for path in ["area/inner/plan.md", "area/notes.md", "area/pay.md"] {
        fixture.write_version(path, "old");
    }
    fixture.provider.set_readers("pay.md", &["chair"]);
    fixture.run_sync("").assert_exit_code(0);
    fixture.provider.0.take_requests();
    fixture.provider.set_readers("area", &["staff"]);
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"updated": 3}));
    assert_eq!(
        list_requested_paths(&fixture),
        ["root/permissions", "area/permissions", "pay.md", "pay.md/permissions"]
    );
    fixture.run_sync("--mode full").assert_exit_code(0).assert_report(json!({"unchanged": 3}));
    assert_eq!(fixture.provider.drain_downloads(), 0);
    fixture.assert_matches_fresh_sync();
}

#[test]
fn an_edited_file_keeps_its_own_permissions_if_the_feed_does_not_mark_them() {
    let fixture = SourceFixture::<Graph>::new_synced();
    set_permissions(&fixture, "a.md", vec![]);
    fixture.run_sync("").assert_exit_code(0);
    fixture.write_version("a.md", "secret");
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"updated": 1}));
    assert_eq!(fixture.get_principals("a.md"), [""; 0]);
}

#[test]
fn a_server_that_ignores_the_preferences_is_asked_about_each_file() {
    let fixture = SourceFixture::<Graph>::new();
    fixture.provider.0.lock_state().ignores_preferences = true;
    fixture.write_version("a.md", "secret");
    fixture.write_version("team/plan.md", "old");
    set_permissions(&fixture, "a.md", vec![]);
    fixture.run_sync("").assert_exit_code(0);
    assert_eq!(fixture.get_principals("a.md"), [""; 0]);
    set_permissions(&fixture, "team", vec![]);
    fixture.run_sync("").assert_exit_code(0);
    assert_eq!(fixture.get_principals("plan.md"), [""; 0]);
}

#[test]
fn a_change_to_the_permissions_of_the_site_needs_no_entry_in_the_feed() {
    let fixture = SourceFixture::<Graph>::new_synced();
    fixture.provider.0.lock_state().nodes.get_mut("root").unwrap().readers = vec!["staff"];
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"mode": "incremental", "updated": 5}));
    assert_eq!(fixture.get_principals("a.md"), ["staff"]);
}

#[test]
fn a_grant_ends_at_its_expiry_time_even_if_graph_is_down() {
    check_grant_expires::<GraphApi<false>>(
        |time| json!({"grantedToV2": {"group": {"id": "guest"}}, "expirationDateTime": time}),
    );
}

#[test]
fn reshared_files_that_are_no_documents_are_not_downloaded() {
    check_reshared_non_documents_are_not_downloaded::<GraphApi<false>>();
}
