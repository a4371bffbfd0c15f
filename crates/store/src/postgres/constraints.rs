//! The names of constraints, which do not follow a rename of their table or column.

use super::connection::Connection;
use crate::Result;

/// Gives the primary key and the NOT NULL constraints of `table`, if it exists, the names that CREATE TABLE would.
pub(super) fn rename_constraints(connection: &mut Connection, table: &str) -> Result<()> {
    // NOT NULL constraints have names from PostgreSQL 18 on.
    let statements = connection.query_texts(
        "SELECT format('ALTER TABLE truesync.%I RENAME CONSTRAINT %I TO %I', $1::text, conname, new_name)
         FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1],
             concat($1::text, CASE contype WHEN 'p' THEN '_pkey' ELSE '_' || attname || '_not_null' END) new_name
         WHERE conrelid = to_regclass('truesync.' || $1) AND contype IN ('p', 'n') AND conname <> new_name",
        &[&table],
    )?;
    Ok(connection.client.batch_execute(&statements.join(";"))?)
}
