//! Writes chunks, together with the totals of the keyword index.

use std::{
    fmt::Write,
    hash::{BuildHasher, RandomState},
};

use super::{connection::Connection, convert::collect_column};
use crate::{
    Result,
    derived::{Chunk, CompletedStep, EMBEDDINGS_STEP},
    rows::to_sql_integer,
    search::{ChunkTerms, flip_position},
};

/// Keeps a `tsvector` below its limit of 1 MiB. Only a chunk of over 200,000 characters can have more.
const MAX_TSVECTOR_TEXT_BYTES: usize = 1_000_000;
/// Whether the chunk `c` is staged, or its document has no staged chunks.
pub(super) const IS_NEWEST: &str = "(c.position < 0 OR (SELECT true FROM truesync.chunk_texts
    WHERE source_id = c.source_id AND external_id = c.external_id AND position = -1) IS NULL)";

/// Builds the end of a `WITH` statement, which deletes the chunks of source `$1` that meet `condition`, and queues
/// their digests for garbage collection at `generation`.
pub(super) fn build_delete_clause(condition: &str, generation: &str) -> String {
    format!(
        "deleted_chunks AS (
             DELETE FROM truesync.chunk_texts WHERE source_id = $1 AND {condition} RETURNING digest, length
         ), updated_statistics AS (
             UPDATE truesync.keyword_statistics SET revision = DEFAULT,
                 chunk_count = chunk_count - (SELECT count(length) FROM deleted_chunks),
                 total_length = total_length - (SELECT coalesce(sum(length), 0) FROM deleted_chunks)
             WHERE source_id = $1
         )
         INSERT INTO truesync.vector_gc_queue SELECT $1, {generation}, digest FROM deleted_chunks"
    )
}

fn format_tsvector(terms: &ChunkTerms) -> String {
    let mut text = String::new();
    for (frequency, group) in terms.list_groups() {
        for term in group.split_terminator(' ') {
            if text.len() < MAX_TSVECTOR_TEXT_BYTES {
                let _ = write!(text, "'{term}':{frequency} ");
            }
        }
    }
    text
}

struct ChunkRow<'a> {
    external_id: &'a str,
    position: i64,
    chunk: &'a Chunk,
}

/// Each of `completed` has chunks as its output.
pub(super) fn store_chunks(
    connection: &mut Connection,
    source: &str,
    completed: &[&CompletedStep],
) -> Result<()> {
    let (mut rows, mut replaced_ids, mut staged_ids) = (Vec::new(), Vec::new(), Vec::new());
    for CompletedStep { external_id, output, .. } in completed {
        if output.is_staged() {
            staged_ids.push(external_id);
        } else {
            replaced_ids.push(external_id);
        }
        for (position, chunk) in (0_i64..).zip(output.as_chunks().unwrap_or_default()) {
            let position = if output.is_staged() { flip_position(position) } else { position };
            rows.push(ChunkRow { external_id, position, chunk });
        }
    }
    connection.execute(
        "DELETE FROM truesync.step_results WHERE source_id = $1 AND step = $4 AND external_id = ANY(ARRAY(
             SELECT id FROM unnest($2::text[], $3::bytea[]) batch (id, new_input)
             WHERE new_input <> (SELECT input_fingerprint FROM truesync.step_results WHERE source_id = $1 AND external_id = id AND step = $4)))",
        &[&source, &collect_column(completed, |item| &item.external_id), &collect_column(completed, |item| item.result.output_fingerprint.as_slice()), &EMBEDDINGS_STEP],
    )?;
    for (ids, condition) in
        [(replaced_ids, "external_id = ANY($2)"), (staged_ids, "external_id = ANY($2) AND position <= -1")]
    {
        if !ids.is_empty() {
            connection.execute(&format!("WITH {}", build_delete_clause(condition, "0")), &[&source, &ids])?;
        }
    }
    connection.execute(
        "WITH inserted AS (
             INSERT INTO truesync.chunk_texts
             SELECT $1, external_id, position, start_offset, end_offset, digest, text, headings::jsonb, page, id, length, terms::tsvector
             FROM unnest($2::text[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bytea[], $7::text[], $8::text[], $9::bigint[],
                 $10::bigint[], $11::bigint[], $12::text[])
                 batch (external_id, position, start_offset, end_offset, digest, text, headings, page, id, length, terms)
             RETURNING length
         )
         INSERT INTO truesync.keyword_statistics AS s SELECT $1, count(*), coalesce(sum(length), 0) FROM inserted
         ON CONFLICT (source_id) DO UPDATE SET revision = excluded.revision,
             chunk_count = s.chunk_count + excluded.chunk_count, total_length = s.total_length + excluded.total_length",
        &[
            &source,
            &collect_column(&rows, |row| row.external_id),
            &collect_column(&rows, |row| row.position),
            &collect_column(&rows, |row| to_sql_integer(row.chunk.start)),
            &collect_column(&rows, |row| to_sql_integer(row.chunk.end)),
            &collect_column(&rows, |row| row.chunk.digest.as_slice()),
            &collect_column(&rows, |row| &row.chunk.text),
            &collect_column(&rows, |row| serde_json::json!(row.chunk.headings).to_string()),
            &collect_column(&rows, |row| row.chunk.page.map(i64::from)),
            &generate_chunk_ids(rows.len()),
            &collect_column(&rows, |row| i64::from(row.chunk.terms.get_length())),
            &collect_column(&rows, |row| format_tsvector(&row.chunk.terms)),
        ],
    )?;
    Ok(())
}

/// Returns consecutive ids from a random start. A sequence would need a grant of its own.
fn generate_chunk_ids(count: usize) -> Vec<i64> {
    // The keys of `RandomState` are copied by a fork, hence the process id and the time.
    let seed = (std::process::id(), std::time::SystemTime::now());
    let first_id = (RandomState::new().hash_one(seed) >> 2).cast_signed();
    (first_id..).take(count).collect()
}

/// Returns the sources that have staged chunks, and blocks commits to them until the transaction ends.
fn lock_staged_sources(connection: &mut Connection) -> Result<Vec<String>> {
    connection.query_texts(
        "SELECT source_id FROM truesync.sources s
         WHERE (SELECT true FROM truesync.chunk_texts WHERE source_id = s.source_id AND position < 0 LIMIT 1) FOR SHARE",
        &[],
    )
}

/// If `vectors_table` is given, a document is skipped unless that table has all its staged chunks' vectors.
/// Returns whether the chunks of any document were replaced.
pub(super) fn activate_chunks(connection: &mut Connection, vectors_table: Option<&str>) -> Result<bool> {
    let is_ready = match vectors_table {
        Some(table) => format!("(SELECT true FROM {table} WHERE digest = c.digest) IS NOT NULL"),
        None => "true".to_owned(),
    };
    let select_ready_sql = format!(
        "SELECT external_id FROM truesync.chunk_texts c WHERE source_id = $1 AND position < 0
         GROUP BY external_id HAVING bool_and({is_ready})"
    );
    let delete_sql = format!("WITH {}", build_delete_clause("external_id = ANY($2) AND position >= 0", "0"));
    let mut has_ready_documents = false;
    for source in lock_staged_sources(connection)? {
        let ids = connection.query_texts(&select_ready_sql, &[&source])?;
        has_ready_documents |= !ids.is_empty();
        connection.execute(&delete_sql, &[&source, &ids])?;
        connection.execute(
            "UPDATE truesync.chunk_texts SET position = ~position WHERE source_id = $1 AND external_id = ANY($2)",
            &[&source, &ids],
        )?;
    }
    Ok(has_ready_documents)
}
