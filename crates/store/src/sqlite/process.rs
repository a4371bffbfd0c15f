//! The state that all SQLite connections of a process share.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError, Weak},
};

use super::{descriptors::Descriptors, monitor_state::FileMonitor};

static STATE: Mutex<ProcessState> = Mutex::new(ProcessState::new());

pub(super) struct ProcessState {
    pub descriptors: Descriptors,
    pub monitors: BTreeMap<PathBuf, Weak<FileMonitor>>,
    /// Databases that were replaced while open, and have not passed an integrity check since.
    pub unverified_paths: BTreeSet<PathBuf>,
}

impl ProcessState {
    const fn new() -> Self {
        Self { descriptors: Descriptors::new(), monitors: BTreeMap::new(), unverified_paths: BTreeSet::new() }
    }
}

/// The lock order is SQLite's mutexes, this, and then the registry of `truesync_lock`.
pub(super) fn lock_process_state() -> MutexGuard<'static, ProcessState> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}
