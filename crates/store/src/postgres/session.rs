//! A connection that reconnects and reacquires its advisory locks after a disconnect.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use postgres::Row;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    PostgresUrl, connect,
    connection::{Connection, Parameters, compute_lock_key},
    convert::{format_error, is_connection_error, may_be_tls_refusal},
    format_1,
    tls::{self, TlsSettings},
};
use crate::{Access, FORMAT_VERSION, Result, StoreError, migration::check_format_version};

/// Long enough for a restart or a failover.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// The time allowed for the server to detect a dead connection and release its locks.
const RELOCK_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

const SHARED_SESSION_ERROR: &str = "it is behind a pooler in transaction mode, such as PgBouncer with pool_mode = transaction, \
    which cannot hold a writer's lock; connect directly, or use session mode";

pub(super) struct Session {
    config: postgres::Config,
    tls: MakeRustlsConnect,
    connection: Option<Connection>,
    lock_keys: BTreeSet<i64>,
    access: Access,
    /// A read-only session does not migrate, so this may be less than `FORMAT_VERSION`.
    pub format_version: u32,
}

impl Session {
    pub fn open(url: &PostgresUrl, access: Access) -> Result<Self> {
        let to_open_error = |cause| StoreError::OpenFailed { database: url.to_string(), cause };
        let TlsSettings { connector: tls, allows_fallback } =
            tls::build_settings(url.ssl_mode, url.root_certificates.as_deref()).map_err(to_open_error)?;
        let mut config = url.config.clone();
        config.ssl_mode(url.ssl_mode.to_client_mode());
        let to_store_error = |error| match is_connection_error(&error) {
            true => StoreError::Disconnected(format!("{url}: {}", format_error(&error))),
            false => to_open_error(format_error(&error)),
        };
        let (mut client, local_ports) = match connect::connect(&config, &tls) {
            Err(error) if allows_fallback && may_be_tls_refusal(&error) => {
                config.ssl_mode(postgres::config::SslMode::Disable);
                connect::connect(&config, &tls).map_err(|_| to_store_error(error))?
            }
            result => result.map_err(to_store_error)?,
        };
        if connect::is_session_shared(&mut client, &local_ports, &config, &tls).map_err(to_store_error)? {
            return Err(to_open_error(SHARED_SESSION_ERROR.to_owned()));
        }
        let connection = Connection::new(client).map_err(to_store_error)?;
        Ok(Self {
            config,
            tls,
            connection: Some(connection),
            lock_keys: BTreeSet::new(),
            access,
            format_version: FORMAT_VERSION,
        })
    }

    /// Runs a read-only query, and retries it once after a disconnect.
    pub fn query_with_retry(&mut self, sql: &str, parameters: Parameters) -> Result<Vec<Row>> {
        let result = self.query_stored_format(sql, parameters);
        if !matches!(result, Err(StoreError::Failed(_))) || self.connection.is_none() {
            return result;
        }
        // A query also fails if another connection has migrated the schema.
        match self.run_once(|connection| connection.read_format_version("")) {
            Ok(found) if found != self.format_version => {
                check_format_version(found)?;
                self.format_version = found;
                self.query_stored_format(sql, parameters)
            }
            _ => result,
        }
    }

    fn query_stored_format(&mut self, sql: &str, parameters: Parameters) -> Result<Vec<Row>> {
        let sql = if self.format_version == 1 { &format_1::adapt_query(sql) } else { sql };
        self.retry_on_disconnect(|connection| connection.query(sql, parameters))
    }

    pub fn retry_on_disconnect<T>(
        &mut self,
        mut operation: impl FnMut(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        match self.run_once(&mut operation) {
            Err(StoreError::Disconnected(_)) => self.run_once(operation),
            result => result,
        }
    }

    /// Runs `operation` in one transaction. After [`StoreError::Disconnected`] its outcome is unknown.
    pub fn run_transaction<T>(&mut self, operation: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        if self.access == Access::Read {
            return Err(StoreError::ReadOnly);
        }
        // Reading `format` takes a shared lock on it, so a migration waits until this transaction ends.
        let version =
            self.retry_on_disconnect(|connection| match connection.read_format_version("BEGIN;") {
                Err(error) => {
                    connection.client.batch_execute("ROLLBACK")?;
                    Err(error)
                }
                version => version,
            })?;
        self.run_once(|connection| {
            let result = check_format_version(version).and_then(|()| operation(connection));
            let end_result =
                connection.client.batch_execute(if result.is_ok() { "COMMIT" } else { "ROLLBACK" });
            end_result.map_err(StoreError::from).and(result)
        })
    }

    /// Like `run_transaction`, but repeats `operation` once after a disconnect.
    pub fn run_idempotent_transaction(
        &mut self,
        mut operation: impl FnMut(&mut Connection) -> Result<()>,
    ) -> Result<()> {
        match self.run_transaction(&mut operation) {
            Err(StoreError::Disconnected(_)) => self.run_transaction(operation),
            result => result,
        }
    }

    pub fn try_lock(&mut self, name: &str) -> Result<bool> {
        let key = compute_lock_key(name);
        let is_acquired = self.lock_keys.contains(&key)
            || self.retry_on_disconnect(|connection| connection.try_lock(key))?;
        if is_acquired {
            self.lock_keys.insert(key);
        }
        Ok(is_acquired)
    }

    pub fn unlock(&mut self, name: &str) -> Result<()> {
        let key = compute_lock_key(name);
        if self.lock_keys.remove(&key) && self.connection.is_some() {
            self.run_once(|connection| connection.execute("SELECT pg_advisory_unlock($1)", &[&key]))?;
        }
        Ok(())
    }

    fn run_once<T>(&mut self, operation: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.reconnect()?,
        };
        let result = operation(&mut connection);
        match &result {
            Err(StoreError::Disconnected(cause)) => tracing::debug!(cause, "lost the database connection"),
            _ => self.connection = Some(connection),
        }
        result
    }

    fn reconnect(&self) -> Result<Connection> {
        tracing::debug!("reconnecting to the database");
        let start_time = Instant::now();
        let mut connection = loop {
            match connect::connect(&self.config, &self.tls).and_then(|(client, _)| Connection::new(client)) {
                Ok(connection) => break connection,
                Err(_) if start_time.elapsed() < RECONNECT_TIMEOUT => std::thread::sleep(RETRY_INTERVAL),
                Err(error) => {
                    return Err(StoreError::Failed(format!(
                        "cannot reconnect to the server within {RECONNECT_TIMEOUT:?}: {}",
                        format_error(&error)
                    )));
                }
            }
        };
        let start_time = Instant::now();
        for key in &self.lock_keys {
            while !connection.try_lock(*key)? {
                if start_time.elapsed() >= RELOCK_TIMEOUT {
                    return Err(StoreError::LockLost);
                }
                std::thread::sleep(RETRY_INTERVAL);
            }
        }
        tracing::debug!(lock_count = self.lock_keys.len(), "reconnected and reacquired the locks");
        Ok(connection)
    }
}
