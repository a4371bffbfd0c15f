//! The state and the manifests of targets, and the reads of a delivery.

use rusqlite::{OptionalExtension, params};

use super::{KeyRange, SqliteStore, get_u64, key_to_row, to_sql_integer};
use crate::{
    PageSize, Result, Token,
    delivery::{
        ChunkedDocument, CurrentChunk, DeliveredDocument, DeliveryCommit, DeliveryStore, DocumentKey,
        FeedOffset, SourceProgress,
    },
    derived::{CHUNKS_STEP, EMBEDDINGS_STEP, Model},
    rows::decode_acl,
};

const DELIVERED_COLUMNS: &str = "source_id, external_id, is_pending, error, acl_digest, text_digest, entries";
/// Whether the chunk `c` has a vector of the model `?1`, and that model is active.
const HAS_VECTOR: &str = "EXISTS (SELECT 1 FROM vectors
    WHERE digest = c.digest AND model_id = (SELECT id FROM embedding_models WHERE id = ?1 AND active = 1))";

fn decode_delivered(row: &rusqlite::Row) -> rusqlite::Result<DeliveredDocument> {
    Ok(DeliveredDocument {
        key: DocumentKey { source_id: row.get(0)?, external_id: row.get(1)? },
        is_pending: row.get(2)?,
        error: row.get(3)?,
        acl_digest: row.get(4)?,
        text_digest: row.get(5)?,
        entries: DeliveredDocument::decode_entries(row.get_ref(6)?.as_blob()?),
    })
}

/// Returns the document's key, and the document without its chunks.
fn decode_document(row: &rusqlite::Row) -> rusqlite::Result<(i64, ChunkedDocument)> {
    let key = row.get(0)?;
    let document = ChunkedDocument {
        position: (get_u64(row, 1)?, key_to_row(key)),
        title: row.get(2)?,
        content_digest: row.get(3)?,
        updated_at: row.get(4)?,
        source_url: row.get(5)?,
        acl: decode_acl(row.get_ref(6)?.as_str()?),
        is_chunked: row.get(7)?,
        chunk_count: get_u64(row, 8)?,
        vector_count: get_u64(row, 9)?,
        chunks: Vec::new(),
    };
    Ok((key, document))
}

fn decode_chunk(row: &rusqlite::Row) -> rusqlite::Result<CurrentChunk> {
    Ok(CurrentChunk {
        digest: row.get(0)?,
        text: row.get(1)?,
        headings: serde_json::from_str(row.get_ref(2)?.as_str()?).unwrap_or_default(),
        page: row.get(3)?,
        has_vector: row.get(4)?,
    })
}

/// Decodes a generation in `column` and a row after it, which are both null if the step has no cursor.
fn decode_step_position(row: &rusqlite::Row, column: usize) -> rusqlite::Result<Option<FeedOffset>> {
    match row.get::<_, Option<i64>>(column)? {
        Some(generation) => Ok(Some((generation.cast_unsigned(), get_u64(row, column + 1)?))),
        None => Ok(None),
    }
}

fn limit_rows(max_rows: usize) -> PageSize {
    PageSize { max_rows, max_bytes: usize::MAX }
}

impl DeliveryStore for SqliteStore {
    fn list_target_states(&mut self) -> Result<Vec<(String, String)>> {
        self.check_file()?;
        self.query_all("SELECT name, state FROM target_states ORDER BY name", [], |row| {
            Ok((row.get(0)?, row.get(1)?))
        })
    }

