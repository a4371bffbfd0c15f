//! The short form of an ACL, `acl_by_path`, and directory sources that overlap.

use serde_json::json;

use crate::harness::{Sandbox, wait_until};
use crate::serve::server::Server;

const SHARE_CONFIG: &str = "[sources.share]\nfrom = 'share'\nacl = 'public'\n";

fn create_share() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_file("share/lunch.md", "lunch");
    sandbox.write_file("share/hr/pay.md", "pay");
    sandbox
}

fn write_paths(sandbox: &Sandbox, paths: &str) {
    sandbox.write_file("truesync.toml", format!("{SHARE_CONFIG}[sources.share.acl_by_path]\n{paths}"));
}

fn create_synced_share() -> Sandbox {
    let sandbox = create_share();
    write_paths(&sandbox, "hr = ['group:hr']");
    sandbox.run_cli("sync").assert_exit_code(0);
    sandbox
}

fn list_public_ids(sandbox: &Sandbox) -> Vec<String> {
    sandbox.run_sql("SELECT external_id FROM documents WHERE acl ->> 'visibility' = 'public' ORDER BY 1")
}

#[test]
fn the_acl_option_takes_a_keyword_or_principals() {
    let sandbox = create_share();
    sandbox.run_cli("sync share --acl pubilc").assert_exit_code(2).assert_stderr_contains("\"pubilc\"");
    sandbox.run_cli("sync share --acl group:a,user:b --acl group:c").assert_exit_code(0);
    assert_eq!(sandbox.get_readers("share", "lunch.md"), ["a", "c", "b"]);
    sandbox.write_file("truesync.toml", "[sources.share]\nfrom = 'share'\n");
    sandbox.run_cli("sync --acl public").assert_exit_code(2).assert_stderr_contains("pass a SOURCE");
    sandbox.run_cli("sync share --acl public").assert_exit_code(0);
    assert_eq!(sandbox.get_readers("share", "lunch.md"), ["public"]);
    sandbox.write_file("truesync.toml", "[sources.share]\nfrom = 'share'\nacl = ['grop:hr']");
    sandbox.run_cli("sync").assert_exit_code(2).assert_stderr_contains("line 3");
}

#[test]
fn stored_paths_apply_until_an_empty_table_removes_them() {
    let sandbox = create_synced_share();
    sandbox.delete_file("truesync.toml");
    sandbox.write_file("share/hr/new.md", "new");
    sandbox.run_cli("sync share --acl public").assert_exit_code(0);
    assert_eq!(sandbox.get_readers("share", "hr/new.md"), ["hr"]);
    sandbox.write_file("truesync.toml", SHARE_CONFIG);
    sandbox.run_cli("sync").assert_exit_code(0).assert_stderr_contains("the stored one applies");
    assert_eq!(list_public_ids(&sandbox), ["lunch.md"]);
    write_paths(&sandbox, "");
    sandbox.run_cli("sync").assert_exit_code(0);
    assert_eq!(list_public_ids(&sandbox), ["hr/new.md", "hr/pay.md", "lunch.md"]);
    sandbox.run_cli("verify").assert_exit_code(0);
}

#[test]
fn a_renamed_directory_stops_the_run() {
    for script in ["mv hr people", "mv hr people && ln -s people hr", "mv hr HR"] {
        let sandbox = create_synced_share();
        sandbox.run_shell(&format!("cd share && {script} && echo new > new.md")).assert_exit_code(0);
        sandbox.run_cli("sync").assert_exit_code(2).assert_stderr_contains("\"hr\" of `acl_by_path`");
        assert_eq!(sandbox.list_ids(), ["hr/pay.md", "lunch.md"], "{script}");
        sandbox.run_cli("status").assert_stdout_contains("does not exist");
    }
}

#[test]
fn the_documents_of_a_renamed_path_stay_restricted_until_they_are_deleted() {
    let sandbox = create_synced_share();
    sandbox.run_shell("mv share/hr share/people").assert_exit_code(0);
    write_paths(&sandbox, "people = ['group:hr']");
    sandbox.run_cli("sync --mode incremental").assert_exit_code(0);
    assert_eq!(sandbox.list_ids(), ["hr/pay.md", "lunch.md", "people/pay.md"]);
    write_paths(&sandbox, "people = ['group:hr', 'group:legal']");
    sandbox.run_cli("sync --mode incremental").assert_exit_code(0);
    assert_eq!(list_public_ids(&sandbox), ["lunch.md"]);
}

