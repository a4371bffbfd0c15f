//! Runs queries for the current tables on a schema of format 1, without writing to it.
//!
//! Temporary views would need the TEMPORARY privilege, and cannot be created on a standby server.

const NO_MEMBERSHIPS: &str = "SELECT source_id, source_id AS member_principal, source_id AS group_principal,
    NULL::timestamptz AS expires_at, seen FROM truesync.sources WHERE false";

/// Each table that `format_2.sql` changes, with a query that returns its migrated rows. Each query uses a name that
/// the migration changes, so that it fails afterwards instead of returning stale values.
const TABLE_QUERIES: [(&str, &str); 18] = [
    (
        "sources",
        "SELECT *, seen AS seen_rows_bitmap, CASE WHEN state IS NULL THEN generation ELSE 0 END AS purged_generation
         FROM truesync.sources",
    ),
    ("documents", "SELECT *, number AS row_id FROM truesync.documents"),
    ("manifest", "SELECT *, number AS row_id, 1::smallint AS acl_origin FROM truesync.manifest"),
    ("extraction_cache", "SELECT * FROM truesync.verdicts WHERE reason IS NULL OR reason NOT LIKE '%GiB of memory%'"),
    ("pending_hints", "SELECT *, arrival AS sequence_number FROM truesync.hints"),
    ("step_cursors", "SELECT *, number AS row_id FROM truesync.marks"),
    ("step_results", "SELECT *, input AS input_fingerprint, result AS output_fingerprint FROM truesync.receipts"),
    (
        "chunk_texts",
        "SELECT *, '[]'::jsonb AS headings, (SELECT length(seen) FROM truesync.sources WHERE false) AS page FROM truesync.chunk_texts",
    ),
    ("vector_gc_queue", "SELECT * FROM truesync.loose"),
    ("embedding_models", "SELECT * FROM truesync.models"),
    ("staged_vectors", "SELECT * FROM truesync.next_vectors"),
    // Sequence 0 means that no commit is recorded.
    ("feed_commits", "SELECT source_id, 0::bigint AS sequence, 0::bigint AS id, seen FROM truesync.sources"),
    ("group_members", NO_MEMBERSHIPS),
    ("memberships", NO_MEMBERSHIPS),
    ("connector_state", "SELECT source_id, seen AS key, seen AS value FROM truesync.sources WHERE false"),
    ("derived_settings", "SELECT source_id AS key, source_id AS value, seen FROM truesync.sources WHERE false"),
    ("target_states", "SELECT source_id AS name, source_id AS state, seen FROM truesync.sources WHERE false"),
    (
        "delivered_documents",
        "SELECT generation AS manifest_id, source_id, source_id AS external_id, false AS is_pending, state AS error,
             seen AS acl_digest, seen AS text_digest, seen AS entries FROM truesync.sources WHERE false",
    ),
];

/// Replaces each changed table in `sql`, which must start with `SELECT`, by a common table expression.
pub(super) fn adapt_query(sql: &str) -> String {
    let (mut sql, mut expressions) = (sql.to_owned(), Vec::new());
    for (table, query) in TABLE_QUERIES {
        let qualified_name = format!("truesync.{table}");
        if sql.contains(&qualified_name) {
            sql = sql.replace(&qualified_name, table);
            expressions.push(format!("{table} AS NOT MATERIALIZED ({query})"));
        }
    }
    if expressions.is_empty() { sql } else { format!("WITH {} {sql}", expressions.join(", ")) }
}
