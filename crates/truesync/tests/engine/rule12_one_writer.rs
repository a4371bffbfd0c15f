//! A second run notifies its observer and waits for the source lock.

use std::{assert_matches, sync::Arc};

use parking_lot::Mutex;
use truesync::{
    Observer,
    store::{Access, SqliteStore, Store},
};

use crate::fixture::*;

/// Holds the lock until `Observer::waiting` is called, then drops the store without unlocking.
struct LockHolder(Mutex<Option<SqliteStore>>);

impl Observer for LockHolder {
    fn on_lock_wait(&self, _: &str) {
        self.0.lock().take();
    }
}

#[test]
fn a_second_run_waits_until_the_lock_holder_is_dropped() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("mirror.db");
    let mut fixture = EngineFixture::open(&path);
    let mut store = SqliteStore::open(&path, Access::Write).unwrap();
    assert!(store.try_lock_source(SOURCE_NAME).unwrap());
    assert!(fixture.mirror.sync("other", &mut fixture.source, &fixture.options).unwrap().complete);
    let holder = Arc::new(LockHolder(Mutex::new(Some(store))));

    let cancelled_options = SyncOptions::default();
    cancelled_options.cancel.cancel();
    assert_matches!(
        fixture.mirror.sync(SOURCE_NAME, &mut fixture.source, &cancelled_options),
        Err(Error::Cancelled)
    );

    fixture.options.observer = holder.clone();
    assert_eq!(fixture.sync([send_document("a", "1")]).added, 1);
    assert!(holder.0.lock().is_none());
}

#[test]
fn a_failed_run_releases_the_lock() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("mirror.db");
    let mut fixture = EngineFixture::open(&path);
    fixture.sync_expecting_error([Step::Fail]);
    assert!(SqliteStore::open(&path, Access::Write).unwrap().try_lock_source(SOURCE_NAME).unwrap());
}
