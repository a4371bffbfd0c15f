use rusqlite::{OptionalExtension, params};
use truesync_core::{Digest, DocumentAcl, Fingerprint};

use super::{
    KeyRange, SqliteStore, get_u64, key_to_row, memberships,
    read::{DOCUMENT_COLUMNS, decode_document, get_timestamp},
    to_sql_integer, write,
};
use crate::{
    CachedExtractionResult, Commit, Failure, FailureKind, Ledger, ManifestEntry, PageSize, RecordedFailure,
    Result, Row, StoredHint, StoredMembership, StoredProvenance, StoredSourceState, Token, VerificationRow,
    rows::{decode_acl, decode_connector_state, decode_origin, get_prefix_upper_bound},
};

/// The approximate size of a document row, excluding its body.
const ROW_OVERHEAD_BYTES: usize = 400;
const LARGE_COMMIT_BYTES: usize = 2 << 20;

/// Decodes the key, token, fingerprint and ACL origin, starting at `first_column`.
fn decode_entry(row: &rusqlite::Row, first_column: usize) -> rusqlite::Result<ManifestEntry> {
    let fingerprint = row.get::<_, Option<[u8; 32]>>(first_column + 2)?.map(Fingerprint);
    let acl_origin = decode_origin(row.get(first_column + 3)?);
    Ok(ManifestEntry {
        row: key_to_row(row.get(first_column)?),
        token: row.get(first_column + 1)?,
        fingerprint,
        acl_origin,
    })
}

impl SqliteStore {
    /// Runs `sql`, which selects one text column, with the key of each of `rows`.
    fn query_column<T>(
        &mut self,
        source: &str,
        rows: &[Row],
        sql: &str,
        convert: impl Fn(String) -> Option<T>,
    ) -> Result<Vec<(Row, T)>> {
        let snapshot = self.get_reader()?.unchecked_transaction()?;
        let keys = KeyRange::for_source(&snapshot, source)?;
        let mut select = snapshot.prepare_cached(sql)?;
        let mut values = Vec::with_capacity(rows.len());
        for &row in rows {
            let text = select.query_row([keys.key(row)], |record| record.get(0)).optional()?;
            if let Some(value) = text.and_then(&convert) {
                values.push((row, value));
            }
        }
        Ok(values)
    }
}

impl Ledger for SqliteStore {
    fn get_source_state(&mut self, source: &str) -> Result<StoredSourceState> {
        self.check_file()?;
        let mut select = self.get_reader()?.prepare_cached(
            "SELECT generation, state, seen_rows_bitmap, EXISTS (SELECT 1 FROM failures WHERE source_id = ?1 AND kind != 'derived')
             FROM sources WHERE source_id = ?1",
        )?;
        let source_state = select.query_row([source], |row| {
            Ok(StoredSourceState {
                generation: get_u64(row, 0)?,
                state: row.get(1)?,
                seen_rows_bitmap: row.get(2)?,
                has_failures: row.get(3)?,
            })
        });
        Ok(source_state.optional()?.unwrap_or_default())
    }

    fn scan_manifest(&mut self, source: &str, visit: &mut dyn FnMut(Row, Option<Token>)) -> Result<()> {
        let keys = KeyRange::for_source(self.get_reader()?, source)?;
        let mut select =
            self.get_reader()?.prepare_cached("SELECT key, token FROM manifest WHERE key BETWEEN ? AND ?")?;
        let mut rows = select.query([keys.key(0), keys.last_key()])?;
        while let Some(row) = rows.next()? {
            visit(key_to_row(row.get(0)?), row.get(1)?);
        }
        Ok(())
    }

    fn get_manifest_entries(&mut self, source: &str, ids: &[&str]) -> Result<Vec<Option<ManifestEntry>>> {
        let snapshot = self.get_reader()?.unchecked_transaction()?;
        let mut select = snapshot.prepare_cached(
            "SELECT key, token, fingerprint, acl_origin FROM manifest
             WHERE key = (SELECT key FROM documents WHERE source_id = ? AND external_id = ?)",
        )?;
        ids.iter()
            .map(|id| Ok(select.query_row([source, id], |row| decode_entry(row, 0)).optional()?))
            .collect()
    }

    fn get_external_ids(&mut self, source: &str, rows: &[Row]) -> Result<Vec<(Row, String)>> {
        self.query_column(source, rows, "SELECT external_id FROM manifest WHERE key = ?", Some)
    }

    fn get_content_digests(&mut self, source: &str, rows: &[Row]) -> Result<Vec<(Row, Digest)>> {
        self.query_column(source, rows, "SELECT content_digest FROM documents WHERE key = ?", |hex| {
            Digest::from_hex(&hex)
        })
    }

