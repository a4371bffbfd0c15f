//! The vector tables, whose column type depends on the model.

use super::{chunks, connection::Connection, constraints, convert::format_error, views};
use crate::{Result, derived::Model, rows::to_sql_integer};

/// The maximum vector length that pgvector supports.
const MAX_DIMENSIONS: usize = 16_000;
/// The maximum vector length of an HNSW index.
const MAX_INDEX_DIMENSIONS: usize = 2000;
/// Up to this many vectors, an exact scan is about as fast as an index.
const MAX_UNINDEXED_VECTORS: usize = 20_000;

pub(super) fn get_table_name(model: &Model) -> &'static str {
    if model.active { "truesync.vectors" } else { "truesync.staged_vectors" }
}

/// The name of pgvector's type, if the extension is installed.
pub(super) fn find_vector_type(connection: &mut Connection) -> Result<Option<String>> {
    let sql =
        "SELECT extnamespace::regnamespace::text || '.vector' FROM pg_extension WHERE extname = 'vector'";
    Ok(connection.query_texts(sql, &[])?.pop())
}

/// The schema of pgvector, if the active model's vectors have its type.
pub(super) fn find_column_schema(connection: &mut Connection) -> Result<Option<String>> {
    let sql = "SELECT typnamespace::regnamespace::text FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
               WHERE attrelid = to_regclass('truesync.vectors') AND attname = 'embedding' AND typname = 'vector'";
    Ok(connection.query_texts(sql, &[])?.pop())
}

/// Creates an HNSW index on a large table of vectors that has only its primary key.
pub(super) fn create_index(connection: &mut Connection) -> Result<()> {
    let Some(schema) = find_column_schema(connection)? else { return Ok(()) };
    let needs_index_sql = format!(
        "SELECT FROM truesync.embedding_models WHERE active AND dimensions <= {MAX_INDEX_DIMENSIONS}
             AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = to_regclass('truesync.vectors') AND NOT indisprimary)
             AND EXISTS (SELECT FROM truesync.vectors OFFSET {MAX_UNINDEXED_VECTORS})"
    );
    if connection.query(&needs_index_sql, &[])?.is_empty() {
        return Ok(());
    }
    let statement =
        format!("CREATE INDEX ON truesync.vectors USING hnsw (embedding {schema}.vector_cosine_ops)");
    try_create_index(connection, &statement)
}

/// Search is correct without an index, so a failure is only logged.
fn try_create_index(connection: &mut Connection, statement: &str) -> Result<()> {
    // The build is several times slower once the graph exceeds this memory. A parallel build would need as much shared
    // memory, which a container rarely has.
    let script = format!(
        "SAVEPOINT create_index; SET LOCAL maintenance_work_mem = '512MB'; SET LOCAL max_parallel_maintenance_workers = 0; {statement}"
    );
    if let Err(error) = connection.client.batch_execute(&script) {
        tracing::warn!("vector search has no index, because `{statement}` failed: {}", format_error(&error));
        connection.client.batch_execute("ROLLBACK TO create_index")?;
    }
    Ok(())
}

/// The type of the column `embedding` in `relation`, with and without its length.
pub(super) fn get_embedding_type(
    connection: &mut Connection,
    relation: &str,
) -> Result<Option<(String, String)>> {
    let sql = "SELECT format_type(atttypid, atttypmod), format_type(atttypid, NULL) FROM pg_attribute
               WHERE attrelid = to_regclass($1) AND attname = 'embedding'";
    connection.query(sql, &[&relation])?.first().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).transpose()
}

pub(super) fn stage_model(connection: &mut Connection, next: Option<&Model>) -> Result<()> {
    connection.client.batch_execute(
        "DROP TABLE IF EXISTS truesync.staged_vectors; DELETE FROM truesync.embedding_models WHERE NOT active",
    )?;
    let Some(Model { id, name, dimensions, .. }) = next else { return Ok(()) };
    // Each hosted service refuses an extension with an error of its own, and `real[]` works without it.
    connection.client.batch_execute(
        "DO $$ BEGIN
             IF EXISTS (SELECT FROM pg_available_extensions WHERE name = 'vector') THEN CREATE EXTENSION IF NOT EXISTS vector; END IF;
         EXCEPTION WHEN OTHERS THEN NULL; END $$",
    )?;
    let column_type = match find_vector_type(connection)? {
        Some(vector_type) if *dimensions <= MAX_DIMENSIONS => format!("{vector_type}({dimensions})"),
        _ => "real[]".to_owned(),
    };
    connection.client.batch_execute(&format!(
        "CREATE TABLE truesync.staged_vectors (digest bytea PRIMARY KEY, embedding {column_type} NOT NULL, format_version smallint NOT NULL);
         CREATE INDEX IF NOT EXISTS chunk_texts_by_digest ON truesync.chunk_texts (digest)"
    ))?;
    connection
        .execute(
            "INSERT INTO truesync.embedding_models VALUES ($1, $2, $3, false)",
            &[id, name, &to_sql_integer(*dimensions)],
        )
        .map(drop)
}

/// User-defined indexes are built on the staged table before readers are blocked, and grants are copied to it.
pub(super) fn activate_model(connection: &mut Connection) -> Result<()> {
    if connection.query("SELECT FROM truesync.embedding_models WHERE NOT active", &[])?.is_empty() {
        return Ok(());
    }
    let (active_table, staged_table) = ("truesync.vectors", "truesync.staged_vectors");
    let index_statements = connection.query_texts(
        "SELECT 'CREATE INDEX ON truesync.staged_vectors' || substring(pg_get_indexdef(indexrelid) FROM ' USING .*')
         FROM pg_index WHERE indrelid = to_regclass('truesync.vectors') AND NOT indisprimary",
        &[],
    )?;
    for statement in index_statements {
        try_create_index(connection, &statement)?;
    }
    chunks::activate_chunks(connection, Some(staged_table))?;
    let mut statements = views::build_grant_statements(connection, active_table, staged_table)?;
    statements.push(format!("ANALYZE {staged_table}"));
    connection.client.batch_execute(&statements.join(";"))?;

    // The view's column has no length, so that a model of another length needs no new view.
    let (sized_type, unsized_type) = get_embedding_type(connection, staged_table)?.unwrap_or_default();
    match get_embedding_type(connection, "truesync.chunks")? {
        Some((view_type, _)) if view_type != sized_type && view_type != unsized_type => {
            views::recreate_chunks_view(connection, &views::build_chunks_query(staged_table, &unsized_type))?;
        }
        view_types => {
            let view_type = view_types.map_or(unsized_type, |(view_type, _)| view_type);
            views::replace_view(
                connection,
                "truesync.chunks",
                &views::build_chunks_query(staged_table, &view_type),
            )?;
        }
    }
    connection.client.batch_execute(
        "DROP TABLE truesync.vectors; ALTER TABLE truesync.staged_vectors RENAME TO vectors;
         DELETE FROM truesync.embedding_models WHERE active; UPDATE truesync.embedding_models SET active = true",
    )?;
    constraints::rename_constraints(connection, "vectors")
}
