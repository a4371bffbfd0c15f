use aws_lc_rs::signature::RSA_PKCS1_2048_8192_SHA256;
use serde_json::{Value, json};
use truesync_testkit::{
    harness::Sandbox,
    mock_provider::{MockProvider, paginate},
    mock_server::{Request, Response},
    suite::{DeniedSubtreeProvider, SECRET},
};

use crate::{
    drive_mock::{DriveApi, DriveMock},
    drive_model::Drive,
    signing_key::{format_private_key, verify_assertion},
};

const SERVICE_ACCOUNT: &str = "sync@project.iam.gserviceaccount.com";

/// A folder in a shared drive, read by a service account. Or else one in My Drive, where a file has its
/// permissions inline, read with a fixed token and concurrent requests.
pub struct GoogleApi<const IS_SHARED: bool>;
pub type SharedDrive = DriveMock<GoogleApi<true>>;
pub type MyDrive = DriveMock<GoogleApi<false>>;

fn has_valid_signature(form: &str) -> bool {
    verify_assertion(form, &RSA_PKCS1_2048_8192_SHA256).is_some()
}

/// `key_env` must be `HOME`, because the fixture already sets that variable to this path.
fn write_key(sandbox: &Sandbox, url: &str) {
    let key = json!({"client_email": SERVICE_ACCOUNT, "private_key": format_private_key(), "token_uri": format!("{url}/token")});
    sandbox.write_file("home", key.to_string());
}

pub fn build_error(status: u16, reason: &str) -> Response {
    let error = json!({"code": status, "message": reason, "errors": [{"reason": reason}]});
    Response::new(status, json!({"error": error}).to_string())
}

fn list_permissions(drive: &Drive, id: &str) -> Vec<Value> {
    let ignored_permissions = [
        json!({"type": "anyone"}),
        json!({"type": "user", "emailAddress": "x", "view": "metadata"}),
        json!({"type": "user", "emailAddress": "x", "deleted": true}),
        json!({"type": "user", "emailAddress": "x", "expirationTime": "2020-01-01T00:00:00Z"}),
    ];
    let build_grant = |reader: &str| {
        let permission_type = if reader == "owner" { "member" } else { "file" };
        json!({"type": "group", "emailAddress": reader, "permissionDetails": [{"permissionType": permission_type}]})
    };
    [drive.list_permissions(id, build_grant), ignored_permissions.into()].concat()
}

/// Removes null fields, and those that the parameter `fields` does not name.
pub fn select_fields(value: &mut Value, fields: &str) {
    match value {
        Value::Object(object) => {
            object.retain(|key, value| {
                !value.is_null() && fields.split([',', '(', ')']).any(|name| name == key)
            });
            for (key, value) in object {
                if fields.contains(&format!("{key}(")) {
                    select_fields(value, fields);
                }
            }
        }
        Value::Array(elements) => {
            for element in elements {
                select_fields(element, fields);
            }
        }
        _ => {}
    }
}

impl<const IS_SHARED: bool> GoogleApi<IS_SHARED> {
    fn build_file_resource(drive: &Drive, id: &str) -> Option<Value> {
        let node = drive.nodes.get(id).filter(|_| drive.is_visible(id))?;
        let mime_type = match node.body {
            _ if let Some(media_type) = node.media_type => media_type,
            None => "application/vnd.google-apps.folder",
            Some(_) if id.contains('.') => "text/plain",
            Some(_) => "application/vnd.google-apps.document",
        };
        Some(json!({
            "id": id, "name": id, "mimeType": mime_type, "trashed": drive.is_trashed(id), "version": node.version.to_string(),
            "parents": (id != "root").then_some([&node.parent]),
            "md5Checksum": node.compute_checksum().filter(|_| !mime_type.contains("google-apps")),
            "hasAugmentedPermissions": IS_SHARED.then_some(node.is_shared),
            "inheritedPermissionsDisabled": node.breaks_inheritance,
            "capabilities": {"canListChildren": node.body.is_none() && !node.hides_children},
            "driveId": IS_SHARED.then_some("d"),
            "webViewLink": format!("https://example.com/{id}"), "modifiedTime": node.format_mtime(),
            "permissions": (!IS_SHARED).then(|| list_permissions(drive, id)),
        }))
    }
}

