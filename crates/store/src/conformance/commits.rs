//! Generations, atomicity, and isolation between sources.

use std::assert_matches;

use truesync_core::DocumentAcl;

use super::{Database, fixtures::*};
use crate::{
    Commit, FailureCleanup, FailureKind, FeedCommit, REMOVED_REASON, SourceSummary, Store, StoreError,
    StoredSourceState, Write,
};

/// Commits generation 1 with documents, a deletion and failures, and stores a hint.
fn populate_source(store: &mut dyn Store, source: &str) {
    let first = Commit {
        seen_rows_bitmap: Some(vec![1]),
        writes: (1..)
            .zip(["a", "b", "c", "d"])
            .map(|(row, id)| make_insert_for_source(source, row, id, source))
            .collect(),
        deletes: vec![make_delete(None, "gone", "removed")],
        failures: vec![
            make_failure(FailureKind::Document, "a", source),
            make_failure(FailureKind::Listing, "b", source),
        ],
        ..make_empty_commit(1)
    };
    store.apply_commit(source, &first).unwrap();
    put_hints(store, source, &[("a", source)]);
}

/// Builds a commit that modifies each kind of data that [`populate_source`] wrote.
fn make_full_commit(store: &mut dyn Store, generation: u64) -> Commit {
    Commit {
        seen_rows_bitmap: Some(vec![2]),
        writes: vec![Write { is_new: false, ..make_insert(1, "a") }, make_insert(5, "gone")],
        tokens: vec![(2, None)],
        restrictions: vec![(3, DocumentAcl::nobody())],
        deletes: vec![make_delete(Some(4), "d", "removed")],
        failure_cleanup: Some(FailureCleanup { through_generation: 1, includes_documents: false }),
        recovered_ids: vec!["a".to_owned()],
        failures: vec![make_failure(FailureKind::Document, "e", "broken")],
        processed_hints: store
            .list_pending_hints(SOURCE, 9)
            .unwrap()
            .into_iter()
            .map(|hint| (hint.key, hint.version))
            .collect(),
        ..make_empty_commit(generation)
    }
}

/// Reading a source that has no commit returns nothing, and does not create it.
pub fn an_unknown_source_is_empty(database: &Database) {
    let store = &mut *database.connect();
    assert_eq!(store.get_source_state(SOURCE).unwrap(), StoredSourceState::default());
    assert_eq!(dump_source(store, SOURCE).replace("None", "").replace(['[', ']', ',', ' ', '\n'], ""), "");
    assert_eq!(store.list_sources().unwrap(), []);
}

/// The state and the bitmap of seen rows are stored unchanged, and each commit replaces both.
pub fn committed_state_is_visible_to_every_connection(database: &Database) {
    let (mut writer, mut reader) = (database.connect(), database.connect());
    for (generation, seen) in (1..).zip([Some(vec![0, 255, b'\\']), None, Some(Vec::new())]) {
        let state = format!("{SPECIAL_TEXT} {generation}");
        commit_next(&mut *writer, |commit| {
            (commit.state, commit.seen_rows_bitmap) = (state.clone(), seen.clone())
        });
        let expected =
            StoredSourceState { generation, state: Some(state), seen_rows_bitmap: seen, has_failures: false };
        assert_eq!(reader.get_source_state(SOURCE).unwrap(), expected);
        assert_eq!(database.connect().get_source_state(SOURCE).unwrap(), expected);
    }
}

/// A conflict reports the expected and the actual generation, and leaves the connection usable.
pub fn a_conflict_writes_nothing(database: &Database) {
    let store = &mut *database.connect();
    let result = store.apply_commit(SOURCE, &make_empty_commit(2));
    assert_matches!(result, Err(StoreError::Conflict { expected: 1, found: 0 }));
    populate_source(store, SOURCE);
    let before = (store.get_source_state(SOURCE).unwrap(), dump_source(store, SOURCE));
    for wrong_generation in [0, 2] {
        let stale = make_full_commit(store, wrong_generation + 1);
        let result = store.apply_commit(SOURCE, &stale);
        let is_conflict = matches!(result, Err(StoreError::Conflict { expected, found: 1 }) if expected == wrong_generation);
        assert!(is_conflict, "{result:?}");
        assert_eq!((store.get_source_state(SOURCE).unwrap(), dump_source(store, SOURCE)), before);
    }
    let current = make_full_commit(store, 2);
    store.apply_commit(SOURCE, &current).unwrap();
    assert_eq!(read_manifest(store, SOURCE), [(1, make_token(1)), (2, None), (3, None), (5, make_token(5))]);
}

