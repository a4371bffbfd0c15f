//! The reads of a search, in one repeatable-read transaction.

use std::collections::HashMap;

use postgres::{Row, fallible_iterator::FallibleIterator};

use super::{
    connection::{Connection, Parameters},
    convert::{collect_column, decode_token, get_by_ordinal},
    get_u64, vectors,
};
use crate::{
    Result, Token,
    derived::VECTOR_REVISION_SETTING,
    rows::to_sql_integer,
    search::{
        Candidate, ChunkAttributes, ChunkKey, IndexState, Passage, Posting, ScannedChunk, SearchSnapshot,
    },
};

/// The lock precedes the snapshot, so that a new model cannot replace the table after that was taken.
/// A GIN index needs a bitmap scan.
const BEGIN_SNAPSHOT: &str = "
    BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL enable_bitmapscan = on;
    LOCK TABLE truesync.vectors IN ACCESS SHARE MODE";
/// The maximum of `hnsw.ef_search`.
const MAX_INDEX_CANDIDATES: usize = 1000;

struct PostgresSnapshot<'a>(&'a mut Connection);

pub(super) fn read_snapshot(
    connection: &mut Connection,
    operation: &mut dyn FnMut(&mut dyn SearchSnapshot) -> Result<()>,
) -> Result<()> {
    let result = match connection.client.batch_execute(BEGIN_SNAPSHOT) {
        Ok(()) => operation(&mut PostgresSnapshot(connection)),
        Err(error) => Err(error.into()),
    };
    connection.client.batch_execute("ROLLBACK")?;
    result
}

impl PostgresSnapshot<'_> {
    /// Calls `visit` with each row as it arrives.
    fn stream_rows(
        &mut self,
        sql: &str,
        parameters: Parameters,
        mut visit: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let statement = self.0.prepare_cached(sql)?;
        let mut rows = self.0.client.query_raw(&statement, parameters.iter().copied())?;
        while let Some(row) = rows.next()? {
            visit(&row)?;
        }
        Ok(())
    }
}