    fn get_provenance(&mut self, source: &str, rows: &[Row]) -> Result<Vec<(Row, StoredProvenance)>> {
        let sql =
            "SELECT concat(content_digest, ' ', updated_at, ' ', source_url) FROM documents WHERE key = ?";
        self.query_column(source, rows, sql, |text| StoredProvenance::parse(&text))
    }

    fn get_acls(&mut self, source: &str, rows: &[Row]) -> Result<Vec<(Row, DocumentAcl)>> {
        self.query_column(source, rows, "SELECT acl FROM documents WHERE key = ?", |json| {
            Some(decode_acl(&json))
        })
    }

    fn scan_for_verification(
        &mut self,
        source: &str,
        start_row: Row,
        size: PageSize,
    ) -> Result<Vec<VerificationRow>> {
        let keys = KeyRange::for_source(self.get_reader()?, source)?;
        let sql = format!(
            "SELECT {DOCUMENT_COLUMNS}, body, m.external_id, m.key, m.token, m.fingerprint, m.acl_origin
             FROM manifest m LEFT JOIN documents d ON d.key = m.key WHERE m.key BETWEEN ? AND ? ORDER BY m.key",
        );
        self.query_page(&sql, [keys.key(start_row), keys.last_key()], size, |row| {
            // A row with a column of the wrong type is reported as missing.
            Ok(VerificationRow {
                external_id: row.get(13)?,
                entry: decode_entry(row, 14)?,
                document: decode_document(row).ok(),
            })
        })
    }

    fn scan_failures(&mut self, source: &str, visit: &mut dyn FnMut(RecordedFailure)) -> Result<()> {
        let mut select = self.get_reader()?.prepare_cached(
            "SELECT kind, subject, reason, generation, failed_at FROM failures WHERE source_id = ? ORDER BY kind, subject",
        )?;
        let failures = select.query_map([source], |row| {
            let kind = FailureKind::from_stored(&row.get::<_, String>(0)?);
            let failure = Failure { kind, subject: row.get(1)?, reason: row.get(2)? };
            Ok(RecordedFailure { failure, generation: get_u64(row, 3)?, failed_at: get_timestamp(row, 4)? })
        })?;
        for failure in failures {
            visit(failure?);
        }
        Ok(())
    }

    fn list_cached_extraction_results(&mut self, source: &str) -> Result<Vec<CachedExtractionResult>> {
        self.query_all(
            "SELECT token, reason, subject FROM extraction_cache WHERE source_id = ?",
            [source],
            |row| {
                Ok(CachedExtractionResult { token: row.get(0)?, reason: row.get(1)?, subject: row.get(2)? })
            },
        )
    }

    fn list_pending_hints(&mut self, source: &str, limit: usize) -> Result<Vec<StoredHint>> {
        let mut select = self.get_reader()?.prepare_cached(
            "SELECT key, version, content FROM pending_hints WHERE source_id = ? ORDER BY sequence_number LIMIT ?",
        )?;
        let hints = select.query_map(params![source, to_sql_integer(limit)], |row| {
            Ok(StoredHint { key: row.get(0)?, version: get_u64(row, 1)?, content: row.get(2)? })
        })?;
        Ok(hints.collect::<rusqlite::Result<_>>()?)
    }

    fn scan_connector_state(
        &mut self,
        source: &str,
        key_prefix: &str,
        visit: &mut dyn FnMut(&str, &str),
    ) -> Result<()> {
        let mut select = self.get_reader()?.prepare_cached(
            "SELECT key, value FROM connector_state WHERE source_id = ? AND key >= ? AND key < ? ORDER BY key",
        )?;
        let mut rows =
            select.query(params![source, key_prefix.as_bytes(), get_prefix_upper_bound(key_prefix)])?;
        while let Some(row) = rows.next()? {
            let (key, value): (Vec<u8>, Vec<u8>) = (row.get(0)?, row.get(1)?);
            visit(decode_connector_state(&key)?, decode_connector_state(&value)?);
        }
        Ok(())
    }

    fn list_memberships(&mut self, source: &str) -> Result<Option<Vec<StoredMembership>>> {
        memberships::list_memberships(self, source).map(Some)
    }

    fn apply_commit(&mut self, source: &str, commit: &Commit) -> Result<()> {
        self.has_deleted_text |= !commit.deletes.is_empty();
        self.run_write_transaction(|connection| write::apply_commit(connection, source, commit))?;
        let commit_bytes: usize =
            commit.writes.iter().map(|write| write.document.body().len() + ROW_OVERHEAD_BYTES).sum();
        if commit_bytes > LARGE_COMMIT_BYTES {
            self.checkpointer.start();
        }
        Ok(())
    }
}
