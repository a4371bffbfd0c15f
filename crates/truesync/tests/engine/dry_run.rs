//! A dry run reports the same result as a real run and writes nothing.

use crate::fixture::*;

#[test]
fn a_dry_run_reports_what_the_real_run_does_and_writes_nothing() {
    let mixed_steps = [
        send_documents("a", 3..20),
        vec![
            send_document("a0", "new"),
            send_failure("a1"),
            send_document("b", "1"),
            send_document("b", "2"),
            send_tombstone("a5"),
        ],
    ];
    for steps in [mixed_steps.concat(), send_documents("moved", 0..20), send_documents("a", 0..2)] {
        for bytes in [1, 1 << 20] {
            let mut fixture = EngineFixture::from_listing(send_documents("a", 0..20));
            fixture.inject_faults(&[]);
            (fixture.options.dry_run, fixture.options.batching.max_bytes) = (true, bytes);
            let mut dry_report = fixture.sync(steps.clone());
            assert!(fixture.fault_plan.lock().attempts.is_empty());
            fixture.options.dry_run = false;
            let real_report = fixture.sync(steps.clone());
            dry_report.generation = real_report.generation;
            assert_eq!(dry_report, real_report);
        }
    }
}

#[test]
fn a_dry_run_of_remove_purge_or_repair_writes_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("mirror.db");
    let mut fixture = EngineFixture::open(&path);
    fixture.run_sync([send_document("a", "1")]);
    rusqlite::Connection::open(&path).unwrap().execute("UPDATE documents SET body = 'forged'", []).unwrap();
    let before = (fixture.get_status(), fixture.list_documents());
    fixture.options.dry_run = true;
    assert_eq!(fixture.mirror.repair(SOURCE_NAME, &fixture.options).unwrap().damaged.len(), 1);
    fixture.mirror.remove(SOURCE_NAME, &fixture.options).unwrap();
    fixture.mirror.purge(SOURCE_NAME, &fixture.options).unwrap();
    assert_eq!((fixture.get_status(), fixture.list_documents()), before);
}
