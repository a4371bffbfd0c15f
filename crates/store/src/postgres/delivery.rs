//! The state and the manifests of targets, and the reads of a delivery.

use postgres::Row;

use super::{
    PostgresStore,
    connection::Connection,
    convert::{collect_column, decode_token, get_by_ordinal},
    get_u64,
};
use crate::{
    Result, Token,
    delivery::{
        ChunkedDocument, CurrentChunk, DeliveredDocument, DeliveryCommit, DeliveryStore, DocumentKey,
        FeedOffset, SourceProgress,
    },
    derived::{CHUNKS_STEP, EMBEDDINGS_STEP, Model},
    rows::{decode_acl, to_sql_integer},
};

const DELIVERED_COLUMNS: &str = "source_id, external_id, is_pending, error, acl_digest, text_digest, entries";
const IS_MODEL_ACTIVE: &str = "(SELECT active FROM truesync.embedding_models WHERE id = $1)";
/// The keys in the parameters `$2` and `$3`.
const REQUESTED_KEYS: &str =
    "unnest($2::text[], $3::text[]) WITH ORDINALITY requested (source, document, ordinal)";

/// Decodes [`DELIVERED_COLUMNS`], which start at column 1.
fn decode_delivered(row: &Row) -> Result<DeliveredDocument> {
    Ok(DeliveredDocument {
        key: DocumentKey { source_id: row.try_get(1)?, external_id: row.try_get(2)? },
        is_pending: row.try_get(3)?,
        error: row.try_get(4)?,
        acl_digest: decode_token(row, 5)?,
        text_digest: decode_token(row, 6)?,
        entries: DeliveredDocument::decode_entries(row.try_get(7)?),
    })
}

fn decode_document(row: &Row) -> Result<ChunkedDocument> {
    let has_vector_flags = row.try_get::<_, Option<Vec<bool>>>(9)?.unwrap_or_default();
    let mut document = ChunkedDocument {
        position: (get_u64(row, 1)?, get_u64(row, 2)?),
        title: row.try_get(3)?,
        content_digest: row.try_get(4)?,
        updated_at: row.try_get::<_, Option<jiff::Timestamp>>(5)?.map(|instant| instant.to_string()),
        source_url: row.try_get(6)?,
        acl: decode_acl(row.try_get(7)?),
        is_chunked: row.try_get(8)?,
        chunk_count: has_vector_flags.len() as u64,
        vector_count: has_vector_flags.iter().filter(|has_vector| **has_vector).count() as u64,
        chunks: Vec::new(),
    };
    let Some(digests) = row.try_get::<_, Option<Vec<&[u8]>>>(10)? else { return Ok(document) };
    let (texts, headings, pages): (Vec<&str>, Vec<&str>, Vec<Option<i32>>) =
        (row.try_get(11)?, row.try_get(12)?, row.try_get(13)?);
    // The aggregates of one query have equal lengths.
    for (index, digest) in digests.into_iter().enumerate() {
        document.chunks.push(CurrentChunk {
            digest: digest.try_into().unwrap_or_default(),
            text: texts[index].to_owned(),
            headings: serde_json::from_str(headings[index]).unwrap_or_default(),
            page: pages[index].map(i32::cast_unsigned),
            has_vector: has_vector_flags[index],
        });
    }
    Ok(document)
}

/// Decodes a generation in `column` and a row after it, which are both null if the step has no cursor.
fn decode_step_position(row: &Row, column: usize) -> Result<Option<FeedOffset>> {
    match row.try_get::<_, Option<i64>>(column)? {
        Some(generation) => Ok(Some((generation.cast_unsigned(), get_u64(row, column + 1)?))),
        None => Ok(None),
    }
}

/// Returns `count` values: each decoded from the one of `rows` that has its ordinal, or else `None`.
fn decode_by_ordinal<T>(
    rows: &[Row],
    count: usize,
    decode_row: impl Fn(&Row) -> Result<T>,
) -> Result<Vec<Option<T>>> {
    let mut values: Vec<_> = (0..count).map(|_| None).collect();
    for row in rows {
        if let Some(value) = get_by_ordinal(&mut values, row)? {
            *value = Some(decode_row(row)?);
        }
    }
    Ok(values)
}

