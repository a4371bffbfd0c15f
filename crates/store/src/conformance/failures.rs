//! Recording and dropping failures.

use super::{Database, fixtures::*};
use crate::{
    CachedExtractionResult, FailureCleanup,
    FailureKind::{self, Document, Listing},
    RecordedFailure, Store,
};

fn make_recorded_failure(kind: FailureKind, subject: &str, reason: &str, generation: u64) -> RecordedFailure {
    RecordedFailure {
        failure: make_failure(kind, subject, reason),
        generation,
        failed_at: make_timestamp(generation),
    }
}

fn record_both_kinds(store: &mut dyn Store, subject: &str) {
    commit_next(store, |commit| {
        commit.failures = [Listing, Document].map(|kind| make_failure(kind, subject, "old")).into()
    });
}

/// A failure replaces only one of the same kind and subject.
pub fn failures_are_ordered_timestamped_and_replaced(database: &Database) {
    let store = &mut *database.connect();
    record_both_kinds(store, "b");
    commit_next(store, |commit| {
        commit.failures = vec![make_failure(Listing, "a", "new"), make_failure(Document, "b", SPECIAL_TEXT)]
    });
    let expected = [
        make_recorded_failure(Document, "b", SPECIAL_TEXT, 2),
        make_recorded_failure(Listing, "a", "new", 2),
        make_recorded_failure(Listing, "b", "old", 1),
    ];
    assert_eq!(store.list_failures(SOURCE).unwrap(), expected);
    assert!(store.get_source_state(SOURCE).unwrap().has_failures);
}

/// A listing failure with the same subject is kept, as is a failure that the same commit records.
pub fn recovery_drops_document_failures_only(database: &Database) {
    let store = &mut *database.connect();
    record_both_kinds(store, SPECIAL_TEXT);
    commit_next(store, |commit| {
        commit.recovered_ids = vec![SPECIAL_TEXT.into(), "again".into()];
        commit.failures = vec![make_failure(Document, "again", "new")];
    });
    let expected = [
        make_recorded_failure(Document, "again", "new", 2),
        make_recorded_failure(Listing, SPECIAL_TEXT, "old", 1),
    ];
    assert_eq!(store.list_failures(SOURCE).unwrap(), expected);
}

/// A cleanup drops failures up to `through_generation`, and document failures only if `includes_documents` is set.
pub fn cleanup_drops_old_failures_before_new_ones_are_recorded(database: &Database) {
    let store = &mut *database.connect();
    record_both_kinds(store, "a");
    record_both_kinds(store, "b");
    commit_next(store, |commit| {
        commit.failure_cleanup = Some(FailureCleanup { through_generation: 1, includes_documents: false })
    });
    let expected = [
        make_recorded_failure(Document, "a", "old", 1),
        make_recorded_failure(Document, "b", "old", 2),
        make_recorded_failure(Listing, "b", "old", 2),
    ];
    assert_eq!(store.list_failures(SOURCE).unwrap(), expected);
    let full_cleanup = Some(FailureCleanup { through_generation: 4, includes_documents: true });
    commit_next(store, |commit| {
        (commit.failure_cleanup, commit.failures) = (full_cleanup, vec![make_failure(Listing, "b", "new")])
    });
    assert_eq!(store.list_failures(SOURCE).unwrap(), [make_recorded_failure(Listing, "b", "new", 4)]);
    commit_next(store, |commit| commit.failure_cleanup = full_cleanup);
    assert!(!store.get_source_state(SOURCE).unwrap().has_failures);
}

/// Cached extraction results belong to one source, and are removed with it.
pub fn cached_extraction_results_are_replaced_and_dropped_by_token(database: &Database) {
    let store = &mut *database.connect();
    let make_result = |byte, reason: Option<&str>| CachedExtractionResult {
        token: [byte; 16],
        reason: reason.map(str::to_owned),
        subject: reason.map(|_| SPECIAL_TEXT.to_owned()),
    };
    commit_next(store, |commit| commit.cached_results = vec![make_result(1, None), make_result(2, None)]);
    commit_next(store, |commit| {
        (commit.evicted_cache_tokens, commit.cached_results) =
            (vec![[1; 16]], vec![make_result(2, Some("why"))])
    });
    assert_eq!(store.list_cached_extraction_results(SOURCE).unwrap(), [make_result(2, Some("why"))]);
    assert_eq!(store.list_cached_extraction_results("other").unwrap(), []);
    store.remove_source(SOURCE, make_timestamp(9)).unwrap();
    assert_eq!(store.list_cached_extraction_results(SOURCE).unwrap(), []);
}
