use std::collections::HashMap;

use truesync_core::{Metadata, Timestamp};

use super::{PostgresStore, feed, get_u64, memberships, write};
use crate::{
    Deletion, FeedBounds, FeedCommit, PageSize, Result, Row, SourceSummary, Store, StoredDocument,
    delivery::DeliveryStore,
    derived::DerivedStore,
    rows::{encode_acl, to_sql_integer},
};

pub(super) const DOCUMENT_COLUMNS: &str =
    "row_id, source_id, external_id, generation, title, revision, coalesce(provider_revision, revision),
    content_digest, updated_at, source_url, acl::text, metadata::text, body";
/// A page ends when the stored (possibly compressed) size of its titles, ACLs and metadata exceeds this limit.
const MAX_FIELD_BYTES: usize = 2 << 20;
const DELETION_COLUMNS: &str = "source_id, external_id, generation, reason, deleted_at";

/// Decodes [`DOCUMENT_COLUMNS`]. JSONB reformats JSON, so `acl` and `metadata` are serialized again in canonical form.
pub(super) fn decode_document(row: &postgres::Row) -> Result<StoredDocument> {
    let (acl, metadata): (&str, &str) = (row.try_get(10)?, row.try_get(11)?);
    Ok(StoredDocument {
        row: get_u64(row, 0)?,
        source_id: row.try_get(1)?,
        external_id: row.try_get(2)?,
        generation: get_u64(row, 3)?,
        title: row.try_get(4)?,
        revision: row.try_get(5)?,
        provider_revision: row.try_get(6)?,
        content_digest: row.try_get(7)?,
        updated_at: row.try_get::<_, Option<jiff::Timestamp>>(8)?.map(|instant| instant.to_string()),
        source_url: row.try_get(9)?,
        acl: serde_json::from_str(acl).map_or(acl.into(), |acl| encode_acl(&acl)).into_owned(),
        metadata: Metadata::parse(metadata).as_ref().map_or(metadata, Metadata::as_json).to_owned(),
        body: row.try_get(12)?,
    })
}

fn decode_deletion(row: &postgres::Row) -> Result<Deletion> {
    Ok(Deletion {
        source_id: row.try_get(0)?,
        external_id: row.try_get(1)?,
        generation: get_u64(row, 2)?,
        reason: row.try_get(3)?,
        deleted_at: row.try_get(4)?,
    })
}

/// Selects `columns` from the first `$2` rows of `subquery`, until their bodies exceed `$3` bytes.
pub(super) fn build_page_query(columns: &str, subquery: &str, order: &str) -> String {
    format!(
        "SELECT {columns} FROM (
             SELECT *, sum(octet_length(body)) OVER preceding_rows AS body_bytes,
                 sum(octet_length(title) + pg_column_size(acl) + pg_column_size(metadata)) OVER preceding_rows AS field_bytes
             FROM ({subquery} ORDER BY {order} LIMIT $2) page
             WINDOW preceding_rows AS (ORDER BY {order} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
         ) measured WHERE coalesce(body_bytes, 0) <= $3::bigint AND coalesce(field_bytes, 0) <= {MAX_FIELD_BYTES} ORDER BY {order}"
    )
}

pub(super) fn get_page_limits(size: PageSize) -> (i64, i64) {
    (to_sql_integer(size.max_rows.max(1)), to_sql_integer(size.max_bytes))
}

impl Store for PostgresStore {
    fn try_lock_source(&mut self, source: &str) -> Result<bool> {
        self.session.try_lock(source)
    }

    fn unlock_source(&mut self, source: &str) -> Result<()> {
        self.session.unlock(source)
    }

    fn list_groups(&mut self, members: &[String]) -> Result<Vec<String>> {
        memberships::list_groups(&mut self.session, members)
    }

    fn list_sources(&mut self) -> Result<Vec<SourceSummary>> {
        let sql = "SELECT source_id, state,
                       (SELECT count(*) FROM truesync.failures f WHERE f.source_id = s.source_id),
                       (SELECT count(*) FROM truesync.pending_hints h WHERE h.source_id = s.source_id)
                   FROM truesync.sources s WHERE state IS NOT NULL ORDER BY source_id";
        let decode_summary = |row: &postgres::Row| {
            Ok(SourceSummary {
                name: row.try_get(0)?,
                state: row.try_get(1)?,
                failure_count: get_u64(row, 2)?,
                pending_hint_count: get_u64(row, 3)?,
            })
        };
        self.session.query_with_retry(sql, &[])?.iter().map(decode_summary).collect()
    }

    fn get_document(&mut self, source: &str, id: &str) -> Result<Option<StoredDocument>> {
        let sql = format!(
            "SELECT {DOCUMENT_COLUMNS} FROM truesync.documents WHERE source_id = $1 AND external_id = $2"
        );
        self.session.query_with_retry(&sql, &[&source, &id])?.first().map(decode_document).transpose()
    }

    fn get_deletion(&mut self, source: &str, id: &str) -> Result<Option<Deletion>> {
        let sql = format!(
            "SELECT {DELETION_COLUMNS} FROM truesync.deletions WHERE source_id = $1 AND external_id = $2"
        );
        self.session.query_with_retry(&sql, &[&source, &id])?.first().map(decode_deletion).transpose()
    }

