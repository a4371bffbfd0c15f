//! A hint only triggers a request to the source; its content is not trusted.

use truesync::WATCH_PROVIDER;

use crate::fixture::*;

#[test]
fn only_a_gone_fetch_result_deletes_regardless_of_the_hint() {
    let mut fixture = EngineFixture::from_feed(["a", "b", "c"].map(|id| send_document(id, "1")));
    fixture.source.set_fetch_result("a", make_found("a", "2"));
    fixture.source.set_fetch_result("b", make_cannot_tell());
    let make_delete_hint = |id| ChangeHint { deleted: true, ..make_hint(id) };
    assert_eq!(
        fixture
            .apply_hints(&[make_delete_hint("a"), make_delete_hint("b"), make_hint("c"), make_hint("c")])
            .unwrap()
            .deleted,
        1
    );
    assert_eq!(*fixture.source.fetched_ids.lock(), ["a", "b", "c"]);
    assert_eq!(fixture.list_bodies(), ["a=2", "b=1"]);
    assert_eq!(fixture.list_failures(), ["b"]);
    assert_eq!(fixture.get_status().pending_hint_count, 0);
}

#[test]
fn a_hint_stays_pending_until_its_result_commits() {
    let mut fixture = EngineFixture::from_feed([send_document("a", "1")]);
    fixture.source.set_fetch_result("a", make_found("a", "2"));
    fixture.inject_faults(&[Fault::Reject]);
    fixture.apply_hints(&[make_hint("a")]).unwrap_err();
    fixture.source.on_fetch = Box::new(|| Err(make_outage_error()));
    fixture.apply_hints(&[]).unwrap_err();
    assert_eq!(fixture.get_status().pending_hint_count, 1);
    assert_eq!(fixture.list_bodies(), ["a=1"]);
}

#[test]
fn a_hint_stored_again_during_its_fetch_stays_pending() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("mirror.db");
    let mut fixture = EngineFixture::open(&path);
    fixture.source.set_fetch_result("a", make_found("a", "1"));
    fixture.source.on_fetch = Box::new(move || {
        EngineFixture::open(&path).mirror.add_hints(SOURCE_NAME, &[make_hint("a")]).unwrap();
        Ok(())
    });
    assert_eq!(fixture.apply_hints(&[make_hint("a")]).unwrap().added, 1);
    assert_eq!(fixture.get_status().pending_hint_count, 1);
}

#[test]
fn a_source_with_no_fetcher_polls_instead() {
    let mut fixture = EngineFixture::from_feed([send_document("a", "1")]);
    assert_eq!(fixture.apply_hints(&[ChangeHint { deleted: true, ..make_hint("a") }]).unwrap().deleted, 0);
    assert_eq!(fixture.format_requests(), ["since c0"]);
    assert_eq!(fixture.get_status().pending_hint_count, 0);
}

#[test]
fn a_document_fetched_for_a_hint_counts_as_seen_by_the_open_snapshot() {
    let mut fixture = EngineFixture::from_listing([send_document("a", "1")]);
    fixture.sync_expecting_error([send_document("a", "1"), send_checkpoint("p1"), Step::Fail]);
    fixture.source.set_fetch_result("b", make_found("b", "1"));
    assert_eq!(fixture.apply_hints(&[make_hint("b")]).unwrap().added, 1);
    fixture.run_sync([]);
    assert_eq!(fixture.format_requests(), ["full at p1"]);
    assert_eq!(fixture.list_bodies(), ["a=1", "b=1"]);
}

#[test]
fn deletes_found_by_watching_count_as_absence() {
    let mut fixture = EngineFixture::from_listing(send_documents("a", 0..20));
    fixture.source.set_fetch_result("a0", Fetched::Gone);
    let make_watch_hint =
        |number| ChangeHint { provider: WATCH_PROVIDER.to_owned(), ..make_hint(&format!("a{number}")) };
    fixture.source.responses = [send_documents("a", 15..20)].into();
    let report = fixture.apply_hints(&(0..15).map(make_watch_hint).collect::<Vec<_>>()).unwrap();
    assert_eq!((report.held, report.deleted), (15, 0));
}

fn make_rescan_hint() -> ChangeHint {
    ChangeHint { provider: WATCH_PROVIDER.to_owned(), ..ChangeHint::default() }
}

#[test]
fn small_deletions_found_by_watching_accumulate_until_approved() {
    let mut fixture = EngineFixture::from_listing(send_documents("a", 0..40));
    let mut rescan_from = |first_index| {
        fixture.source.responses = [send_documents("a", first_index..40)].into();
        let report = fixture.apply_hints(&[make_rescan_hint()]).unwrap();
        (report.deleted, report.held)
    };
    assert_eq!(
        [rescan_from(5), rescan_from(10), rescan_from(15), rescan_from(16)],
        [(5, 0), (5, 0), (0, 5), (0, 6)]
    );
    fixture.advance_clock_hours(1);
    assert_eq!(fixture.sync(send_documents("a", 16..40)).held, 6);
    fixture.options.allow_deletes = 6;
    assert_eq!(fixture.sync(send_documents("a", 16..40)).deleted, 6);
    fixture.options.allow_deletes = 0;
    assert_eq!(fixture.sync(send_documents("a", 18..40)).deleted, 2);
}

#[test]
fn deletions_that_are_a_day_apart_do_not_accumulate() {
    let mut fixture = EngineFixture::from_listing(send_documents("a", 0..40));
    for first_index in [8, 16, 24] {
        fixture.source.responses = [send_documents("a", first_index..40)].into();
        assert_eq!(fixture.apply_hints(&[make_rescan_hint()]).unwrap().deleted, 8);
        fixture.advance_clock_hours(25);
    }
}

#[test]
fn hint_queue_overflow_triggers_one_poll() {
    let mut fixture = EngineFixture::from_feed([send_document("a", "1")]);
    for batch_index in 0..30 {
        let hints: Vec<_> = (0..1000).map(|number| make_hint(&format!("{batch_index}-{number}"))).collect();
        fixture.mirror.add_hints(SOURCE_NAME, &hints).unwrap();
    }
    assert_eq!(fixture.get_status().pending_hint_count, 10_001);
    let _ = fixture.apply_hints(&[]).unwrap();
    assert_eq!(
        (fixture.format_requests(), fixture.get_status().pending_hint_count),
        (vec!["since c0".to_owned()], 0)
    );
}
