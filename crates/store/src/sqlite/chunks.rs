//! Writes chunks, together with their entries in the keyword index.

use std::ops::RangeInclusive;

use rusqlite::{Connection, params};

use super::{keyword_index::IndexWriter, to_sql_integer};
use crate::{
    Result,
    derived::{Chunk, StepOutput},
    search::{ChunkTerms, flip_position},
};

pub(super) const ALL_POSITIONS: RangeInclusive<i64> = i64::MIN..=i64::MAX;
const STAGED_POSITIONS: RangeInclusive<i64> = i64::MIN..=-1;
const CURRENT_POSITIONS: RangeInclusive<i64> = 0..=i64::MAX;
/// Whether the chunk `c` is staged, or its document has no staged chunks.
pub(super) const IS_NEWEST: &str =
    "(c.position < 0 OR NOT EXISTS (SELECT 1 FROM chunk_texts WHERE key = c.key AND position = -1))";

/// The entry in `vector_gc_queue` that a dropped chunk gets.
#[derive(Clone, Copy)]
pub(super) struct GcPosition<'a> {
    pub source: &'a str,
    pub generation: u64,
}

/// The chunk writes of one transaction. [`finish`](Self::finish) must follow them.
pub(super) struct ChunkWriter<'a> {
    connection: &'a Connection,
    index: IndexWriter<'a>,
}

impl<'a> ChunkWriter<'a> {
    pub fn new(connection: &'a Connection) -> Self {
        Self { connection, index: IndexWriter::new(connection) }
    }

    pub fn drop_chunks(
        &mut self,
        keys: RangeInclusive<i64>,
        positions: RangeInclusive<i64>,
        gc_position: GcPosition,
    ) -> Result<()> {
        let bounds = [*keys.start(), *keys.end(), *positions.start(), *positions.end()];
        let mut select = self.connection.prepare_cached(
            "SELECT digest, id, length, terms FROM chunk_texts WHERE key BETWEEN ? AND ? AND position BETWEEN ? AND ?",
        )?;
        let (mut rows, mut has_rows) = (select.query(bounds)?, false);
        while let Some(row) = rows.next()? {
            has_rows = true;
            self.connection.prepare_cached("INSERT INTO vector_gc_queue VALUES (?, ?, ?)")?.execute(
                params![
                    gc_position.source,
                    to_sql_integer(gc_position.generation),
                    row.get::<_, Vec<u8>>(0)?
                ],
            )?;
            if let Some(chunk_id) = row.get(1)? {
                self.index.remove_chunk(chunk_id, ChunkTerms { length: row.get(2)?, text: row.get(3)? })?;
            }
        }
        if has_rows {
            let sql = "DELETE FROM chunk_texts WHERE key BETWEEN ? AND ? AND position BETWEEN ? AND ?";
            self.connection.prepare_cached(sql)?.execute(bounds)?;
        }
        Ok(())
    }

    /// Stores the chunks of `output`, if it has any, for the document `key`.
    pub fn replace_chunks(&mut self, source: &str, key: i64, output: &'a StepOutput) -> Result<()> {
        let Some(chunks) = output.as_chunks() else { return Ok(()) };
        let positions = if output.is_staged() { STAGED_POSITIONS } else { ALL_POSITIONS };
        self.drop_chunks(key..=key, positions, GcPosition { source, generation: 0 })?;
        let mut insert = self
            .connection
            .prepare_cached("INSERT OR FAIL INTO chunk_texts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        for (position, Chunk { start, end, digest, text, headings, page, terms }) in (0_i64..).zip(chunks) {
            insert.execute(params![
                key,
                if output.is_staged() { flip_position(position) } else { position },
                to_sql_integer(*start),
                to_sql_integer(*end),
                digest,
                text,
                serde_json::json!(headings).to_string(),
                page,
                self.index.add_chunk(terms)?,
                terms.length,
                terms.text
            ])?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.index.finish()
    }
}

/// Returns whether the chunks of any document were replaced.
pub(super) fn activate_chunks(connection: &Connection, requires_vectors: bool) -> Result<bool> {
    let mut select_ready = connection.prepare_cached(
        "SELECT key, (SELECT source_id FROM documents WHERE key = c.key)
         FROM chunk_texts c INDEXED BY staged_chunk_texts WHERE position < 0 GROUP BY key
         HAVING min(NOT ? OR EXISTS (
             SELECT 1 FROM vectors WHERE digest = c.digest AND model_id = (SELECT id FROM embedding_models WHERE active = 1)))",
    )?;
    let ready_documents: Vec<(i64, Option<String>)> = select_ready
        .query_map([requires_vectors], |row| Ok((row.get(0)?, row.get(1)?)))?
        .collect::<rusqlite::Result<_>>()?;
    let mut update_positions =
        connection.prepare_cached("UPDATE chunk_texts SET position = ~position WHERE key = ?")?;
    let mut writer = ChunkWriter::new(connection);
    let has_ready_documents = !ready_documents.is_empty();
    for (key, source) in ready_documents {
        let gc_position = GcPosition { source: &source.unwrap_or_default(), generation: 0 };
        writer.drop_chunks(key..=key, CURRENT_POSITIONS, gc_position)?;
        update_positions.execute([key])?;
    }
    connection.execute("UPDATE keyword_statistics SET revision = random()", [])?;
    writer.finish()?;
    Ok(has_ready_documents)
}
