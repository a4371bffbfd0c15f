//! The connection pool behind `MirrorPool`.

use std::sync::{Mutex, MutexGuard, PoisonError};

use truesync_store::Access;

use crate::{Database, Error, Mirror, Result};

const MAX_IDLE_COUNT: usize = 8;

pub(crate) struct ConnectionPool {
    pub database: Database,
    creator_process_id: u32,
    idle: Mutex<IdleMirrors>,
}

#[derive(Default)]
struct IdleMirrors {
    mirrors: Vec<Mirror>,
    /// Whether `mirrors` can write. A read-only connection may predate a migration, so the kinds are not mixed.
    are_writable: bool,
    process_id: u32,
    /// Incremented when the database file is replaced. Connections from an earlier `epoch` are not reused.
    epoch: u64,
}

/// A connection that one thread has checked out.
pub(crate) struct Connection<'a> {
    pool: &'a ConnectionPool,
    mirror: Mirror,
    is_writable: bool,
    epoch: u64,
}

impl ConnectionPool {
    pub fn new(database: Database) -> Self {
        Self { database, creator_process_id: std::process::id(), idle: Mutex::default() }
    }

    /// Returns an idle connection that has at least `access`, or opens one with `access`.
    pub fn check_out(&self, access: Access) -> Result<Connection<'_>> {
        let needs_write = access != Access::Read;
        let mut epoch = 0;
        if let Some(mut idle) = self.lock_idle() {
            epoch = idle.epoch;
            if (idle.are_writable || !needs_write)
                && let Some(mirror) = idle.mirrors.pop()
            {
                return Ok(Connection { pool: self, mirror, is_writable: idle.are_writable, epoch });
            }
        }
        tracing::debug!(?access, "opening a database connection");
        let mirror = Mirror::open_with(&self.database, access)?;
        Ok(Connection { pool: self, mirror, is_writable: needs_write, epoch })
    }

    pub fn close_idle(&self) {
        drop(self.lock_idle().map(|mut idle| std::mem::take(&mut idle.mirrors)));
    }

    fn lock_idle(&self) -> Option<MutexGuard<'_, IdleMirrors>> {
        let process_id = std::process::id();
        let mut idle = if process_id == self.creator_process_id {
            self.idle.lock().unwrap_or_else(PoisonError::into_inner)
        } else {
            // The thread that held the mutex at the fork does not exist in this process.
            self.idle.try_lock().ok()?
        };
        if std::mem::replace(&mut idle.process_id, process_id) != process_id {
            // These connections belong to the parent process. Leak them: closing them would affect the parent.
            std::mem::forget(std::mem::take(&mut idle.mirrors));
        }
        Some(idle)
    }
}

impl Drop for ConnectionPool {
    fn drop(&mut self) {
        self.close_idle();
    }
}

impl Connection<'_> {
    /// Calls `operation`, and then returns the connection to the pool if it is reusable.
    pub fn run_operation<T>(mut self, operation: impl FnOnce(&mut Mirror) -> Result<T>) -> Result<T> {
        let result = operation(&mut self.mirror);
        let Some(mut idle) = self.pool.lock_idle().filter(|idle| idle.epoch == self.epoch) else {
            return result;
        };
        if result.as_ref().is_err_and(Error::is_database_replaced) {
            idle.epoch += 1;
            idle.mirrors.clear();
            return result;
        }
        if idle.mirrors.is_empty() || (self.is_writable && !idle.are_writable) {
            idle.mirrors.clear();
            idle.are_writable = self.is_writable;
        }
        if idle.are_writable == self.is_writable && idle.mirrors.len() < MAX_IDLE_COUNT {
            idle.mirrors.push(self.mirror);
        }
        result
    }
}