fn write_documents(
    connection: &mut Connection,
    manifest_id: i64,
    documents: &[DeliveredDocument],
) -> Result<()> {
    let (deleted, replaced): (Vec<_>, Vec<_>) = documents.iter().partition(|document| document.is_empty());
    if !deleted.is_empty() {
        connection.execute(
            &format!(
                "DELETE FROM truesync.delivered_documents WHERE manifest_id = $1 AND ctid = ANY(ARRAY(
                     SELECT (SELECT ctid FROM truesync.delivered_documents WHERE manifest_id = $1 AND source_id = source AND external_id = document)
                     FROM {REQUESTED_KEYS}))"
            ),
            &[
                &manifest_id,
                &collect_column(&deleted, |document| &document.key.source_id),
                &collect_column(&deleted, |document| &document.key.external_id),
            ],
        )?;
    }
    if !replaced.is_empty() {
        connection.execute(
            "INSERT INTO truesync.delivered_documents
             SELECT $1, * FROM unnest($2::text[], $3::text[], $4::boolean[], $5::text[], $6::bytea[], $7::bytea[], $8::bytea[])
             ON CONFLICT (manifest_id, source_id, external_id) DO UPDATE SET (is_pending, error, acl_digest, text_digest, entries)
                 = (excluded.is_pending, excluded.error, excluded.acl_digest, excluded.text_digest, excluded.entries)",
            &[
                &manifest_id,
                &collect_column(&replaced, |document| &document.key.source_id),
                &collect_column(&replaced, |document| &document.key.external_id),
                &collect_column(&replaced, |document| document.is_pending),
                &collect_column(&replaced, |document| &document.error),
                &collect_column(&replaced, |document| document.acl_digest.as_slice()),
                &collect_column(&replaced, |document| document.text_digest.as_slice()),
                &collect_column(&replaced, |document| document.encode_entries()),
            ],
        )?;
    }
    Ok(())
}

impl DeliveryStore for PostgresStore {
    fn list_target_states(&mut self) -> Result<Vec<(String, String)>> {
        let rows = self
            .session
            .query_with_retry("SELECT name, state FROM truesync.target_states ORDER BY name", &[])?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
    }

    fn commit_delivery(&mut self, commit: &DeliveryCommit) -> Result<()> {
        self.session.run_idempotent_transaction(|connection| {
            for (name, state) in &commit.states {
                match state {
                    Some(state) => connection.execute(
                        "INSERT INTO truesync.target_states VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET state = $2",
                        &[name, state],
                    )?,
                    None => connection.execute("DELETE FROM truesync.target_states WHERE name = $1", &[name])?,
                };
            }
            write_documents(connection, commit.manifest_id, commit.documents)?;
            if let Some(manifest_id) = commit.dropped_manifest_id {
                connection.execute("DELETE FROM truesync.delivered_documents WHERE manifest_id = $1", &[&manifest_id])?;
            }
            Ok(())
        })
    }

