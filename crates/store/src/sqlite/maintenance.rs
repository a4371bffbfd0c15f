//! Integrity checks, and the erasure of deleted text from the keyword index and the WAL.

use std::time::Duration;

use super::{SqliteStore, keyword_index, paths::with_suffix, store::BUSY_TIMEOUT};
use crate::{Access, FORMAT_VERSION, Result, StoreError};

/// Truncation blocks writers while it waits for readers, so it has a short timeout and is retried later.
const TRUNCATE_TIMEOUT: Duration = Duration::from_millis(50);

impl SqliteStore {
    pub(super) fn run_integrity_check(&self) -> Result<()> {
        let snapshot = self.get_reader()?.unchecked_transaction()?;
        if self.format_version.get() == FORMAT_VERSION {
            // FTS5's check reports false corruption from a stale list of segments. A query refreshes that list.
            keyword_index::list_postings(&snapshot, "0")?;
        }
        let problems: Vec<String> = self.query_all("PRAGMA integrity_check(3)", [], |row| row.get(0))?;
        if problems == ["ok"] { Ok(()) } else { Err(StoreError::Corrupt(problems.join("; "))) }
    }

    /// The need is recorded in the database, so the next run does this for one that crashed.
    pub(super) fn erase_deleted_terms(&mut self) -> Result<()> {
        if self.access == Access::Read || !keyword_index::has_deleted_terms(&self.connection)? {
            return Ok(());
        }
        self.has_deleted_text = true;
        self.run_write_transaction(keyword_index::erase_deleted_terms)
    }

    pub(super) fn truncate_wal(&mut self) -> Result<()> {
        let Some(monitor) = &self.monitor else { return Ok(()) };
        self.checkpointer.finish();
        monitor.check_file()?;
        if with_suffix(monitor.get_path(), "-wal").metadata().is_ok_and(|log| log.len() > 0) {
            self.connection.busy_timeout(TRUNCATE_TIMEOUT)?;
            let is_blocked =
                self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
            self.connection.busy_timeout(BUSY_TIMEOUT)?;
            if is_blocked? {
                return Ok(());
            }
        }
        self.has_deleted_text = false;
        monitor.check_file()
    }
}
