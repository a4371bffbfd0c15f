//! Group sources, through the binary.

use serde_json::json;
use truesync_testkit::scratch::ScratchDatabase;

use crate::harness::{Sandbox, encode_utf16, wait_until};
use crate::serve::server::Server;

const GROUPS_CONFIG: &str = "[groups.staff]\nfrom = 'members.csv'\n";
const MEMBERS: &str = "group,member\nhr,Ann@Example.com\nhr,payroll\npayroll,user:bo\n";
const MEMBERSHIPS: [&str; 3] =
    ["group:payroll in group:hr", "user:ann@example.com in group:hr", "user:bo in group:payroll"];
const SELECT_MEMBERSHIPS: &str =
    "SELECT member_principal || ' in ' || group_principal FROM memberships ORDER BY 1";

fn create_synced_groups() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_file("members.csv", MEMBERS);
    sandbox.write_file("truesync.toml", GROUPS_CONFIG);
    sandbox.run_cli("sync --json").assert_exit_code(0).assert_report(json!({"source": "staff", "added": 3}));
    sandbox
}

fn count_expiring(sandbox: &Sandbox) -> usize {
    sandbox.run_sql("SELECT expires_at FROM memberships WHERE expires_at IS NOT NULL").len()
}

#[test]
fn every_format_gives_the_same_memberships() {
    let sandbox = create_synced_groups();
    assert_eq!(sandbox.run_sql(SELECT_MEMBERSHIPS), MEMBERSHIPS);
    let spreadsheet = "Staff export;;\r\n\r\nNote;Member;Group\r\n;ann@example.com; hr \r\n;;\r\nx;payroll;hr\r\n;user:bo;payroll\r\n;;empty\r\n";
    let json_lines = r#"{"group": "hr", "members": ["ann@example.com", "group:payroll"]}
        {"Member": "user:bo", "Group": "payroll"}"#;
    for content in [
        format!("\u{feff}{spreadsheet}").into_bytes(),
        encode_utf16(&format!("\u{feff}{}", MEMBERS.replace(',', "\t")), u16::to_le_bytes),
        json_lines.as_bytes().to_vec(),
        json_lines.replace('\n', "\r").into_bytes(),
    ] {
        sandbox.write_file("members.csv", content);
        let result = sandbox.run_cli("sync staff --json").assert_exit_code(0);
        result.assert_report(json!({"added": 0, "unchanged": 3, "deleted": 0}));
    }
}

#[test]
fn removing_every_member_is_not_held() {
    let sandbox = create_synced_groups();
    let rows: String = (0..50).map(|number| format!("all,user:{number}\n")).collect();
    sandbox.write_file("members.csv", format!("{MEMBERS}{rows}"));
    sandbox.run_cli("sync").assert_exit_code(0);
    sandbox.write_file("members.csv", "group,member\n");
    sandbox
        .run_cli("sync --dry-run")
        .assert_exit_code(0)
        .assert_stdout_contains("delete user:7 in group:all");
    assert_eq!(sandbox.run_sql(SELECT_MEMBERSHIPS).len(), 53);
    sandbox.run_cli("sync --json").assert_exit_code(0).assert_report(json!({"deleted": 53, "held": 0}));
    assert!(sandbox.run_sql(SELECT_MEMBERSHIPS).is_empty());
}

#[test]
fn a_failed_read_keeps_the_members_until_they_expire() {
    let sandbox = create_synced_groups();
    for (script, exit_code, expiring_count) in [
        ("rm members.csv", 1, 3),
        (": > members.csv", 1, 3),
        ("echo '<html>' > members.csv", 1, 3),
        ("printf 'group,member\\nhr,payroll\\npayroll,user:bo\\nhr,' > members.csv", 3, 1),
        ("printf 'group,member\\npayroll,user:bo\\n,ann@example.com\\n' > members.csv", 3, 2),
    ] {
        sandbox.run_shell(script).assert_exit_code(0);
        sandbox.run_cli("sync").assert_exit_code(exit_code).assert_stderr_contains("expire 24 hours");
        assert_eq!(sandbox.run_sql(SELECT_MEMBERSHIPS), MEMBERSHIPS, "{script}");
        assert_eq!(count_expiring(&sandbox), expiring_count, "{script}");
        assert_eq!(sandbox.run_cli("failures").stdout.contains("staff: line"), exit_code == 3, "{script}");
        sandbox.write_file("members.csv", MEMBERS);
        sandbox.run_cli("sync").assert_exit_code(0);
        assert_eq!(count_expiring(&sandbox), 0, "{script}");
    }
}

#[test]
fn a_command_that_fails_changes_no_member() {
    let sandbox = create_synced_groups();
    sandbox.write_file("members.csv", "group,member\nhr,user:cy\n");
    let write_command = |script: &str| {
        sandbox.write_file("truesync.toml", format!("[groups.staff]\ncommand = ['sh', '-c', '{script}']"));
    };
    write_command("cat members.csv; exit 1");
    sandbox.run_cli("sync").assert_exit_code(1);
    assert_eq!(sandbox.run_sql(SELECT_MEMBERSHIPS), MEMBERSHIPS);
    write_command("cat members.csv");
    sandbox.run_cli("sync").assert_exit_code(0);
    assert_eq!(sandbox.run_sql(SELECT_MEMBERSHIPS), ["user:cy in group:hr"]);
}

