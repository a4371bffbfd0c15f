//! The capabilities of the Drive and Graph mocks, which differ only in the API over their model.

use std::marker::PhantomData;

use serde_json::{Value, json};
use truesync_testkit::{
    harness::Sandbox,
    mock_provider::MockProvider,
    mock_server::{Request, Response},
    suite::{
        AclProvider, ChangeFeedProvider, ChangedSubtreeProvider, ChildEntries, HttpProvider, Provider,
        SourceFixture, get_file_name,
    },
};

use crate::drive_model::Drive;

pub trait DriveApi: 'static {
    /// What precedes an item's id in a document's id.
    const ID_PREFIX: &str = "";

    fn handle_request(drive: &mut Drive, request: &Request) -> Response;
    fn write_credentials(_sandbox: &Sandbox, _url: &str) {}
    fn format_config(url: &str) -> String;
    fn set_truncated_listing(mock: &MockProvider<Drive>, is_truncated: bool);
    fn set_access_denied(mock: &MockProvider<Drive>, is_denied: bool);
    fn is_download(request: &Request) -> bool;
    fn list_rate_limit_responses(delay_seconds: u64) -> Vec<Response>;
}

pub struct DriveMock<A>(pub MockProvider<Drive>, PhantomData<A>);

impl<A: DriveApi> Provider for DriveMock<A> {
    fn new(sandbox: &Sandbox) -> Self {
        let mock = MockProvider::new(Drive::with_root(), A::handle_request);
        A::write_credentials(sandbox, &mock.url);
        Self(mock, PhantomData)
    }

    fn format_config(&self) -> String {
        A::format_config(&self.0.url)
    }

    fn set_document(&self, _: &Sandbox, path: &str, body: Option<&str>) {
        match body {
            Some(body) => self.0.lock_state().write_file(path, body),
            None => self.0.lock_state().delete_subtree(get_file_name(path), ChildEntries::Omitted),
        }
    }

    fn set_truncated_listing(&self, _: &Sandbox, is_truncated: bool) {
        A::set_truncated_listing(&self.0, is_truncated);
    }

    fn set_access_denied(&self, _: &Sandbox, is_denied: bool) {
        A::set_access_denied(&self.0, is_denied);
    }

    fn to_external_id(path: &str) -> String {
        format!("{}{}", A::ID_PREFIX, get_file_name(path))
    }

    fn take_download_count(&self) -> Option<usize> {
        Some(self.drain_downloads())
    }
}

impl<A: DriveApi> HttpProvider for DriveMock<A> {
    type State = Drive;

    fn mock(&self) -> &MockProvider<Drive> {
        &self.0
    }

    fn is_download(request: &Request) -> bool {
        A::is_download(request)
    }

    fn list_rate_limit_responses(delay_seconds: u64) -> Vec<Response> {
        A::list_rate_limit_responses(delay_seconds)
    }
}

impl<A: DriveApi> AclProvider for DriveMock<A> {
    fn set_readers(&self, name: &str, readers: &[&'static str]) {
        self.0.lock_state().set_readers(name, readers);
    }
}

impl<A: DriveApi> ChangeFeedProvider for DriveMock<A> {
    fn expire_cursor(&self) {
        self.0.override_response(true, "log-", 410, "");
    }
}

impl<A: DriveApi> ChangedSubtreeProvider for DriveMock<A> {
    fn set_readers_silently(&self, name: &str, readers: &[&'static str]) {
        let drive = &mut *self.0.lock_state();
        drive.set_readers(name, readers);
        drive.log.pop();
    }

    fn move_folder(&self, name: &str, parent_name: &str) {
        self.0.lock_state().upsert_node(name, parent_name, None);
    }

    fn delete_folder(&self, name: &str, child_entries: ChildEntries) {
        self.0.lock_state().delete_subtree(name, child_entries);
    }
}

/// The feed reports the deleted folder before the child that was moved out of it.
pub fn check_moved_child_is_kept<A: DriveApi>() {
    let fixture = SourceFixture::<DriveMock<A>>::new_synced();
    let lock_drive = || fixture.provider.0.lock_state();
    lock_drive().write_file("team/a.md", "a.md");
    fixture.run_sync("").assert_exit_code(0);
    lock_drive().write_file("a.md", "a.md");
    lock_drive().delete_subtree("team", ChildEntries::Omitted);
    lock_drive().log.last_chunk_mut::<2>().unwrap().reverse();
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"deleted": 0}));
}

