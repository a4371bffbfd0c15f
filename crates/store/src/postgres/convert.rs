//! Conversions to and from the values and errors of PostgreSQL.

use postgres::error::SqlState;

use crate::{Result, StoreError, Token};

/// Whether the server is unreachable or shutting down, as opposed to rejecting the request.
pub(super) fn is_connection_error(error: &postgres::Error) -> bool {
    let io_error = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<std::io::Error>());
    match error.code() {
        Some(code) => {
            ["08", "57P"].iter().any(|class| code.code().starts_with(class))
                || *code == SqlState::TOO_MANY_CONNECTIONS
        }
        // A rejected certificate is reported as `InvalidData`.
        None => {
            error.is_closed() || io_error.is_some_and(|cause| cause.kind() != std::io::ErrorKind::InvalidData)
        }
    }
}

/// Whether the TLS handshake failed, or `pg_hba.conf` refused the connection. A wrong password has another code.
pub(super) fn may_be_tls_refusal(error: &postgres::Error) -> bool {
    let io_error = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<std::io::Error>());
    error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
        || io_error.and_then(std::io::Error::get_ref).is_some_and(|cause| cause.is::<rustls::Error>())
}

/// Returns the server's message without its details, which may quote rows, or else the chain of causes.
pub(super) fn format_error(error: &postgres::Error) -> String {
    if let Some(server_error) = error.as_db_error() {
        return server_error.message().to_owned();
    }
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

impl From<postgres::Error> for StoreError {
    fn from(error: postgres::Error) -> Self {
        match error.code() {
            Some(&SqlState::DISK_FULL) => Self::DiskFull,
            Some(&SqlState::LOCK_NOT_AVAILABLE | &SqlState::T_R_DEADLOCK_DETECTED) => Self::Busy,
            _ if is_connection_error(&error) => Self::Disconnected(format_error(&error)),
            _ => Self::Failed(format_error(&error)),
        }
    }
}

pub(super) fn get_u64(row: &postgres::Row, column: usize) -> Result<u64> {
    Ok(row.try_get::<_, i64>(column)?.cast_unsigned())
}

pub(super) fn to_byte_array<const LENGTH: usize>(bytes: Option<&[u8]>) -> Option<[u8; LENGTH]> {
    bytes?.try_into().ok()
}

pub(super) fn decode_token(row: &postgres::Row, index: usize) -> Result<Token> {
    Ok(to_byte_array(row.try_get(index)?).unwrap_or_default())
}

/// Returns the element of `items` at the 1-based index in the first column of `row`.
pub(super) fn get_by_ordinal<'a, T>(items: &'a mut [T], row: &postgres::Row) -> Result<Option<&'a mut T>> {
    Ok(items.get_mut((get_u64(row, 0)? as usize).wrapping_sub(1)))
}

pub(super) fn collect_column<'a, Row, Value>(
    rows: &'a [Row],
    value: impl Fn(&'a Row) -> Value,
) -> Vec<Value> {
    rows.iter().map(value).collect()
}