impl<const IS_SHARED: bool> DriveApi for GoogleApi<IS_SHARED> {
    fn handle_request(drive: &mut Drive, request: &Request) -> Response {
        if !IS_SHARED {
            assert_eq!(request.get_header("authorization"), format!("Bearer {SECRET}"));
        } else if let Some(response) = drive.authenticate(request, has_valid_signature) {
            return response;
        }
        let has_parameter = |name| request.query.contains_key(name);
        if drive.is_non_member && has_parameter("driveId") {
            return build_error(403, "teamDriveMembershipRequired");
        }
        // A member gets the files of a shared drive only with `driveId`, and My Drive has none.
        let is_corpus_selected = has_parameter("supportsAllDrives")
            && has_parameter("includeItemsFromAllDrives")
            && has_parameter("driveId") == (IS_SHARED && !drive.is_non_member);
        let token = request.get_query_parameter("pageToken");
        let mut body = match request.path[1..].split('/').collect::<Vec<_>>()[..] {
            ["files"] => {
                let mut files = Vec::new();
                for (id, node) in &drive.nodes {
                    let filter = format!("'{}' in parents and trashed = false", node.parent);
                    if is_corpus_selected
                        && request.get_query_parameter("q") == filter
                        && !drive.is_trashed(id)
                        && drive.is_visible(id)
                    {
                        files.push(Self::build_file_resource(drive, id));
                    }
                }
                let (files, next) = paginate(&files, token);
                json!({"files": files, "nextPageToken": next, "incompleteSearch": false})
            }
            ["changes", "startPageToken"] => {
                return Response::json(json!({"startPageToken": format!("log-{}", drive.log.len())}));
            }
            ["changes"] if is_corpus_selected => {
                let (entries, next) = paginate(&drive.log, &token["log-".len()..]);
                let mut changes = Vec::new();
                for (id, _) in entries {
                    let file = Self::build_file_resource(drive, &id);
                    changes.push(json!({"fileId": id, "removed": file.is_none(), "file": file}));
                }
                let new_start_token = next.is_none().then(|| format!("log-{}", drive.log.len()));
                let next = next.map(|next| format!("log-{next}"));
                json!({"changes": changes, "nextPageToken": next, "newStartPageToken": new_start_token})
            }
            ["about"] => {
                json!({"user": {"emailAddress": if drive.is_non_member { SERVICE_ACCOUNT } else { "indexer@example.com" }}})
            }
            ["drives", "d"] if drive.is_non_member => return build_error(404, "notFound"),
            ["drives", "d"] => json!({"restrictions": drive.restrictions}),
            ["files", id, ..] if !drive.is_visible(id) => return build_error(404, "notFound"),
            ["files", id, "permissions"] => {
                let (permissions, next) = paginate(&list_permissions(drive, id), token);
                json!({"permissions": permissions, "nextPageToken": next})
            }
            ["files", id, ..] if Self::is_download(request) => {
                return Response::new(200, drive.nodes[id].body.clone().unwrap());
            }
            ["files", id] => json!(Self::build_file_resource(drive, id)),
            _ => return Response::new(400, ""),
        };
        select_fields(&mut body, request.get_query_parameter("fields"));
        Response::json(body)
    }

    fn write_credentials(sandbox: &Sandbox, url: &str) {
        write_key(sandbox, url);
    }

    fn format_config(url: &str) -> String {
        let auth_config =
            if IS_SHARED { "key_env = 'HOME'\nconcurrency = 1" } else { "token_env = 'SECRET'" };
        format!("from = 'gdrive:root'\nbase_url = '{url}'\n{auth_config}")
    }

    fn set_truncated_listing(mock: &MockProvider<Drive>, is_truncated: bool) {
        mock.override_response(
            is_truncated,
            r#""pageToken": "2", "q""#,
            200,
            r#"{"files":[],"incompleteSearch":true}"#,
        );
    }

    fn set_access_denied(mock: &MockProvider<Drive>, is_denied: bool) {
        mock.override_response(is_denied, "/files", 404, "");
    }

    fn is_download(request: &Request) -> bool {
        request.get_query_parameter("alt") == "media" || request.path.ends_with("/export")
    }

    /// Drive names no delay.
    fn list_rate_limit_responses(delay_seconds: u64) -> Vec<Response> {
        match delay_seconds {
            0 => vec![build_error(403, "userRateLimitExceeded"), build_error(429, "rateLimitExceeded")],
            _ => vec![build_error(403, "dailyLimitExceeded")],
        }
    }
}

impl<const IS_SHARED: bool> DeniedSubtreeProvider for DriveMock<GoogleApi<IS_SHARED>> {
    fn deny_folder(&self, _: &Sandbox, name: &str, status: u16) {
        self.0.lock_state().set_readers(name, &["auditor"]);
        self.0.override_response(true, &format!("'{name}' in parents"), status, "");
    }

    fn allow_folder(&self, _: &Sandbox, _: &str) {
        self.0.clear_faults();
    }
}
