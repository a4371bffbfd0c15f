//! The cursors, results and chunks of a [`DerivedStore`](crate::derived::DerivedStore).

use super::{Database, derived_fixtures::*, fixtures::*};
use crate::{
    FailureKind, Store, Write,
    derived::{CHUNKS_STEP, CompletedStep, DerivedCommit, EMBEDDINGS_STEP, StepCursor, StepOutput},
};

fn list_failure_subjects(store: &mut dyn Store) -> Vec<String> {
    store.list_failures(SOURCE).unwrap().into_iter().map(|recorded| recorded.failure.subject).collect()
}

/// Lookups return one entry per document, in the requested order.
pub fn cursors_results_and_chunks_round_trip(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    let (a, b) = (read_document(store, "a"), read_document(store, "b"));
    let texts = ["z", SPECIAL_TEXT, "z", "y"];
    let result = commit_chunks(store, "a", &texts);
    let cursor = StepCursor { version: [9; 16], position: (7, (1 << 40) - 1) };
    for step in ["Note", CHUNKS_STEP] {
        let commit = DerivedCommit { cursor: cursor.clone(), ..DerivedCommit::default() };
        get_derived(store).commit_derived(SOURCE, step, &commit).unwrap();
    }

    let mut reader = database.connect();
    let reader = get_derived(&mut *reader);
    assert_eq!(reader.get_step_cursor(SOURCE, CHUNKS_STEP).unwrap(), Some(cursor));
    assert_eq!(reader.get_step_cursor("other", CHUNKS_STEP).unwrap(), None);
    assert_eq!(reader.list_steps().unwrap(), ["Note", CHUNKS_STEP]);
    assert_eq!(reader.get_step_results(SOURCE, CHUNKS_STEP, &[&b, &a]).unwrap(), [None, Some(result)]);
    assert_eq!(reader.get_step_results("other", CHUNKS_STEP, &[&a]).unwrap(), [None]);
    let chunks = texts.map(|text| (make_digest(text), text.to_owned())).to_vec();
    assert_eq!(reader.get_chunks(SOURCE, &[&b, &a]).unwrap(), [vec![], chunks]);
    assert!(reader.get_chunks(SOURCE, &[]).unwrap().is_empty());
}

/// Both the generation and the row must match. The cursor advances regardless.
pub fn an_output_for_another_document_version_is_discarded(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    let (a, b) = (read_document(store, "a"), read_document(store, "b"));
    let commit = make_derived_commit(vec![
        CompletedStep { generation: 2, ..make_completed(&a, make_chunks(&["x"])) },
        CompletedStep { row: 3, ..make_completed(&b, make_chunks(&["y"])) },
    ]);
    get_derived(store).commit_derived(SOURCE, CHUNKS_STEP, &commit).unwrap();
    for document in [a, b] {
        assert_eq!(read_result(store, CHUNKS_STEP, &document), None);
        assert!(read_chunks(store, &document).is_empty());
    }
    assert_eq!(get_derived(store).get_step_cursor(SOURCE, CHUNKS_STEP).unwrap(), Some(commit.cursor));
}

/// The type of the output decides this, not the name of the step.
pub fn only_a_chunks_output_replaces_chunks(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    let a = read_document(store, "a");
    commit_chunks(store, "a", &["x", "y"]);
    commit_output(store, "sentences", "a", make_chunks(&["z"]));
    assert_eq!(read_chunks(store, &a), ["z"]);
    commit_output(store, CHUNKS_STEP, "a", make_text("text"));
    assert_eq!(read_chunks(store, &a), ["z"]);
    commit_chunks(store, "a", &[]);
    assert!(read_chunks(store, &a).is_empty());
}

/// The same chunks keep it, and no other step is affected.
pub fn different_chunks_invalidate_the_embeddings_result(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    let a = read_document(store, "a");
    let note_result = commit_output(store, "note", "a", make_text("text"));
    let mut embedded = make_completed(&a, StepOutput::Vectors);
    embedded.result.input_fingerprint = commit_chunks(store, "a", &["x"]).output_fingerprint;
    get_derived(store)
        .commit_derived(SOURCE, EMBEDDINGS_STEP, &make_derived_commit(vec![embedded.clone()]))
        .unwrap();
    commit_chunks(store, "a", &["x"]);
    assert_eq!(read_result(store, EMBEDDINGS_STEP, &a), Some(embedded.result));
    commit_chunks(store, "a", &["y"]);
    assert_eq!(read_result(store, EMBEDDINGS_STEP, &a), None);
    assert_eq!(read_result(store, "note", &a), Some(note_result));
}

