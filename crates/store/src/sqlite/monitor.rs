//! Detects that an open database file was deleted, replaced or overwritten, which SQLite does not.

use std::{
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
};

use super::{
    monitor_state::{CheckpointState, FileMonitor, Observation, State},
    paths::with_suffix,
    process::lock_process_state,
};
use crate::{Result, StoreError};

/// Offsets in the `-shm` file, from SQLite's "WAL-mode File Format".
const SALT_OFFSET: usize = 32;
const BACKFILLED_OFFSET: usize = 96;
const ATTEMPTED_OFFSET: usize = 128;

impl FileMonitor {
    pub fn attach(path: &Path) -> std::io::Result<Arc<Self>> {
        let existing = lock_process_state().monitors.get(path).and_then(std::sync::Weak::upgrade);
        if let Some(monitor) = existing.filter(|monitor| monitor.check_file().is_ok()) {
            return Ok(monitor);
        }
        let file = path.metadata()?;
        let identity = (file.dev(), file.ino());
        let monitor =
            Arc::new(Self { path: path.to_owned(), identity, state: Mutex::new(State::Intact(None)) });
        let mut process = lock_process_state();
        process.monitors.retain(|_, other| other.strong_count() > 0);
        process.monitors.insert(path.to_owned(), Arc::downgrade(&monitor));
        Ok(monitor)
    }

    pub fn get_path(&self) -> &Path {
        &self.path
    }

    /// Fails permanently once the path refers to another file, or the file has changed without a checkpoint.
    pub fn check_file(&self) -> Result<()> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if let State::Intact(previous) = *state {
            *state = self.observe_file(previous);
            if matches!(*state, State::Intact(_)) {
                return Ok(());
            }
            lock_process_state().unverified_paths.insert(self.path.clone());
        }
        Err(StoreError::Replaced(self.path.display().to_string()))
    }

    fn observe_file(&self, previous: Option<Observation>) -> State {
        let checkpoint_before = self.read_checkpoint_state();
        let file = match self.path.metadata() {
            Ok(file) if (file.dev(), file.ino()) == self.identity => file,
            Err(error) if error.kind() != ErrorKind::NotFound => return State::Intact(previous),
            _ => return State::Replaced,
        };
        let Some(checkpoint) = self.read_checkpoint_state().filter(|after| Some(*after) == checkpoint_before)
        else {
            return State::Intact(None);
        };
        let (size, mtime) = (file.len(), (file.mtime(), file.mtime_nsec()));
        match previous {
            Some(previous)
                if previous.checkpoint == checkpoint && (previous.size, previous.mtime) != (size, mtime) =>
            {
                State::Replaced
            }
            _ => State::Intact(Some(Observation { checkpoint, size, mtime })),
        }
    }

    /// `None` while a checkpoint is running.
    fn read_checkpoint_state(&self) -> Option<CheckpointState> {
        let mut header = [0; ATTEMPTED_OFFSET + 4];
        let shm_path = with_suffix(&self.path, "-shm");
        if !lock_process_state().descriptors.read_start(&shm_path, &mut header) {
            return None;
        }
        let backfilled = *header[BACKFILLED_OFFSET..].first_chunk()?;
        (header[ATTEMPTED_OFFSET..] == backfilled)
            .then_some((*header[SALT_OFFSET..].first_chunk()?, backfilled))
    }
}
