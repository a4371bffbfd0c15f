//! The queue of hints.

use std::assert_matches;

use super::{Database, fixtures::*};

/// Storing hints requires no prior commit, and does not advance the generation.
pub fn hints_keep_their_first_position_and_last_content(database: &Database) {
    let (mut writer, mut reader) = (database.connect(), database.connect());
    put_hints(&mut *writer, SOURCE, &[("z", "1"), (SPECIAL_TEXT, "2"), ("z", "3")]);
    put_hints(&mut *reader, SOURCE, &[]);
    put_hints(&mut *writer, SOURCE, &[("a", "4"), (SPECIAL_TEXT, SPECIAL_TEXT)]);
    let hints = reader.list_pending_hints(SOURCE, 9).unwrap();
    let pairs: Vec<_> = hints.iter().map(|hint| (&*hint.key, &*hint.content)).collect();
    assert_eq!(pairs, [("z", "3"), (SPECIAL_TEXT, SPECIAL_TEXT), ("a", "4")]);
    assert_eq!(reader.list_pending_hints(SOURCE, 2).unwrap(), hints[..2]);
    assert_eq!(
        (reader.count_pending_hints(SOURCE).unwrap(), reader.count_pending_hints("other").unwrap()),
        (3, 0)
    );
    assert_eq!(reader.get_source_state(SOURCE).unwrap().generation, 0);
}

/// A hint that arrives while its key is being fetched is not lost, even if its content is the same.
pub fn dropping_an_old_hint_version_keeps_the_new_version(database: &Database) {
    let store = &mut *database.connect();
    put_hints(store, SOURCE, &[("a", "same"), (SPECIAL_TEXT, "same")]);
    let fetched = store.list_pending_hints(SOURCE, 9).unwrap();
    put_hints(store, SOURCE, &[("a", "same")]);
    commit_next(store, |commit| {
        commit.processed_hints = fetched.iter().map(|hint| (hint.key.clone(), hint.version)).collect()
    });
    let remaining = store.list_pending_hints(SOURCE, 9).unwrap();
    assert_matches!(&remaining[..], [hint] if hint.key == "a" && hint.version > fetched[0].version);
    commit_next(store, |commit| commit.processed_hints = vec![("a".into(), remaining[0].version)]);
    assert_eq!(store.list_pending_hints(SOURCE, 9).unwrap(), []);
}
