//! The contents of a plan in every mode.

use truesync_core::{SyncMode::*, *};

use crate::support::*;

#[test]
fn only_new_and_changed_documents_are_upserted_in_page_order() {
    for mode in MODES {
        let page = make_page(&["z", "a"])
            .with_upsert(make_builder("b").revision("2"))
            .with_upsert(make_builder("m"));
        let plan = make_plan(&make_state(&["a", "b"]), mode, page);
        assert_eq!(get_upserted_ids(&plan), ["z", "b", "m"]);
        assert_eq!(plan.unchanged, ["wiki/a"]);
        assert_eq!(get_manifest_ids(&plan.state), ["a", "b", "m", "z"]);
        let entry = plan.state.entry("wiki/b").unwrap();
        assert_eq!((&entry.fingerprint, &*entry.revision), (&plan.upserts[1].fingerprint().to_string(), "2"));
    }
}

#[test]
fn a_change_of_acl_alone_is_an_upsert() {
    let restricted_page = make_page(&[]).with_upsert(make_builder("a").acl(DocumentAcl::nobody()));
    assert_eq!(get_upserted_ids(&make_plan(&make_state(&["a"]), Incremental, restricted_page)), ["a"]);
}

#[test]
fn a_tombstone_deletes_even_an_id_never_seen() {
    for mode in MODES {
        let plan =
            make_plan(&make_state(&["a", "b"]), mode, make_page(&[]).with_tombstones(&["a", "missing"]));
        assert_eq!(plan.deletes, [make_tombstone("a"), make_tombstone("missing")]);
        assert_eq!(get_manifest_ids(&plan.state), ["b"]);
    }
}

#[test]
fn a_deleted_document_that_is_listed_again_is_upserted() {
    let state = make_plan(&make_state(&["a"]), Stream, make_page(&[]).with_tombstones(&["a"])).state;
    assert_eq!(get_upserted_ids(&make_plan(&state, Stream, make_page(&["a"]))), ["a"]);
}

#[test]
fn deletes_are_ordered_by_document_id_and_keep_their_reasons() {
    // `/` sorts after `-`, but its encoding sorts before.
    let mut last_page = make_page(&[]).with_tombstones(&["z", "a-b"]).into_terminal();
    last_page.tombstones[0].reason = "archived".into();
    let plan = make_plan(&make_state(&["a-b", "a/b", "m", "z"]), Full, last_page);
    let deletes: Vec<_> =
        plan.deletes.iter().map(|tombstone| (&*tombstone.external_id, &*tombstone.reason)).collect();
    let absent = "absent_from_complete_snapshot";
    assert_eq!(deletes, [("a/b", absent), ("a-b", "provider_deleted"), ("m", absent), ("z", "archived")]);
}

#[test]
fn an_empty_plan_expects_the_old_generation_and_increments_it() {
    for mode in MODES {
        let plan = make_plan(&make_state(&["a"]), mode, make_page(&[]));
        assert_eq!((plan.expected_generation, plan.state.position().generation), (1, 2));
    }
}

#[test]
fn a_default_state_stores_the_source_and_configuration_of_the_run() {
    for mode in MODES {
        let plan = make_plan(&SyncState::default(), mode, make_page(&[]));
        let position = plan.state.position();
        assert_eq!((&*position.source_id, &*position.configuration_fingerprint), (SOURCE_ID, SCOPE));
        assert_eq!(plan.expected_generation, 0);
    }
}

#[test]
fn a_state_without_a_configuration_stores_the_configuration_of_the_run() {
    let run_without_scope = Run { configuration_fingerprint: "", ..make_run(Full) };
    let state = plan_sync(&SyncState::default(), &make_page(&["a"]), run_without_scope).unwrap().state;
    assert_eq!(make_plan(&state, Full, make_page(&[])).state.position().configuration_fingerprint, SCOPE);
}

#[test]
fn an_unchanged_id_keeps_its_entry_and_is_reported_once_as_a_document_id() {
    for mode in MODES {
        let state = make_state(&["a/b"]);
        let plan = make_plan(&state, mode, make_page(&[]).with_unchanged(&["a/b", "a/b"]));
        assert_eq!(plan.unchanged, ["wiki/a%2Fb"]);
        assert_eq!((get_upserted_ids(&plan), get_deleted_ids(&plan)), (vec![], vec![]));
        assert!(plan.state.manifest().eq(state.manifest()));
    }
}

#[test]
fn an_unchanged_id_on_any_page_of_a_snapshot_is_not_absent() {
    let state = make_plan(&make_state(&["a", "b", "c"]), Full, make_page(&[]).with_unchanged(&["a"])).state;
    assert_eq!(
        get_deleted_ids(&make_plan(&state, Full, make_page(&[]).with_unchanged(&["b"]).into_terminal())),
        ["c"]
    );
}
