//! Installs the fork handlers and the replaced system calls of a process.

#![allow(
    unsafe_code,
    reason = "the standard library has no fork handlers, and SQLite's mutexes are C objects"
)]

use std::{
    cell::RefCell,
    sync::{MutexGuard, OnceLock},
};

use rusqlite::ffi;

use super::{
    descriptors::{Descriptors, OFD_COMMANDS},
    process::{ProcessState, lock_process_state},
    system_calls::replace_system_calls,
};

const STATIC_MUTEXES: std::ops::RangeInclusive<i32> =
    ffi::SQLITE_MUTEX_STATIC_MAIN..=ffi::SQLITE_MUTEX_STATIC_VFS3;

thread_local! {
    static FORK_GUARD: RefCell<Option<MutexGuard<'static, ProcessState>>> = const { RefCell::new(None) };
}

/// Installs the system calls and the fork handlers, once. Returns false if SQLite rejects them.
pub(super) fn initialize() -> bool {
    static IS_INSTALLED: OnceLock<bool> = OnceLock::new();
    *IS_INSTALLED.get_or_init(|| {
        // Prepare handlers run in reverse order of installation, which gives the lock order.
        drop(truesync_lock::fork::lock_registry());
        if OFD_COMMANDS.is_some() && !replace_system_calls() {
            return false;
        }
        // SAFETY: the handlers live as long as the process.
        unsafe { libc::pthread_atfork(Some(prepare_fork), Some(resume_parent), Some(reset_child)) == 0 }
    })
}

/// Acquires all global mutexes, because a child would deadlock on one that another thread held at the fork.
extern "C" fn prepare_fork() {
    // SQLite documents no order for them, so this never waits for one while it holds another.
    // SAFETY: static mutexes live as long as the process, and only those that this thread holds are released.
    unsafe {
        while let Some(contended_id) = STATIC_MUTEXES
            .into_iter()
            .find(|id| ffi::sqlite3_mutex_try(ffi::sqlite3_mutex_alloc(*id)) != ffi::SQLITE_OK)
        {
            release_mutexes(*STATIC_MUTEXES.start()..contended_id);
            std::thread::yield_now();
        }
    }
    let guard = lock_process_state();
    let _ = FORK_GUARD.try_with(|slot| slot.replace(Some(guard)));
}

extern "C" fn resume_parent() {
    let _ = FORK_GUARD.try_with(RefCell::take);
    // SAFETY: `prepare_fork` acquired them on this thread.
    unsafe { release_mutexes(STATIC_MUTEXES) };
}

extern "C" fn reset_child() {
    if let Ok(Some(mut state)) = FORK_GUARD.try_with(RefCell::take) {
        state.descriptors = Descriptors::new();
        state.monitors.clear();
    }
    // SAFETY: `prepare_fork` acquired them on this thread.
    unsafe { release_mutexes(STATIC_MUTEXES) };
}

/// # Safety
///
/// The calling thread must hold each static mutex in `ids`.
unsafe fn release_mutexes(ids: impl Iterator<Item = i32>) {
    for id in ids {
        // SAFETY: the caller guarantees it.
        unsafe { ffi::sqlite3_mutex_leave(ffi::sqlite3_mutex_alloc(id)) };
    }
}
