//! The states, manifests and reads of a [`DeliveryStore`].

use super::{Database, derived_fixtures::*, fixtures::*};
use crate::{
    Store,
    delivery::{CurrentChunk, DeliveredDocument, DeliveryCommit, DeliveryStore, DocumentKey, SourceProgress},
    derived::{CHUNK_REVISION_SETTING, CHUNKS_STEP, StepOutput},
};

fn connect_for_delivery(database: &Database) -> Option<Box<dyn Store>> {
    let mut store = connect_with_documents(database)?;
    store.as_delivery_store()?;
    Some(store)
}

fn get_delivery(store: &mut dyn Store) -> &mut dyn DeliveryStore {
    store.as_delivery_store().unwrap()
}

fn make_key(id: &str) -> DocumentKey {
    DocumentKey { source_id: SOURCE.to_owned(), external_id: id.to_owned() }
}

fn make_delivered(id: &str, error: Option<&str>) -> DeliveredDocument {
    DeliveredDocument {
        key: make_key(id),
        entries: [(0, [1; 16]), (70_000, [2; 16])].into(),
        acl_digest: [3; 16],
        text_digest: [4; 16],
        is_pending: error.is_some(),
        error: error.map(str::to_owned),
    }
}

/// A state is replaced or deleted by its name, and is visible to other connections.
pub fn target_states_are_replaced_and_deleted_by_name(database: &Database) {
    let Some(mut connection) = connect_for_delivery(database) else { return };
    let store = get_delivery(&mut *connection);
    for states in [[("b", Some("1")), ("a", Some("2"))], [("b", Some(SPECIAL_TEXT)), ("a", None)]] {
        let states = states.map(|(name, state)| (name.to_owned(), state.map(str::to_owned))).into();
        store.commit_delivery(&DeliveryCommit { states, ..DeliveryCommit::default() }).unwrap();
    }
    let states = get_delivery(&mut *database.connect()).list_target_states().unwrap();
    assert_eq!(states, [("b".to_owned(), SPECIAL_TEXT.to_owned())]);
}

/// Rows are listed in bytewise order, an empty row is deleted, and manifests are independent.
pub fn delivered_documents_round_trip(database: &Database) {
    let Some(mut connection) = connect_for_delivery(database) else { return };
    let store = get_delivery(&mut *connection);
    let documents = [
        make_delivered("B", None),
        make_delivered("a", Some("too long")),
        make_delivered(SPECIAL_TEXT, None),
    ];
    for manifest_id in [1, 2] {
        store
            .commit_delivery(&DeliveryCommit {
                manifest_id,
                documents: &documents,
                ..DeliveryCommit::default()
            })
            .unwrap();
    }
    let start = DocumentKey::default();
    assert_eq!(store.list_delivered(1, &start, false, 2).unwrap(), documents[..2]);
    assert_eq!(store.list_delivered(1, &make_key("a"), false, 2).unwrap(), documents[2..]);
    assert_eq!(store.list_delivered(1, &start, true, 9).unwrap(), documents[1..2]);
    assert_eq!(store.count_pending_deliveries(1).unwrap(), (1, 1));

    let waiting = DeliveredDocument { key: make_key("B"), is_pending: true, ..DeliveredDocument::default() };
    let changes = [waiting.clone(), DeliveredDocument { key: make_key("a"), ..DeliveredDocument::default() }];
    store
        .commit_delivery(&DeliveryCommit { manifest_id: 1, documents: &changes, ..DeliveryCommit::default() })
        .unwrap();
    assert_eq!(store.get_delivered(1, &[make_key("a"), make_key("B")]).unwrap(), [None, Some(waiting)]);
    assert_eq!(store.count_pending_deliveries(1).unwrap(), (1, 0));
    assert_eq!(store.list_delivered(2, &start, false, 9).unwrap(), documents);

    store
        .commit_delivery(&DeliveryCommit { dropped_manifest_id: Some(2), ..DeliveryCommit::default() })
        .unwrap();
    assert_eq!([1, 2].map(|id| store.list_delivered(id, &start, false, 9).unwrap().len()), [2, 0]);
}

