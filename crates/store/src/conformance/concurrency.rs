//! Concurrent connections.

use std::{sync::Barrier, thread, time::Duration};

use super::{Database, fixtures::*};
use crate::{Commit, StoreError};

/// A lock covers one source, is held across commits, and can be released only by its holder.
pub fn a_lock_excludes_others_until_released(database: &Database) {
    let (mut holder, mut contender) = (database.connect(), database.connect());
    assert!(holder.try_lock_source(SOURCE).unwrap());
    commit_next(&mut *holder, |_| ());
    contender.unlock_source(SOURCE).unwrap();
    assert!(!contender.try_lock_source(SOURCE).unwrap());
    assert!(contender.try_lock_source(SPECIAL_TEXT).unwrap());
    assert_eq!(contender.get_source_state(SOURCE).unwrap().generation, 1);
    holder.unlock_source(SOURCE).unwrap();
    assert!(contender.try_lock_source(SOURCE).unwrap());
    assert!(!holder.try_lock_source(SOURCE).unwrap());
}

/// Closing a connection releases its locks, possibly after a delay on the server.
pub fn closing_a_connection_releases_its_lock(database: &Database) {
    let (mut holder, mut contender) = (database.connect(), database.connect());
    assert!(holder.try_lock_source(SOURCE).unwrap());
    drop(holder);
    let is_released = (0..3000).any(|_| {
        thread::sleep(Duration::from_millis(20));
        contender.try_lock_source(SOURCE).unwrap()
    });
    assert!(is_released, "the lock was not released within 60 seconds after its connection closed");
}

/// Without a lock, the generation check lets exactly one commit succeed, for both new and existing sources.
pub fn exactly_one_racing_writer_wins(database: &Database) {
    let mut stores: Vec<_> = (0..6).map(|_| database.connect()).collect();
    let (barrier, mut expected_manifest) = (&Barrier::new(stores.len()), Vec::new());
    for generation in 1..=8 {
        let results: Vec<_> = thread::scope(|scope| {
            let writers = stores.iter_mut().zip(generation * 10..).map(|(store, row)| {
                let writes = vec![make_insert(row, &format!("d{row}"))];
                let attempt = Commit { writes, state: row.to_string(), ..make_empty_commit(generation) };
                scope.spawn(move || {
                    barrier.wait();
                    store.apply_commit(SOURCE, &attempt).map(|()| row)
                })
            });
            writers.collect::<Vec<_>>().into_iter().map(|writer| writer.join().unwrap()).collect()
        });
        let committed_rows: Vec<_> = results.iter().flatten().copied().collect();
        let conflicts = results.iter().filter(
            |result| matches!(result, Err(StoreError::Conflict { found, .. }) if *found == generation),
        );
        assert_eq!((committed_rows.len(), conflicts.count()), (1, stores.len() - 1), "{results:?}");
        expected_manifest.push((committed_rows[0], make_token(committed_rows[0])));
        assert_eq!(stores[0].get_source_state(SOURCE).unwrap().state, Some(committed_rows[0].to_string()));
        assert_eq!(read_manifest(&mut *stores[0], SOURCE), expected_manifest);
    }
}