/// An update that keeps the body keeps the derived data.
pub fn a_new_body_drops_derived_data(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    let result = commit_chunks(store, "a", &["x"]);
    commit_chunks(store, "b", &["y"]);
    commit_next(store, |commit| {
        let writes = [make_insert(1, "a"), make_insert_for_source(SOURCE, 2, "b", "changed")];
        commit.writes = writes.map(|write| Write { is_new: false, ..write }).to_vec();
    });
    let (a, b) = (read_document(store, "a"), read_document(store, "b"));
    assert_eq!(
        (read_chunks(store, &a), read_result(store, CHUNKS_STEP, &a)),
        (vec!["x".to_owned()], Some(result))
    );
    assert_eq!((read_chunks(store, &b), read_result(store, CHUNKS_STEP, &b)), (vec![], None));
}

/// This holds whether or not the delete names a row.
pub fn a_delete_drops_derived_data(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    let documents = ["a", "b"].map(|id| read_document(store, id));
    commit_chunks(store, "a", &["x"]);
    commit_chunks(store, "b", &["y"]);
    commit_next(store, |commit| {
        commit.deletes = vec![make_delete(Some(1), "a", "test"), make_delete(None, "b", "test")]
    });
    for document in documents {
        assert_eq!(
            (read_chunks(store, &document), read_result(store, CHUNKS_STEP, &document)),
            (vec![], None)
        );
    }
}

/// An id gets a new row if its document was deleted manually. The old manifest entry is deleted later.
pub fn derived_data_belongs_to_the_row_and_not_to_the_id(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    commit_chunks(store, "a", &["x"]);
    commit_next(store, |commit| commit.writes = vec![make_insert_for_source(SOURCE, 3, "a", "changed")]);
    let a = read_document(store, "a");
    assert_eq!((read_chunks(store, &a), read_result(store, CHUNKS_STEP, &a)), (vec![], None));
    commit_chunks(store, "a", &["y"]);
    commit_next(store, |commit| commit.deletes = vec![make_delete(Some(1), "a", "test")]);
    assert_eq!(read_chunks(store, &a), ["y"]);
}

/// A later derived commit to the source does nothing.
pub fn remove_drops_the_derived_data_of_a_source(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    let a = read_document(store, "a");
    commit_chunks(store, "a", &["x"]);
    store.remove_source(SOURCE, make_timestamp(2)).unwrap();
    let mut commit = make_derived_commit(vec![make_completed(&a, make_chunks(&["y"]))]);
    commit.failures = vec![make_failure(FailureKind::Derived, "chunks: b", "failed")];
    get_derived(store).commit_derived(SOURCE, CHUNKS_STEP, &commit).unwrap();
    assert_eq!((read_chunks(store, &a), read_result(store, CHUNKS_STEP, &a)), (vec![], None));
    assert!(get_derived(store).list_steps().unwrap().is_empty());
    assert!(list_failure_subjects(store).is_empty());
}

/// The last failure of a subject wins, and derived failures do not count in `has_failures`.
pub fn derived_failures_are_dropped_before_new_ones_are_recorded(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    let mut commit = make_derived_commit(Vec::new());
    commit.failures =
        ["note: a", "note: b"].map(|subject| make_failure(FailureKind::Derived, subject, "old")).to_vec();
    get_derived(store).commit_derived(SOURCE, "note", &commit).unwrap();
    commit.recovered_subjects = vec!["note: a".to_owned(), "note: b".to_owned()];
    commit.failures =
        ["first", "last"].map(|reason| make_failure(FailureKind::Derived, "note: b", reason)).to_vec();
    get_derived(store).commit_derived(SOURCE, "note", &commit).unwrap();
    let failures: Vec<_> =
        store.list_failures(SOURCE).unwrap().into_iter().map(|recorded| recorded.failure).collect();
    assert_eq!(failures, commit.failures[1..]);
    assert!(!store.get_source_state(SOURCE).unwrap().has_failures);
}

/// A step whose name starts with the dropped one's is not affected.
pub fn dropping_a_step_drops_only_its_own_data(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    let a = read_document(store, "a");
    commit_chunks(store, "a", &["x"]);
    for step in ["note", "notes", "note:2"] {
        let mut commit = make_derived_commit(vec![make_completed(&a, make_text("text"))]);
        commit.failures = [step, &format!("{step}: b")]
            .map(|subject| make_failure(FailureKind::Derived, subject, "failed"))
            .to_vec();
        get_derived(store).commit_derived(SOURCE, step, &commit).unwrap();
    }
    get_derived(store).drop_step("note").unwrap();
    assert_eq!(list_failure_subjects(store), ["note:2", "note:2: b", "notes", "notes: b"]);
    assert_eq!(read_result(store, "note", &a), None);
    assert_eq!(read_chunks(store, &a), ["x"]);
    for step in ["note:2", CHUNKS_STEP] {
        get_derived(store).drop_step(step).unwrap();
    }
    assert_eq!(list_failure_subjects(store), ["notes", "notes: b"]);
    assert_eq!(get_derived(store).list_steps().unwrap(), ["notes"]);
    assert!(read_result(store, "notes", &a).is_some() && read_chunks(store, &a).is_empty());
}
