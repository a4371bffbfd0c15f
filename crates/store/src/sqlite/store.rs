//! A connection, and the checks that precede its reads and writes.

use std::{cell::Cell, sync::Arc, time::Duration};

use rusqlite::{Connection, Transaction, TransactionBehavior, config::DbConfig};

use super::{checkpoint::Checkpointer, locks::Locks, monitor_state::FileMonitor, schema};
use crate::{Access, FORMAT_VERSION, Result, StoreError, migration::check_format_version};

/// Writers of all sources share SQLite's single write lock, and one commit may be large.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(600);

/// One connection to a SQLite file.
pub struct SqliteStore {
    /// Dropped first, so that `connection` is the last to close and empties the log.
    pub(super) checkpointer: Checkpointer,
    pub(super) connection: Connection,
    pub(super) locks: Locks,
    /// `None` for an in-memory database.
    pub(super) monitor: Option<Arc<FileMonitor>>,
    pub(super) access: Access,
    /// Less than `FORMAT_VERSION` while a read-only connection uses compatibility views.
    pub(super) format_version: Cell<u32>,
    /// Whether the log may hold text that this connection has deleted.
    pub(super) has_deleted_text: bool,
}

impl SqliteStore {
    /// Returns the connection for a read. Drops the compatibility views if another connection has migrated.
    pub(super) fn get_reader(&self) -> Result<&Connection> {
        if self.format_version.get() < FORMAT_VERSION {
            let found = schema::read_version(&self.connection)?;
            if found != self.format_version.get() {
                check_format_version(found)?;
                schema::drop_compatibility_views(&self.connection)?;
                self.format_version.set(found);
            }
        }
        Ok(&self.connection)
    }

    pub(super) fn run_write_transaction(
        &mut self,
        operation: impl FnOnce(&Connection) -> Result<()>,
    ) -> Result<()> {
        if self.access == Access::Read {
            return Err(StoreError::ReadOnly);
        }
        self.check_file()?;
        let transaction = Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
        check_format_version(schema::read_version(&transaction)?)?;
        operation(&transaction)?;
        self.checkpointer.finish();
        self.check_file()?;
        transaction.commit()?;
        // This observes the file after any checkpoint that the commit ran.
        self.check_file()
    }

    pub(super) fn check_file(&self) -> Result<()> {
        match &self.monitor {
            Some(monitor) => monitor.check_file(),
            None => Ok(()),
        }
    }
}

impl Drop for SqliteStore {
    fn drop(&mut self) {
        // The closing checkpoint would copy the log into another database.
        if self.check_file().is_err() {
            let _ = self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
        }
    }
}
