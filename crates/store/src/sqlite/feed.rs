//! The commits that feed positions refer to.

use rusqlite::{Connection, params};

use super::{SqliteStore, get_u64, to_sql_integer};
use crate::{FeedBounds, FeedCommit, MAX_FEED_COMMITS, Result};

pub(super) fn record_commit(connection: &Connection, source: &str) -> Result<()> {
    let mut insert = connection.prepare_cached(
        "INSERT INTO feed_commits
         VALUES (?1, coalesce((SELECT max(sequence) FROM feed_commits WHERE source_id = ?1), 0) + 1, random())
         RETURNING sequence",
    )?;
    let sequence = insert.query_row([source], |row| get_u64(row, 0))?;
    if let Some(expired_sequence) = sequence.checked_sub(MAX_FEED_COMMITS) {
        let sql = "DELETE FROM feed_commits WHERE source_id = ? AND sequence = ?";
        connection.prepare_cached(sql)?.execute(params![source, to_sql_integer(expired_sequence)])?;
    }
    Ok(())
}

pub(super) fn purge_source(connection: &Connection, source: &str) -> Result<()> {
    for table in ["deletions", "feed_commits"] {
        connection.execute(&format!("DELETE FROM {table} WHERE source_id = ?"), [source])?;
    }
    connection.execute("UPDATE sources SET purged_generation = generation WHERE source_id = ?", [source])?;
    record_commit(connection, source)
}

impl SqliteStore {
    pub(super) fn read_feed_bounds(&self, source: &str) -> Result<FeedBounds> {
        let sql = "SELECT purged_generation, sequence, id FROM sources JOIN feed_commits USING (source_id)
                   WHERE source_id = ? ORDER BY sequence DESC LIMIT 1";
        let mut bounds = self.query_all(sql, [source], |row| {
            let last_commit = FeedCommit { sequence: get_u64(row, 1)?, id: get_u64(row, 2)? };
            Ok(FeedBounds { purged_generation: get_u64(row, 0)?, last_commit })
        })?;
        Ok(bounds.pop().unwrap_or_default())
    }

    pub(super) fn find_feed_commit(&self, source: &str, commit: FeedCommit) -> Result<bool> {
        let sql = "SELECT 1 FROM feed_commits WHERE source_id = ? AND sequence = ? AND id = ?";
        let parameters = params![source, to_sql_integer(commit.sequence), commit.id.cast_signed()];
        Ok(self.get_reader()?.prepare_cached(sql)?.exists(parameters)?)
    }
}
