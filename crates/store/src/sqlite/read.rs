use jiff::Timestamp;
use rusqlite::{
    Params, params,
    types::{Type, ValueRef},
};

use super::{KeyRange, SqliteStore, feed, get_u64, key_to_row, memberships, to_sql_integer, write};
use crate::{
    Deletion, FeedBounds, FeedCommit, PageSize, Result, Row, SourceSummary, Store, StoredDocument,
    delivery::DeliveryStore, derived::DerivedStore,
};

pub(super) const DOCUMENT_COLUMNS: &str = "d.key, d.source_id, d.external_id, d.generation, d.title, d.revision,
    coalesce(d.provider_revision, d.revision), d.content_digest, d.updated_at, d.source_url, d.acl, d.metadata";
/// The title, ACL and metadata columns. A page ends when their total size exceeds `MAX_FIELD_BYTES`.
const FIELD_COLUMNS: [usize; 3] = [4, 10, 11];
const MAX_FIELD_BYTES: usize = 8 << 20;
const DELETION_COLUMNS: &str = "source_id, external_id, generation, reason, deleted_at";

/// Decodes [`DOCUMENT_COLUMNS`], followed by the body.
pub(super) fn decode_document(row: &rusqlite::Row) -> rusqlite::Result<StoredDocument> {
    Ok(StoredDocument {
        row: key_to_row(row.get(0)?),
        source_id: row.get(1)?,
        external_id: row.get(2)?,
        generation: get_u64(row, 3)?,
        title: row.get(4)?,
        revision: row.get(5)?,
        provider_revision: row.get(6)?,
        content_digest: row.get(7)?,
        updated_at: row.get(8)?,
        source_url: row.get(9)?,
        acl: row.get(10)?,
        metadata: row.get(11)?,
        body: row.get(12)?,
    })
}

fn decode_deletion(row: &rusqlite::Row) -> rusqlite::Result<Deletion> {
    Ok(Deletion {
        source_id: row.get(0)?,
        external_id: row.get(1)?,
        generation: get_u64(row, 2)?,
        reason: row.get(3)?,
        deleted_at: get_timestamp(row, 4)?,
    })
}

pub(super) fn get_timestamp(row: &rusqlite::Row, column: usize) -> rusqlite::Result<Timestamp> {
    let parsed = row.get::<_, String>(column)?.parse();
    parsed.map_err(|error: jiff::Error| {
        rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into())
    })
}

impl SqliteStore {
    /// Reads rows until the page is full. A body, if selected, is column 12.
    pub(super) fn query_page<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        size: PageSize,
        decode_row: impl Fn(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut select = self.get_reader()?.prepare_cached(sql)?;
        let mut rows = select.query(parameters)?;
        let mut page = Vec::new();
        let (mut body_bytes, mut field_bytes) = (0, 0);
        while let Some(row) = rows.next()? {
            page.push(decode_row(row)?);
            if let Ok(ValueRef::Text(body)) = row.get_ref(12) {
                body_bytes += body.len();
                for column in FIELD_COLUMNS {
                    field_bytes += row.get_ref(column)?.as_bytes().map_or(0, <[u8]>::len);
                }
            }
            if page.len() >= size.max_rows || body_bytes > size.max_bytes || field_bytes > MAX_FIELD_BYTES {
                break;
            }
        }
        Ok(page)
    }

    pub(super) fn query_all<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        decode_row: impl Fn(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.query_page(sql, parameters, PageSize { max_rows: usize::MAX, max_bytes: usize::MAX }, decode_row)
    }
}

impl Store for SqliteStore {
    fn try_lock_source(&mut self, source: &str) -> Result<bool> {
        self.locks.try_lock_source(source)
    }

    fn unlock_source(&mut self, source: &str) -> Result<()> {
        self.locks.unlock_source(source);
        self.erase_deleted_terms()?;
        if self.has_deleted_text { self.truncate_wal() } else { Ok(()) }
    }

    fn list_groups(&mut self, members: &[String]) -> Result<Vec<String>> {
        memberships::list_groups(self, members)
    }

    fn list_sources(&mut self) -> Result<Vec<SourceSummary>> {
        self.check_file()?;
        let sql = "SELECT source_id, state,
                       (SELECT count(*) FROM failures f WHERE f.source_id = s.source_id),
                       (SELECT count(*) FROM pending_hints h WHERE h.source_id = s.source_id)
                   FROM sources s WHERE state IS NOT NULL ORDER BY source_id";
        self.query_all(sql, [], |row| {
            Ok(SourceSummary {
                name: row.get(0)?,
                state: row.get(1)?,
                failure_count: get_u64(row, 2)?,
                pending_hint_count: get_u64(row, 3)?,
            })
        })
    }

