//! Duplicate ids produce the same result for every batch size.

use proptest::{prelude::*, test_runner::RngSeed};

use crate::fixture::*;

#[test]
fn in_a_feed_the_last_duplicate_wins() {
    let mut fixture = EngineFixture::from_feed([send_document("b", "0")]);
    fixture.run_sync([
        send_document("a", "1"),
        send_document("a", "2"),
        send_tombstone("b"),
        send_document("b", "1"),
        send_document("c", "1"),
        send_tombstone("c"),
    ]);
    assert_eq!(fixture.list_bodies(), ["a=2", "b=1"]);
}

#[test]
fn in_an_export_the_first_record_wins_and_only_a_differing_duplicate_fails() {
    // In the second run the first records arrive as known tokens.
    let mut fixture = EngineFixture::new(Shape::Export);
    for _ in 0..2 {
        fixture.run_sync([
            offer_document("a", "1"),
            offer_document("b", "1"),
            offer_document("a", "2"),
            offer_document("b", "1"),
        ]);
        assert_eq!(fixture.list_bodies(), ["a=1", "b=1"]);
        assert_eq!(fixture.list_failures(), ["a"]);
    }
}

#[test]
fn a_duplicate_that_is_known_only_by_its_token_still_fails() {
    for bytes in [1, 1 << 20] {
        let mut fixture = EngineFixture::new(Shape::Export);
        fixture.options.batching.max_bytes = bytes;
        fixture.run_sync([offer_document("a", "1"), offer_document("b", "1")]);
        fixture.run_sync([
            offer_document("a", "2"),
            send_tombstone("b"),
            offer_document("a", "1"),
            offer_document("b", "1"),
        ]);
        assert_eq!(fixture.list_bodies(), ["a=2"]);
        assert_eq!(fixture.list_failures(), ["a", "b"], "batches of {bytes}");
    }
}

#[test]
fn a_present_item_after_its_tombstone_fails_so_that_it_is_fetched() {
    for bytes in [1, 1 << 20] {
        let mut fixture = EngineFixture::from_feed([send_document("a", "1")]);
        fixture.options.batching.max_bytes = bytes;
        fixture.run_sync([send_tombstone("a"), send_present("a")]);
        assert_eq!(fixture.list_failures(), ["a"], "batches of {bytes}");
    }
}

#[test]
fn a_listing_that_ends_on_an_outdated_token_fails_so_that_the_document_is_read_again() {
    for first in [offer_document("a", "2"), send_tombstone("a")] {
        let mut fixture = EngineFixture::from_listing([offer_document("a", "1")]);
        fixture.run_sync([first, offer_document("a", "1")]);
        assert_eq!(fixture.list_failures(), ["a"]);
        fixture.run_sync([offer_document("a", "1")]);
        assert_eq!(fixture.list_bodies(), ["a=1"]);
    }
}

fn generate_steps() -> impl Strategy<Value = Vec<Step>> {
    let step = (0..9, 0..4usize, 0..2usize).prop_map(|(kind, id, version)| {
        let (id, body) = (["a", "b", "c", "d"][id], ["1", "2"][version]);
        match kind {
            0 => send_document(id, body),
            1 | 2 => offer_document(id, body),
            3 => send_item(make_document_with_acl(id, body, make_user_acl(&["1", "2"]))),
            4 => send_tombstone(id),
            5 => send_failure(id),
            6 => send_failure_with_acl(id, make_user_acl(&[body])),
            7 => send_present(id),
            _ => send_cursor(body),
        }
    });
    prop::collection::vec(step, 0..14)
}

#[derive(Clone, Copy, Debug)]
struct BatchConfig {
    batch_bytes: usize,
    read_ahead: bool,
    page_size: usize,
}

fn generate_batch_config() -> impl Strategy<Value = BatchConfig> {
    (prop_oneof![Just(1usize), 1..4000usize], any::<bool>(), 1..5usize)
        .prop_map(|(batch_bytes, read_ahead, page_size)| BatchConfig { batch_bytes, read_ahead, page_size })
}

/// Syncs `steps` and returns the state that is visible to a reader, except generations.
fn sync_and_get_state(
    mut fixture: EngineFixture,
    steps: &[Step],
    config: BatchConfig,
) -> impl PartialEq + std::fmt::Debug + use<> {
    fixture.run_sync(["a", "b", "c"].map(|id| offer_document(id, "1")));
    fixture.options.batching.max_bytes = config.batch_bytes;
    fixture.options.batching.read_ahead = config.read_ahead;
    fixture.source.page_size = config.page_size;
    fixture.run_sync(steps);
    let documents: Vec<_> = fixture
        .list_documents()
        .into_iter()
        .map(|stored| (stored.external_id, stored.body, stored.acl))
        .collect();
    assert_eq!(fixture.get_status().document_count, documents.len() as u64);
    assert_eq!(fixture.mirror.verify(SOURCE_NAME).unwrap().damaged, []);
    let deleted = ["a", "b", "c", "d"]
        .map(|id| matches!(fixture.mirror.get(SOURCE_NAME, id), Ok(Some(Change::Delete(_)))));
    (documents, deleted, fixture.list_failures(), fixture.get_status().held_delete_count)
}

const SINGLE_BATCH: BatchConfig = BatchConfig { batch_bytes: 1 << 20, read_ahead: false, page_size: 100 };

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn feed_state_is_independent_of_batching(steps in generate_steps(), config in generate_batch_config()) {
        let get_state = |config| sync_and_get_state(EngineFixture::from_feed([]), &steps, config);
        prop_assert_eq!(get_state(config), get_state(SINGLE_BATCH));
    }

    #[test]
    fn listing_state_is_independent_of_batching(steps in generate_steps(), config in generate_batch_config()) {
        let get_state = |config| sync_and_get_state(EngineFixture::new(Shape::Listing), &steps, config);
        prop_assert_eq!(get_state(config), get_state(SINGLE_BATCH));
    }

    #[test]
    fn export_state_is_independent_of_batching(steps in generate_steps(), config in generate_batch_config()) {
        let get_state = |config| sync_and_get_state(EngineFixture::new(Shape::Export), &steps, config);
        prop_assert_eq!(get_state(config), get_state(SINGLE_BATCH));
    }
}
