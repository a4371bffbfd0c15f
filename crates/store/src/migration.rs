//! Decides whether a database is rejected, used as it is, created or migrated.
//!
//! A migration is one transaction that excludes all other writers. Each write transaction calls
//! [`check_format_version`], so a worker that opened the database before a migration cannot write after it. Format 1
//! has no such check; see `format_2.sql` in each store.

use crate::{Access, FORMAT_VERSION, Result, StoreError};

/// What a database contains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StoredFormat {
    Empty,
    Version(u32),
    Unrecognized,
}

/// The schema operations of one connection.
pub(crate) trait Schema {
    fn read_format(&mut self) -> Result<StoredFormat>;

    /// Begins a transaction, after any other connection has ended the one that it began with this method.
    fn begin_exclusive(&mut self) -> Result<()>;

    /// Creates the tables of [`FORMAT_VERSION`].
    fn create_tables(&mut self) -> Result<()>;

    /// Migrates the tables from `version` to `version + 1`.
    fn migrate_tables(&mut self, version: u32) -> Result<()>;

    /// Records [`FORMAT_VERSION`] and commits.
    fn commit(&mut self) -> Result<()>;

    fn roll_back(&mut self) -> Result<()>;
}

/// Prepares `schema` for `access`, and returns its format version. Only [`Access::Read`], which never writes, can
/// return less than [`FORMAT_VERSION`].
pub(crate) fn prepare_schema(schema: &mut impl Schema, database: &str, access: Access) -> Result<u32> {
    let found = read_supported_version(schema, database, access)?;
    tracing::debug!(database, ?access, format_version = found, "opened the database");
    match found {
        Some(version) if version == FORMAT_VERSION || access == Access::Read => return Ok(version),
        _ => {}
    }
    let Err(error) = update_schema(schema, database, access) else { return Ok(FORMAT_VERSION) };
    // This fails only if the transaction has already ended.
    let _ = schema.roll_back();
    let database = database.to_owned();
    Err(match (error, found) {
        (StoreError::Failed(cause), None) => StoreError::OpenFailed { database, cause },
        (StoreError::Failed(cause), Some(found)) => StoreError::MigrationFailed { database, found, cause },
        (error, _) => error,
    })
}

fn update_schema(schema: &mut impl Schema, database: &str, access: Access) -> Result<()> {
    schema.begin_exclusive()?;
    // Another worker may have changed the format while this one waited.
    match read_supported_version(schema, database, access)? {
        Some(FORMAT_VERSION) => return schema.roll_back(),
        Some(found) => {
            for version in found..FORMAT_VERSION {
                tracing::debug!(database, from = version, to = version + 1, "migrating the schema");
                schema.migrate_tables(version)?;
            }
        }
        None => {
            tracing::debug!(database, "creating the schema");
            schema.create_tables()?;
        }
    }
    schema.commit()?;
    tracing::debug!(database, format_version = FORMAT_VERSION, "committed the schema");
    Ok(())
}

/// Returns `None` for an empty database that `access` may create.
fn read_supported_version(schema: &mut impl Schema, database: &str, access: Access) -> Result<Option<u32>> {
    let database = database.to_owned();
    match schema.read_format()? {
        StoredFormat::Empty if access == Access::Create => Ok(None),
        StoredFormat::Empty => Err(StoreError::NotFound(database)),
        StoredFormat::Version(0) | StoredFormat::Unrecognized => {
            Err(StoreError::UnrecognizedDatabase(database))
        }
        StoredFormat::Version(found) if found > FORMAT_VERSION => {
            Err(StoreError::UnsupportedVersion { database, found })
        }
        StoredFormat::Version(found) => Ok(Some(found)),
    }
}

/// Fails unless `found`, the version of a database that is already open, is [`FORMAT_VERSION`].
pub(crate) fn check_format_version(found: u32) -> Result<()> {
    if found == FORMAT_VERSION { Ok(()) } else { Err(StoreError::FormatChanged { found }) }
}
