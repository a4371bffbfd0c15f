//! The key-value state of a source.

use std::assert_matches;

use super::{Database, fixtures::*};
use crate::{Commit, Store, StoreError};

fn make_state_commit(generation: u64, entries: &[(&str, Option<&str>)]) -> Commit {
    let connector_state =
        entries.iter().map(|&(key, value)| (key.to_owned(), value.map(str::to_owned))).collect();
    Commit { connector_state, ..make_empty_commit(generation) }
}

/// Returns each entry as `key=value`.
fn read_entries(store: &mut dyn Store, source: &str, key_prefix: &str) -> Vec<String> {
    let mut entries = Vec::new();
    store
        .scan_connector_state(source, key_prefix, &mut |key, value| entries.push(format!("{key}={value}")))
        .unwrap();
    entries
}

/// An empty value is not a delete, and state changes do not add to the change feed.
pub fn entries_are_replaced_and_deleted_by_key(database: &Database) {
    let (mut writer, mut reader) = (database.connect(), database.connect());
    let first = make_state_commit(1, &[("a", Some("1")), ("b", Some("2")), ("c", Some("3"))]);
    assert!(first.changes_rows() && !first.changes_feed());
    writer.apply_commit(SOURCE, &first).unwrap();
    writer
        .apply_commit(SOURCE, &make_state_commit(2, &[("a", Some("")), ("b", None), ("missing", None)]))
        .unwrap();
    assert_eq!(read_entries(&mut *reader, SOURCE, ""), ["a=", "c=3"]);
    assert_eq!(reader.get_feed_bounds(SOURCE).unwrap().last_commit.sequence, 0);
}

/// A prefix is literal, and NUL is an ordinary character.
pub fn a_scan_returns_a_prefix_in_bytewise_order(database: &Database) {
    let store = &mut *database.connect();
    let keys = ["", "%", "B", "a", "a\0", "a\0b", "ab", "aé", "a\u{10FFFF}z", "b"];
    store.apply_commit(SOURCE, &make_state_commit(1, &keys.map(|key| (key, Some("x\0y"))))).unwrap();
    let expected = keys.map(|key| format!("{key}=x\0y"));
    assert_eq!(read_entries(store, SOURCE, ""), expected);
    assert_eq!(read_entries(store, SOURCE, "%"), expected[1..2]);
    assert_eq!(read_entries(store, SOURCE, "a"), expected[3..9]);
    assert_eq!(read_entries(store, SOURCE, "a\0"), expected[4..6]);
    assert!(read_entries(store, SOURCE, "c").is_empty());
}

/// A key of the maximum length is stored even if it is incompressible.
pub fn large_commits_and_long_keys_round_trip(database: &Database) {
    let store = &mut *database.connect();
    let mut keys: Vec<_> = (0..100_000).map(|index| format!("{index:06}")).collect();
    keys.push((0..36).map(|index| truesync_core::Digest::of(&index.to_string()).to_string()).collect());
    keys.sort();
    let entries: Vec<_> = keys.iter().map(|key| (key.as_str(), Some("value"))).collect();
    store.apply_commit(SOURCE, &make_state_commit(1, &entries)).unwrap();
    assert!(read_entries(store, SOURCE, "").into_iter().eq(keys.iter().map(|key| format!("{key}=value"))));
    let deletes: Vec<_> = keys[1..].iter().map(|key| (key.as_str(), None)).collect();
    store.apply_commit(SOURCE, &make_state_commit(2, &deletes)).unwrap();
    assert_eq!(read_entries(store, SOURCE, ""), ["000000=value"]);
}

/// A conflicting commit changes no entry, and removing a source deletes only its own entries.
pub fn entries_belong_to_one_commit_and_one_source(database: &Database) {
    let store = &mut *database.connect();
    store.apply_commit(SOURCE, &make_state_commit(1, &[("a", Some("1"))])).unwrap();
    store.apply_commit("other", &make_state_commit(1, &[("a", Some("2"))])).unwrap();
    let conflicting = make_state_commit(1, &[("a", None), ("b", Some("3"))]);
    assert_matches!(store.apply_commit(SOURCE, &conflicting), Err(StoreError::Conflict { .. }));
    assert_eq!(read_entries(store, SOURCE, ""), ["a=1"]);
    store.remove_source(SOURCE, make_timestamp(2)).unwrap();
    assert!(read_entries(store, SOURCE, "").is_empty());
    assert_eq!(read_entries(store, "other", ""), ["a=2"]);
}
