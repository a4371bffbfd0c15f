use std::{
    fs::{File, TryLockError},
    io,
    os::fd::AsRawFd,
    path::Path,
};

use crate::fork::lock_registry;

/// An exclusive lock on a file. It is released when the value is dropped or its process exits.
#[derive(Debug)]
pub struct LockFile(File);

impl LockFile {
    /// Creates the file at `path` if needed, and waits for its lock.
    pub fn acquire(path: &Path) -> io::Result<Self> {
        let file = Self::open(path)?;
        file.0.lock()?;
        Ok(file)
    }

    /// Like [`acquire`](Self::acquire), but returns `None` if the lock is already held.
    pub fn try_acquire(path: &Path) -> io::Result<Option<Self>> {
        let file = Self::open(path)?;
        match file.0.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn open(path: &Path) -> io::Result<Self> {
        let mut registry = lock_registry();
        let file = File::options().create(true).append(true).open(path)?;
        registry.add(file.as_raw_fd());
        Ok(Self(file))
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        // Closing alone is not enough: a child that is being spawned shares the descriptor until it calls exec.
        let _ = self.0.unlock();
        lock_registry().remove(self.0.as_raw_fd());
    }
}
