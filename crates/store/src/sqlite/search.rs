//! The reads of a search, in one read transaction.

use rusqlite::{Connection, OptionalExtension, params};

use super::{get_u64, keyword_index, to_sql_integer};
use crate::{
    Result, Token,
    derived::VECTOR_REVISION_SETTING,
    search::{
        Candidate, ChunkAttributes, ChunkKey, IndexState, Passage, Posting, ScannedChunk, SearchSnapshot,
    },
};

pub(super) struct SqliteSnapshot<'a>(pub &'a Connection);

impl SearchSnapshot for SqliteSnapshot<'_> {
    fn get_index_state(&mut self) -> Result<IndexState> {
        let mut select = self.0.prepare_cached(
            "SELECT chunk_count, total_length,
                 concat(revision, (SELECT value FROM derived_settings WHERE key = ?), (SELECT group_concat((
                     SELECT id FROM feed_commits WHERE source_id = s.source_id ORDER BY sequence DESC LIMIT 1
                 )) FROM sources s)),
                 (SELECT id FROM embedding_models WHERE active = 1)
             FROM keyword_statistics",
        )?;
        Ok(select.query_row([VECTOR_REVISION_SETTING], |row| {
            Ok(IndexState {
                chunk_count: get_u64(row, 0)?,
                total_length: get_u64(row, 1)?,
                revision: row.get(2)?,
                model_id: row.get(3)?,
            })
        })?)
    }

    fn list_postings(&mut self, terms: &[String]) -> Result<Vec<Vec<Posting>>> {
        terms.iter().map(|term| keyword_index::list_postings(self.0, term)).collect()
    }

    fn scan_vectors(&mut self, visit: &mut dyn FnMut(Token, &[f32])) -> Result<()> {
        let mut select = self.0.prepare_cached(
            "SELECT digest, embedding FROM vectors WHERE model_id = (SELECT id FROM embedding_models WHERE active = 1)",
        )?;
        let (mut rows, mut components) = (select.query([])?, Vec::new());
        while let Some(row) = rows.next()? {
            let bytes = row.get_ref(1)?.as_blob().unwrap_or_default();
            components.clear();
            components.extend(bytes.as_chunks().0.iter().map(|component| f32::from_le_bytes(*component)));
            visit(row.get(0)?, &components);
        }
        Ok(())
    }

    fn scan_chunks(&mut self, visit: &mut dyn FnMut(ScannedChunk)) -> Result<()> {
        let mut select = self.0.prepare_cached(
            "SELECT id, digest, source_id, acl FROM documents CROSS JOIN chunk_texts USING (key)
             WHERE position >= 0 ORDER BY source_id, external_id, position",
        )?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            visit(ScannedChunk {
                chunk_id: row.get::<_, Option<i64>>(0)?.map(i64::cast_unsigned),
                digest: row.get(1)?,
                source_id: row.get_ref(2)?.as_str().unwrap_or_default(),
                acl: row.get_ref(3)?.as_str().unwrap_or_default(),
            });
        }
        Ok(())
    }

    fn list_chunk_attributes(
        &mut self,
        candidates: &[Candidate],
        includes_metadata: bool,
    ) -> Result<Vec<ChunkAttributes>> {
        let select_clause =
            "SELECT source_id, external_id, position, acl, updated_at, iif(?2, metadata, NULL)
                             FROM chunk_texts c CROSS JOIN documents USING (key)";
        let mut select_by_id = self.0.prepare_cached(&format!(
            "{select_clause} WHERE id = ?1 AND (position >= 0
                 OR NOT EXISTS (SELECT 1 FROM chunk_texts WHERE key = c.key AND position = 0 AND id IS NOT NULL))"
        ))?;
        let mut select_by_digest =
            self.0.prepare_cached(&format!("{select_clause} WHERE digest = ?1 AND position >= 0"))?;
        let mut chunks = Vec::new();
        for (candidate_index, candidate) in candidates.iter().enumerate() {
            let mut rows = match candidate {
                Candidate::Chunk(id) => {
                    select_by_id.query(params![to_sql_integer(*id), includes_metadata])?
                }
                Candidate::Vector(digest) => select_by_digest.query(params![digest, includes_metadata])?,
            };
            while let Some(row) = rows.next()? {
                chunks.push(ChunkAttributes {
                    candidate_index,
                    key: ChunkKey { source_id: row.get(0)?, external_id: row.get(1)?, position: row.get(2)? },
                    acl: row.get(3)?,
                    updated_at: row.get(4)?,
                    metadata: row.get(5)?,
                });
            }
        }
        Ok(chunks)
    }

    fn get_passages(&mut self, keys: &[&ChunkKey]) -> Result<Vec<Option<Passage>>> {
        let mut select = self.0.prepare_cached(
            "SELECT title, source_url, headings, page, text FROM documents CROSS JOIN chunk_texts USING (key)
             WHERE source_id = ? AND external_id = ? AND position = ?",
        )?;
        let decode_passage = |row: &rusqlite::Row| {
            Ok(Passage {
                title: row.get(0)?,
                source_url: row.get(1)?,
                headings: serde_json::from_str(&row.get::<_, String>(2)?).unwrap_or_default(),
                page: row.get(3)?,
                text: row.get(4)?,
            })
        };
        let mut passages = Vec::new();
        for ChunkKey { source_id, external_id, position } in keys {
            passages.push(
                select.query_row(params![source_id, external_id, position], decode_passage).optional()?,
            );
        }
        Ok(passages)
    }
}
