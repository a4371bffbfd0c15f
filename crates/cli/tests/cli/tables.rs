//! CSV and TSV as record files.

use serde_json::json;

use crate::harness::{RunResult, Sandbox, encode_utf16};

const VALID_CSV: &str = "id,text,updated_at,team\n007,\"café, bar\",2026-01-31T09:30:00Z,a\n8,\"x\ny\",,b\n";

fn sync_csv(sandbox: &Sandbox, content: impl AsRef<[u8]>) -> RunResult {
    sandbox.write_file("faq.csv", content);
    sandbox.run_cli("sync faq.csv --json")
}

#[test]
fn every_dialect_of_the_same_table_yields_the_same_documents() {
    let sandbox = Sandbox::new();
    sync_csv(&sandbox, VALID_CSV).assert_exit_code(0);
    assert_eq!(sandbox.list_ids(), ["007", "8"]);
    assert_eq!(sandbox.list_bodies(), ["café, bar", "x\ny"]);
    let semicolon_csv = "\u{feff} External ID ;Text;Updated At;TEAM\r\n007;café, bar;31.01.2026 09:30;a\r\n;;;\r\n8;\"x\r\ny\";;b";
    let csv_with_preamble = format!("Questions, January\n,,,\n\n{VALID_CSV}\n,,,\n");
    for content in [
        semicolon_csv.into(),
        encode_utf16(&semicolon_csv.replace(';', "\t"), u16::to_le_bytes),
        csv_with_preamble.into_bytes(),
    ] {
        sync_csv(&sandbox, content).assert_exit_code(0).assert_report(json!({"unchanged": 2}));
    }
    sandbox.write_file("faq.TSV", semicolon_csv.replace(';', "\t"));
    sandbox
        .run_cli("sync faq.TSV --name faq --json")
        .assert_exit_code(0)
        .assert_report(json!({"unchanged": 2}));
}

#[test]
fn an_ambiguous_date_fails_only_its_row() {
    let csv = "id,text,updated_at\n1,a,03/04/2026\n2,b,13/04/2026\n";
    sync_csv(&Sandbox::new(), csv)
        .assert_exit_code(3)
        .assert_stderr_contains("03/04/2026")
        .assert_report(json!({"added": 1, "failed": 1}));
}

#[test]
fn an_incompletely_parsed_table_deletes_nothing() {
    for (malformed_csv, cause) in [
        ("key,text\n007,a\n", "--id-field"),
        ("id,text\n007,\"open\n8,b\n", "never closed"),
        ("id,text\n007,one, two\n", "more cells"),
        ("id,text,team\n007,cut sh", "fewer cells"),
    ] {
        let sandbox = Sandbox::new();
        sync_csv(&sandbox, VALID_CSV).assert_exit_code(0);
        sync_csv(&sandbox, malformed_csv)
            .assert_exit_code(3)
            .assert_stderr_contains(cause)
            .assert_report(json!({"complete": false, "deleted": 0}));
        assert_eq!(sandbox.list_bodies(), ["café, bar", "x\ny"]);
    }
}

#[test]
fn a_malformed_acl_cell_denies_all_access() {
    let deny_all_acl = json!({"visibility": "restricted", "principals": []});
    for row in ["1,a,everyone\n", "1,a\n", "1,a,b,\"{\"\"visibility\"\":\"\"public\"\"}\"\n"] {
        let sandbox = Sandbox::new();
        sync_csv(&sandbox, "id,text,acl\n1,a,\"{\"\"visibility\"\":\"\"public\"\"}\"\n").assert_exit_code(0);
        assert_eq!(sandbox.get_document("faq", "1")["acl"]["visibility"], "public");
        sync_csv(&sandbox, format!("id,text,acl\n{row}")).assert_exit_code(3);
        assert_eq!(sandbox.get_document("faq", "1")["acl"], deny_all_acl, "{row}");
    }
}
