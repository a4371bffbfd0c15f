use std::sync::LazyLock;

use serde_json::{Value, json};
use truesync_testkit::{
    mock_provider::{MockProvider, PAGE_SIZE},
    mock_server::{Request, Response, start_server},
    suite::SECRET,
};

use crate::{
    drive_mock::{DriveApi, DriveMock},
    drive_model::Drive,
};

/// Serves the hex-encoded body in the path, followed by any credential that the request has.
pub static STORAGE_URL: LazyLock<String> = LazyLock::new(|| {
    start_server(|request| {
        let body = hex::decode(&request.path[1..]).unwrap();
        Response::new(200, [&body, request.get_header("authorization").as_bytes()].concat())
    })
});

pub const SITE_ID: &str = "0a1b2c3d-0000-4000-8000-00000000000a";
pub const SITE_PATH: &str = "/sites/example.sharepoint.com:/sites/hr";

/// The drive `d`, by its id or as the library of a site.
pub struct GraphApi<const IS_SITE: bool>;
pub type Graph = DriveMock<GraphApi<false>>;
pub type Site = DriveMock<GraphApi<true>>;

pub fn build_error(status: u16, code: &str) -> Response {
    Response::new(status, json!({"error": {"code": code, "message": code}}).to_string())
}

pub fn build_drive_item(drive: &Drive, id: &str) -> Value {
    let Some(node) = drive.nodes.get(id) else { return json!({"id": id, "deleted": {}}) };
    let mut item = json!({
        "id": id, "name": id, "eTag": node.version.to_string(), "lastModifiedDateTime": node.format_mtime(),
        "webUrl": format!("https://example.com/{}/{id}", drive.nodes.get(&node.parent).map_or("", |parent| &parent.parent)),
        "parentReference": {"id": (id != "root").then_some(&node.parent), "siteId": SITE_ID},
    });
    match node.compute_checksum() {
        Some(checksum) => item["file"] = json!({"hashes": {"quickXorHash": checksum}}),
        None => item["folder"] = json!({}),
    }
    item
}

/// Enumerates the root first and then the other ids in order, so children may precede their folder.
fn list_delta(drive: &Drive, drive_id: &str, request: &Request) -> Response {
    let (kind, offset) = request.get_query_parameter("token").split_once('-').unwrap_or(("all", "0"));
    let (start, page_size) = (offset.parse().unwrap(), drive.page_size.unwrap_or(PAGE_SIZE));
    let all_ids =
        ["root"].into_iter().chain(drive.nodes.keys().map(String::as_str).filter(|id| *id != "root"));
    let (changes, total_count): (Vec<_>, _) = match kind {
        "all" => (all_ids.skip(start).take(page_size).map(|id| (id, false)).collect(), drive.nodes.len()),
        _ => (
            drive.log.iter().skip(start).take(page_size).map(|(id, flag)| (&**id, *flag)).collect(),
            drive.log.len(),
        ),
    };
    let is_preferred = |name| !drive.ignores_preferences && request.get_header("prefer").contains(name);
    let mut items = Vec::new();
    for (id, is_sharing_change) in changes {
        let mut item = build_drive_item(drive, id);
        if is_sharing_change && is_preferred("deltashowsharingchanges") {
            item["@microsoft.graph.sharedChanged"] = "True".into();
        }
        // The description does not promise the facet for a change that is not one of sharing.
        let has_own_permissions = id == "root" || drive.nodes.get(id).is_some_and(|node| node.is_shared);
        if has_own_permissions && is_preferred("hierarchicalsharing") && (kind == "all" || is_sharing_change)
        {
            item["shared"] = json!({});
        }
        items.push(item);
    }
    let (link_key, token) = match start + page_size {
        next if next < total_count => ("@odata.nextLink", format!("{kind}-{next}")),
        _ => ("@odata.deltaLink", format!("log-{}", drive.log.len())),
    };
    let link = format!("http://{}/drives/{drive_id}/root/delta?token={token}", request.get_header("host"));
    Response::json(json!({"value": items, link_key: link}))
}

/// Responds to a request below `/drives/ID`.
pub fn handle_drive_request(drive: &Drive, request: &Request) -> Response {
    match request.path[1..].split('/').collect::<Vec<_>>()[..] {
        ["drives", drive_id, "root", "delta"] => list_delta(drive, drive_id, request),
        ["drives", _, "root"] => Response::json(build_drive_item(drive, "root")),
        ["drives", _, "items", id, ..] if !drive.nodes.contains_key(id) => build_error(404, "itemNotFound"),
        ["drives", _, "items", id, "permissions"] => {
            let mut permissions = drive.list_permissions(id, |reader| {
                json!({"grantedToV2": {"group": {"id": reader}}, "expirationDateTime": "0001-01-01T00:00:00Z"})
            });
            permissions.push(json!({"link": {"scope": "anonymous"}}));
            Response::json(json!({"value": permissions}))
        }
        ["drives", _, "items", id, "content"] => {
            let encoded_body = hex::encode(drive.nodes[id].body.as_ref().unwrap());
            Response::new(302, "")
                .with_header("Location", &format!("{}/{encoded_body}?tempauth={SECRET}", *STORAGE_URL))
        }
        ["drives", _, "items", id] => Response::json(build_drive_item(drive, id)),
        _ => build_error(400, "invalidRequest"),
    }
}

/// Responds to a request below `/sites`, for the site at `SITE_PATH`.
pub fn handle_site_request<'i>(drive_ids: impl Iterator<Item = &'i str>, request: &Request) -> Response {
    let id = format!("example.sharepoint.com,{SITE_ID},web");
    if request.path == SITE_PATH {
        Response::json(json!({"id": id, "webUrl": format!("http://{}/sites/hr", request.get_header("host"))}))
    } else if request.path == format!("/sites/{id}/drives") {
        Response::json(json!({"value": drive_ids.map(|id| json!({"id": id})).collect::<Vec<_>>()}))
    } else {
        build_error(404, "itemNotFound")
    }
}

impl<const IS_SITE: bool> DriveApi for GraphApi<IS_SITE> {
    const ID_PREFIX: &str = if IS_SITE { "d/" } else { "" };

    fn handle_request(drive: &mut Drive, request: &Request) -> Response {
        match drive.authenticate(request, |form| form.contains(&format!("client_secret={SECRET}"))) {
            Some(response) => response,
            None if request.path.starts_with("/sites/") => handle_site_request(["d"].into_iter(), request),
            None => handle_drive_request(drive, request),
        }
    }

    fn format_config(url: &str) -> String {
        let address = if IS_SITE { "https://example.sharepoint.com/sites/hr/" } else { "d" };
        format!(
            "from = 'msgraph:{address}'\nbase_url = '{url}'\ntenant = '{url}/token'\nclient_id = 'app'\nclient_secret_env = 'SECRET'\nconcurrency = 1"
        )
    }

    fn set_truncated_listing(mock: &MockProvider<Drive>, is_truncated: bool) {
        mock.override_response(is_truncated, "all-2", 200, r#"{"value":[]}"#);
    }

    fn set_access_denied(mock: &MockProvider<Drive>, is_denied: bool) {
        mock.override_response(is_denied, "/token", 400, &json!({"error": SECRET}).to_string());
    }

    fn is_download(request: &Request) -> bool {
        request.path.ends_with("/content")
    }

    fn list_rate_limit_responses(delay_seconds: u64) -> Vec<Response> {
        [429, 503, 509].map(|status| Response::rate_limited(status, delay_seconds)).into()
    }
}
