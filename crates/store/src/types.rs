//! The parameter and result types of store operations.

use crate::StoreError;

/// A document's row id within its source. Row ids are never reused, and are less than 2^40.
pub type Row = u64;

/// An opaque 16-byte version tag that changes whenever the document changes.
pub type Token = [u8; 16];

/// The result of a store operation.
pub type Result<T> = std::result::Result<T, StoreError>;

/// The mode in which a database is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Read-only. The database must exist.
    Read,
    /// Read-write. The database must exist.
    Write,
    /// Read-write. The database is created if it does not exist.
    Create,
}

/// The limits of a paged read. A page has at least one row if any row matches.
#[derive(Clone, Copy, Debug)]
pub struct PageSize {
    /// The maximum number of rows.
    pub max_rows: usize,
    /// The page ends with the row at which the total body size exceeds this limit. A store also ends the page
    /// when its ACLs and metadata exceed a fixed limit of a few megabytes.
    pub max_bytes: usize,
}

impl Default for PageSize {
    fn default() -> Self {
        Self { max_rows: 8192, max_bytes: 8 << 20 }
    }
}