impl SearchSnapshot for PostgresSnapshot<'_> {
    fn get_index_state(&mut self) -> Result<IndexState> {
        let sql = "SELECT coalesce(sum(chunk_count), 0)::bigint, coalesce(sum(total_length), 0)::bigint,
                       concat((SELECT value FROM truesync.derived_settings WHERE key = $1), string_agg(concat(revision, ' ', (
                           SELECT id FROM truesync.feed_commits WHERE source_id = s.source_id ORDER BY sequence DESC LIMIT 1
                       )), ',' ORDER BY source_id)),
                       (SELECT id FROM truesync.embedding_models WHERE active)
                   FROM truesync.keyword_statistics s";
        let Some(row) = self.0.query(sql, &[&VECTOR_REVISION_SETTING])?.pop() else {
            return Ok(IndexState::default());
        };
        Ok(IndexState {
            chunk_count: get_u64(&row, 0)?,
            total_length: get_u64(&row, 1)?,
            revision: row.try_get(2)?,
            model_id: row.try_get(3)?,
        })
    }

    fn list_postings(&mut self, terms: &[String]) -> Result<Vec<Vec<Posting>>> {
        let mut postings = vec![Vec::new(); terms.len()];
        if terms.is_empty() {
            return Ok(postings);
        }
        let term_indexes: HashMap<_, _> = terms.iter().map(String::as_str).zip(0_usize..).collect();
        let quoted_terms = collect_column(terms, |term| format!("'{}'", term.replace(['\'', '\\'], "")));
        // The third column has only the requested terms, as in `'refund':2A 'window':1A`.
        let sql = "SELECT id, length, ts_filter(setweight(terms, 'A', $1), '{a}')::text
                   FROM truesync.chunk_texts WHERE id IS NOT NULL AND terms @@ $2::text::tsquery";
        self.stream_rows(sql, &[&terms, &quoted_terms.join("|")], |row| {
            let (chunk_id, chunk_length) = (get_u64(row, 0)?, row.try_get::<_, i32>(1)?.cast_unsigned());
            for entry in row.try_get::<_, &str>(2)?.split(' ') {
                if let Some((term, frequency)) = entry.trim_prefix('\'').trim_suffix('A').split_once("':")
                    && let (Some(index), Ok(frequency)) = (term_indexes.get(term), frequency.parse())
                {
                    postings[*index].push(Posting { chunk_id, frequency, chunk_length });
                }
            }
            Ok(())
        })?;
        Ok(postings)
    }

    fn scan_vectors(&mut self, visit: &mut dyn FnMut(Token, &[f32])) -> Result<()> {
        self.stream_rows("SELECT digest, embedding::real[] FROM truesync.vectors", &[], |row| {
            visit(decode_token(row, 0)?, &row.try_get::<_, Vec<f32>>(1)?);
            Ok(())
        })
    }

    fn scan_chunks(&mut self, visit: &mut dyn FnMut(ScannedChunk)) -> Result<()> {
        let sql = "SELECT digest, id, source_id, acl::text FROM truesync.documents JOIN truesync.chunk_texts USING (source_id, external_id)
                   WHERE position >= 0 ORDER BY source_id, external_id, position";
        self.stream_rows(sql, &[], |row| {
            visit(ScannedChunk {
                chunk_id: row.try_get::<_, Option<i64>>(1)?.map(i64::cast_unsigned),
                digest: decode_token(row, 0)?,
                source_id: row.try_get(2)?,
                acl: row.try_get(3)?,
            });
            Ok(())
        })
    }

    fn score_vectors(&mut self, query: &[f32], may_use_index: bool) -> Result<Option<Vec<(Token, f32)>>> {
        let Some(schema) = vectors::find_column_schema(self.0)? else { return Ok(None) };
        let distance = format!("embedding OPERATOR({schema}.<=>) (SELECT $1::real[]::{schema}.vector)");
        let mut sql = format!("SELECT digest, (1 - ({distance}))::real FROM truesync.vectors");
        if may_use_index {
            self.0.client.batch_execute(&format!("SET LOCAL hnsw.ef_search = {MAX_INDEX_CANDIDATES}"))?;
            sql += &format!(" ORDER BY {distance} LIMIT {MAX_INDEX_CANDIDATES}");
        }
        let mut scores = Vec::new();
        self.stream_rows(&sql, &[&query], |row| {
            // The distance to a vector of length zero is NaN.
            let score: f32 = row.try_get(1)?;
            scores.push((decode_token(row, 0)?, if score.is_nan() { 0.0 } else { score }));
            Ok(())
        })?;
        Ok(Some(scores))
    }

    fn list_chunk_attributes(
        &mut self,
        candidates: &[Candidate],
        includes_metadata: bool,
    ) -> Result<Vec<ChunkAttributes>> {
        let (mut ids, mut digests) = (vec![None; candidates.len()], vec![None; candidates.len()]);
        for (index, candidate) in candidates.iter().enumerate() {
            match candidate {
                Candidate::Chunk(id) => ids[index] = Some(to_sql_integer(*id)),
                Candidate::Vector(digest) => digests[index] = Some(digest.as_slice()),
            }
        }
        // The index on `digest` exists only if there are vectors, hence the test for null. `position + 1 > 0` excludes
        // staged chunks in a form that no other index can serve.
        let sql = "SELECT ordinal, c.source_id, c.external_id, position, acl::text, updated_at, CASE WHEN $3 THEN metadata::text END
                   FROM unnest($1::bigint[], $2::bytea[]) WITH ORDINALITY requested (chunk_id, vector_digest, ordinal),
                   LATERAL (
                       SELECT source_id, external_id, position FROM truesync.chunk_texts t WHERE id = chunk_id AND (position >= 0 OR
                           (SELECT id FROM truesync.chunk_texts WHERE source_id = t.source_id AND external_id = t.external_id AND position = 0) IS NULL)
                       UNION ALL
                       SELECT source_id, external_id, position FROM truesync.chunk_texts
                       WHERE vector_digest IS NOT NULL AND digest = vector_digest AND position + 1 > 0 OFFSET 0
                   ) c,
                   LATERAL (SELECT acl, updated_at, metadata FROM truesync.documents
                            WHERE source_id = c.source_id AND external_id = c.external_id LIMIT 1) d";
        let decode_attributes = |row: &Row| {
            Ok(ChunkAttributes {
                candidate_index: get_u64(row, 0)? as usize - 1,
                key: ChunkKey {
                    source_id: row.try_get(1)?,
                    external_id: row.try_get(2)?,
                    position: row.try_get::<_, i32>(3)?.into(),
                },
                acl: row.try_get(4)?,
                updated_at: row.try_get::<_, Option<jiff::Timestamp>>(5)?.map(|instant| instant.to_string()),
                metadata: row.try_get(6)?,
            })
        };
        self.0.query(sql, &[&ids, &digests, &includes_metadata])?.iter().map(decode_attributes).collect()
    }

    fn get_passages(&mut self, keys: &[&ChunkKey]) -> Result<Vec<Option<Passage>>> {
        let sql = "SELECT ordinal, title, source_url, headings::text, page, text
                   FROM unnest($1::text[], $2::text[], $3::bigint[]) WITH ORDINALITY requested (source, document, chunk, ordinal),
                   LATERAL (SELECT * FROM truesync.chunk_texts WHERE source_id = source AND external_id = document AND position = chunk LIMIT 1) c,
                   LATERAL (SELECT * FROM truesync.documents WHERE source_id = source AND external_id = document LIMIT 1) d";
        let (sources, ids, positions) = (
            collect_column(keys, |key| &key.source_id),
            collect_column(keys, |key| &key.external_id),
            collect_column(keys, |key| key.position),
        );
        let mut passages = vec![None; keys.len()];
        for row in self.0.query(sql, &[&sources, &ids, &positions])? {
            let Some(passage) = get_by_ordinal(&mut passages, &row)? else { continue };
            *passage = Some(Passage {
                title: row.try_get(1)?,
                source_url: row.try_get(2)?,
                headings: serde_json::from_str(row.try_get(3)?).unwrap_or_default(),
                page: row.try_get::<_, Option<i32>>(4)?.map(i32::cast_unsigned),
                text: row.try_get(5)?,
            });
        }
        Ok(passages)
    }
}