    fn get_document(&mut self, source: &str, id: &str) -> Result<Option<StoredDocument>> {
        let sql = format!(
            "SELECT {DOCUMENT_COLUMNS}, body FROM documents d WHERE source_id = ? AND external_id = ?"
        );
        Ok(self.query_all(&sql, [source, id], decode_document)?.pop())
    }

    fn get_deletion(&mut self, source: &str, id: &str) -> Result<Option<Deletion>> {
        let sql = format!("SELECT {DELETION_COLUMNS} FROM deletions WHERE source_id = ? AND external_id = ?");
        Ok(self.query_all(&sql, [source, id], decode_deletion)?.pop())
    }

    fn list_documents(
        &mut self,
        source: &str,
        after: &str,
        include_bodies: bool,
        size: PageSize,
    ) -> Result<Vec<StoredDocument>> {
        let body = if include_bodies { "body" } else { "''" };
        let sql = format!(
            "SELECT {DOCUMENT_COLUMNS}, {body} FROM documents d WHERE source_id = ? AND external_id > ? ORDER BY external_id"
        );
        self.query_page(&sql, [source, after], size, decode_document)
    }

    fn list_changed(
        &mut self,
        source: &str,
        after: (u64, Row),
        until: u64,
        size: PageSize,
    ) -> Result<Vec<StoredDocument>> {
        let key = KeyRange::for_source(self.get_reader()?, source)?.key(after.1);
        // Two ranges, as SQLite does not seek on a row value that ends in the rowid.
        let sql = format!(
            "SELECT {DOCUMENT_COLUMNS}, body FROM documents d
             WHERE source_id = ?1 AND generation = ?2 AND key > ?3 AND ?2 <= ?4
             UNION ALL
             SELECT {DOCUMENT_COLUMNS}, body FROM documents d WHERE source_id = ?1 AND generation > ?2 AND generation <= ?4
             ORDER BY 4, 1"
        );
        self.query_page(
            &sql,
            params![source, to_sql_integer(after.0), key, to_sql_integer(until)],
            size,
            decode_document,
        )
    }

    fn list_deleted(
        &mut self,
        source: &str,
        after: (u64, &str),
        until: u64,
        size: PageSize,
    ) -> Result<Vec<Deletion>> {
        let sql = format!(
            "SELECT {DELETION_COLUMNS} FROM deletions INDEXED BY deletions_by_generation
             WHERE source_id = ? AND (generation, external_id) > (?, ?) AND generation <= ?
             ORDER BY generation, external_id"
        );
        self.query_page(
            &sql,
            params![source, to_sql_integer(after.0), after.1, to_sql_integer(until)],
            size,
            decode_deletion,
        )
    }

    fn list_orphan_ids(&mut self, source: &str) -> Result<Vec<String>> {
        let sql = "SELECT external_id FROM documents d
                   WHERE source_id = ? AND NOT EXISTS (SELECT 1 FROM manifest m WHERE m.key = d.key)";
        self.query_all(sql, [source], |row| row.get(0))
    }

    fn put_hints(&mut self, source: &str, hints: &[(String, String)]) -> Result<()> {
        self.run_write_transaction(|connection| {
            let mut upsert_hint = connection.prepare_cached(
                "INSERT INTO pending_hints (source_id, key, version, content) VALUES (?1, ?2, 1, ?3)
                 ON CONFLICT (source_id, key) DO UPDATE SET version = version + 1, content = ?3",
            )?;
            for (key, content) in hints {
                upsert_hint.execute([source, key, content])?;
            }
            Ok(())
        })
    }

    fn count_pending_hints(&mut self, source: &str) -> Result<u64> {
        let mut select =
            self.get_reader()?.prepare_cached("SELECT count(*) FROM pending_hints WHERE source_id = ?")?;
        Ok(select.query_row([source], |row| get_u64(row, 0))?)
    }

    fn remove_source(&mut self, source: &str, deleted_at: Timestamp) -> Result<()> {
        self.has_deleted_text = true;
        self.run_write_transaction(|connection| write::remove_source(connection, source, deleted_at))
    }

    fn purge_source(&mut self, source: &str) -> Result<()> {
        self.has_deleted_text = true;
        self.run_write_transaction(|connection| feed::purge_source(connection, source))
    }

    fn get_feed_bounds(&mut self, source: &str) -> Result<FeedBounds> {
        self.read_feed_bounds(source)
    }

    fn has_feed_commit(&mut self, source: &str, commit: FeedCommit) -> Result<bool> {
        self.find_feed_commit(source, commit)
    }

    fn check_integrity(&mut self) -> Result<()> {
        self.run_integrity_check()
    }

    fn truncate_log(&mut self) -> Result<()> {
        self.erase_deleted_terms()?;
        self.truncate_wal()
    }

    fn as_derived_store(&mut self) -> Option<&mut dyn DerivedStore> {
        Some(self)
    }

    fn as_delivery_store(&mut self) -> Option<&mut dyn DeliveryStore> {
        Some(self)
    }
}
