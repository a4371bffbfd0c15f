//! Writes to the table `failures`.

use jiff::Timestamp;
use rusqlite::{Connection, params};

use crate::{Failure, FailureKind, Result, rows::to_sql_integer};

pub(super) fn drop_failures(
    connection: &Connection,
    source: &str,
    kind: FailureKind,
    subjects: &[String],
) -> Result<()> {
    let mut delete_failure =
        connection.prepare_cached("DELETE FROM failures WHERE source_id = ? AND kind = ? AND subject = ?")?;
    for subject in subjects {
        delete_failure.execute([source, kind.as_str(), subject])?;
    }
    Ok(())
}

pub(super) fn record_failures(
    connection: &Connection,
    source: &str,
    failures: &[Failure],
    generation: u64,
    failed_at: Timestamp,
) -> Result<()> {
    let mut upsert_failure =
        connection.prepare_cached("INSERT OR REPLACE INTO failures VALUES (?, ?, ?, ?, ?, ?)")?;
    for Failure { kind, subject, reason } in failures {
        upsert_failure.execute(params![
            source,
            kind.as_str(),
            subject,
            reason,
            to_sql_integer(generation),
            format!("{failed_at:.3}")
        ])?;
    }
    Ok(())
}
