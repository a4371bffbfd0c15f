//! Conversions from the values and errors of SQLite.

use rusqlite::ErrorCode;

use crate::StoreError;

pub(super) fn get_u64(row: &rusqlite::Row, column: usize) -> rusqlite::Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::DiskFull,
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::Busy,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Corrupt(error.to_string()),
            Some(ErrorCode::SystemIoFailure) => {
                Self::Failed(format!("{error}; its disk may be full or failing"))
            }
            _ => Self::Failed(error.to_string()),
        }
    }
}
