//! The keyword index, staged chunks, settings and the reads of a search.

use truesync_core::DocumentAcl;

use super::{Database, derived_fixtures::*, fixtures::*};
use crate::{
    Result, Store,
    derived::{CHUNKS_STEP, StepOutput},
    search::{Candidate, ChunkAttributes, IndexState, MAX_TERM_FREQUENCY, Passage, SearchSnapshot},
};

fn read_snapshot<T>(store: &mut dyn Store, operation: impl Fn(&mut dyn SearchSnapshot) -> Result<T>) -> T {
    let mut output = None;
    let mut store_output = |snapshot: &mut dyn SearchSnapshot| {
        output = Some(operation(snapshot)?);
        Ok(())
    };
    get_derived(store).read_snapshot(&mut store_output).unwrap();
    output.unwrap()
}

fn read_state(store: &mut dyn Store) -> IndexState {
    read_snapshot(store, |snapshot| snapshot.get_index_state())
}

fn list_attributes(store: &mut dyn Store, term: &str) -> Vec<ChunkAttributes> {
    read_snapshot(store, |snapshot| {
        let postings = snapshot.list_postings(&[term.to_owned()])?.concat();
        let candidates: Vec<_> = postings.iter().map(|posting| Candidate::Chunk(posting.chunk_id)).collect();
        snapshot.list_chunk_attributes(&candidates, true)
    })
}

/// Returns the id and position of each chunk that has `term`, as in `a0 b1`.
fn find_chunks(store: &mut dyn Store, term: &str) -> String {
    let chunks = list_attributes(store, term);
    let mut names: Vec<_> =
        chunks.iter().map(|chunk| format!("{}{}", chunk.key.external_id, chunk.key.position)).collect();
    names.sort();
    names.join(" ")
}

fn stage_chunks(store: &mut dyn Store, id: &str, texts: &[&str]) {
    let chunks = texts.iter().map(|text| make_chunk(text)).collect();
    commit_output(store, CHUNKS_STEP, id, StepOutput::StagedChunks(chunks));
}

/// A frequency above the maximum is stored as the maximum.
pub fn postings_have_frequencies_and_lengths(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    commit_chunks(store, "a", &["x 東京 x", &"y ".repeat(20)]);
    commit_chunks(store, "b", &["x", ""]);
    let terms = ["x", "missing", "東京", "y"].map(str::to_owned);
    let mut actual = Vec::new();
    for postings in read_snapshot(store, |snapshot| snapshot.list_postings(&terms)) {
        let mut pairs: Vec<_> =
            postings.iter().map(|posting| (posting.frequency, posting.chunk_length)).collect();
        pairs.sort_unstable();
        actual.push(pairs);
    }
    assert_eq!(actual, [vec![(1, 1), (2, 3)], vec![], vec![(1, 3)], vec![(MAX_TERM_FREQUENCY, 20)]]);
    let state = read_state(store);
    assert_eq!((state.chunk_count, state.total_length), (4, 24));
}

/// A replacement, a delete, `remove_source` and `drop_step` each update the totals too.
pub fn dropped_chunks_leave_the_keyword_index(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    let get_totals = |store: &mut dyn Store| {
        let posting_count =
            read_snapshot(store, |snapshot| snapshot.list_postings(&["x".to_owned()])).concat().len();
        let state = read_state(store);
        (posting_count, state.chunk_count, state.total_length)
    };
    commit_chunks(store, "a", &["x", "x y"]);
    commit_chunks(store, "b", &["x y z"]);
    commit_chunks(store, "b", &["z", "x"]);
    assert_eq!([find_chunks(store, "x"), find_chunks(store, "y")], ["a0 a1 b1", "a1"]);
    commit_next(store, |commit| commit.deletes = vec![make_delete(Some(1), "a", "test")]);
    assert_eq!(get_totals(store), (1, 2, 2));
    get_derived(store).drop_step(CHUNKS_STEP).unwrap();
    assert_eq!(get_totals(store), (0, 0, 0));
    commit_chunks(store, "b", &["x"]);
    store.remove_source(SOURCE, make_timestamp(2)).unwrap();
    assert_eq!(get_totals(store), (0, 0, 0));
}

/// A restriction changes the revision, and the attributes have the new ACL.
pub fn attributes_and_passages_come_from_the_current_document(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    commit_chunks(store, "a", &["x"]);
    let old_state = read_state(store);
    commit_next(store, |commit| commit.restrictions = vec![(1, DocumentAcl::nobody())]);
    assert_ne!(read_state(store).revision, old_state.revision);
    let (chunk, document) = (list_attributes(store, "x").remove(0), read_document(store, "a"));
    assert_eq!((chunk.parse_acl(), &chunk.updated_at), (DocumentAcl::nobody(), &document.updated_at));
    let parse_json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    assert_eq!(parse_json(chunk.metadata.as_ref().unwrap()), parse_json(&document.metadata));
    let expected = Passage {
        title: document.title,
        source_url: document.source_url,
        headings: vec!["Heading".to_owned()],
        page: Some(7),
        text: "x".to_owned(),
    };
    assert_eq!(read_snapshot(store, |snapshot| snapshot.get_passages(&[&chunk.key])), [Some(expected)]);
}

