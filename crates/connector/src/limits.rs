//! Size limits. A document that exceeds one fails without failing the run.

/// The maximum size of a document's body, and of all its other fields together.
pub const MAX_DOCUMENT_BYTES: usize = 64 << 20;

/// The maximum number of JSON values in a document's metadata and ACL. PostgreSQL cannot store many more.
pub const MAX_JSON_VALUE_COUNT: usize = 4_000_000;

/// The maximum size of one line of a record file.
pub const MAX_LINE_BYTES: usize = 128 << 20;

/// The maximum number of top-level fields in one JSON line.
pub const MAX_FIELD_COUNT: usize = 100_000;

/// The maximum size of an external id.
pub const MAX_ID_BYTES: usize = 2048;

/// The maximum size of a key of [`Item::State`](crate::Item::State), which leaves room for a prefix before an id.
pub const MAX_STATE_KEY_BYTES: usize = MAX_ID_BYTES + 256;

/// Formats the error message for a document whose `size_bytes` exceeds [`MAX_DOCUMENT_BYTES`].
pub fn format_size_error(size_bytes: u64) -> String {
    let (size_mib, limit_mib) = (size_bytes.div_ceil(1 << 20), MAX_DOCUMENT_BYTES >> 20);
    format!("it is {size_mib} MiB, past the limit of {limit_mib} MiB for a document; split it or exclude it")
}

/// The earliest `updated_at`: the start of the year 1.
pub const MIN_TIMESTAMP_SECOND: i64 = -62_135_596_800;
