use std::collections::BTreeMap;

use aws_lc_rs::{
    digest::{SHA256, digest},
    signature::RSA_PSS_2048_8192_SHA256,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use truesync_testkit::{
    mock_provider::{MockProvider, paginate},
    mock_server::{Request, Response},
    suite::SourceFixture,
};

use super::{
    access::build_owners_permission,
    mock::{Site, build_error, handle_site_request},
};
use crate::{
    group_fixture::{check_read_resumes, list_memberships, search_as},
    signing_key::{format_pem, format_private_key, verify_assertion},
};

const CERTIFICATE: &[u8] = b"certificate";
const CERTIFICATE_CONFIG: &str = "certificate_env = 'HOME'";

/// The entries of each list, by its path.
type Lists = BTreeMap<String, Vec<Value>>;

fn handle_request(lists: &mut Lists, request: &Request) -> Response {
    if request.path == "/token" {
        let assertion = verify_assertion(&String::from_utf8_lossy(&request.body), &RSA_PSS_2048_8192_SHA256);
        if let Some([header, claims]) = &assertion {
            assert_eq!(header["x5t#S256"], URL_SAFE_NO_PAD.encode(digest(&SHA256, CERTIFICATE)));
            assert_eq!(claims["aud"], format!("http://{}/token", request.get_header("host")));
        }
        return Response::json(
            json!({"access_token": if assertion.is_some() { "certificate" } else { "secret" }}),
        );
    }
    let is_sharepoint = request.path.contains("/_api/");
    if is_sharepoint && request.get_header("authorization") != "Bearer certificate" {
        return Response::new(401, "Unsupported app only token.");
    }
    let Some(entries) = lists.get(&request.path) else {
        let is_site_request = request.path.starts_with("/sites/");
        return if is_site_request {
            handle_site_request([].into_iter(), request)
        } else {
            build_error(404, "notFound")
        };
    };
    let (entries, next) = paginate(entries, request.get_query_parameter("$skiptoken"));
    let mut body = json!({"value": entries});
    if let Some(next) = next {
        let link = format!("http://{}{}?$skiptoken={next}", request.get_header("host"), request.path);
        body[if is_sharepoint { "odata.nextLink" } else { "@odata.nextLink" }] = link.into();
    }
    Response::json(body)
}

fn build_lists() -> Lists {
    let build_user = |id: &str| {
        json!({
            "id": id, "userPrincipalName": format!("{id}@example.onmicrosoft.com"), "mail": format!("{id}@example.com"),
            "proxyAddresses": [format!("smtp:{id}@example.org")], "accountEnabled": id != "left",
            "userType": if id == "guest" { "Guest" } else { "Member" },
        })
    };
    let build_member = |(kind, id)| json!({"@odata.type": format!("#microsoft.graph.{kind}"), "id": id});
    let members = [("user", "ann"), ("user", "bo"), ("user", "left"), ("device", "guest")].map(build_member);
    let build_site_user = |login_name| json!({"LoginName": login_name});
    let site_groups = "/sites/hr/_api/web/sitegroups";
    Lists::from([
        ("/organization".into(), vec![json!({"id": "t"})]),
        ("/users".into(), ["ann", "bo", "cy", "guest", "left"].map(build_user).into()),
        ("/groups".into(), vec![json!({"id": "team", "groupTypes": ["Unified"]})]),
        ("/groups/team/transitiveMembers".into(), members.into()),
        ("/groups/team/owners".into(), vec![build_member(("user", "ann"))]),
        (
            site_groups.into(),
            vec![json!({"Id": 5, "Title": "Members"}), json!({"Id": 9, "Title": "SharingLinks.1"})],
        ),
        (
            format!("{site_groups}/getbyid(5)/users"),
            [
                "SHAREPOINT\\system",
                "i:0#.f|membership|guest@example.onmicrosoft.com",
                "c:0o.c|federateddirectoryclaimprovider|team",
            ]
            .map(build_site_user)
            .into(),
        ),
    ])
}

fn write_config(fixture: &SourceFixture<Site>, url: &str, credentials: &str) {
    let keys = format!(
        "from = 'entra:'\nbase_url = '{url}'\ntenant = '{url}/token'\nclient_id = 'app'\n{credentials}"
    );
    fixture.write_config(&format!("[groups.staff]\n{keys}"));
}

fn create_fixture() -> (SourceFixture<Site>, MockProvider<Lists>) {
    let (fixture, directory) =
        (SourceFixture::<Site>::new(), MockProvider::new(build_lists(), handle_request));
    fixture.sandbox.write_file("home", format_pem("CERTIFICATE", CERTIFICATE) + &format_private_key());
    write_config(&fixture, &directory.url, CERTIFICATE_CONFIG);
    (fixture, directory)
}

#[test]
fn search_follows_groups_owners_site_groups_and_the_claims_for_everyone() {
    let (fixture, _directory) = create_fixture();
    let grant_to_claim =
        |login_name| json!({"grantedToV2": {"siteUser": {"id": "8", "loginName": login_name}}});
    for (name, permission) in [
        ("all.md", grant_to_claim("c:0(.s|true")),
        ("cy.md", json!({"grantedToV2": {"user": {"id": "cy"}}})),
        ("internal.md", grant_to_claim("c:0-.f|rolemanager|spo-grid-all-users/t")),
        ("owners.md", build_owners_permission("team")),
        ("site.md", json!({"grantedToV2": {"siteGroup": {"id": "5"}}})),
        ("team.md", json!({"grantedToV2": {"group": {"id": "team"}}})),
    ] {
        fixture.set_document(name, Some("text"));
        fixture.provider.0.lock_state().share_node(name).permissions = vec![permission];
    }
    fixture.run_sync("").assert_exit_code(0);
    for (address, expected) in [
        ("Ann@example.com", "all internal owners site team"),
        ("bo@example.org", "all internal site team"),
        ("cy@example.onmicrosoft.com", "all cy internal"),
        ("guest@example.com", "all site"),
        ("left@example.com", ""),
        ("stranger@example.com", ""),
    ] {
        assert_eq!(search_as(&fixture, address).replace("d/", "").replace(".md", ""), expected, "{address}");
    }
}

#[test]
fn site_groups_that_cannot_be_read_expire_and_delay_no_removal_from_another_group() {
    let (fixture, directory) = create_fixture();
    fixture.run_sync("staff").assert_exit_code(0);
    directory.lock_state().insert("/groups/team/owners".into(), vec![]);
    write_config(&fixture, &directory.url, "client_secret_env = 'SECRET'");
    fixture.run_sync("staff").assert_exit_code(3).assert_stderr_contains("set `certificate_env`");
    assert_eq!(list_memberships(&fixture, "group_principal = 'group_owners:team'"), [""; 0]);
    let site_memberships = list_memberships(&fixture, "group_principal LIKE 'site_group:%'");
    assert_eq!(site_memberships.len(), 2);
    assert_eq!(list_memberships(&fixture, "expires_at IS NOT NULL"), site_memberships);

    write_config(&fixture, &directory.url, "client_secret_env = 'SECRET'\nsite_groups = false");
    fixture.run_sync("staff").assert_exit_code(0).assert_report(json!({"deleted": 2}));
}

#[test]
fn a_read_resumes_after_rate_limits() {
    let (fixture, directory) = create_fixture();
    check_read_resumes(&fixture, &directory);
}

#[test]
fn a_site_that_is_not_found_delays_no_removal_from_another_site() {
    let (fixture, directory) = create_fixture();
    let sites = "sites = ['https://other.sharepoint.com', 'https://example.sharepoint.com/sites/hr']";
    write_config(&fixture, &directory.url, &format!("{CERTIFICATE_CONFIG}\n{sites}"));
    fixture.run_sync("staff").assert_exit_code(3);
    directory.lock_state().insert("/sites/hr/_api/web/sitegroups/getbyid(5)/users".into(), vec![]);
    fixture.run_sync("staff").assert_exit_code(3).assert_report(json!({"deleted": 2}));
}
