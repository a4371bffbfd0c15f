//! The setting `acl_field`.

use serde_json::json;

use crate::harness::Sandbox;

fn list_readers<const N: usize>(sandbox: &Sandbox, ids: [&str; N]) -> [String; N] {
    ids.map(|id| sandbox.get_readers("feed", id).join("|"))
}

#[test]
fn a_cell_lists_groups_and_users() {
    let sandbox = Sandbox::new();
    sandbox.write_file(
        "feed.csv",
        "id,body, Readers \n1,x,finance; hr\n2,x,\n3,x,\"ann@example.com,group:eng\"\n4,x,\"[\"\"a,b\"\"]\"\n5,x\n6,x,public\n",
    );
    sandbox.run_cli("sync feed.csv --acl public --acl-field readers").assert_exit_code(0);
    assert_eq!(
        list_readers(&sandbox, ["1", "2", "3", "4", "5"]),
        ["finance|hr", "", "eng|ann@example.com", "a,b", ""]
    );
    assert_eq!(sandbox.get_document("feed", "6")["acl"]["visibility"], "restricted");
    assert_eq!(sandbox.get_document("feed", "1")["metadata"].get("readers"), None);
}

#[test]
fn a_missing_or_malformed_value_means_nobody() {
    let sandbox = Sandbox::new();
    let hr_acl = json!({"visibility": "restricted", "principals": [{"kind": "group", "identifier": "hr"}]});
    let records = [
        json!({"id": "1", "body": "x", "Readers": ["hr", 7]}),
        json!({"id": "2", "body": "x", "readers": null}),
        json!({"id": "3", "body": "x", "acl": {"visibility": "public"}}),
        json!({"id": "4", "body": "x", "readers": true}),
        json!({"id": "5", "body": "x", "metadata": {"readers": "eng"}}),
        json!({"id": "6", "body": "x", "readers": "eng, hr", "acl": hr_acl}),
    ];
    sandbox.write_file("feed.jsonl", records.map(|record| format!("{record}\n")).concat());
    for _ in 0..2 {
        let result = sandbox.run_cli("sync feed.jsonl --acl public --acl-field readers --json");
        result
            .assert_exit_code(3)
            .assert_stderr_contains("4: its readers")
            .assert_report(json!({"failed": 1}));
        assert_eq!(list_readers(&sandbox, ["1", "2", "3", "4", "5", "6"]), ["7|hr", "", "", "", "eng", "hr"]);
    }
    let input = r#"{"id": "1", "body": "x"}"#;
    sandbox.run_with_stdin("sync - --name feed", input).assert_exit_code(0);
    assert_eq!(list_readers(&sandbox, ["1"]), [""]);
}

#[test]
fn the_setting_applies_to_an_unchanged_file_and_is_stored() {
    let sandbox = Sandbox::new();
    sandbox.write_file("feed.csv", "id,body,a,b\n1,x,hr,eng\n");
    for (options, expected) in [("--acl public", "public"), ("--acl-field a", "hr"), ("--acl-field b", "eng")]
    {
        sandbox.run_cli(&format!("sync feed.csv {options}")).assert_exit_code(0);
        assert_eq!(list_readers(&sandbox, ["1"]), [expected]);
    }
    sandbox.write_file("feed.csv", "id,body,a,b\n1,x,hr,eng\n2,x,hr,legal\n");
    sandbox.run_cli("sync feed.csv").assert_exit_code(0);
    assert_eq!(list_readers(&sandbox, ["1", "2"]), ["eng", "legal"]);
}

#[test]
fn a_field_that_does_not_exist_is_reported() {
    let sandbox = Sandbox::new();
    sandbox.write_file("feed.csv", "id,body,readers\n1,x,hr\n");
    sandbox
        .run_cli("sync feed.csv --acl-field raeders")
        .assert_exit_code(2)
        .assert_stderr_contains("\"raeders\"");
    assert!(sandbox.list_ids().is_empty());
    sandbox.write_file("feed.jsonl", r#"{"id": "1", "body": "x", "readers": "hr"}"#);
    for _ in 0..2 {
        let result = sandbox.run_cli("sync feed.jsonl --acl public --acl-field raeders");
        result.assert_exit_code(3).assert_stderr_contains("\"raeders\"");
        assert_eq!(list_readers(&sandbox, ["1"]), [""]);
    }
    sandbox.run_cli("sync feed.jsonl --acl-field readers").assert_exit_code(0);
    assert_eq!(sandbox.run_cli("failures").stdout, "");
}

#[test]
fn a_command_and_a_singer_tap_take_the_field() {
    let sandbox = Sandbox::new();
    sandbox.write_file("records", r#"{"id": "1", "body": "x", "readers": "hr"}"#);
    let schema = json!({"type": "SCHEMA", "stream": "s", "key_properties": ["id"]});
    let record = json!({"type": "RECORD", "stream": "s", "record": {"id": 1, "readers": ["eng"]}});
    sandbox.write_file("messages", format!("{schema}\n{record}\n"));
    sandbox.write_file(
        "truesync.toml",
        "[sources.feed]\ncommand = ['cat', 'records']\nacl_field = 'readers'\n\
         [sources.tap]\nsinger = ['cat', 'messages']\nacl_field = 'readers'\n",
    );
    sandbox.run_cli("sync").assert_exit_code(0);
    assert_eq!([sandbox.get_readers("feed", "1"), sandbox.get_readers("tap", "s:1")], [["hr"], ["eng"]]);
    assert_eq!(sandbox.get_document("tap", "s:1")["body"], "id: 1");
}

#[test]
fn a_heading_may_have_spaces_for_underscores() {
    let sandbox = Sandbox::new();
    sandbox.write_file("feed.csv", "ID;Body;Allowed Groups\n1;x;hr\n");
    sandbox.run_cli("sync feed.csv --acl-field allowed_groups").assert_exit_code(0);
    assert_eq!(list_readers(&sandbox, ["1"]), ["hr"]);
}

#[test]
fn the_stored_setting_can_be_removed_from_a_source_that_became_a_directory() {
    let sandbox = Sandbox::new();
    sandbox.write_file("feed.csv", "id,body,readers\n1,x,hr\n");
    sandbox.write_file("docs/a.md", "alpha");
    sandbox.run_cli("sync feed.csv --acl public --acl-field readers").assert_exit_code(0);
    sandbox.run_cli("sync docs --name feed --rescope --acl-field=").assert_exit_code(0);
    assert_eq!(list_readers(&sandbox, ["a.md"]), ["public"]);
}
