//! Identifies, creates and migrates the schema.

use std::{fs, path::Path};

use rusqlite::{Connection, ErrorCode};
use truesync_lock::LockFile;

use super::{locks::Locks, paths::with_suffix};
use crate::{
    FORMAT_VERSION, Result, StoreError,
    migration::{Schema, StoredFormat},
};

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"TRSY");
/// The script at index N migrates format N + 1 to format N + 2.
const MIGRATIONS: [&str; FORMAT_VERSION as usize - 1] = [concat!(
    include_str!("format_2.sql"),
    include_str!("search.sql"),
    include_str!("memberships.sql"),
    include_str!("delivery.sql")
)];

pub(super) const WRITER_SETTINGS: &str = "
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -4096;
    PRAGMA wal_autocheckpoint = 2048;
    PRAGMA journal_size_limit = 67108864;";

pub(super) struct SqliteSchema<'a> {
    connection: &'a Connection,
    locks: &'a Locks,
    /// `None` for an in-memory database.
    path: Option<&'a Path>,
    database: &'a str,
    /// Also covers the steps of creation that SQLite does not allow in a transaction.
    schema_lock: Option<LockFile>,
}

impl<'a> SqliteSchema<'a> {
    pub fn new(
        connection: &'a Connection,
        locks: &'a Locks,
        path: Option<&'a Path>,
        database: &'a str,
    ) -> Self {
        Self { connection, locks, path, database, schema_lock: None }
    }

    fn initialize_file(&self) -> Result<()> {
        if let Some(path) = self.path
            && path.metadata().is_ok_and(|file| file.len() == 0)
        {
            // A process that still has a deleted database open would otherwise share its WAL index with this one.
            let _ = fs::remove_file(with_suffix(path, "-shm"));
        }
        Ok(self.connection.execute_batch("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL")?)
    }
}

impl Schema for SqliteSchema<'_> {
    fn read_format(&mut self) -> Result<StoredFormat> {
        let identity = self.connection.query_row(
            "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
             FROM pragma_application_id, pragma_user_version",
            [],
            |row| Ok((row.get::<_, i32>(0)?, row.get::<_, i32>(1)?.cast_unsigned(), row.get::<_, bool>(2)?)),
        );
        match identity {
            Ok((0, 0, false)) => Ok(StoredFormat::Empty),
            Ok((APPLICATION_ID, version, _)) => Ok(StoredFormat::Version(version)),
            Ok(_) => Ok(StoredFormat::Unrecognized),
            Err(error) => match error.sqlite_error_code() {
                Some(ErrorCode::NotADatabase) => Ok(StoredFormat::Unrecognized),
                Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) => Err(StoreError::OpenFailed {
                    database: self.database.to_owned(),
                    cause: error.to_string(),
                }),
                _ => Err(error.into()),
            },
        }
    }

    fn begin_exclusive(&mut self) -> Result<()> {
        self.connection.execute_batch(WRITER_SETTINGS)?;
        self.schema_lock = self.locks.lock_schema()?;
        if self.read_format()? == StoredFormat::Empty {
            self.initialize_file()?;
        }
        Ok(self.connection.execute_batch("BEGIN IMMEDIATE")?)
    }

    fn create_tables(&mut self) -> Result<()> {
        Ok(self.connection.execute_batch(concat!(
            include_str!("schema.sql"),
            include_str!("search.sql"),
            include_str!("memberships.sql"),
            include_str!("delivery.sql")
        ))?)
    }

    fn migrate_tables(&mut self, version: u32) -> Result<()> {
        // Without `writable_schema`, a rename fails if a user's view needs a missing table or an extension.
        let script = MIGRATIONS[version as usize - 1];
        Ok(self
            .connection
            .execute_batch(&format!("PRAGMA writable_schema = ON; {script} PRAGMA writable_schema = OFF"))?)
    }

    fn commit(&mut self) -> Result<()> {
        Ok(self.connection.execute_batch(&format!(
            "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT"
        ))?)
    }

    fn roll_back(&mut self) -> Result<()> {
        Ok(self.connection.execute_batch("ROLLBACK")?)
    }
}

pub(super) fn read_version(connection: &Connection) -> Result<u32> {
    let mut select = connection.prepare_cached("PRAGMA user_version")?;
    Ok(select.query_row([], |row| row.get::<_, i32>(0))?.cast_unsigned())
}

/// Presents the tables of format 1 as the current ones. The views are private to `connection`, and in memory.
pub(super) fn create_compatibility_views(connection: &Connection) -> Result<()> {
    Ok(connection
        .execute_batch(concat!("PRAGMA temp_store = MEMORY;", include_str!("format_1_views.sql")))?)
}

pub(super) fn drop_compatibility_views(connection: &Connection) -> Result<()> {
    let sql = "SELECT group_concat('DROP VIEW temp.' || name, ';') FROM sqlite_temp_schema";
    let statements: String = connection.query_row(sql, [], |row| row.get(0))?;
    Ok(connection.execute_batch(&format!("PRAGMA query_only = OFF; {statements}; PRAGMA query_only = ON"))?)
}
