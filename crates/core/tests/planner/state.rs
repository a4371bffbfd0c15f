//! Abandoning, rescoping, saving and loading state.

use std::assert_matches;

use serde_json::{Value, json};
use truesync_core::{SyncMode::*, *};

use crate::support::*;

fn load_with_field(field: &str, value: Value) -> Result<SyncState, InvalidValue> {
    let mut saved: Value = serde_json::from_str(&make_open_run(Full).to_json()).unwrap();
    saved[field] = value;
    SyncState::from_json(&saved.to_string())
}

#[test]
fn abandoning_closes_the_run_and_keeps_the_cursor_and_the_manifest() {
    for mode in [Full, Incremental] {
        let state = make_open_run(mode).abandon().unwrap();
        assert_eq!(get_progress(&state), Progress { cursor: Some("c1"), ..Progress::default() });
        assert_eq!(get_manifest_ids(&state), ["a", "b", "c"]);
        assert_eq!(get_seen_ids(&state), EMPTY);
        assert_eq!((state.position().generation, &*state.position().configuration_fingerprint), (3, SCOPE));
    }
}

#[test]
fn a_restarted_snapshot_has_an_empty_seen_set() {
    let state = make_open_run(Full).abandon().unwrap();
    assert_eq!(get_deleted_ids(&make_plan(&state, Full, make_page(&["b", "c"]).into_terminal())), ["a"]);
}

#[test]
fn rescoping_also_clears_the_cursor_and_rejects_the_old_scope() {
    let state = make_open_run(Full).rescope("new").unwrap();
    assert_eq!(get_progress(&state), Progress::default());
    assert_eq!(get_manifest_ids(&state), ["a", "b", "c"]);
    assert_eq!(get_seen_ids(&state), EMPTY);
    assert_eq!(state.position().generation, 3);
    assert_eq!(plan_sync(&state, &make_page(&[]), make_run(Full)), Err(PlanError::ConfigurationChanged));
}

#[test]
fn a_snapshot_after_rescoping_leaves_no_orphans_and_rewrites_nothing() {
    let state = make_open_run(Full).rescope("new").unwrap();
    let run = Run { configuration_fingerprint: "new", ..make_run(Full) };
    let plan = plan_sync(&state, &make_page(&["b"]).into_terminal(), run).unwrap();
    assert_eq!((get_upserted_ids(&plan), get_deleted_ids(&plan)), (vec![], vec!["a", "c"]));
}

#[test]
fn state_round_trips_through_json() {
    let escaped_ids_state =
        make_plan(&make_open_run(Full), Full, make_page(&["a/b", "a%2Fb", "é \"\\"])).state;
    let position = Position { generation: u64::MAX, ..Position::default() };
    let max_generation_state = SyncState::from_parts(position, [], []).unwrap();
    for state in [
        SyncState::default(),
        make_state(&["a"]),
        make_open_run(Incremental),
        escaped_ids_state,
        max_generation_state,
    ] {
        assert_eq!(SyncState::from_json(&state.to_json()).unwrap(), state);
    }
}

#[test]
fn a_snapshot_resumed_from_json_keeps_its_seen_set() {
    let state = SyncState::from_json(&make_open_run(Full).to_json()).unwrap();
    assert_eq!(get_deleted_ids(&make_plan(&state, Full, make_page(&["b"]).into_terminal())), ["c"]);
}

#[test]
fn the_saved_format_is_pinned() {
    let fingerprint = make_document("a").fingerprint().to_string();
    let make_entry = |id| json!({"external_id": id, "fingerprint": fingerprint.to_string(), "revision": "1"});
    assert_eq!(
        serde_json::from_str::<Value>(&make_open_run(Full).to_json()).unwrap(),
        json!({
            "version": 1, "source_id": "wiki", "configuration_fingerprint": "scope",
            "cursor": "c1", "checkpoint": "k1", "active_mode": "full", "generation": 2,
            "manifest": [make_entry("a"), make_entry("b"), make_entry("c")], "full_seen": ["wiki/a"],
        })
    );
}

#[test]
fn equal_states_serialize_to_equal_json() {
    let serialize_state =
        |ids: &[String]| make_plan(&SyncState::default(), Full, make_page(&as_strs(ids))).state.to_json();
    let reversed: Vec<_> = make_ids(50).into_iter().rev().collect();
    assert_eq!(serialize_state(&make_ids(50)), serialize_state(&reversed));
}

#[test]
fn an_unknown_version_is_reported_regardless_of_the_other_fields() {
    for loaded in
        [load_with_field("version", json!(2)), SyncState::from_json(r#"{"version":2,"manifest":7}"#)]
    {
        assert_matches!(&loaded, Err(InvalidValue::State(message)) if message.contains("version 2"));
    }
}

#[test]
fn corrupt_state_is_rejected_rather_than_loaded_as_empty() {
    for text in ["", "{}", r#"{"version":1}"#, &make_open_run(Full).to_json()[..100]] {
        assert!(matches!(SyncState::from_json(text), Err(InvalidValue::State(_))), "{text}");
    }
    for (field, value) in [
        ("active_mode", json!("stream")),
        ("source_id", json!("")),
        ("generation", json!(-1)),
        ("manifest", json!([{"external_id": "a", "fingerprint": 7, "revision": "1"}])),
    ] {
        assert!(load_with_field(field, value).is_err(), "{field}");
    }
}

#[test]
fn loading_keeps_only_seen_ids_in_the_manifest_of_an_open_snapshot() {
    let state = load_with_field("full_seen", json!(["wiki/a", "wiki/missing", "drive/b"])).unwrap();
    assert_eq!(get_deleted_ids(&make_plan(&state, Full, make_page(&[]).into_terminal())), ["b", "c"]);
    assert_eq!(get_seen_ids(&load_with_field("active_mode", Value::Null).unwrap()), EMPTY);
}

#[test]
fn state_can_be_rebuilt_from_its_parts() {
    let state = make_open_run(Full);
    let rebuilt =
        SyncState::from_parts(state.position().clone(), state.manifest().cloned(), state.full_seen());
    assert_eq!(rebuilt.unwrap(), state);
}
