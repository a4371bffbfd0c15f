//! New models and chunk sizes.

use serde_json::json;
use truesync::SyncOptions;

use crate::{
    fixture::*,
    memory_target::{Fault, LIVE, STAGED},
};

#[test]
fn a_new_chunk_size_replaces_the_entries_of_unchanged_documents() {
    for has_embedder in [true, false] {
        let mut fixture = DeliveryFixture::new();
        fixture.embedder = fixture.embedder.filter(|_| has_embedder);
        for (chunk_size, expected_counts) in [(12, (2, 0)), (30, (1, 1)), (12, (2, 0))] {
            fixture.chunk_size = chunk_size;
            fixture.load_content(&build_content(&[("a", "paragraph 1\n\nparagraph 2", 1)]));
            assert_eq!(fixture.assert_converges(), expected_counts);
        }
    }
}

#[test]
fn the_live_index_serves_the_old_model_and_gets_revocations_until_the_switch() {
    let mut content = build_numbered_content(3);
    let mut fixture = DeliveryFixture::with_delivered(&content);
    let old_entries = fixture.list_entries(LIVE);
    fixture.set_model("long");
    fixture.run_derive();
    fixture.target.set_fault_handler(|request, _| (request == "activate").then_some(Fault::Unavailable));
    assert!(fixture.run_delivery().needs_attention());
    assert_eq!(
        [LIVE, STAGED].map(|slot| fixture.list_entries(slot)),
        [old_entries.clone(), fixture.list_chunks()]
    );

    content.remove("d001");
    content.get_mut("d002").unwrap().1 = 2;
    fixture.load_content(&content);
    assert!(fixture.run_delivery().needs_attention());
    assert_eq!(
        [LIVE, STAGED].map(|slot| fixture.list_entries(slot)),
        [old_entries[..1].to_vec(), fixture.list_chunks()]
    );

    fixture.target.set_fault_handler(|request, _| (request == "activate").then_some(Fault::Crash));
    assert!(fixture.deliver_with(&SyncOptions::default()).is_err());
    assert_eq!(fixture.assert_converges(), (0, 0));
    assert!(fixture.target.lock_server().indexes[STAGED].is_none());
}

#[test]
fn an_index_that_rejects_the_new_model_is_not_switched_to() {
    let mut fixture = DeliveryFixture::with_delivered(&build_numbered_content(20));
    let old_entries = fixture.list_entries(LIVE);
    fixture.set_model("long");
    fixture.run_derive();
    fixture.target.set_fault_handler(|request, _| (request == "upsert").then_some(Fault::RejectedBatch));
    assert_eq!((fixture.run_delivery().failed, fixture.list_entries(LIVE)), (20, old_entries));
}

#[test]
fn an_index_with_foreign_entries_is_never_replaced() {
    let mut fixture = DeliveryFixture::with_delivered(&build_numbered_content(3));
    fixture.target.lock_server().indexes[LIVE]
        .as_mut()
        .unwrap()
        .entries
        .insert("foreign".to_owned(), json!({}));
    fixture.set_model("n");
    fixture.run_derive();
    assert_eq!(fixture.assert_converges(), (3, 0));

    fixture.set_model("long");
    fixture.load_content(&build_numbered_content(2));
    for _ in 0..2 {
        assert!(
            fixture
                .run_delivery()
                .error
                .unwrap()
                .contains("vectors of length 1, but the model's have length 4")
        );
    }
    assert_eq!(fixture.list_entries(LIVE).len(), 2);
    assert!(fixture.target.lock_server().indexes[LIVE].as_mut().unwrap().entries.remove("foreign").is_some());
    fixture.assert_converges();
}
