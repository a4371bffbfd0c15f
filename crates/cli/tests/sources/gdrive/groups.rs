use std::collections::BTreeMap;

use serde_json::{Value, json};
use truesync_testkit::{
    mock_provider::{MockProvider, paginate},
    mock_server::{Request, Response},
    suite::SourceFixture,
};

use super::mock::{SharedDrive, build_error, select_fields};
use crate::group_fixture::{check_read_resumes, list_memberships, search_as};

/// The direct members of each group. `*` is the whole organization.
type Groups = BTreeMap<&'static str, Vec<&'static str>>;

fn list_members(groups: &Groups, group: &str, includes_derived: bool) -> Vec<Value> {
    let mut members = Vec::new();
    for address in &groups[group] {
        if *address == "*" {
            members.push(json!({"type": "CUSTOMER", "id": "C01"}));
        } else if groups.contains_key(address) {
            members.push(json!({"type": "GROUP", "email": address}));
            if includes_derived {
                members.extend(list_members(groups, address, true));
            }
        } else {
            members.push(json!({"type": "USER", "email": address}));
        }
    }
    members
}

fn handle_request(groups: &mut Groups, request: &Request) -> Response {
    let (key, entries) = match request.decode_path()[1..].split('/').collect::<Vec<_>>()[..] {
        ["users"] => (
            "users",
            vec![
                json!({"primaryEmail": "Ann@example.com", "aliases": ["ann.lee@example.org"]}),
                json!({"primaryEmail": "bo@example.com"}),
                json!({"primaryEmail": "left@example.com", "suspended": true}),
            ],
        ),
        ["groups"] => (
            "groups",
            groups.keys().map(|group| json!({"email": group, "aliases": [format!("old-{group}")]})).collect(),
        ),
        ["groups", group, "members"] if groups.contains_key(group) => (
            "members",
            list_members(groups, group, request.get_query_parameter("includeDerivedMembership") == "true"),
        ),
        _ => return build_error(404, "notFound"),
    };
    let (entries, next) = paginate(&entries, request.get_query_parameter("pageToken"));
    let entries = Some(entries).filter(|entries| !entries.is_empty());
    let mut body = json!({"kind": format!("admin#directory#{key}"), key: entries, "nextPageToken": next});
    select_fields(&mut body, request.get_query_parameter("fields"));
    Response::json(body)
}

fn create_fixture() -> (SourceFixture<SharedDrive>, MockProvider<Groups>) {
    let groups = Groups::from([
        ("all@example.com", vec!["*"]),
        ("empty@example.com", vec![]),
        ("hr@example.com", vec!["payroll@example.com", "left@example.com", "guest@other.example"]),
        ("payroll@example.com", vec!["ann@example.com"]),
    ]);
    let (fixture, directory) =
        (SourceFixture::<SharedDrive>::new(), MockProvider::new(groups, handle_request));
    fixture.write_config(&format!(
        "[groups.staff]\nfrom = 'google:'\nbase_url = '{}'\ntoken_env = 'SECRET'",
        directory.url
    ));
    (fixture, directory)
}

#[test]
fn search_follows_nested_groups_aliases_domains_and_the_restriction_to_the_organization() {
    let (fixture, _directory) = create_fixture();
    for (name, permission) in [
        ("all.md", json!({"type": "group", "emailAddress": "all@example.com"})),
        ("ann.md", json!({"type": "user", "emailAddress": "ann@example.com"})),
        ("domain.md", json!({"type": "domain", "domain": "example.com", "allowFileDiscovery": true})),
        ("hr.md", json!({"type": "group", "emailAddress": "hr@example.com"})),
    ] {
        fixture.set_document(name, Some("text"));
        fixture.provider.0.lock_state().share_node(name).permissions = vec![permission];
    }
    let addresses = ["ann.lee@example.org", "BO@example.com", "left@example.com", "guest@other.example"];
    for (is_restricted, guest_results) in [(false, "hr.md"), (true, "")] {
        fixture.provider.0.lock_state().restrictions = Some(json!({"domainUsersOnly": is_restricted}));
        fixture.run_sync("").assert_exit_code(0);
        let expected = ["all.md ann.md domain.md hr.md", "all.md domain.md", "", guest_results];
        assert_eq!(addresses.map(|address| search_as(&fixture, address)), expected);
    }
}

#[test]
fn a_group_that_cannot_be_read_expires_and_delays_no_removal_from_another() {
    let (fixture, directory) = create_fixture();
    fixture.run_sync("staff").assert_exit_code(0);
    directory.lock_state().insert("payroll@example.com", vec![]);
    directory.override_response(true, "/all@example.com/", 200, "{}");
    fixture.run_sync("staff").assert_exit_code(3).assert_stderr_contains("group:all@example.com");
    let condition = "member_principal = 'user:ann@example.com' AND group_principal LIKE 'group:%'";
    assert_eq!(list_memberships(&fixture, condition), ["user:ann@example.com group:all@example.com"]);
    assert_eq!(list_memberships(&fixture, &format!("{condition} AND expires_at IS NULL")), [""; 0]);
}

#[test]
fn a_read_resumes_after_rate_limits() {
    let (fixture, directory) = create_fixture();
    check_read_resumes(&fixture, &directory);
}

#[test]
fn an_unknown_key_or_provider_is_named_in_the_error() {
    let fixture = SourceFixture::<SharedDrive>::new();
    for (table, expected) in [
        ("from = 'google:'\ntenant = 'x'", "`tenant` means nothing"),
        ("from = 'google:example.com'", "write exactly google:"),
        ("from = 'members.csv'\nsubject = 'x'", "unknown field `subject`"),
    ] {
        fixture.write_config(&format!("[groups.staff]\n{table}"));
        fixture.run_sync("staff").assert_exit_code(2).assert_stderr_contains(expected);
    }
}
