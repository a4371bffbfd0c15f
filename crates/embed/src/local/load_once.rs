//! A lazily loaded value that stays usable in a forked child.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Like [`OnceLock`], but a failed load is retried, and a child that was forked during a load does not wait for a
/// thread that it lacks.
pub(super) struct LoadOnce<T> {
    value: OnceLock<T>,
    /// The id of the process that is loading the value, or 0.
    loader_process_id: AtomicU32,
}

struct LoaderGuard<'a>(&'a AtomicU32);

impl Drop for LoaderGuard<'_> {
    fn drop(&mut self) {
        self.0.store(0, Ordering::Release);
    }
}

impl<T> LoadOnce<T> {
    pub fn new() -> Self {
        Self { value: OnceLock::new(), loader_process_id: AtomicU32::new(0) }
    }

    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    /// Stores `value` unless there already is one, and returns the stored one.
    pub fn insert(&self, value: T) -> &T {
        self.value.get_or_init(|| value)
    }

    pub fn get_or_load<E>(&self, load: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        if let Some(value) = self.get() {
            return Ok(value);
        }
        let process_id = std::process::id();
        while self.loader_process_id.swap(process_id, Ordering::AcqRel) == process_id {
            std::thread::sleep(POLL_INTERVAL);
        }
        let _guard = LoaderGuard(&self.loader_process_id);
        match self.get() {
            Some(value) => Ok(value),
            None => Ok(self.insert(load()?)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failed_load_is_retried_and_successful_load_is_kept() {
        let cell = LoadOnce::new();
        assert_eq!(cell.get_or_load(|| Err("failure")), Err("failure"));
        assert_eq!(cell.get_or_load(|| Ok::<_, ()>(1)), Ok(&1));
        assert_eq!(cell.get_or_load(|| Ok::<_, ()>(2)), Ok(&1));
    }

    #[test]
    fn load_in_progress_in_another_process_does_not_block() {
        let cell = LoadOnce::new();
        cell.loader_process_id.store(std::process::id() + 1, Ordering::Release);
        assert_eq!(cell.get_or_load(|| Ok::<_, ()>(1)), Ok(&1));
    }
}