/// The generation advances, so no writer from before the removal can commit.
pub fn remove_leaves_deletions_until_they_are_purged(database: &Database) {
    let store = &mut *database.connect();
    let empty = dump_source(store, SOURCE);
    populate_source(store, SOURCE);
    store.remove_source(SOURCE, make_timestamp(2)).unwrap();
    assert_eq!(
        store.get_source_state(SOURCE).unwrap(),
        StoredSourceState { generation: 2, ..StoredSourceState::default() }
    );
    let deletions = store.list_deleted(SOURCE, (0, ""), 2, UNLIMITED_PAGE).unwrap();
    let ids: Vec<_> =
        deletions.iter().map(|deletion| (deletion.generation, &*deletion.external_id)).collect();
    assert_eq!(ids, [(1, "gone"), (2, "a"), (2, "b"), (2, "c"), (2, "d")]);
    assert_eq!((&*deletions[1].reason, deletions[1].deleted_at), (REMOVED_REASON, make_timestamp(2)));
    let bounds = store.get_feed_bounds(SOURCE).unwrap();
    assert_eq!((bounds.purged_generation, bounds.last_commit.sequence), (0, 2));

    store.purge_source(SOURCE).unwrap();
    assert_eq!(store.get_feed_bounds(SOURCE).unwrap().purged_generation, 2);
    assert!(!store.has_feed_commit(SOURCE, bounds.last_commit).unwrap());
    assert_eq!(dump_source(store, SOURCE), empty);
    assert_eq!(store.list_sources().unwrap(), []);
    for generation in [1, 2] {
        let result = store.apply_commit(SOURCE, &make_empty_commit(generation));
        assert_matches!(result, Err(StoreError::Conflict { found: 2, .. }));
    }
    commit_next(store, |commit| commit.writes = vec![make_insert(1, "a")]);
    assert_eq!(store.get_document(SOURCE, "a").unwrap().unwrap().generation, 3);
}

/// A commit that changes no document gets no feed commit, so that idle runs do not evict the history.
pub fn each_change_gets_a_feed_commit(database: &Database) {
    let store = &mut *database.connect();
    commit_next(store, |commit| commit.writes = vec![make_insert(1, "a")]);
    let first = store.get_feed_bounds(SOURCE).unwrap().last_commit;
    commit_next(store, |commit| commit.tokens = vec![(1, None)]);
    assert_eq!(store.get_feed_bounds(SOURCE).unwrap().last_commit, first);
    commit_next(store, |commit| commit.restrictions = vec![(1, DocumentAcl::nobody())]);
    let second = store.get_feed_bounds(SOURCE).unwrap().last_commit;
    assert_eq!((first.sequence, second.sequence), (1, 2));
    assert!(store.has_feed_commit(SOURCE, first).unwrap());
    assert!(!store.has_feed_commit(SOURCE, FeedCommit { id: second.id, ..first }).unwrap());
    assert!(!store.has_feed_commit("other", first).unwrap());
}

/// Sources with the same rows, ids and keys neither see nor change each other.
pub fn sources_are_isolated(database: &Database) {
    let store = &mut *database.connect();
    let empty = dump_source(store, SOURCE);
    let others = ["WIKI", "wiki2", SPECIAL_TEXT];
    let before = others.map(|other| {
        populate_source(store, other);
        (store.get_source_state(other).unwrap(), dump_source(store, other))
    });
    assert_eq!(dump_source(store, SOURCE), empty);
    populate_source(store, SOURCE);
    let changes = make_full_commit(store, 2);
    store.apply_commit(SOURCE, &changes).unwrap();
    store.remove_source(SOURCE, make_timestamp(3)).unwrap();
    store.purge_source(SOURCE).unwrap();
    assert_eq!(
        others.map(|other| (store.get_source_state(other).unwrap(), dump_source(store, other))),
        before
    );
}

/// Each source has its own state and counts.
pub fn sources_are_listed_by_name_with_their_counts(database: &Database) {
    let store = &mut *database.connect();
    populate_source(store, "b");
    store.apply_commit("a", &make_empty_commit(1)).unwrap();
    let make_summary = |name: &str, failures, hints| SourceSummary {
        name: name.into(),
        state: "state 1".into(),
        failure_count: failures,
        pending_hint_count: hints,
    };
    assert_eq!(store.list_sources().unwrap(), [make_summary("a", 0, 0), make_summary("b", 2, 1)]);
}
