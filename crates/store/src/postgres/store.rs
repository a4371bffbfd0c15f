//! Opens a database.

use std::time::{Duration, Instant};

use super::{PostgresUrl, schema::PostgresSchema, session::Session};
use crate::{Access, Result, StoreError, migration::prepare_schema};

/// Other clients' queries queue behind a migration that waits for a lock, so each wait is short. The first ones are
/// below the default `deadlock_timeout`, so that the migration loses any deadlock. The last ones exceed it, because
/// only then does the server cancel an autovacuum.
const MIN_LOCK_TIMEOUT: Duration = Duration::from_millis(250);
const MAX_LOCK_TIMEOUT: Duration = Duration::from_secs(2);
/// The time after which a migration that cannot get its locks fails.
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(60);

/// One connection to a PostgreSQL database, whose schema `truesync` holds the mirror.
pub struct PostgresStore {
    pub(super) session: Session,
}

impl PostgresStore {
    /// Connects to `url`. A schema from another program or a newer release is rejected without modification. An
    /// older one is migrated, unless `access` is [`Access::Read`].
    pub fn open(url: &PostgresUrl, access: Access) -> Result<Self> {
        let mut session = Session::open(url, access)?;
        let database = &url.to_string();
        let (start_time, mut lock_timeout) = (Instant::now(), MIN_LOCK_TIMEOUT);
        loop {
            let result = session.retry_on_disconnect(|connection| {
                prepare_schema(&mut PostgresSchema { connection, database, lock_timeout }, database, access)
            });
            if !matches!(result, Err(StoreError::Busy)) || start_time.elapsed() >= MIGRATION_TIMEOUT {
                session.format_version = result?;
                return Ok(Self { session });
            }
            tracing::debug!(database, ?lock_timeout, "the migration timed out on a lock and is retried");
            std::thread::sleep(lock_timeout);
            lock_timeout = MAX_LOCK_TIMEOUT.min(lock_timeout * 2);
        }
    }
}
