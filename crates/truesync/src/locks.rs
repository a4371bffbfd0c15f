//! The locks that serialize the writers of a database.

use std::time::Duration;

use truesync_store::Store;

use crate::{Error, Result, SyncOptions};

/// The lock name for derived work. `validate_source_name` rejects the tab, so no source lock can collide with it. The value
/// must be equal in all processes and releases.
pub(crate) const DERIVE_LOCK: &str = "\tderived work";
/// The lock name for writes of chunks. A search takes only this one, and so does not wait for an embedder.
#[cfg(feature = "derive")]
pub(crate) const CHUNKS_LOCK: &str = "\tchunks";
/// The lock name for the creation of the database's id.
#[cfg(feature = "derive")]
pub(crate) const DATABASE_ID_LOCK: &str = "\tdatabase id";
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(25);

/// Returns the lock name for deliveries to the target `name`.
#[cfg(feature = "derive")]
pub(crate) fn format_target_lock(name: &str) -> String {
    format!("\ttarget {name}")
}

/// Calls `operation` with `owner`, while the store of `owner` holds the lock `name`.
pub(crate) fn run_with_lock<Owner, T>(
    owner: &mut Owner,
    get_store: impl Fn(&mut Owner) -> &mut dyn Store,
    name: &str,
    options: &SyncOptions,
    operation: impl FnOnce(&mut Owner) -> Result<T>,
) -> Result<T> {
    let mut has_notified_observer = false;
    while !get_store(owner).try_lock_source(name)? {
        if !options.wait_for_lock {
            return Err(Error::Locked);
        }
        if !has_notified_observer {
            has_notified_observer = true;
            options.observer.on_lock_wait(name.trim_start_matches('\t'));
        }
        options.check_cancelled()?;
        std::thread::sleep(LOCK_RETRY_INTERVAL);
    }
    let result = operation(owner);
    // The lock is released even if this fails, and the next run repeats the maintenance that it includes.
    let _ = get_store(owner).unlock_source(name);
    result
}
