//! What [`monitor`](super::monitor) has observed of a database file.

use std::{path::PathBuf, sync::Mutex};

/// Shared by the connections of one process to one file.
pub(super) struct FileMonitor {
    pub path: PathBuf,
    pub identity: (u64, u64),
    pub state: Mutex<State>,
}

pub(super) enum State {
    /// The last observation, unless a checkpoint was running.
    Intact(Option<Observation>),
    Replaced,
}

#[derive(Clone, Copy)]
pub(super) struct Observation {
    pub checkpoint: CheckpointState,
    pub size: u64,
    /// Seconds and nanoseconds.
    pub mtime: (i64, i64),
}

/// The salt of the log, and how many of its frames were copied. Every checkpoint by any process changes it.
pub(super) type CheckpointState = ([u8; 8], [u8; 4]);
