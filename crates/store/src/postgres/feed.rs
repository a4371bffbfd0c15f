//! The commits that feed positions refer to.

use super::{PostgresStore, connection::Connection, get_u64};
use crate::{FeedBounds, FeedCommit, MAX_FEED_COMMITS, Result, rows::to_sql_integer};

/// The caller holds the row lock of `source`.
pub(super) fn record_commit(connection: &mut Connection, source: &str) -> Result<()> {
    let sql = "WITH recorded AS (
                   INSERT INTO truesync.feed_commits
                   SELECT $1, coalesce(max(sequence), 0) + 1 FROM truesync.feed_commits WHERE source_id = $1 RETURNING sequence
               )
               DELETE FROM truesync.feed_commits WHERE source_id = $1 AND sequence = (SELECT sequence - $2 FROM recorded)";
    connection.execute(sql, &[&source, &to_sql_integer(MAX_FEED_COMMITS)]).map(drop)
}

pub(super) fn purge_source(connection: &mut Connection, source: &str) -> Result<()> {
    connection.execute(
        "UPDATE truesync.sources SET purged_generation = generation WHERE source_id = $1",
        &[&source],
    )?;
    for table in ["deletions", "feed_commits"] {
        connection.execute(&format!("DELETE FROM truesync.{table} WHERE source_id = $1"), &[&source])?;
    }
    record_commit(connection, source)
}

impl PostgresStore {
    pub(super) fn read_feed_bounds(&mut self, source: &str) -> Result<FeedBounds> {
        let sql = "SELECT purged_generation, sequence, id FROM truesync.sources JOIN truesync.feed_commits USING (source_id)
                   WHERE source_id = $1 ORDER BY sequence DESC LIMIT 1";
        let Some(row) = self.session.query_with_retry(sql, &[&source])?.pop() else {
            return Ok(FeedBounds::default());
        };
        let last_commit = FeedCommit { sequence: get_u64(&row, 1)?, id: get_u64(&row, 2)? };
        Ok(FeedBounds { purged_generation: get_u64(&row, 0)?, last_commit })
    }

    pub(super) fn find_feed_commit(&mut self, source: &str, commit: FeedCommit) -> Result<bool> {
        let sql = "SELECT FROM truesync.feed_commits WHERE source_id = $1 AND sequence = $2 AND id = $3";
        let (sequence, id) = (to_sql_integer(commit.sequence), commit.id.cast_signed());
        Ok(!self.session.query_with_retry(sql, &[&source, &sequence, &id])?.is_empty())
    }
}