/// A digest refers to every chunk that has it.
pub fn a_snapshot_reads_the_vectors_of_the_active_model(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    commit_chunks(store, "a", &["x", "y"]);
    commit_chunks(store, "b", &["x"]);
    let models = [activate_new_model(get_derived(store), 1), stage_model(get_derived(store), 2)];
    let old_state = read_state(store);
    get_derived(store).put_vectors(&models[0], &make_vectors(&["x"])).unwrap();
    get_derived(store).put_vectors(&models[1], &make_vectors(&["y"])).unwrap();
    assert_eq!(old_state.model_id, Some(1));
    assert_ne!(read_state(store).revision, old_state.revision);
    let vectors = read_snapshot(store, |snapshot| {
        let mut vectors = Vec::new();
        snapshot.scan_vectors(&mut |digest, vector| vectors.push((digest, vector.to_vec())))?;
        Ok(vectors)
    });
    assert_eq!(vectors, make_vectors(&["x"]));
    for may_use_index in [true, false] {
        if let Some(scores) =
            read_snapshot(store, |snapshot| snapshot.score_vectors(&[-2.0, -1.0], may_use_index))
        {
            assert_eq!(scores, [(make_digest("x"), -1.0)]);
        }
    }
    let candidates = ["w", "x"].map(|text| Candidate::Vector(make_digest(text)));
    let chunks = read_snapshot(store, |snapshot| snapshot.list_chunk_attributes(&candidates, false));
    assert_eq!(chunks.iter().map(|chunk| chunk.candidate_index).collect::<Vec<_>>(), [1, 1]);
}

/// The ids are those of the postings.
pub fn a_scan_returns_the_current_chunks_in_key_order(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    commit_chunks(store, "b", &["z"]);
    commit_chunks(store, "a", &["x", "y"]);
    stage_chunks(store, "a", &["w"]);
    commit_next(store, |commit| commit.restrictions = vec![(2, DocumentAcl::nobody())]);
    let (actual, expected) = read_snapshot(store, |snapshot| {
        let (mut actual, mut expected) = (Vec::new(), Vec::new());
        snapshot.scan_chunks(&mut |chunk| {
            assert_eq!(chunk.source_id, SOURCE);
            actual.push((chunk.chunk_id, chunk.digest, chunk.parse_acl() == DocumentAcl::nobody()));
        })?;
        for text in ["x", "y", "z"] {
            let chunk_id = snapshot.list_postings(&[text.to_owned()])?[0][0].chunk_id;
            expected.push((Some(chunk_id), make_digest(text), text == "z"));
        }
        Ok((actual, expected))
    });
    assert_eq!(actual, expected);
}

/// Each document changes over when all its staged chunks have vectors.
pub fn staged_chunks_are_hidden_until_they_are_activated(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    let model = activate_new_model(get_derived(store), 1);
    for (id, texts) in [("a", ["x", "y"]), ("b", ["y", "z"])] {
        commit_chunks(store, id, &["w"]);
        stage_chunks(store, id, &["replaced"]);
        stage_chunks(store, id, &texts);
    }
    let document = read_document(store, "a");
    assert_eq!(read_chunks(store, &document), ["x", "y"]);
    assert_eq!([find_chunks(store, "w"), find_chunks(store, "y")], ["a0 b0", ""]);
    get_derived(store).put_vectors(&model, &make_vectors(&["x", "y"])).unwrap();
    get_derived(store).activate_chunks(true).unwrap();
    assert_eq!([find_chunks(store, "w"), find_chunks(store, "y")], ["b0", "a1"]);
    get_derived(store).activate_chunks(false).unwrap();
    assert_eq!([find_chunks(store, "w"), find_chunks(store, "y")], ["", "a1 b0"]);
    assert_eq!(read_state(store).chunk_count, 4);
}

/// The staged model needs the vectors of the staged chunks, and not those of the chunks that they replace.
pub fn a_staged_model_activates_the_staged_chunks(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    commit_chunks(store, "a", &["w"]);
    let active_model = activate_new_model(get_derived(store), 1);
    get_derived(store).put_vectors(&active_model, &make_vectors(&["w"])).unwrap();
    stage_chunks(store, "a", &["x", "y"]);
    let derived_store = get_derived(store);
    let staged_model = stage_model(derived_store, 2);
    derived_store.put_vectors(&staged_model, &make_vectors(&["x"])).unwrap();
    assert_eq!(derived_store.get_vector_coverage().unwrap(), (2, 1));
    assert_eq!(derived_store.count_missing_vectors(SOURCE, (0, 0)).unwrap(), 1);
    derived_store.put_vectors(&staged_model, &make_vectors(&["y"])).unwrap();
    derived_store.activate_model().unwrap();
    assert_eq!([find_chunks(store, "w"), find_chunks(store, "y")], ["", "a1"]);
}

/// A text that several chunks share counts once.
pub fn pending_work_is_counted_after_a_position(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    commit_chunks(store, "a", &["x", "y"]);
    commit_chunks(store, "b", &["y", "z"]);
    let store = get_derived(store);
    for (after, expected) in [((0, 0), (2, 3)), ((1, 1), (1, 2)), ((1, 2), (0, 0))] {
        let document_count = store.count_changed_documents(SOURCE, after).unwrap();
        assert_eq!((document_count, store.count_missing_vectors(SOURCE, after).unwrap()), expected);
    }
}

/// A missing setting is `None`.
pub fn settings_are_replaced_and_dropped_by_key(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = get_derived(&mut *connection);
    for value in [Some("1"), Some("2"), None] {
        store.put_setting("key", value).unwrap();
        assert_eq!(store.get_setting("key").unwrap().as_deref(), value);
    }
}