pub fn check_unreadable_permissions_deny_all_access<A: DriveApi>() {
    let fixture = SourceFixture::<DriveMock<A>>::new_synced();
    fixture.provider.set_readers("a.md", &["guest"]);
    fixture.provider.0.override_response(true, "a.md/permissions", 403, "");
    fixture.run_sync("").assert_exit_code(3);
    assert_eq!(fixture.get_principals("a.md"), [""; 0]);
    fixture.provider.0.clear_faults();
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"mode": "incremental"}));
    assert_eq!(fixture.get_principals("a.md"), ["guest", "owner"]);
}

/// Returns the principals of the document `id` as `KIND:IDENTIFIER`, or its visibility if that is not `restricted`.
pub fn list_principals<P: Provider>(fixture: &SourceFixture<P>, id: &str) -> Vec<String> {
    let acl: truesync::DocumentAcl =
        serde_json::from_value(fixture.sandbox.get_document("it", id)["acl"].take()).unwrap();
    match acl.visibility.as_str() {
        "restricted" => acl.principals.iter().map(ToString::to_string).collect(),
        visibility => vec![visibility.to_owned()],
    }
}

/// `build_grant` returns the permission of the group `guest` that ends at a given time.
pub fn check_grant_expires<A: DriveApi>(build_grant: fn(String) -> Value) {
    let fixture = SourceFixture::<DriveMock<A>>::new_synced();
    let grant = build_grant("2201-01-01T00:00:00Z".to_owned());
    fixture.write_version("team/plan.md", "old");
    for name in ["team", "a.md", "b.md", "c.md"] {
        fixture.provider.0.lock_state().share_node(name).permissions = vec![grant.clone()];
    }
    // The engine retries this one by id, outside any listing.
    fixture.provider.0.override_response(true, "c.md/permissions", 400, "");
    fixture.run_sync("").assert_exit_code(3);
    fixture.provider.0.clear_faults();
    fixture.provider.set_readers("b.md", &["guest"]);
    fixture.run_sync("").assert_exit_code(0);
    let list_readers = || ["plan.md", "a.md", "b.md", "c.md"].map(|id| fixture.get_principals(id).join(" "));
    assert_eq!(list_readers(), ["guest owner"; 4]);

    // This stands for the passing of time.
    let statement =
        "UPDATE connector_state SET value = CAST(replace(CAST(value AS TEXT), '2201-', '2001-') AS BLOB)";
    fixture.sandbox.run_sql(statement);
    fixture.provider.set_access_denied(&fixture.sandbox, true);
    fixture.run_sync("").assert_exit_code(1);
    assert_eq!(list_readers(), ["owner", "owner", "guest owner", "owner"]);
}

pub fn check_stalled_download_fails_alone<A: DriveApi>() {
    let fixture = SourceFixture::<DriveMock<A>>::new_synced();
    let stalled_server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let location = format!("http://{}", stalled_server.local_addr().unwrap());
    fixture.provider.0.set_fault_handler(move |request| {
        let is_stalled = A::is_download(request) && request.path.contains("a.md");
        is_stalled.then(|| Response::new(302, "").with_header("Location", &location))
    });
    fixture.write_config("read_timeout = '2s'");
    fixture.write_version("a.md", "edited");
    fixture.write_version("team/plan.md", "new");
    fixture
        .run_sync("")
        .assert_exit_code(3)
        .assert_report(json!({"failed": 1, "added": 1, "complete": true}));
    assert_eq!(fixture.get_principals("a.md"), ["owner"]);
    fixture.provider.0.clear_faults();
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"updated": 1}));
}

pub fn check_reshared_non_documents_are_not_downloaded<A: DriveApi>() {
    let fixture = SourceFixture::<DriveMock<A>>::new();
    fixture.set_document("team/data.bin", Some("\0\0\0\x01"));
    fixture.set_document("team/damaged.pdf", Some("%PDF-1.7"));
    fixture.provider.0.lock_state().nodes.get_mut("damaged.pdf").unwrap().media_type =
        Some("application/pdf");
    fixture.run_sync("").assert_exit_code(3).assert_report(json!({"failed": 1, "skipped": 1}));
    fixture.provider.drain_downloads();
    for name in ["team", "data.bin", "damaged.pdf"] {
        fixture.provider.set_readers(name, &["staff"]);
    }
    fixture.run_sync("").assert_exit_code(3).assert_report(json!({"failed": 1}));
    assert_eq!(fixture.provider.drain_downloads(), 0);
}