#[test]
fn settings_with_a_misspelled_path_only_narrow() {
    let sandbox = create_share();
    sandbox.run_cli("sync share --acl group:a,group:b").assert_exit_code(0);
    write_paths(&sandbox, "hrr = ['group:hr']\n'lunch.md' = ['group:a', 'group:c']");
    sandbox.run_cli("sync").assert_exit_code(2);
    assert_eq!(sandbox.get_readers("share", "hr/pay.md"), ["a", "b"]);
    assert_eq!(sandbox.get_readers("share", "lunch.md"), ["a"]);
    write_paths(&sandbox, "hr = ['group:hr']");
    sandbox.run_cli("sync").assert_exit_code(0);
    assert_eq!(sandbox.get_readers("share", "hr/pay.md"), ["hr"]);
    assert_eq!(list_public_ids(&sandbox), ["lunch.md"]);
}

#[test]
fn new_paths_apply_while_the_source_is_missing() {
    let sandbox = create_synced_share();
    sandbox.run_shell("mv share unmounted").assert_exit_code(0);
    write_paths(&sandbox, "hr = ['group:legal']");
    sandbox.run_cli("sync").assert_exit_code(2);
    assert_eq!(sandbox.get_readers("share", "hr/pay.md"), ["legal"]);
    write_paths(&sandbox, "hrr = ['group:legal']");
    sandbox.run_cli("sync").assert_exit_code(2);
    assert_eq!(sandbox.get_readers("share", "hr/pay.md"), ["legal"]);
}

#[test]
fn a_path_matches_in_any_unicode_form() {
    let sandbox = create_share();
    sandbox.write_file("share/cafe\u{301}/menu/a.md", "menu");
    write_paths(&sandbox, "'.\\caf\u{e9}\\menu\\' = 'nobody'");
    sandbox.run_cli("sync").assert_exit_code(0);
    assert_eq!(list_public_ids(&sandbox), ["hr/pay.md", "lunch.md"]);
}

#[test]
fn paths_are_rejected_for_another_kind_of_source_and_for_a_misspelled_source() {
    let sandbox = create_share();
    sandbox.write_file("feed.csv", "id,body\n1,x\n");
    sandbox.write_file("truesync.toml", "[sources.feed]\nfrom = 'feed.csv'\nacl_by_path = { a = 'nobody' }");
    sandbox.run_cli("sync").assert_exit_code(2).assert_stderr_contains("only to a directory");
    sandbox.write_file("truesync.toml", format!("{SHARE_CONFIG}[sources.shar.acl_by_path]\nhr = 'nobody'"));
    sandbox.run_cli("sync").assert_exit_code(2).assert_stderr_contains("no `from`");
    assert!(sandbox.list_ids().is_empty());
}

#[test]
fn a_server_does_not_add_the_files_of_a_renamed_directory() {
    let sandbox = create_share();
    let server =
        Server::start(&sandbox, &format!("{SHARE_CONFIG}watch = true\nacl_by_path.hr = ['group:hr']"));
    wait_until(|| sandbox.list_ids().len() == 2);
    sandbox.run_shell("mv share/hr share/people && echo new > share/people/new.md").assert_exit_code(0);
    wait_until(|| server.read_log().contains("does not exist"));
    assert_eq!(sandbox.list_ids(), ["hr/pay.md", "lunch.md"]);
}

#[test]
fn a_directory_may_not_overlap_with_a_source_that_has_different_access() {
    let sandbox = create_share();
    sandbox.run_shell("ln -s share/hr link").assert_exit_code(0);
    write_paths(&sandbox, "hr = ['group:hr']");
    sandbox.run_cli("sync share/hr").assert_exit_code(2).assert_stderr_contains("share and hr overlap");
    sandbox.run_cli("sync").assert_exit_code(0);
    sandbox.delete_file("truesync.toml");
    for source in ["link", "share/hr/../hr", "share --name copy", ". --name all"] {
        let command = format!("sync {source} --acl public");
        sandbox.run_cli(&command).assert_exit_code(2).assert_stderr_contains("overlap");
    }
    sandbox.run_cli("status --json").assert_report(json!({"source": "share"}));
    sandbox.run_cli("sync link --acl group:hr").assert_exit_code(0);
}

#[test]
fn an_outer_source_may_leave_out_the_inner_one() {
    let inner_config = "[sources.hr]\nfrom = 'share/hr'\nacl = ['group:hr']\n";
    for (filter, exit_code) in
        [("", 2), ("exclude = ['hr/']", 0), ("exclude = ['hr/**']", 0), ("include = ['lunch.md']", 0)]
    {
        let sandbox = create_share();
        sandbox.write_file("truesync.toml", format!("{inner_config}{SHARE_CONFIG}{filter}"));
        sandbox.run_cli("sync").assert_exit_code(exit_code);
        assert!(!list_public_ids(&sandbox).contains(&"hr/pay.md".to_owned()), "{filter}");
    }
}
