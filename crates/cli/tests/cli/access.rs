//! A sync never widens an ACL unintentionally.

use serde_json::json;

use crate::harness::{Sandbox, format_acl, format_record, format_records};

fn write_config(sandbox: &Sandbox, from: &str, groups: &[&str]) {
    sandbox.write_file("truesync.toml", format!("[sources.docs]\nfrom = '{from}'\n{}", format_acl(groups)));
}

fn format_record_with_acl(id: &str, body: &str, groups: &[&str]) -> String {
    let principals: Vec<_> =
        groups.iter().map(|group| json!({"kind": "group", "identifier": group})).collect();
    format!(
        "{}\n",
        json!({"id": id, "body": body, "acl": {"visibility": "restricted", "principals": principals}})
    )
}

#[test]
fn a_run_without_the_config_uses_the_stored_acl() {
    let sandbox = Sandbox::new();
    sandbox.write_file("docs/a.md", "alpha");
    write_config(&sandbox, "docs", &["hr"]);
    sandbox.run_cli("sync").assert_exit_code(0);
    sandbox.delete_file("truesync.toml");
    sandbox.write_file("docs/b.md", "beta");
    sandbox.run_cli("sync docs --json").assert_exit_code(0).assert_report(json!({"added": 1, "updated": 0}));
    assert_eq!([sandbox.get_readers("docs", "a.md"), sandbox.get_readers("docs", "b.md")], [["hr"], ["hr"]]);
}

#[test]
fn new_settings_apply_while_the_source_is_missing() {
    let sandbox = Sandbox::new();
    sandbox.write_file("docs/a.md", "alpha");
    write_config(&sandbox, "docs", &["eng", "hr"]);
    sandbox.run_cli("sync").assert_exit_code(0);
    sandbox.run_shell("mv docs unmounted").assert_exit_code(0);
    write_config(&sandbox, "docs", &["hr"]);
    sandbox.run_cli("sync --dry-run").assert_exit_code(2);
    assert_eq!(sandbox.get_readers("docs", "a.md"), ["eng", "hr"]);
    sandbox.run_cli("sync").assert_exit_code(2);
    assert_eq!(sandbox.get_readers("docs", "a.md"), ["hr"]);
    sandbox.run_cli("verify").assert_exit_code(0);
}

#[test]
fn new_settings_apply_to_held_documents_but_not_to_those_with_their_own_acl() {
    let sandbox = Sandbox::new();
    sandbox.write_file(
        "feed.jsonl",
        format_records(0..20, "text") + &format_record_with_acl("own", "text", &["legal"]),
    );
    write_config(&sandbox, "feed.jsonl", &["eng"]);
    let first = sandbox.run_cli("sync --json").assert_exit_code(0).parse_json();
    sandbox.write_file("feed.jsonl", "");
    write_config(&sandbox, "feed.jsonl", &["hr"]);
    sandbox.run_cli("sync --json").assert_exit_code(3).assert_report(json!({"held": 21, "deleted": 0}));
    assert_eq!([sandbox.get_readers("docs", "d7"), sandbox.get_readers("docs", "own")], [["hr"], ["legal"]]);
    assert_eq!(
        sandbox
            .run_cli(&format!("changes docs --since {}", first["generation"]))
            .get_field_values("op")
            .len(),
        20
    );
}

#[test]
fn a_record_without_its_previous_acl_fails_and_keeps_the_stored_acl() {
    let sandbox = Sandbox::new();
    sandbox.sync_records(format_record_with_acl("a", "old", &["hr"])).assert_exit_code(0);
    for _ in 0..2 {
        sandbox
            .sync_records(format_record("a", "new"))
            .assert_exit_code(3)
            .assert_stderr_contains("a: ")
            .assert_report(json!({"failed": 1}));
        assert_eq!(sandbox.get_readers("feed", "a"), ["hr"]);
    }
    sandbox
        .sync_records(json!({"id": "a", "body": "new", "acl": {"visibility": "public"}}).to_string())
        .assert_exit_code(0);
    assert_eq!(sandbox.get_readers("feed", "a"), ["public"]);
}

#[test]
fn duplicates_get_the_acl_intersection_in_either_order() {
    let (wide, narrow) = (
        format_record_with_acl("a", "one", &["eng", "hr"]),
        format_record_with_acl("a", "two", &["hr", "legal"]),
    );
    for lines in [wide.clone() + &narrow, narrow.clone() + &wide] {
        let sandbox = Sandbox::new();
        for _ in 0..2 {
            sandbox.sync_records(&lines).assert_exit_code(3);
            assert_eq!(sandbox.get_readers("feed", "a"), ["hr"]);
        }
    }
}

#[test]
fn an_owner_only_file_or_directory_has_no_readers_until_it_is_shared() {
    let sandbox = Sandbox::new();
    for name in ["a.md", "b.md", "sub/c.md"] {
        sandbox.write_file(&format!("docs/{name}"), name);
    }
    write_config(&sandbox, "docs", &["eng"]);
    sandbox
        .run_shell("chmod -R a+rX docs && truesync sync && chmod 600 docs/b.md && chmod 700 docs/sub")
        .assert_exit_code(0);
    let get_all_readers = || ["a.md", "b.md", "sub/c.md"].map(|id| sandbox.get_readers("docs", id).concat());
    for _ in 0..2 {
        sandbox
            .run_cli("sync --json")
            .assert_exit_code(3)
            .assert_stderr_contains("b.md: only its owner")
            .assert_report(json!({"failed": 2}));
        assert_eq!(get_all_readers(), ["eng", "", ""]);
    }
    write_config(&sandbox, "docs", &["hr"]);
    sandbox.run_cli("sync").assert_exit_code(3);
    assert_eq!(get_all_readers(), ["hr", "", ""]);
    sandbox.run_shell("chmod -R a+rX docs && truesync sync").assert_exit_code(0);
    assert_eq!(get_all_readers(), ["hr"; 3]);
}

#[test]
fn file_modes_are_ignored_below_an_owner_only_root() {
    let sandbox = Sandbox::new();
    sandbox.write_file("docs/a.md", "alpha");
    write_config(&sandbox, "docs", &["eng"]);
    sandbox.run_shell("chmod -R go-rwx docs && truesync sync").assert_exit_code(0);
    assert_eq!(sandbox.get_readers("docs", "a.md"), ["eng"]);
}
