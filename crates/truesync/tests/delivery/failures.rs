//! Entries and requests that the target rejects.

use truesync::{Config, SyncOptions};

use crate::{
    fixture::*,
    memory_target::{Fault, LIVE},
};

fn list_failed_ids(fixture: &DeliveryFixture) -> Vec<String> {
    let failures = fixture.open_mirror().list_delivery_failures(None, usize::MAX).unwrap();
    failures.into_iter().map(|failure| failure.external_id).collect()
}

#[test]
fn an_entry_that_fails_its_whole_batch_is_isolated_listed_and_retried() {
    let fixture = DeliveryFixture::new();
    fixture.load_content(&build_numbered_content(100));
    fixture
        .target
        .set_fault_handler(|_, ids| ids.contains(&"d042".to_owned()).then_some(Fault::RejectedBatch));
    let report = fixture.run_delivery();
    assert_eq!((report.upserted, report.failed, report.error), (99, 1, None));
    assert_eq!(report.first_failures[0].to_string(), "target index: wiki: d042: chunk 0: invalid");
    assert_eq!(list_failed_ids(&fixture), ["d042"]);
    fixture.target.set_fault_handler(|_, _| None);
    assert_eq!((fixture.assert_converges().0, list_failed_ids(&fixture).len()), (1, 0));
}

#[test]
fn a_transient_rejection_is_retried_within_the_run() {
    let (fixture, mut faults) = (DeliveryFixture::new(), vec![Fault::BusyEntry]);
    fixture.load_content(&build_numbered_content(2));
    fixture.target.set_fault_handler(move |request, _| faults.pop_if(|_| request == "upsert"));
    fixture.assert_converges();
    assert_eq!(fixture.take_writes(), ["upsert d000 d001", "upsert d000"]);
}

#[test]
fn an_entry_with_an_old_acl_is_deleted_if_it_cannot_be_replaced() {
    for (failing_request, fault) in [
        ("upsert", Fault::RejectedBatch),
        ("upsert", Fault::Unavailable),
        ("write_marker", Fault::Unavailable),
        ("create", Fault::Unavailable),
    ] {
        let mut content = build_numbered_content(100);
        let fixture = DeliveryFixture::with_delivered(&content);
        content.values_mut().skip(1).for_each(|(_, group)| *group = 2);
        fixture.load_content(&content);
        fixture.target.set_fault_handler(move |request, _| (request == failing_request).then_some(fault));
        assert!(fixture.run_delivery().needs_attention());
        assert_eq!(fixture.list_entries(LIVE), fixture.list_chunks()[..1], "{failing_request} {fault:?}");
        fixture.target.set_fault_handler(|_, _| None);
        assert_eq!(fixture.assert_converges().0, 99);
    }
}

#[test]
fn a_target_that_rejects_everything_ends_the_run_early() {
    let fixture = DeliveryFixture::new();
    fixture.load_content(&build_numbered_content(300));
    fixture.target.set_fault_handler(|request, _| (request == "upsert").then_some(Fault::RejectedBatch));
    let report = fixture.run_delivery();
    assert!(report.error.unwrap().contains("documents in a row") && report.failed < 300);
    let status = fixture.open_mirror().list_target_statuses(&Config::default()).unwrap().remove(0);
    assert_eq!((status.pending_count, status.last_success, status.last_error.is_some()), (300, None, true));
    fixture.target.set_fault_handler(|_, _| None);
    fixture.assert_converges();
}

#[test]
fn an_unconfirmed_upsert_is_deleted_with_its_document() {
    for fault in [Fault::LostResponse, Fault::Crash] {
        let fixture = DeliveryFixture::with_delivered(&build_numbered_content(1));
        fixture.load_content(&build_numbered_content(2));
        fixture.target.set_fault_handler(move |request, _| (request == "upsert").then_some(fault));
        assert!(!fixture.deliver_with(&SyncOptions::default()).is_ok_and(|report| !report.needs_attention()));
        fixture.load_content(&build_numbered_content(1));
        assert_eq!(fixture.assert_converges(), (0, 1));
        assert!(!fixture.target.take_requests().contains(&"list".to_owned()));
    }
}
