//! Property tests. The seed is fixed, so a failure is reproducible on every machine.

use std::collections::{BTreeMap, BTreeSet};

use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::select,
    test_runner::RngSeed,
};
use truesync_core::{SyncMode::*, *};

use crate::support::*;

// Few ids, so that pages often contain the same document.
const IDS: &[&str] = &["a", "A", "a ", "a/b", "a%2Fb", "a-b", "é", "z"];

#[derive(Clone, Debug)]
enum Item {
    Upsert(u8),
    Tombstone,
    Unchanged,
}

type Items = Vec<(&'static str, Item)>;
#[derive(Clone, Debug)]
struct Step {
    mode: SyncMode,
    items: Items,
    snapshot_complete: bool,
}

fn items_strategy() -> impl Strategy<Value = Items> {
    let upsert = (0..2u8).prop_map(Item::Upsert);
    let item = prop_oneof![4 => upsert, 1 => Just(Item::Tombstone), 1 => Just(Item::Unchanged)];
    btree_map(select(IDS), item, 0..7).prop_map(Vec::from_iter).prop_shuffle()
}

fn steps_strategy() -> impl Strategy<Value = Vec<Step>> {
    let step = (select(&MODES[..]), items_strategy(), any::<bool>())
        .prop_map(|(mode, items, snapshot_complete)| Step { mode, items, snapshot_complete });
    vec(step, 0..10)
}

/// Builds a page that is valid for `state` by omitting unchanged ids that are not in its manifest.
fn make_valid_page(state: &SyncState, items: &[(&str, Item)], snapshot_complete: bool) -> PollPage {
    let mut page =
        PollPage { snapshot_complete, ..make_page(&[]).with_cursor_and_checkpoint("cursor", "checkpoint") };
    for (id, item) in items {
        match item {
            Item::Upsert(version) => page = page.with_upsert(make_builder(id).revision(version.to_string())),
            Item::Tombstone => page.tombstones.push(make_tombstone(id)),
            Item::Unchanged if get_manifest_ids(state).contains(id) => page.unchanged.push(id.to_string()),
            Item::Unchanged => {}
        }
    }
    page
}

/// Plans each of `steps`, calls `check` with the previous state and the plan, and returns the final state.
fn run_steps(steps: &[Step], mut check: impl FnMut(&SyncState, SyncMode, &PollPage, &SyncPlan)) -> SyncState {
    let mut state = SyncState::default();
    for step in steps {
        // An open run continues in its own mode, so that every step is accepted.
        let mode = state.position().active_mode.filter(|_| step.mode != Stream).unwrap_or(step.mode);
        let page = make_valid_page(&state, &step.items, step.snapshot_complete);
        let plan = make_plan(&state, mode, page.clone());
        check(&state, mode, &page, &plan);
        state = plan.state;
    }
    state
}

fn get_fingerprints(state: &SyncState) -> BTreeMap<String, Fingerprint> {
    state.manifest().map(|entry| (entry.external_id.clone(), entry.fingerprint.parse().unwrap())).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_final_state_is_independent_of_pagination(
        history in steps_strategy(),
        mode in select(&MODES[..]),
        items in items_strategy(),
        page_sizes in vec(0..4usize, 1..6),
    ) {
        let initial_state = run_steps(&history, |_, _, _, _| {}).abandon().unwrap();
        let single_plan = make_plan(&initial_state, mode, make_valid_page(&initial_state, &items, true));

        let (mut pages, mut rest) = (Vec::new(), &items[..]);
        for size in page_sizes {
            let (head, tail) = rest.split_at(size.min(rest.len()));
            pages.push(make_valid_page(&initial_state, head, false));
            rest = tail;
        }
        pages.push(make_valid_page(&initial_state, rest, true));
        let plans: Vec<_> = stream_sync(&pages, initial_state, make_run(mode)).map(Result::unwrap).collect();

        // Only the generation may differ, because it counts pages.
        let final_state = &plans.last().unwrap().state;
        let position = Position { generation: single_plan.state.position().generation, ..final_state.position().clone() };
        prop_assert_eq!(&position, single_plan.state.position());
        prop_assert_eq!(get_fingerprints(final_state), get_fingerprints(&single_plan.state));
        prop_assert_eq!(get_seen_ids(final_state), get_seen_ids(&single_plan.state));
        prop_assert_eq!(plans.iter().flat_map(get_upserted_ids).collect::<Vec<_>>(), get_upserted_ids(&single_plan));
        let mut deletes: Vec<_> = plans.iter().flat_map(|plan| plan.deletes.clone()).collect();
        deletes.sort_by_key(Tombstone::document_id);
        prop_assert_eq!(deletes, single_plan.deletes);
    }

    #[test]
    fn only_a_terminal_full_page_infers_deletes_and_only_of_unlisted_ids(history in steps_strategy()) {
        let mut listed_ids = BTreeSet::new();
        run_steps(&history, |before, mode, page, plan| {
            if !before.position().in_snapshot() {
                listed_ids.clear();
            }
            listed_ids.extend(page.upserts.iter().map(|document| document.external_id().to_owned()));
            listed_ids.extend(page.unchanged.iter().cloned());
            let mut expected: BTreeSet<_> = page.tombstones.iter().map(|tombstone| &*tombstone.external_id).collect();
            if mode == Full && page.snapshot_complete {
                expected.extend(get_manifest_ids(before).into_iter().filter(|id| !listed_ids.contains(*id)));
            }
            assert_eq!(BTreeSet::from_iter(get_deleted_ids(plan)), expected);
        });
    }

    #[test]
    fn a_replayed_upsert_changes_nothing(history in steps_strategy()) {
        run_steps(&history, |_, mode, page, first_plan| {
            let replay = PollPage { upserts: page.upserts.clone(), ..PollPage::default() };
            let replay_plan = make_plan(&first_plan.state, mode, replay);
            assert_eq!((get_upserted_ids(&replay_plan), get_deleted_ids(&replay_plan)), (vec![], vec![]));
            assert_eq!(replay_plan.unchanged.len(), page.upserts.len());
            assert_eq!(get_fingerprints(&replay_plan.state), get_fingerprints(&first_plan.state));
        });
    }

    #[test]
    fn planning_is_deterministic_and_does_not_mutate_the_state(history in steps_strategy()) {
        struct RecordedStep {
            state: SyncState,
            state_json: String,
            mode: SyncMode,
            page: PollPage,
            plan: SyncPlan,
        }
        // Clones share memory, so only JSON that was serialized before planning can detect a mutation.
        let mut next_json = SyncState::default().to_json();
        let mut records = Vec::new();
        run_steps(&history, |before, mode, page, plan| {
            let state_json = std::mem::replace(&mut next_json, plan.state.to_json());
            let (state, page, plan) = (before.clone(), page.clone(), plan.clone());
            records.push(RecordedStep { state, state_json, mode, page, plan });
        });
        for record in records {
            prop_assert_eq!(record.state.to_json(), record.state_json);
            prop_assert_eq!(make_plan(&record.state, record.mode, record.page), record.plan);
        }
    }

    #[test]
    fn storage_that_applies_the_plans_matches_the_manifest(history in steps_strategy()) {
        let mut stored = BTreeMap::new();
        run_steps(&history, |_, _, _, plan| {
            stored.extend(plan.upserts.iter().map(|document| (document.external_id().to_owned(), document.fingerprint())));
            stored.retain(|id, _| !get_deleted_ids(plan).contains(&id.as_str()));
            assert_eq!(stored, get_fingerprints(&plan.state));
        });
    }

    #[test]
    fn a_restart_between_any_two_pages_changes_no_plan(history in steps_strategy()) {
        run_steps(&history, |before, mode, page, expected| {
            let reloaded = SyncState::from_json(&before.to_json()).unwrap();
            assert_eq!(&make_plan(&reloaded, mode, page.clone()), expected);
        });
    }
}