#[test]
fn user_names_without_a_kind_are_reported() {
    let sandbox = create_synced_groups();
    sandbox.write_file("members.csv", "group,member\nhr,ann\n");
    sandbox.run_cli("sync").assert_exit_code(3).assert_stderr_contains("user:NAME");
    assert_eq!(sandbox.run_sql(SELECT_MEMBERSHIPS), ["group:ann in group:hr"]);
}

#[test]
fn groups_have_a_status_and_are_not_documents() {
    let sandbox = create_synced_groups();
    sandbox
        .run_cli("status --json --max-age 1h")
        .assert_exit_code(0)
        .assert_report(json!({"memberships": 3}));
    assert_eq!(sandbox.run_cli("ls").assert_exit_code(0).stdout, "");
    assert_eq!(sandbox.run_cli("verify").assert_exit_code(0).stdout, "");
    sandbox.write_file("docs/a.md", "alpha");
    sandbox.run_cli("sync docs --name staff").assert_exit_code(2).assert_stderr_contains("source of groups");
    sandbox.run_cli("remove staff --yes").assert_exit_code(0).assert_stdout_contains("3 memberships");
    assert!(sandbox.run_sql(SELECT_MEMBERSHIPS).is_empty());
    sandbox.run_cli("sync docs --name staff").assert_exit_code(0);
    sandbox.run_cli("sync").assert_exit_code(2).assert_stderr_contains("source of documents");
}

#[test]
fn memberships_end_when_their_table_leaves_the_config() {
    let sandbox = create_synced_groups();
    sandbox.write_file("other.toml", "");
    sandbox.run_cli("sync --config other.toml").assert_exit_code(2);
    assert_eq!(count_expiring(&sandbox), 0);
    sandbox.delete_file("truesync.toml");
    sandbox.run_cli("sync --config other.toml").assert_exit_code(0);
    assert_eq!(count_expiring(&sandbox), 3);

    let server = Server::start(&sandbox, &format!("{GROUPS_CONFIG}every = '100ms'"));
    wait_until(|| count_expiring(&sandbox) == 0);
    sandbox.write_file("truesync.toml", "");
    sandbox.run_cli("sync --json").assert_exit_code(0).assert_report(json!({"deleted": 3}));
    wait_until(|| server.read_log().contains("restart to reload"));
    assert!(sandbox.run_sql(SELECT_MEMBERSHIPS).is_empty());
}

#[test]
fn a_server_applies_a_removal_by_schedule_and_by_watch() {
    for setting in ["every = '100ms'", "watch = true"] {
        let sandbox = create_synced_groups();
        let server = Server::start(&sandbox, &format!("{GROUPS_CONFIG}{setting}"));
        sandbox.write_file("members.csv", "group,member\npayroll,user:bo\n");
        wait_until(|| sandbox.run_sql(SELECT_MEMBERSHIPS) == MEMBERSHIPS[2..]);
        assert!(server.get("/", "").1.contains("Memberships<dd>1"));
    }
}

/// Returns the SQL block of docs/access.md that starts with the comment `-- {store}`.
fn read_documented_query(store: &str) -> &'static str {
    let (_, rest) = include_str!("../../../../docs/access.md").split_once(&format!("-- {store}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

fn write_records_and_groups(sandbox: &Sandbox) {
    sandbox.write_file("members.csv", format!("{MEMBERS}payroll,hr\n"));
    sandbox.write_file("feed.csv", "id,body,readers\n1,x,hr\n2,x,eng\n3,x,Cy@Example.com\n4,x,user:BO\n");
    sandbox.write_file(
        "truesync.toml",
        format!("{GROUPS_CONFIG}[sources.feed]\nfrom = 'feed.csv'\nacl_field = 'readers'"),
    );
}

#[test]
fn the_documented_query_works_on_sqlite() {
    let sandbox = Sandbox::new();
    write_records_and_groups(&sandbox);
    sandbox.run_cli("sync").assert_exit_code(0);
    let connection = rusqlite::Connection::open(sandbox.path(crate::harness::DATABASE)).unwrap();
    let mut select = connection.prepare(read_documented_query("SQLite")).unwrap();
    let rows = select.query_map([r#"["user:bo", "user:cy@example.com"]"#], |row| row.get(1)).unwrap();
    let mut ids: Vec<String> = rows.map(Result::unwrap).collect();
    ids.sort();
    assert_eq!(ids, ["1", "3"]);
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn the_documented_query_works_on_postgres() {
    let scratch = ScratchDatabase::new();
    write_records_and_groups(&scratch.sandbox);
    scratch.run_cli("sync").assert_exit_code(0);
    let principals = vec!["user:bo", "user:cy@example.com"];
    let rows = scratch.connect().query(read_documented_query("PostgreSQL"), &[&principals]).unwrap();
    let mut ids: Vec<String> = rows.iter().map(|row| row.get(1)).collect();
    ids.sort();
    assert_eq!(ids, ["1", "3"]);
}
