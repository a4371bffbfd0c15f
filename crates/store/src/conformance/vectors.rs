//! The models and vectors of a [`DerivedStore`](crate::derived::DerivedStore).

use std::assert_matches;

use super::{Database, derived_fixtures::*, fixtures::*};
use crate::{
    StoreError,
    derived::{EMBEDDINGS_STEP, Model, REMOVED_SOURCE_ID},
};

/// The active model is listed first, and activation replaces it together with its vectors.
pub fn a_staged_model_replaces_the_active_one(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = get_derived(&mut *connection);
    let old_model = activate_new_model(store, 9);
    store.put_vectors(&old_model, &make_vectors(&["x", "y", "x"])).unwrap();
    let new_model = Model { id: 1, name: SPECIAL_TEXT.to_owned(), dimensions: 3, active: false };
    store.stage_model(Some(&new_model)).unwrap();
    store.put_vectors(&new_model, &[(make_digest("z"), vec![1.0; 3])]).unwrap();
    store.put_vectors(&new_model, &[]).unwrap();
    assert_eq!(store.list_models().unwrap(), [old_model.clone(), new_model.clone()]);
    assert_eq!([&old_model, &new_model].map(|model| list_embedded(store, model)), ["xy", "z"]);

    store.activate_model().unwrap();
    let new_model = Model { active: true, ..new_model };
    let mut reader = database.connect();
    assert_eq!(list_embedded(get_derived(&mut *reader), &new_model), "z");
    assert_eq!(store.list_models().unwrap(), [new_model]);
}

/// Staging drops the previously staged model and its vectors, and keeps the active one.
pub fn staging_replaces_the_staged_model(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = get_derived(&mut *connection);
    let (active_model, dropped_model) = (activate_new_model(store, 1), stage_model(store, 2));
    for model in [&active_model, &dropped_model] {
        store.put_vectors(model, &make_vectors(&["x"])).unwrap();
    }
    let staged_model = stage_model(store, 3);
    assert_eq!([&active_model, &staged_model].map(|model| list_embedded(store, model)), ["x", ""]);
    store.stage_model(None).unwrap();
    assert_eq!(store.list_models().unwrap(), [active_model]);
}

/// Activation can therefore be repeated.
pub fn activation_without_a_staged_model_does_nothing(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = get_derived(&mut *connection);
    let model = activate_new_model(store, 1);
    store.put_vectors(&model, &make_vectors(&["x"])).unwrap();
    store.activate_model().unwrap();
    assert_eq!(list_embedded(store, &model), "x");
    assert_eq!(store.list_models().unwrap(), [model]);
}

/// The caller's value of `active` may be out of date.
pub fn a_model_is_identified_by_its_id(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = get_derived(&mut *connection);
    let (dropped_model, current_model) = (activate_new_model(store, 1), stage_model(store, 2));
    store.activate_model().unwrap();
    store.put_vectors(&current_model, &make_vectors(&["x"])).unwrap();
    assert_matches!(
        store.put_vectors(&dropped_model, &make_vectors(&["y"])),
        Err(StoreError::UnknownModel(_))
    );
    assert_eq!([&dropped_model, &current_model].map(|model| list_embedded(store, model)), ["", "x"]);
}

/// No vector of the call is stored.
pub fn an_invalid_vector_is_rejected(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = get_derived(&mut *connection);
    let model = activate_new_model(store, 1);
    for invalid_vector in [vec![1.0], vec![1.0; 3], vec![1.0, f32::NAN], vec![f32::INFINITY, 1.0]] {
        let vectors = [vec![(make_digest("x"), invalid_vector)], make_vectors(&["y"])].concat();
        assert_matches!(store.put_vectors(&model, &vectors), Err(StoreError::InvalidVector { .. }));
    }
    assert_eq!(list_embedded(store, &model), "");
}

/// If no model is staged, every such vector is missing.
pub fn coverage_counts_the_active_vectors_that_chunks_reference(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    commit_chunks(store, "a", &["w", "x", "y", "x"]);
    let store = get_derived(store);
    assert_eq!(store.get_vector_coverage().unwrap(), (0, 0));
    let active_model = activate_new_model(store, 1);
    store.put_vectors(&active_model, &make_vectors(&["x", "y", "z"])).unwrap();
    assert_eq!(store.get_vector_coverage().unwrap(), (2, 2));
    let staged_model = stage_model(store, 2);
    store.put_vectors(&staged_model, &make_vectors(&["w", "x", "z"])).unwrap();
    assert_eq!(store.get_vector_coverage().unwrap(), (2, 1));
}

/// Only the vectors that were queued through `until` are dropped, from both models.
pub fn garbage_collection_keeps_referenced_vectors(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    commit_chunks(store, "a", &["w", "x", "y"]);
    commit_chunks(store, "b", &["y", "z"]);
    let models = [activate_new_model(get_derived(store), 1), stage_model(get_derived(store), 2)];
    for model in &models {
        get_derived(store).put_vectors(model, &make_vectors(&["w", "x", "y", "z"])).unwrap();
    }
    commit_chunks(store, "a", &["x", "y"]);
    commit_next(store, |commit| commit.deletes = vec![make_delete(Some(1), "a", "test")]);
    for (source, until, expected) in [("other", u64::MAX, "wxyz"), (SOURCE, 2, "yz")] {
        get_derived(store).drop_unused_vectors(source, until).unwrap();
        assert_eq!(models.each_ref().map(|model| list_embedded(get_derived(store), model)), [expected; 2]);
    }
    commit_next(store, |commit| commit.deletes = vec![make_delete(Some(2), "b", "test")]);
    for (until, expected) in [(2, "yz"), (3, "")] {
        get_derived(store).drop_unused_vectors(SOURCE, until).unwrap();
        assert_eq!(list_embedded(get_derived(store), &models[0]), expected);
    }
}

/// That includes the vectors that the source had already queued.
pub fn remove_queues_vectors_under_the_removed_source_id(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = &mut *connection;
    commit_chunks(store, "a", &["x"]);
    commit_chunks(store, "a", &["y"]);
    store.remove_source(SOURCE, make_timestamp(2)).unwrap();
    let store = get_derived(store);
    let model = activate_new_model(store, 1);
    store.put_vectors(&model, &make_vectors(&["x", "y", "z"])).unwrap();
    store.drop_unused_vectors(REMOVED_SOURCE_ID, u64::MAX).unwrap();
    assert_eq!(list_embedded(store, &model), "z");
}

/// A later model starts with no vectors.
pub fn dropping_the_embeddings_step_drops_all_models(database: &Database) {
    let Some(mut connection) = connect_with_documents(database) else { return };
    let store = get_derived(&mut *connection);
    for model in [activate_new_model(store, 1), stage_model(store, 2)] {
        store.put_vectors(&model, &make_vectors(&["x"])).unwrap();
    }
    store.drop_step(EMBEDDINGS_STEP).unwrap();
    assert_eq!(store.list_models().unwrap(), []);
    let model = activate_new_model(store, 3);
    assert_eq!(list_embedded(store, &model), "");
}
