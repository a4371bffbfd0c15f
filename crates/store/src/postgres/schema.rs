//! Identifies, creates and migrates the schema.

use std::time::Duration;

use super::{
    connection::{Connection, compute_lock_key},
    constraints, vectors, views,
};
use crate::{
    FORMAT_VERSION, Result, StoreError,
    migration::{Schema, StoredFormat},
};

/// The script at index N migrates format N + 1 to format N + 2.
const MIGRATIONS: [&str; FORMAT_VERSION as usize - 1] = [concat!(
    include_str!("format_2.sql"),
    include_str!("search.sql"),
    include_str!("memberships.sql"),
    include_str!("delivery.sql"),
    include_str!("format_2_grants.sql")
)];
/// The tables that a migration renames, or whose columns it renames.
const RENAMED_TABLES: [&str; 10] = [
    "documents",
    "manifest",
    "extraction_cache",
    "pending_hints",
    "step_cursors",
    "step_results",
    "vector_gc_queue",
    "embedding_models",
    "vectors",
    "staged_vectors",
];

pub(super) struct PostgresSchema<'a> {
    pub connection: &'a mut Connection,
    pub database: &'a str,
    /// The maximum wait for each table lock.
    pub lock_timeout: Duration,
}

impl PostgresSchema<'_> {
    fn run_script(&mut self, sql: &str) -> Result<()> {
        Ok(self.connection.client.batch_execute(sql)?)
    }

    /// An existing `chunks` keeps the type of its column `embedding`, on which users' views may depend.
    fn replace_views(&mut self) -> Result<()> {
        let connection = &mut *self.connection;
        let embedding_type = match vectors::get_embedding_type(connection, "truesync.chunks")? {
            Some((view_type, _)) => view_type,
            None => vectors::find_vector_type(connection)?.unwrap_or_else(|| "real[]".to_owned()),
        };
        let chunks_query = views::build_chunks_query("truesync.vectors", &embedding_type);
        views::replace_view(connection, "truesync.chunks", &chunks_query)?;
        views::replace_view(connection, "truesync.outputs", &views::build_outputs_query())
    }
}

impl Schema for PostgresSchema<'_> {
    fn read_format(&mut self) -> Result<StoredFormat> {
        let sql = "SELECT relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = 'truesync'";
        let rows = self.connection.client.query_typed(sql, &[])?;
        let tables = rows.iter().map(|row| row.try_get(0)).collect::<std::result::Result<Vec<&str>, _>>()?;
        if tables.is_empty() {
            Ok(StoredFormat::Empty)
        } else if tables.contains(&"format") && tables.contains(&"sources") {
            Ok(StoredFormat::Version(self.connection.read_format_version("")?))
        } else {
            Ok(StoredFormat::Unrecognized)
        }
    }

    fn begin_exclusive(&mut self) -> Result<()> {
        // With `row_security` off, a policy that applies causes an error instead of hiding rows from the migration.
        self.run_script(&format!(
            "BEGIN; SELECT pg_advisory_xact_lock({}); SET LOCAL lock_timeout = {}; SET LOCAL row_security = off",
            compute_lock_key(""),
            self.lock_timeout.as_millis()
        ))
    }

    fn create_tables(&mut self) -> Result<()> {
        if self.connection.query("SELECT WHERE current_setting('server_encoding') = 'UTF8'", &[])?.is_empty()
        {
            return Err(StoreError::Failed("server_encoding is not UTF8".to_owned()));
        }
        // Even IF NOT EXISTS needs the CREATE privilege, which the owner of an existing schema may lack.
        if self.connection.query("SELECT FROM pg_namespace WHERE nspname = 'truesync'", &[])?.is_empty() {
            self.run_script("CREATE SCHEMA truesync")?;
        }
        self.run_script(concat!(
            include_str!("schema.sql"),
            include_str!("search.sql"),
            include_str!("memberships.sql"),
            include_str!("delivery.sql")
        ))
    }

    fn migrate_tables(&mut self, version: u32) -> Result<()> {
        let sql = "SELECT relowner::regrole::text FROM pg_class
                   WHERE oid = 'truesync.format'::regclass AND NOT pg_has_role(relowner, 'USAGE')";
        if let Some(owner) = self.connection.query_texts(sql, &[])?.pop() {
            return Err(StoreError::MigrationDenied {
                database: self.database.to_owned(),
                found: version,
                owner,
            });
        }
        // Waits for the write transactions that have checked the version, and blocks new ones.
        self.run_script("LOCK TABLE truesync.format")?;
        self.run_script(MIGRATIONS[version as usize - 1])?;
        for table in RENAMED_TABLES {
            constraints::rename_constraints(self.connection, table)?;
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.replace_views()?;
        self.run_script(&format!("UPDATE truesync.format SET version = {FORMAT_VERSION}; COMMIT"))
    }

    fn roll_back(&mut self) -> Result<()> {
        self.run_script("ROLLBACK")
    }
}
