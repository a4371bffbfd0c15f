//! What a delivery sends, and in which order.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use truesync::{Config, Error, MirrorPool, SyncOptions, deliver::VectorUse, derive::Pipeline};
use truesync_testkit::harness::wait_until;

use crate::{fixture::*, memory_target::LIVE};

const TWO_CHUNKS: &str = "paragraph 1\n\nparagraph 2";

#[test]
fn only_changed_chunks_are_sent() {
    let fixture =
        DeliveryFixture::with_delivered(&build_content(&[("a", TWO_CHUNKS, 1), ("b", TWO_CHUNKS, 1)]));
    fixture.assert_converges();
    assert_eq!(fixture.target.take_requests(), ["read_marker"]);
    fixture.load_content(&build_content(&[("a", "paragraph 1\n\nparagraph 3", 1), ("b", "paragraph 1", 1)]));
    assert_eq!(fixture.assert_converges(), (1, 1));
}

#[test]
fn deletes_precede_acl_changes_edits_and_additions() {
    let mut content =
        build_content(&[("b-edited", "old", 1), ("c-restricted", "text", 1), ("d-deleted", "text", 1)]);
    let fixture = DeliveryFixture::with_delivered(&content);
    for (id, body, group) in [("a-added", "text", 1), ("b-edited", "new", 1), ("c-restricted", "text", 2)] {
        content.extend(build_content(&[(id, body, group)]));
        fixture.load_content(&content);
    }
    content.remove("d-deleted");
    fixture.load_content(&content);
    fixture.assert_converges();
    assert_eq!(
        fixture.take_writes(),
        ["delete d-deleted", "upsert c-restricted", "upsert b-edited", "upsert a-added"]
    );
}

#[test]
fn a_revocation_interrupts_a_first_load() {
    let (fixture, mut content) = (DeliveryFixture::new(), build_numbered_content(200));
    fixture.load_content(&content);
    content.remove("d000");
    let location = fixture.database_location.clone();
    fixture.target.set_fault_handler(move |request, ids| {
        if request == "upsert" && ids[0] == "d000" {
            sync_content(&mut open_mirror(&location), "wiki", &content);
        }
        None
    });
    fixture.assert_converges();
    let writes = fixture.take_writes();
    assert_eq!((&*writes[1], writes.len()), ("delete d000", 3));
}

#[test]
fn revocations_do_not_wait_for_the_embedder() {
    let content = build_content(&[("a", TWO_CHUNKS, 1), ("b", TWO_CHUNKS, 1), ("c", TWO_CHUNKS, 1)]);
    let mut fixture = DeliveryFixture::with_delivered(&content);
    fixture.embedder.as_mut().unwrap().is_down = true;
    fixture.load_content(&build_content(&[("a", "paragraph 1\n\nnew text", 1), ("b", TWO_CHUNKS, 2)]));
    assert_eq!(fixture.run_delivery().pending, 2);
    let mut ready_chunks = fixture.list_chunks();
    ready_chunks.retain(|chunk| !chunk.ends_with("null"));
    assert_eq!((fixture.list_entries(LIVE), ready_chunks.len()), (ready_chunks, 3));

    fixture.embedder.as_mut().unwrap().is_down = false;
    fixture.run_derive();
    assert_eq!(fixture.assert_converges(), (1, 0));
}

#[test]
fn a_target_follows_a_long_operation() {
    let fixture = DeliveryFixture::with_delivered(&build_numbered_content(2));
    let pool = MirrorPool::new(truesync::Database::Sqlite(fixture.database_location.clone().into()));
    let ((), reports) = pool.deliver_during(
        &mut [fixture.build_target()],
        &fixture.build_pipeline(),
        &SyncOptions::default(),
        || {
            fixture.load_content(&build_numbered_content(1));
            wait_until(|| fixture.list_entries(LIVE).len() == 1);
            fixture.load_content(&build_numbered_content(3));
        },
    );
    let report = reports.into_iter().next().unwrap().unwrap();
    assert_eq!((report.upserted, report.deleted, fixture.list_entries(LIVE)), (2, 1, fixture.list_chunks()));
}

#[test]
fn one_delivery_at_a_time_writes_to_a_target_and_blocks_no_derived_work() {
    let (fixture, has_run) =
        (DeliveryFixture::with_delivered(&build_numbered_content(1)), Arc::new(AtomicBool::new(false)));
    let (location, pipeline, mut target) =
        (fixture.database_location.clone(), fixture.build_pipeline(), fixture.build_target());
    let handler_flag = has_run.clone();
    fixture.target.set_fault_handler(move |_, _| {
        let (mut mirror, options) =
            (open_mirror(&location), SyncOptions { wait_for_lock: false, ..SyncOptions::default() });
        std::assert_matches!(mirror.deliver(&mut target, &pipeline, &options), Err(Error::Locked));
        handler_flag.store(mirror.derive(&pipeline, &options).is_ok(), Ordering::Relaxed);
        None
    });
    fixture.assert_converges();
    assert!(has_run.load(Ordering::Relaxed));
}

#[test]
fn a_source_that_is_deselected_or_purged_loses_its_entries() {
    let mut fixture = DeliveryFixture::with_delivered(&build_numbered_content(2));
    sync_content(&mut fixture.open_mirror(), "other", &build_numbered_content(3));
    fixture.run_derive();
    fixture.sources = Some(vec!["other"]);
    assert_eq!(fixture.assert_converges(), (3, 2));
    fixture.sources = Some(vec!["othre"]);
    assert!(
        fixture
            .deliver_with(&SyncOptions::default())
            .unwrap_err()
            .to_string()
            .contains("no source named \"othre\"")
    );
    fixture.sources = None;
    fixture.open_mirror().purge("other", &SyncOptions::default()).unwrap();
    assert_eq!(fixture.assert_converges(), (2, 3));
}

#[test]
fn a_dry_run_counts_the_writes_of_the_next_delivery() {
    let fixture = DeliveryFixture::with_delivered(&build_content(&[("a", TWO_CHUNKS, 1), ("b", "text", 1)]));
    fixture.load_content(&build_content(&[("a", TWO_CHUNKS, 2), ("c", "text", 1)]));
    let count_writes = || {
        let report = fixture.deliver_with(&SyncOptions { dry_run: true, ..SyncOptions::default() }).unwrap();
        (report.upserted, report.deleted)
    };
    assert_eq!((count_writes(), fixture.target.take_requests()), ((3, 1), vec!["read_marker".to_owned()]));
    let status = fixture.open_mirror().list_target_statuses(&Config::default()).unwrap().remove(0);
    assert_eq!((status.entry_count, status.pending_count), (3, 3));
    fixture.target.lock_server().indexes[LIVE] = None;
    assert_eq!(count_writes(), (3, 0));
}

#[test]
fn a_delivery_makes_the_chunks_if_no_pipeline_does() {
    let mut fixture = DeliveryFixture::new();
    sync_content(&mut fixture.open_mirror(), "wiki", &build_numbered_content(2));
    let run_delivery = |fixture: &DeliveryFixture| {
        fixture
            .open_mirror()
            .deliver(&mut fixture.build_target(), &Pipeline::default(), &SyncOptions::default())
            .unwrap()
    };
    assert_eq!((run_delivery(&fixture).upserted, fixture.list_entries(LIVE)), (2, fixture.list_chunks()));

    fixture.target.description.vectors = VectorUse::Required;
    sync_content(&mut fixture.open_mirror(), "wiki", &build_numbered_content(1));
    let report = run_delivery(&fixture);
    assert!(report.deleted == 1 && report.error.unwrap().contains("needs vectors"));
}