/// The ids of changed documents, the count of deletions and the progress of a source follow its commits.
pub fn the_feed_is_read_without_bodies(database: &Database) {
    let Some(mut connection) = connect_for_delivery(database) else { return };
    commit_chunks(&mut *connection, "a", &["x"]);
    commit_next(&mut *connection, |commit| {
        commit.writes = vec![make_insert(3, "c")];
        commit.deletes = vec![make_delete(None, "gone", "test")];
    });
    let store = get_delivery(&mut *connection);
    let expected_ids = [((1, 2), "b".to_owned()), ((2, 3), "c".to_owned())];
    assert_eq!(store.list_changed_ids(SOURCE, (1, 1), 9).unwrap(), expected_ids);
    assert_eq!(store.list_changed_ids(SOURCE, (1, 1), 1).unwrap(), expected_ids[..1]);
    assert_eq!([(2, ""), (2, "gone")].map(|after| store.count_deletions(SOURCE, after).unwrap()), [1, 0]);
    let name = SOURCE.to_owned();
    let progress =
        SourceProgress { name, generation: 2, chunks_position: Some((1, 2)), ..SourceProgress::default() };
    assert_eq!(store.list_source_progress().unwrap(), [progress]);

    connection.remove_source(SOURCE, make_timestamp(3)).unwrap();
    connection.purge_source(SOURCE).unwrap();
    let progress = get_delivery(&mut *connection).list_source_progress().unwrap().remove(0);
    assert_eq!((progress.is_removed, progress.purged_generation, progress.chunks_position), (true, 3, None));
}

/// Staged chunks are not returned, and the vectors of a model count only while it is active.
pub fn a_document_is_read_with_its_current_chunks(database: &Database) {
    let Some(mut connection) = connect_for_delivery(database) else { return };
    commit_chunks(&mut *connection, "a", &["x", "y"]);
    commit_output(&mut *connection, CHUNKS_STEP, "a", StepOutput::StagedChunks(vec![make_chunk("z")]));
    let model = activate_new_model(get_derived(&mut *connection), 1);
    let staged_model = stage_model(get_derived(&mut *connection), 2);
    for model in [&model, &staged_model] {
        get_derived(&mut *connection).put_vectors(model, &make_vectors(&["y"])).unwrap();
    }
    let store = get_delivery(&mut *connection);
    let keys = ["missing", "a", "b"].map(make_key);
    let documents = store.get_chunked_documents(&keys, Some(&model), true).unwrap();
    assert_eq!(documents.iter().map(Option::is_some).collect::<Vec<_>>(), [false, true, true]);
    let [chunked, unchunked] = [1, 2].map(|index| documents[index].clone().unwrap());
    let expected_chunks = [("x", false), ("y", true)].map(|(text, has_vector)| CurrentChunk {
        digest: make_digest(text),
        text: text.to_owned(),
        headings: vec!["Heading".to_owned()],
        page: Some(7),
        has_vector,
    });
    assert_eq!(chunked.chunks, expected_chunks);
    assert_eq!(
        (chunked.position, chunked.is_chunked, chunked.chunk_count, chunked.vector_count),
        ((1, 1), true, 2, 1)
    );
    assert_eq!((unchunked.is_chunked, unchunked.chunk_count), (false, 0));

    let document = store.get_chunked_documents(&keys, Some(&staged_model), false).unwrap().remove(1).unwrap();
    assert_eq!((document.chunks.len(), document.chunk_count, document.vector_count), (0, 2, 0));
    let digests = ["x", "y"].map(make_digest);
    assert_eq!(store.get_vectors(&model, &digests).unwrap(), [None, Some(vec![1.0, 0.5])]);
    assert_eq!(store.get_vectors(&staged_model, &digests).unwrap(), [None, None]);
}

/// The change feed does not show new chunks of an unchanged document, so the setting must.
pub fn replaced_chunks_change_the_chunk_revision(database: &Database) {
    let Some(mut connection) = connect_for_delivery(database) else { return };
    let store = &mut *connection;
    let mut revision = None;
    let mut has_revision_changed = |store: &mut dyn Store| {
        let current = get_derived(store).get_setting(CHUNK_REVISION_SETTING).unwrap();
        std::mem::replace(&mut revision, current.clone()) != current
    };
    commit_chunks(store, "a", &["x"]);
    commit_output(store, CHUNKS_STEP, "a", StepOutput::StagedChunks(vec![make_chunk("y")]));
    get_derived(store).activate_chunks(true).unwrap();
    assert!(!has_revision_changed(store));
    get_derived(store).activate_chunks(false).unwrap();
    assert!(has_revision_changed(store));

    let mut commit =
        make_derived_commit(vec![make_completed(&read_document(store, "a"), make_chunks(&["z"]))]);
    commit.replaces_chunks = true;
    get_derived(store).commit_derived(SOURCE, CHUNKS_STEP, &commit).unwrap();
    assert!(has_revision_changed(store));
    get_derived(store).drop_step(CHUNKS_STEP).unwrap();
    assert!(has_revision_changed(store));
}
