use std::{path::PathBuf, thread::JoinHandle};

use rusqlite::{Connection, OpenFlags};

/// Checkpoints a large commit on a background thread while the next commit is being written.
///
/// This is only an optimization. Commits are durable without it, and SQLite's automatic checkpoint bounds the
/// size of the WAL.
#[derive(Default)]
pub(super) struct Checkpointer {
    path: Option<PathBuf>,
    thread: Option<JoinHandle<()>>,
}

impl Checkpointer {
    pub fn new(path: PathBuf) -> Self {
        Self { path: Some(path), thread: None }
    }

    pub fn start(&mut self) {
        let Some(path) = self.path.clone() else { return };
        let run_checkpoint = move || {
            let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            connection.execute_batch(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA wal_checkpoint(PASSIVE)",
            )
        };
        self.thread = std::thread::Builder::new().spawn(move || drop(run_checkpoint())).ok();
    }

    pub fn finish(&mut self) {
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

impl Drop for Checkpointer {
    fn drop(&mut self) {
        self.finish();
    }
}
