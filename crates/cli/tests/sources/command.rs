use serde_json::json;

use truesync_testkit::{
    harness::{Sandbox, format_record},
    suite::{Provider, SourceFixture},
};

struct Script;

impl Provider for Script {
    fn new(sandbox: &Sandbox) -> Self {
        Self.set_truncated_listing(sandbox, false);
        Self
    }

    fn format_config(&self) -> String {
        "command = ['sh', 'export.sh']".to_owned()
    }

    fn set_document(&self, sandbox: &Sandbox, name: &str, body: Option<&str>) {
        sandbox.write_file(&format!("rows/{name}"), body.map_or_default(|body| format_record(name, body)));
    }

    fn set_truncated_listing(&self, sandbox: &Sandbox, is_truncated: bool) {
        sandbox
            .write_file("export.sh", if is_truncated { "cat rows/a.md; kill -9 $$" } else { "cat rows/*" });
    }

    fn set_access_denied(&self, sandbox: &Sandbox, is_denied: bool) {
        sandbox.write_file(
            "export.sh",
            if is_denied { "echo bad token $SECRET >&2; exit 1" } else { "cat rows/*" },
        );
    }
}

truesync_testkit::source_suite!(Script: provenance);

#[test]
fn stderr_is_shown_on_failure_but_not_stored() {
    let fixture = SourceFixture::<Script>::new_synced();
    fixture.provider.set_access_denied(&fixture.sandbox, true);
    fixture
        .run_sync("")
        .assert_exit_code(1)
        .assert_stderr_contains("sh exited with code 1; stderr: bad token ***");
    assert!(!fixture.sandbox.run_cli("status").stdout.contains("bad token"));
}

#[test]
fn the_cursor_advances_only_on_a_clean_exit_and_null_expires_it() {
    let fixture = SourceFixture::<Script>::new();
    let sync_with_cursor = |cursor: &str, exit_code: u8| {
        let script = format!(
            r#"echo '{{"id":"'$TRUESYNC_MODE'","body":"'$TRUESYNC_CURSOR'"}}'; echo '{{"cursor":{cursor}}}'; exit {exit_code}"#
        );
        fixture.sandbox.write_file("export.sh", script);
        fixture.run_sync("");
        fixture.sandbox.list_bodies()
    };
    assert_eq!(sync_with_cursor("1", 0), [""]);
    assert_eq!(sync_with_cursor("2", 7), ["", "1"]);
    assert_eq!(sync_with_cursor("3", 0), ["", "1"]);
    assert_eq!(sync_with_cursor("4", 0), ["", "3"]);
    assert_eq!(sync_with_cursor("null", 0), [""]);
}

#[test]
fn a_command_that_times_out_is_killed_with_its_children() {
    let fixture = SourceFixture::<Script>::new_synced();
    fixture.write_config("timeout = '1s'");
    fixture.sandbox.write_file("export.sh", "cat rows/a.md; sleep 600 | cat");
    fixture
        .run_sync("")
        .assert_exit_code(1)
        .assert_report(json!({"deleted": 0}))
        .assert_stderr_contains("raise `timeout`");
}
