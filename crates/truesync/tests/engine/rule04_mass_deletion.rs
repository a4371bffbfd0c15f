//! Mass deletions are held until they are approved.

use crate::fixture::*;

#[test]
fn deletes_are_held_only_above_both_ten_documents_and_25_percent() {
    struct Case {
        stored_count: usize,
        absent_count: usize,
        expected_held: u64,
    }
    let cases = [
        Case { stored_count: 12, absent_count: 10, expected_held: 0 },
        Case { stored_count: 12, absent_count: 11, expected_held: 11 },
        Case { stored_count: 44, absent_count: 11, expected_held: 0 },
        Case { stored_count: 43, absent_count: 11, expected_held: 11 },
        Case { stored_count: 1, absent_count: 1, expected_held: 1 },
    ];
    for Case { stored_count, absent_count, expected_held } in cases {
        let report = EngineFixture::from_listing(send_documents("a", 0..stored_count))
            .sync(send_documents("a", absent_count..stored_count));
        assert_eq!(
            (report.held, report.deleted),
            (expected_held, absent_count as u64 - expected_held),
            "{absent_count} of {stored_count}"
        );
    }
}

#[test]
fn upserts_and_tombstones_commit_while_the_cursor_is_held() {
    let mut fixture = EngineFixture::from_feed(send_documents("a", 0..20));
    fixture.source.cursor_now = Some("later".to_owned());
    fixture.advance_clock_hours(24);
    let report = fixture.sync([send_document("a0", "new"), send_tombstone("a1"), send_document("b", "new")]);
    assert_eq!((report.added, report.updated, report.deleted, report.held), (1, 1, 1, 18));
    assert_eq!(fixture.format_requests(), ["full", "since c0"]);
    assert_eq!(fixture.get_status().held_delete_count, 18);
}

#[test]
fn renames_are_not_held_at_any_batch_size() {
    for bytes in [1, 1 << 20] {
        let mut fixture = EngineFixture::from_listing(send_documents("a", 0..20));
        fixture.options.batching.max_bytes = bytes;
        let report = fixture.sync(send_documents("b", 0..20));
        assert_eq!((report.added, report.deleted, report.held), (20, 20, 0));
    }
}

#[test]
fn renames_across_two_runs_are_not_held() {
    let mut fixture = EngineFixture::from_listing(send_documents("a", 0..20));
    fixture.sync_expecting_error([send_documents("b", 0..20), vec![Step::Fail]].concat());
    assert_eq!(fixture.sync(send_documents("b", 0..20)).deleted, 20);
}

#[test]
fn one_new_document_counts_as_the_rename_of_only_one_absent_document() {
    let mut fixture = EngineFixture::from_listing(
        (0..20).map(|number| send_document(&format!("a{number}"), "same")).collect::<Vec<_>>(),
    );
    assert_eq!(fixture.sync([send_document("b", "same")]).held, 20);
}

#[test]
fn all_deletes_stay_held_if_their_count_exceeds_allow_deletes() {
    let mut fixture = EngineFixture::from_listing(send_documents("a", 0..20));
    fixture.options.allow_deletes = 14;
    let report = fixture.sync(send_documents("a", 0..5));
    assert_eq!((report.held, report.deleted), (15, 0));
    fixture.options.allow_deletes = 15;
    assert_eq!(fixture.sync(send_documents("a", 0..5)).deleted, 15);
    assert_eq!(fixture.get_status().held_delete_count, 0);
}

#[test]
fn approval_restarts_the_listing() {
    let mut fixture = EngineFixture::from_listing(send_documents("a", 0..20));
    fixture.run_sync([]);
    fixture.sync_expecting_error([send_checkpoint("p1"), Step::Fail]);
    fixture.options.allow_deletes = 20;
    assert_eq!(fixture.sync(send_documents("a", 0..20)).deleted, 0);
    assert_eq!(fixture.format_requests(), ["full"]);
}

#[test]
fn documents_added_by_held_runs_do_not_raise_the_threshold() {
    let mut fixture = EngineFixture::from_listing(send_documents("a", 0..20));
    for _ in 0..3 {
        assert_eq!(fixture.sync(send_documents("b", 100..200)).held, 20);
    }
}

#[test]
fn tombstones_are_never_held() {
    let report = EngineFixture::from_feed(send_documents("a", 0..20))
        .sync((0..20).map(|number| send_tombstone(&format!("a{number}"))).collect::<Vec<_>>());
    assert_eq!((report.deleted, report.held), (20, 0));
}

#[test]
fn gradual_shrinkage_is_held_until_approved_and_approval_resets_the_highest_count() {
    let mut fixture = EngineFixture::from_listing(send_documents("a", 0..100));
    assert_eq!(fixture.sync(send_documents("a", 20..100)).deleted, 20);
    for hours in [1, 48] {
        fixture.advance_clock_hours(hours);
        let report = fixture.sync(send_documents("a", 35..100));
        assert!(report.held == 15 && report.held_reason.unwrap().contains("75% of 100"));
    }
    fixture.options.allow_deletes = 15;
    assert_eq!(fixture.sync(send_documents("a", 35..100)).deleted, 15);
    fixture.options.allow_deletes = 0;
    assert_eq!(fixture.sync(send_documents("a", 47..100)).deleted, 12);
}

#[test]
fn the_highest_count_expires_after_a_day() {
    let mut fixture = EngineFixture::from_listing(send_documents("a", 0..100));
    for first_index in [20, 35, 50] {
        assert_eq!(fixture.sync(send_documents("a", first_index..100)).held, 0);
        fixture.advance_clock_hours(25);
    }
}

#[test]
fn a_few_deletions_from_a_small_source_are_not_held() {
    let mut fixture = EngineFixture::from_listing(send_documents("a", 0..12));
    for first_index in [3, 6, 10] {
        assert_eq!(fixture.sync(send_documents("a", first_index..12)).held, 0);
    }
}

#[test]
fn an_explicit_incremental_mode_takes_no_snapshot_when_its_cursor_expires() {
    let mut fixture = EngineFixture::from_feed(send_documents("a", 0..5));
    fixture.options.mode = Some(SyncMode::Incremental);
    let _ = fixture.try_sync([vec![Step::Expire], send_documents("a", 0..4)]);
    assert_eq!(fixture.list_bodies().len(), 5);
    assert!(fixture.get_status().full_sync_required);
}
