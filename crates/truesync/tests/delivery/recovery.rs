//! Targets and databases that are wiped, restored or modified by others.

use serde_json::json;
use truesync::{
    SyncOptions,
    deliver::{ListingSupport, TargetVerification},
};

use crate::{fixture::*, memory_target::LIVE};

fn verify_target(fixture: &DeliveryFixture) -> TargetVerification {
    fixture
        .open_mirror()
        .verify_target(&mut fixture.build_target(), &fixture.build_pipeline(), &SyncOptions::default())
        .unwrap()
}

fn repair_target(fixture: &DeliveryFixture) -> u64 {
    let report = fixture.open_mirror().repair_target(
        &mut fixture.build_target(),
        &fixture.build_pipeline(),
        &SyncOptions::default(),
    );
    assert_eq!(fixture.list_entries(LIVE), fixture.list_chunks());
    report.unwrap().upserted
}

#[test]
fn a_restored_database_removes_newer_entries_and_no_foreign_ones() {
    let mut fixture = DeliveryFixture::with_delivered(&build_numbered_content(2));
    let backup = fixture.create_backup();
    fixture.load_content(&build_numbered_content(40));
    fixture.assert_converges();
    let copy = fixture.target.list_own_entries(LIVE).remove(0);
    fixture.target.lock_server().indexes[LIVE].as_mut().unwrap().entries.insert("copy".to_owned(), copy);
    fixture.database_location = backup;
    let report = fixture.run_delivery();
    assert_eq!((report.upserted, report.deleted, report.reconciled), (0, 38, true));
    assert!(fixture.target.lock_server().indexes[LIVE].as_mut().unwrap().entries.remove("copy").is_some());
    fixture.assert_converges();
}

#[test]
fn another_database_needs_approval_to_delete_many_documents() {
    let original = DeliveryFixture::with_delivered(&build_numbered_content(40));
    let mut fixture = DeliveryFixture::new();
    fixture.target = original.target.clone();
    for model in ["m", "long"] {
        fixture.set_model(model);
        fixture.load_content(&build_numbered_content(5));
        let report = fixture.run_delivery();
        assert_eq!((report.held, report.upserted, fixture.list_entries(LIVE).len()), (35, 0, 40));
    }
    assert_eq!(
        fixture.deliver_with(&SyncOptions { allow_deletes: 34, ..SyncOptions::default() }).unwrap().held,
        35
    );
    assert_eq!(
        fixture.deliver_with(&SyncOptions { allow_deletes: 35, ..SyncOptions::default() }).unwrap().held,
        0
    );
    assert_eq!(fixture.list_entries(LIVE), fixture.list_chunks());
}

#[test]
fn a_rebuilt_database_keeps_the_entries_while_it_embeds_and_sends_none_again() {
    let content = build_numbered_content(40);
    let (original, mut fixture) = (DeliveryFixture::with_delivered(&content), DeliveryFixture::new());
    fixture.target = original.target.clone();
    fixture.embedder.as_mut().unwrap().is_down = true;
    fixture.load_content(&content);
    assert!(!fixture.run_delivery().needs_attention());
    fixture.embedder.as_mut().unwrap().is_down = false;
    fixture.run_derive();
    fixture.assert_converges();
    assert_eq!(fixture.take_writes(), [""; 0]);
}

#[test]
fn verify_finds_what_others_changed_and_repair_corrects_it() {
    let fixture = DeliveryFixture::with_delivered(&build_numbered_content(4));
    let all_entries = fixture.target.lock_server().indexes[LIVE].clone().unwrap().entries;
    fixture.load_content(&build_numbered_content(3));
    fixture.assert_converges();
    assert!(!verify_target(&fixture).has_differences());

    let mut entries = all_entries;
    entries.retain(|_, entry| entry["external_id"] != "d000");
    entries.values_mut().find(|entry| entry["external_id"] == "d001").unwrap()["acl"] = json!(["public"]);
    fixture.target.lock_server().indexes[LIVE].as_mut().unwrap().entries = entries;
    let differences = verify_target(&fixture).differences;
    let problems: Vec<_> =
        differences.iter().map(|difference| (&*difference.external_id, difference.problem)).collect();
    assert_eq!(problems, [("d000", "missing"), ("d001", "stale"), ("d003", "extra")]);
    assert_eq!(repair_target(&fixture), 2);
    assert!(!verify_target(&fixture).has_differences());
}

#[test]
fn a_wiped_target_without_a_marker_is_filled_again() {
    for listing in [ListingSupport::Complete, ListingSupport::ById, ListingSupport::None] {
        let mut fixture = DeliveryFixture::new();
        (fixture.target.description.has_marker, fixture.target.description.listing) = (false, listing);
        fixture.load_content(&build_numbered_content(20));
        assert_eq!([fixture.assert_converges(), fixture.assert_converges()], [(20, 0), (0, 0)]);
        fixture.target.lock_server().indexes[LIVE].as_mut().unwrap().entries.clear();
        let upserted = if listing == ListingSupport::None {
            repair_target(&fixture)
        } else {
            fixture.assert_converges().0
        };
        assert_eq!(upserted, 20, "{listing:?}");
    }
}

#[test]
fn a_forgotten_target_keeps_its_entries_and_can_be_adopted_again() {
    let fixture = DeliveryFixture::with_delivered(&build_numbered_content(3));
    let mut mirror = fixture.open_mirror();
    mirror.forget_target("index", &SyncOptions::default()).unwrap();
    assert_eq!(mirror.list_target_statuses(&truesync::Config::default()).unwrap(), []);
    fixture.load_content(&build_numbered_content(2));
    assert_eq!(fixture.assert_converges(), (0, 1));
}
