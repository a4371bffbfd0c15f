//! One connection to the server.

use std::collections::HashMap;

use postgres::{Client, Row, SimpleQueryMessage, Statement, types::ToSql};
use truesync_core::Digest;

use crate::Result;

// Forces index scans, even for a new source that has no planner statistics yet.
// The keepalives release the locks of a worker whose host is unreachable.
const SESSION_SETTINGS: &str = "
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off;
    SET default_transaction_isolation = 'read committed';
    SET tcp_keepalives_idle = 20; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// One live connection and the statements prepared on it.
pub(super) struct Connection {
    pub client: Client,
    statement_cache: HashMap<String, Statement>,
}

impl Connection {
    pub fn new(mut client: Client) -> std::result::Result<Self, postgres::Error> {
        client.batch_execute(SESSION_SETTINGS)?;
        Ok(Self { client, statement_cache: HashMap::new() })
    }

    pub fn prepare_cached(&mut self, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.statement_cache.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.client.prepare(sql)?;
        self.statement_cache.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    pub fn query(&mut self, sql: &str, parameters: Parameters) -> Result<Vec<Row>> {
        let statement = self.prepare_cached(sql)?;
        Ok(self.client.query(&statement, parameters)?)
    }

    /// Returns the first column of each row.
    pub fn query_texts(&mut self, sql: &str, parameters: Parameters) -> Result<Vec<String>> {
        self.query(sql, parameters)?.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    pub fn execute(&mut self, sql: &str, parameters: Parameters) -> Result<u64> {
        let statement = self.prepare_cached(sql)?;
        Ok(self.client.execute(&statement, parameters)?)
    }

    /// Runs `prefix`, and reads the format version in the same round trip. Returns 0 if no valid version is stored.
    pub fn read_format_version(&mut self, prefix: &str) -> Result<u32> {
        for message in self.client.simple_query(&format!("{prefix} SELECT version FROM truesync.format"))? {
            if let SimpleQueryMessage::Row(row) = message {
                return Ok(row.try_get(0)?.unwrap_or_default().parse().unwrap_or(0));
            }
        }
        Ok(0)
    }

    pub fn try_lock(&mut self, key: i64) -> Result<bool> {
        Ok(!self.query("SELECT WHERE pg_try_advisory_lock($1)", &[&key])?.is_empty())
    }
}

/// Hashes `name` with a prefix, because all users of the database share one key space for advisory locks.
pub(super) fn compute_lock_key(name: &str) -> i64 {
    i64::from_le_bytes(Digest::of(&format!("truesync {name}")).0.first_chunk().copied().unwrap_or_default())
}
