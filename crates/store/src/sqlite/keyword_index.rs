//! The keyword index, an FTS5 table without content or positions.
//!
//! A chunk has one row for each term frequency that occurs in it. The rowid packs the chunk's id, its length and that
//! frequency, so BM25 needs only a term's list of rowids. FTS5's own `bm25` costs a lookup for each match.

use rusqlite::{Connection, params};

use crate::{
    Result,
    search::{ChunkTerms, MAX_CHUNK_LENGTH, MAX_TERM_FREQUENCY, Posting},
};

const FREQUENCY_BITS: u32 = MAX_TERM_FREQUENCY.count_ones();
const LENGTH_BITS: u32 = MAX_CHUNK_LENGTH.count_ones();
/// Erasing the terms of one chunk in place takes as long as rewriting the index of this many chunks.
const ERASE_COST_IN_CHUNKS: i64 = 1300;
/// Bounds the memory of a large delete.
const MAX_BUFFERED_CHUNKS: usize = 8192;

fn encode_rowid(chunk_id: i64, length: u32, frequency: u32) -> i64 {
    (chunk_id << LENGTH_BITS | i64::from(length)) << FREQUENCY_BITS | i64::from(frequency)
}

fn decode_rowid(rowid: u64) -> Posting {
    Posting {
        chunk_id: rowid >> (LENGTH_BITS + FREQUENCY_BITS),
        chunk_length: (rowid >> FREQUENCY_BITS) as u32 & MAX_CHUNK_LENGTH,
        frequency: rowid as u32 & MAX_TERM_FREQUENCY,
    }
}

pub(super) fn list_postings(connection: &Connection, term: &str) -> Result<Vec<Posting>> {
    let mut select =
        connection.prepare_cached("SELECT rowid FROM keyword_index WHERE keyword_index MATCH ?")?;
    let phrase = format!("\"{}\"", term.replace('"', "\"\""));
    let postings =
        select.query_map([phrase], |row| Ok(decode_rowid(row.get::<_, i64>(0)?.cast_unsigned())))?;
    Ok(postings.collect::<rusqlite::Result<_>>()?)
}

/// Buffers the changes of one transaction. FTS5 starts a segment whenever rowids descend or another statement opens a
/// savepoint, so they are written together and in order.
pub(super) struct IndexWriter<'a> {
    connection: &'a Connection,
    removed: Vec<(i64, ChunkTerms)>,
    added: Vec<(i64, &'a ChunkTerms)>,
    last_chunk_id: Option<i64>,
}

impl<'a> IndexWriter<'a> {
    pub fn new(connection: &'a Connection) -> Self {
        Self { connection, removed: Vec::new(), added: Vec::new(), last_chunk_id: None }
    }

    /// Returns the id of the new chunk.
    pub fn add_chunk(&mut self, terms: &'a ChunkTerms) -> Result<i64> {
        let sql = "SELECT coalesce(max(id), 0) FROM chunk_texts WHERE id IS NOT NULL";
        let chunk_id = 1 + match self.last_chunk_id {
            Some(chunk_id) => chunk_id,
            None => self.connection.prepare_cached(sql)?.query_row([], |row| row.get::<_, i64>(0))?,
        };
        self.last_chunk_id = Some(chunk_id);
        self.added.push((chunk_id, terms));
        Ok(chunk_id)
    }

    pub fn remove_chunk(&mut self, chunk_id: i64, terms: ChunkTerms) -> Result<()> {
        self.removed.push((chunk_id, terms));
        if self.removed.len() >= MAX_BUFFERED_CHUNKS { self.write_removals() } else { Ok(()) }
    }

    /// Removals come first, because a new chunk may have the id of a removed one.
    pub fn finish(mut self) -> Result<()> {
        self.write_removals()?;
        if self.added.is_empty() {
            return Ok(());
        }
        self.write_rows("INSERT INTO keyword_index (rowid, terms) VALUES (?, ?)", &self.added, 1)
    }

    fn write_removals(&mut self) -> Result<()> {
        if self.removed.is_empty() {
            return Ok(());
        }
        let removed = std::mem::take(&mut self.removed);
        let mut removed: Vec<_> = removed.iter().map(|(chunk_id, terms)| (*chunk_id, terms)).collect();
        removed.sort_unstable_by_key(|(chunk_id, _)| *chunk_id);
        let sql = "UPDATE keyword_statistics SET has_deleted_terms = has_deleted_terms OR chunk_count < ?
                   RETURNING NOT has_deleted_terms";
        let erase_cost = removed.len() as i64 * ERASE_COST_IN_CHUNKS;
        let erases_in_place: bool = self.connection.query_row(sql, [erase_cost], |row| row.get(0))?;
        self.connection.execute(
            "INSERT INTO keyword_index (keyword_index, rank) VALUES ('secure-delete', ?)",
            [erases_in_place],
        )?;
        self.write_rows(
            "INSERT INTO keyword_index (keyword_index, rowid, terms) VALUES ('delete', ?, ?)",
            &removed,
            -1,
        )
    }

    /// `sign` is 1 if `sql` adds the rows, and -1 if it removes them.
    fn write_rows(&self, sql: &str, chunks: &[(i64, &ChunkTerms)], sign: i64) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut total_length = 0;
        for (chunk_id, terms) in chunks {
            total_length += i64::from(terms.length);
            for (frequency, group) in terms.list_groups() {
                statement.execute(params![encode_rowid(*chunk_id, terms.length, frequency), group])?;
            }
        }
        let mut update_statistics = self.connection.prepare_cached(
            "UPDATE keyword_statistics SET chunk_count = chunk_count + ?, total_length = total_length + ?, revision = random()",
        )?;
        update_statistics.execute([sign * chunks.len() as i64, sign * total_length])?;
        Ok(())
    }
}

pub(super) fn has_deleted_terms(connection: &Connection) -> Result<bool> {
    Ok(connection.prepare_cached("SELECT 1 FROM keyword_statistics WHERE has_deleted_terms")?.exists([])?)
}

/// Rewrites the index without the terms that are marked as deleted.
pub(super) fn erase_deleted_terms(connection: &Connection) -> Result<()> {
    Ok(connection.execute_batch(
        "INSERT INTO keyword_index (keyword_index) VALUES ('optimize');
         UPDATE keyword_statistics SET has_deleted_terms = 0",
    )?)
}

pub(super) fn clear_index(connection: &Connection) -> Result<()> {
    Ok(connection.execute_batch(
        "INSERT INTO keyword_index (keyword_index) VALUES ('delete-all');
         UPDATE keyword_statistics SET chunk_count = 0, total_length = 0, revision = random(), has_deleted_terms = 0",
    )?)
}