    fn list_documents(
        &mut self,
        source: &str,
        after: &str,
        include_bodies: bool,
        size: PageSize,
    ) -> Result<Vec<StoredDocument>> {
        let (max_rows, max_bytes) = get_page_limits(size);
        let (columns, max_bytes) = if include_bodies {
            (DOCUMENT_COLUMNS.to_owned(), max_bytes)
        } else {
            (DOCUMENT_COLUMNS.replace("body", "''"), i64::MAX)
        };
        let sql = build_page_query(
            &columns,
            "SELECT * FROM truesync.documents WHERE source_id = $1 AND external_id > $4",
            "external_id",
        );
        self.session
            .query_with_retry(&sql, &[&source, &max_rows, &max_bytes, &after])?
            .iter()
            .map(decode_document)
            .collect()
    }

    fn list_changed(
        &mut self,
        source: &str,
        after: (u64, Row),
        until: u64,
        size: PageSize,
    ) -> Result<Vec<StoredDocument>> {
        let subquery = "SELECT * FROM truesync.documents
                       WHERE source_id = $1 AND generation > 0 AND (generation, row_id) > ($4, $5) AND generation <= $6
                           AND generation >= $4";
        let (max_rows, max_bytes) = get_page_limits(size);
        let sql = build_page_query(DOCUMENT_COLUMNS, subquery, "generation, row_id");
        let rows = self.session.query_with_retry(
            &sql,
            &[
                &source,
                &max_rows,
                &max_bytes,
                &to_sql_integer(after.0),
                &to_sql_integer(after.1),
                &to_sql_integer(until),
            ],
        )?;
        rows.iter().map(decode_document).collect()
    }

    fn list_deleted(
        &mut self,
        source: &str,
        after: (u64, &str),
        until: u64,
        size: PageSize,
    ) -> Result<Vec<Deletion>> {
        let sql = format!(
            "SELECT {DELETION_COLUMNS} FROM truesync.deletions
             WHERE source_id = $1 AND generation > 0 AND (generation, external_id) > ($2, $3) AND generation <= $4
                 AND generation >= $2
             ORDER BY generation, external_id LIMIT $5"
        );
        let rows = self.session.query_with_retry(
            &sql,
            &[&source, &to_sql_integer(after.0), &after.1, &to_sql_integer(until), &get_page_limits(size).0],
        )?;
        rows.iter().map(decode_deletion).collect()
    }

    fn list_orphan_ids(&mut self, source: &str) -> Result<Vec<String>> {
        let sql = "SELECT external_id FROM truesync.documents d WHERE source_id = $1 AND external_id IS DISTINCT FROM
                   (SELECT external_id FROM truesync.manifest WHERE source_id = $1 AND row_id = d.row_id)";
        self.session.query_with_retry(sql, &[&source])?.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    fn put_hints(&mut self, source: &str, hints: &[(String, String)]) -> Result<()> {
        // One statement cannot update a row twice, so a repeated key gets its last content.
        let mut last_contents: HashMap<_, _> = hints.iter().map(|(key, content)| (key, content)).collect();
        let (keys, contents): (Vec<_>, Vec<_>) =
            hints.iter().filter_map(|(key, _)| last_contents.remove_entry(key)).unzip();
        let sql = "INSERT INTO truesync.pending_hints
                   SELECT $1, key, (txid_current() << 20) + ordinal, 1, content
                   FROM unnest($2::text[], $3::text[]) WITH ORDINALITY batch (key, content, ordinal)
                   ON CONFLICT (source_id, key) DO UPDATE SET version = pending_hints.version + 1, content = excluded.content";
        self.session.run_transaction(|connection| {
            write::lock_hints(connection, source)?;
            connection.execute(sql, &[&source, &keys, &contents]).map(drop)
        })
    }

    fn count_pending_hints(&mut self, source: &str) -> Result<u64> {
        let rows = self.session.query_with_retry(
            "SELECT count(*) FROM truesync.pending_hints WHERE source_id = $1",
            &[&source],
        )?;
        rows.first().map_or(Ok(0), |row| get_u64(row, 0))
    }

    fn remove_source(&mut self, source: &str, deleted_at: Timestamp) -> Result<()> {
        self.session.run_transaction(|connection| write::remove_source(connection, source, deleted_at))
    }

    fn purge_source(&mut self, source: &str) -> Result<()> {
        self.session.run_transaction(|connection| feed::purge_source(connection, source))
    }

    fn get_feed_bounds(&mut self, source: &str) -> Result<FeedBounds> {
        self.read_feed_bounds(source)
    }

    fn has_feed_commit(&mut self, source: &str, commit: FeedCommit) -> Result<bool> {
        self.find_feed_commit(source, commit)
    }

    fn as_derived_store(&mut self) -> Option<&mut dyn DerivedStore> {
        Some(self)
    }

    fn as_delivery_store(&mut self) -> Option<&mut dyn DeliveryStore> {
        Some(self)
    }
}
