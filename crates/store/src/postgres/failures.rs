//! Writes to the table `failures`.

use std::collections::HashSet;

use jiff::Timestamp;

use super::{connection::Connection, convert::collect_column};
use crate::{Failure, FailureKind, Result, rows::to_sql_integer};

pub(super) fn drop_failures(
    connection: &mut Connection,
    source: &str,
    kind: FailureKind,
    subjects: &[String],
) -> Result<()> {
    if !subjects.is_empty() {
        let sql = "DELETE FROM truesync.failures WHERE source_id = $1 AND kind = $2 AND subject = ANY($3)";
        connection.execute(sql, &[&source, &kind.as_str(), &subjects])?;
    }
    Ok(())
}

pub(super) fn record_failures(
    connection: &mut Connection,
    source: &str,
    failures: &[Failure],
    generation: u64,
    failed_at: Timestamp,
) -> Result<()> {
    // One statement cannot update a row twice, so a repeated key gets its last failure.
    let mut keys = HashSet::new();
    let failures: &[&Failure] = &failures
        .iter()
        .rev()
        .filter(|failure| keys.insert((failure.kind, &failure.subject)))
        .collect::<Vec<_>>();
    if !failures.is_empty() {
        connection.execute(
            "INSERT INTO truesync.failures SELECT $1, *, $5, $6 FROM unnest($2::text[], $3::text[], $4::text[])
             ON CONFLICT (source_id, kind, subject) DO UPDATE SET reason = excluded.reason, generation = $5, failed_at = $6",
            &[
                &source,
                &collect_column(failures, |failure| failure.kind.as_str()),
                &collect_column(failures, |failure| &failure.subject),
                &collect_column(failures, |failure| &failure.reason),
                &to_sql_integer(generation),
                &failed_at,
            ],
        )?;
    }
    Ok(())
}
