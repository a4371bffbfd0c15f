//! A site with several libraries.

use std::collections::BTreeMap;

use serde_json::json;
use truesync_testkit::{
    harness::{RunResult, Sandbox},
    mock_provider::MockProvider,
    mock_server::{Request, Response},
};

use super::mock::{build_error, handle_drive_request, handle_site_request};
use crate::drive_model::Drive;

type Libraries = BTreeMap<&'static str, Drive>;

fn handle_request(libraries: &mut Libraries, request: &Request) -> Response {
    match request.path.strip_prefix("/drives/").and_then(|path| path.split('/').next()) {
        Some(id) if let Some(drive) = libraries.get(id) => handle_drive_request(drive, request),
        Some(_) => build_error(404, "itemNotFound"),
        None => handle_site_request(libraries.keys().copied(), request),
    }
}

struct SiteFixture {
    sandbox: Sandbox,
    mock: MockProvider<Libraries>,
}

impl SiteFixture {
    fn new(path: &str) -> Self {
        let (sandbox, mock) = (Sandbox::new(), MockProvider::new(Libraries::new(), handle_request));
        let from = format!("msgraph:https://example.sharepoint.com{path}");
        let config = format!("[sources.hr]\nfrom = '{from}'\nbase_url = '{}'\ntoken_env = 'TOKEN'", mock.url);
        sandbox.write_file("truesync.toml", config);
        Self { sandbox, mock }
    }

    /// All libraries have the same item ids.
    fn write_files(&self, library: &'static str, count: usize) {
        for index in 0..count {
            let libraries = &mut *self.mock.lock_state();
            libraries
                .entry(library)
                .or_insert_with(Drive::with_root)
                .write_file(&format!("{index}.md"), library);
        }
    }

    fn run_sync(&self) -> RunResult {
        RunResult::capture(self.sandbox.build_command("sync --json").env("TOKEN", "token"))
    }
}

#[test]
fn libraries_are_found_as_they_come_and_go() {
    let fixture = SiteFixture::new("/sites/hr");
    fixture.write_files("docs", 2);
    fixture.write_files("forms", 1);
    fixture.run_sync().assert_exit_code(0);
    assert_eq!(fixture.sandbox.list_ids(), ["docs/0.md", "docs/1.md", "forms/0.md"]);

    fixture.write_files("plans", 12);
    fixture.mock.lock_state().remove("forms");
    fixture
        .run_sync()
        .assert_exit_code(0)
        .assert_report(json!({"mode": "incremental", "added": 12, "deleted": 1}));
    fixture.mock.lock_state().remove("plans");
    fixture.run_sync().assert_exit_code(3).assert_report(json!({"held": 12, "deleted": 0}));
}

#[test]
fn a_denied_library_is_kept_for_nobody_while_the_others_sync() {
    let fixture = SiteFixture::new("/sites/hr");
    fixture.write_files("docs", 1);
    fixture.write_files("forms", 1);
    fixture.run_sync().assert_exit_code(0);
    fixture.write_files("forms", 2);
    fixture.mock.override_response(true, "/drives/docs/", 403, "");
    fixture
        .run_sync()
        .assert_exit_code(3)
        .assert_stderr_contains("library docs")
        .assert_report(json!({"added": 1, "deleted": 0}));
    assert_eq!(fixture.sandbox.get_readers("hr", "docs/0.md"), [""; 0]);
    fixture.mock.clear_faults();
    fixture.run_sync().assert_exit_code(0);
    assert_eq!(fixture.sandbox.get_readers("hr", "docs/0.md"), ["owner"]);
}

#[test]
fn the_url_of_a_library_is_not_taken_for_its_whole_site() {
    let fixture = SiteFixture::new("/sites/hr/Shared%20Documents/Forms/AllItems.aspx");
    fixture.write_files("docs", 1);
    fixture.run_sync().assert_exit_code(1).assert_stderr_contains("must be that of a site");
}