    fn commit_delivery(&mut self, commit: &DeliveryCommit) -> Result<()> {
        self.run_write_transaction(|connection| {
            for (name, state) in &commit.states {
                match state {
                    Some(state) => connection
                        .prepare_cached("INSERT OR REPLACE INTO target_states VALUES (?, ?)")?
                        .execute([name, state])?,
                    None => connection.execute("DELETE FROM target_states WHERE name = ?", [name])?,
                };
            }
            let mut upsert = connection.prepare_cached(
                "INSERT OR REPLACE INTO delivered_documents VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            )?;
            let mut delete = connection.prepare_cached(
                "DELETE FROM delivered_documents WHERE manifest_id = ? AND source_id = ? AND external_id = ?",
            )?;
            for document in commit.documents {
                let DocumentKey { source_id, external_id } = &document.key;
                if document.is_empty() {
                    delete.execute(params![commit.manifest_id, source_id, external_id])?;
                    continue;
                }
                upsert.execute(params![
                    commit.manifest_id,
                    source_id,
                    external_id,
                    document.is_pending,
                    document.error,
                    document.acl_digest,
                    document.text_digest,
                    document.encode_entries()
                ])?;
            }
            if let Some(manifest_id) = commit.dropped_manifest_id {
                connection.execute("DELETE FROM delivered_documents WHERE manifest_id = ?", [manifest_id])?;
            }
            Ok(())
        })
    }

    fn get_delivered(
        &mut self,
        manifest_id: i64,
        keys: &[DocumentKey],
    ) -> Result<Vec<Option<DeliveredDocument>>> {
        let snapshot = self.get_reader()?.unchecked_transaction()?;
        let mut select = snapshot.prepare_cached(&format!(
            "SELECT {DELIVERED_COLUMNS} FROM delivered_documents WHERE manifest_id = ? AND source_id = ? AND external_id = ?"
        ))?;
        keys.iter()
            .map(|key| {
                let parameters = params![manifest_id, key.source_id, key.external_id];
                Ok(select.query_row(parameters, decode_delivered).optional()?)
            })
            .collect()
    }

    fn list_delivered(
        &mut self,
        manifest_id: i64,
        after: &DocumentKey,
        only_pending: bool,
        limit: usize,
    ) -> Result<Vec<DeliveredDocument>> {
        let filter =
            if only_pending { "INDEXED BY pending_deliveries WHERE is_pending AND" } else { "WHERE" };
        let sql = format!(
            "SELECT {DELIVERED_COLUMNS} FROM delivered_documents
             {filter} manifest_id = ? AND (source_id, external_id) > (?, ?) ORDER BY source_id, external_id"
        );
        let parameters = params![manifest_id, after.source_id, after.external_id];
        self.query_page(&sql, parameters, limit_rows(limit), decode_delivered)
    }

    fn count_pending_deliveries(&mut self, manifest_id: i64) -> Result<(u64, u64)> {
        let mut select = self.get_reader()?.prepare_cached(
            "SELECT count(*), count(error) FROM delivered_documents INDEXED BY pending_deliveries
             WHERE is_pending AND manifest_id = ?",
        )?;
        Ok(select.query_row([manifest_id], |row| Ok((get_u64(row, 0)?, get_u64(row, 1)?)))?)
    }

    fn list_source_progress(&mut self) -> Result<Vec<SourceProgress>> {
        self.check_file()?;
        let sql = "SELECT s.source_id, state IS NULL, s.generation, purged_generation, c.generation, c.row_id, e.generation, e.row_id
                   FROM sources s LEFT JOIN step_cursors c ON c.source_id = s.source_id AND c.step = ?
                   LEFT JOIN step_cursors e ON e.source_id = s.source_id AND e.step = ? ORDER BY s.source_id";
        self.query_all(sql, [CHUNKS_STEP, EMBEDDINGS_STEP], |row| {
            Ok(SourceProgress {
                name: row.get(0)?,
                is_removed: row.get(1)?,
                generation: get_u64(row, 2)?,
                purged_generation: get_u64(row, 3)?,
                chunks_position: decode_step_position(row, 4)?,
                embeddings_position: decode_step_position(row, 6)?,
            })
        })
    }

    fn list_changed_ids(
        &mut self,
        source: &str,
        after: FeedOffset,
        limit: usize,
    ) -> Result<Vec<(FeedOffset, String)>> {
        let key = KeyRange::for_source(self.get_reader()?, source)?.key(after.1);
        // Two ranges, as SQLite does not seek on a row value that ends in the rowid.
        let sql = "SELECT generation, key, external_id FROM documents WHERE source_id = ?1 AND generation = ?2 AND key > ?3
                   UNION ALL SELECT generation, key, external_id FROM documents WHERE source_id = ?1 AND generation > ?2
                   ORDER BY 1, 2";
        self.query_page(sql, params![source, to_sql_integer(after.0), key], limit_rows(limit), |row| {
            Ok(((get_u64(row, 0)?, key_to_row(row.get(1)?)), row.get(2)?))
        })
    }

    fn count_deletions(&mut self, source: &str, after: (u64, &str)) -> Result<u64> {
        let mut select = self.get_reader()?.prepare_cached(
            "SELECT count(*) FROM deletions INDEXED BY deletions_by_generation
             WHERE source_id = ? AND (generation, external_id) > (?, ?)",
        )?;
        Ok(select.query_row(params![source, to_sql_integer(after.0), after.1], |row| get_u64(row, 0))?)
    }

    fn get_chunked_documents(
        &mut self,
        keys: &[DocumentKey],
        model: Option<&Model>,
        includes_chunks: bool,
    ) -> Result<Vec<Option<ChunkedDocument>>> {
        let snapshot = self.get_reader()?.unchecked_transaction()?;
        let mut select_document = snapshot.prepare_cached(&format!(
            "SELECT key, generation, title, content_digest, updated_at, source_url, acl,
                 EXISTS (SELECT 1 FROM step_results WHERE key = d.key AND step = '{CHUNKS_STEP}'),
                 (SELECT count(*) FROM chunk_texts WHERE key = d.key AND position >= 0),
                 (SELECT count(*) FROM chunk_texts c WHERE key = d.key AND position >= 0 AND {HAS_VECTOR})
             FROM documents d WHERE source_id = ?2 AND external_id = ?3"
        ))?;
        let mut select_chunks = snapshot.prepare_cached(&format!(
            "SELECT digest, text, headings, page, {HAS_VECTOR} FROM chunk_texts c
             WHERE key = ?2 AND position >= 0 ORDER BY position"
        ))?;
        let model_id = model.map(|model| model.id);
        let mut read_document = |key: &DocumentKey| -> Result<_> {
            let parameters = params![model_id, key.source_id, key.external_id];
            let Some((key, mut document)) =
                select_document.query_row(parameters, decode_document).optional()?
            else {
                return Ok(None);
            };
            if includes_chunks {
                let chunks = select_chunks.query_map(params![model_id, key], decode_chunk)?;
                document.chunks = chunks.collect::<rusqlite::Result<_>>()?;
            }
            Ok(Some(document))
        };
        keys.iter().map(&mut read_document).collect()
    }

    fn get_vectors(&mut self, model: &Model, digests: &[Token]) -> Result<Vec<Option<Vec<f32>>>> {
        let snapshot = self.get_reader()?.unchecked_transaction()?;
        let mut select = snapshot.prepare_cached(
            "SELECT embedding FROM vectors
             WHERE digest = ? AND model_id = (SELECT id FROM embedding_models WHERE id = ? AND active = 1)",
        )?;
        let decode_vector = |row: &rusqlite::Row| {
            let (components, _) = row.get_ref(0)?.as_blob()?.as_chunks();
            Ok(components.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect())
        };
        digests
            .iter()
            .map(|digest| Ok(select.query_row(params![digest, model.id], decode_vector).optional()?))
            .collect()
    }
}
