//! The integer keys that combine a source and a row.

use rusqlite::{Connection, OptionalExtension};

use crate::{Result, Row, rows::to_sql_integer};

const ROW_BITS: u32 = 40;
const MAX_ROW: Row = (1 << ROW_BITS) - 1;

/// The range of keys that belongs to one source.
#[derive(Clone, Copy)]
pub(super) struct KeyRange(i64);

impl KeyRange {
    /// An unknown `source` gets the range of source row id 0, which is always empty.
    pub(super) fn for_source(connection: &Connection, source: &str) -> Result<Self> {
        let mut select = connection.prepare_cached("SELECT row_id FROM sources WHERE source_id = ?")?;
        Ok(Self::from_source_row_id(select.query_row([source], |row| row.get(0)).optional()?.unwrap_or(0)))
    }

    pub(super) fn from_source_row_id(row_id: i64) -> Self {
        Self(row_id << ROW_BITS)
    }

    pub(super) fn key(self, row: Row) -> i64 {
        self.0 | to_sql_integer(row.min(MAX_ROW))
    }

    pub(super) fn last_key(self) -> i64 {
        self.key(MAX_ROW)
    }
}

pub(super) fn key_to_row(key: i64) -> Row {
    key.cast_unsigned() & MAX_ROW
}