    fn get_delivered(
        &mut self,
        manifest_id: i64,
        keys: &[DocumentKey],
    ) -> Result<Vec<Option<DeliveredDocument>>> {
        let sql = format!(
            "SELECT ordinal, {DELIVERED_COLUMNS} FROM {REQUESTED_KEYS}, LATERAL (
                 SELECT * FROM truesync.delivered_documents WHERE manifest_id = $1 AND source_id = source AND external_id = document LIMIT 1) d"
        );
        let (sources, ids) =
            (collect_column(keys, |key| &key.source_id), collect_column(keys, |key| &key.external_id));
        let rows = self.session.query_with_retry(&sql, &[&manifest_id, &sources, &ids])?;
        decode_by_ordinal(&rows, keys.len(), decode_delivered)
    }

    fn list_delivered(
        &mut self,
        manifest_id: i64,
        after: &DocumentKey,
        only_pending: bool,
        limit: usize,
    ) -> Result<Vec<DeliveredDocument>> {
        let sql = format!(
            "SELECT manifest_id, {DELIVERED_COLUMNS} FROM truesync.delivered_documents
             WHERE manifest_id = $1 AND (source_id, external_id) > ($2, $3) {} ORDER BY source_id, external_id LIMIT $4",
            if only_pending { "AND is_pending" } else { "" }
        );
        let rows = self.session.query_with_retry(
            &sql,
            &[&manifest_id, &after.source_id, &after.external_id, &to_sql_integer(limit)],
        )?;
        rows.iter().map(decode_delivered).collect()
    }

    fn count_pending_deliveries(&mut self, manifest_id: i64) -> Result<(u64, u64)> {
        let sql = "SELECT count(*), count(error) FROM truesync.delivered_documents WHERE is_pending AND manifest_id = $1";
        let rows = self.session.query_with_retry(sql, &[&manifest_id])?;
        rows.first().map_or(Ok((0, 0)), |row| Ok((get_u64(row, 0)?, get_u64(row, 1)?)))
    }

    fn list_source_progress(&mut self) -> Result<Vec<SourceProgress>> {
        let sql = "SELECT s.source_id, state IS NULL, s.generation, purged_generation, c.generation, c.row_id, e.generation, e.row_id
                   FROM truesync.sources s LEFT JOIN truesync.step_cursors c ON c.source_id = s.source_id AND c.step = $1
                   LEFT JOIN truesync.step_cursors e ON e.source_id = s.source_id AND e.step = $2 ORDER BY s.source_id";
        let decode_progress = |row: &Row| {
            Ok(SourceProgress {
                name: row.try_get(0)?,
                is_removed: row.try_get(1)?,
                generation: get_u64(row, 2)?,
                purged_generation: get_u64(row, 3)?,
                chunks_position: decode_step_position(row, 4)?,
                embeddings_position: decode_step_position(row, 6)?,
            })
        };
        self.session
            .query_with_retry(sql, &[&CHUNKS_STEP, &EMBEDDINGS_STEP])?
            .iter()
            .map(decode_progress)
            .collect()
    }

    fn list_changed_ids(
        &mut self,
        source: &str,
        after: FeedOffset,
        limit: usize,
    ) -> Result<Vec<(FeedOffset, String)>> {
        let sql = "SELECT generation, row_id, external_id FROM truesync.documents
                   WHERE source_id = $1 AND generation > 0 AND generation >= $2 AND (generation, row_id) > ($2, $3)
                   ORDER BY generation, row_id LIMIT $4";
        let rows = self.session.query_with_retry(
            sql,
            &[&source, &to_sql_integer(after.0), &to_sql_integer(after.1), &to_sql_integer(limit)],
        )?;
        rows.iter().map(|row| Ok(((get_u64(row, 0)?, get_u64(row, 1)?), row.try_get(2)?))).collect()
    }

    fn count_deletions(&mut self, source: &str, after: (u64, &str)) -> Result<u64> {
        let sql = "SELECT count(*) FROM truesync.deletions
                   WHERE source_id = $1 AND generation > 0 AND generation >= $2 AND (generation, external_id) > ($2, $3)";
        let rows = self.session.query_with_retry(sql, &[&source, &to_sql_integer(after.0), &after.1])?;
        rows.first().map_or(Ok(0), |row| get_u64(row, 0))
    }

    fn get_chunked_documents(
        &mut self,
        keys: &[DocumentKey],
        model: Option<&Model>,
        includes_chunks: bool,
    ) -> Result<Vec<Option<ChunkedDocument>>> {
        let sql = format!(
            "SELECT ordinal, generation, row_id, title, content_digest, updated_at, source_url, acl::text,
                 (SELECT true FROM truesync.step_results WHERE source_id = source AND external_id = document AND step = '{CHUNKS_STEP}') IS NOT NULL,
                 chunks.*
             FROM {REQUESTED_KEYS},
             LATERAL (SELECT * FROM truesync.documents WHERE source_id = source AND external_id = document LIMIT 1) d,
             LATERAL (
                 SELECT array_agg((SELECT {IS_MODEL_ACTIVE} FROM truesync.vectors WHERE digest = c.digest) IS TRUE),
                     array_agg(digest) FILTER (WHERE $4), array_agg(text) FILTER (WHERE $4),
                     array_agg(headings::text) FILTER (WHERE $4), array_agg(page) FILTER (WHERE $4)
                 FROM (SELECT * FROM truesync.chunk_texts WHERE source_id = source AND external_id = document AND position + 1 > 0
                       ORDER BY position OFFSET 0) c
             ) chunks"
        );
        let (sources, ids) =
            (collect_column(keys, |key| &key.source_id), collect_column(keys, |key| &key.external_id));
        let model_id = model.map(|model| model.id);
        let rows = self.session.query_with_retry(&sql, &[&model_id, &sources, &ids, &includes_chunks])?;
        decode_by_ordinal(&rows, keys.len(), decode_document)
    }

    fn get_vectors(&mut self, model: &Model, digests: &[Token]) -> Result<Vec<Option<Vec<f32>>>> {
        let sql = format!(
            "SELECT ordinal, embedding::real[] FROM unnest($2::bytea[]) WITH ORDINALITY batch (requested, ordinal),
             LATERAL (SELECT embedding FROM truesync.vectors WHERE digest = requested LIMIT 1) v WHERE {IS_MODEL_ACTIVE}"
        );
        let rows =
            self.session.query_with_retry(&sql, &[&model.id, &collect_column(digests, Token::as_slice)])?;
        decode_by_ordinal(&rows, digests.len(), |row| Ok(row.try_get(1)?))
    }
}
