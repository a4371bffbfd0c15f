use truesync_core::{Digest, DocumentAcl, Fingerprint};

use super::{
    PostgresStore, get_u64, memberships,
    read::{DOCUMENT_COLUMNS, build_page_query, decode_document, get_page_limits},
    to_byte_array, write,
};
use crate::{
    CachedExtractionResult, Commit, Failure, FailureKind, Ledger, ManifestEntry, PageSize, RecordedFailure,
    Result, Row, StoredHint, StoredMembership, StoredProvenance, StoredSourceState, Token, VerificationRow,
    rows::{decode_acl, decode_connector_state, decode_origin, get_prefix_upper_bound, to_sql_integer},
};

/// The manifest is read in arrays of this many entries, because one message per entry is several times slower.
const SCAN_BATCH_SIZE: i64 = 1 << 17;
const FAILURE_PAGE_SIZE: i64 = 4096;
const CONNECTOR_STATE_PAGE_SIZE: i64 = 4096;

/// Decodes the row id, token, fingerprint and ACL origin, starting at `first_column`.
fn decode_entry(row: &postgres::Row, first_column: usize) -> Result<ManifestEntry> {
    let fingerprint = to_byte_array(row.try_get(first_column + 2)?).map(Fingerprint);
    let acl_origin = decode_origin(row.try_get(first_column + 3)?);
    Ok(ManifestEntry {
        row: get_u64(row, first_column)?,
        token: to_byte_array(row.try_get(first_column + 1)?),
        fingerprint,
        acl_origin,
    })
}

impl PostgresStore {
    /// Evaluates the text `expression` for the manifest entry `m` of each of `rows`.
    fn query_column<T>(
        &mut self,
        source: &str,
        rows: &[Row],
        expression: &str,
        convert: impl Fn(String) -> Option<T>,
    ) -> Result<Vec<(Row, T)>> {
        // LIMIT forces a lookup by key, regardless of the planner statistics.
        let sql = format!(
            "SELECT requested, {expression} FROM unnest($2::bigint[]) requested,
             LATERAL (SELECT * FROM truesync.manifest WHERE source_id = $1 AND row_id = requested LIMIT 1) m"
        );
        let mut values = Vec::with_capacity(rows.len());
        for rows in rows.chunks(SCAN_BATCH_SIZE as usize) {
            let row_ids: Vec<_> = rows.iter().copied().map(to_sql_integer).collect();
            for record in self.session.query_with_retry(&sql, &[&source, &row_ids])? {
                let row = get_u64(&record, 0)?;
                if let Some(value) = record.try_get::<_, Option<String>>(1)?.and_then(&convert) {
                    values.push((row, value));
                }
            }
        }
        Ok(values)
    }
}

fn build_document_subquery(column: &str) -> String {
    format!(
        "(SELECT {column}::text FROM truesync.documents WHERE source_id = $1 AND external_id = m.external_id)"
    )
}

impl Ledger for PostgresStore {
    fn get_source_state(&mut self, source: &str) -> Result<StoredSourceState> {
        let sql =
            "SELECT generation, state, seen_rows_bitmap, EXISTS (SELECT FROM truesync.failures WHERE source_id = $1 AND kind <> 'derived')
                   FROM truesync.sources WHERE source_id = $1";
        let Some(row) = self.session.query_with_retry(sql, &[&source])?.pop() else {
            return Ok(StoredSourceState::default());
        };
        Ok(StoredSourceState {
            generation: get_u64(&row, 0)?,
            state: row.try_get(1)?,
            seen_rows_bitmap: row.try_get(2)?,
            has_failures: row.try_get(3)?,
        })
    }

    fn scan_manifest(&mut self, source: &str, visit: &mut dyn FnMut(Row, Option<Token>)) -> Result<()> {
        let sql = "SELECT array_agg(row_id), array_agg(token) FROM (
                       SELECT row_id, token FROM truesync.manifest WHERE source_id = $1 AND row_id > $2 ORDER BY row_id LIMIT $3
                   ) page HAVING count(*) > 0";
        let mut after = -1_i64;
        while let Some(page) = self.session.query_with_retry(sql, &[&source, &after, &SCAN_BATCH_SIZE])?.pop()
        {
            let (row_ids, tokens): (Vec<i64>, Vec<Option<&[u8]>>) = (page.try_get(0)?, page.try_get(1)?);
            for (row_id, token) in row_ids.iter().zip(tokens) {
                visit(row_id.cast_unsigned(), to_byte_array(token));
            }
            match row_ids.get(SCAN_BATCH_SIZE as usize - 1) {
                Some(last) => after = *last,
                None => break,
            }
        }
        Ok(())
    }

    fn get_manifest_entries(&mut self, source: &str, ids: &[&str]) -> Result<Vec<Option<ManifestEntry>>> {
        let sql = "SELECT ordinal, m.row_id, token, fingerprint, acl_origin FROM unnest($2::text[]) WITH ORDINALITY requested (id, ordinal),
                   LATERAL (SELECT row_id FROM truesync.documents WHERE source_id = $1 AND external_id = id LIMIT 1) d,
                   LATERAL (SELECT * FROM truesync.manifest WHERE source_id = $1 AND row_id = d.row_id LIMIT 1) m";
        let mut entries = vec![None; ids.len()];
        for row in self.session.query_with_retry(sql, &[&source, &ids])? {
            if let Some(slot) = entries.get_mut((get_u64(&row, 0)? as usize).wrapping_sub(1)) {
                *slot = Some(decode_entry(&row, 1)?);
            }
        }
        Ok(entries)
    }

    fn get_external_ids(&mut self, source: &str, rows: &[Row]) -> Result<Vec<(Row, String)>> {
        self.query_column(source, rows, "m.external_id", Some)
    }

    fn get_content_digests(&mut self, source: &str, rows: &[Row]) -> Result<Vec<(Row, Digest)>> {
        self.query_column(source, rows, &build_document_subquery("content_digest"), |hex| {
            Digest::from_hex(&hex)
        })
    }

    fn get_provenance(&mut self, source: &str, rows: &[Row]) -> Result<Vec<(Row, StoredProvenance)>> {
        let expression = r#"concat(content_digest, ' ',
            to_char(updated_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), ' ', source_url)"#;
        self.query_column(source, rows, &build_document_subquery(expression), |text| {
            StoredProvenance::parse(&text)
        })
    }

    fn get_acls(&mut self, source: &str, rows: &[Row]) -> Result<Vec<(Row, DocumentAcl)>> {
        self.query_column(source, rows, &build_document_subquery("acl"), |json| Some(decode_acl(&json)))
    }

    fn scan_for_verification(
        &mut self,
        source: &str,
        start_row: Row,
        size: PageSize,
    ) -> Result<Vec<VerificationRow>> {
        let join_query =
            "SELECT d.*, m.external_id AS manifest_external_id, m.row_id AS manifest_row_id, token, fingerprint, acl_origin FROM truesync.manifest m
             LEFT JOIN LATERAL (
                 SELECT * FROM truesync.documents WHERE source_id = $1 AND external_id = m.external_id LIMIT 1
             ) d ON d.row_id = m.row_id
             WHERE m.source_id = $1 AND m.row_id >= $4";
        let sql = build_page_query(
            &format!(
                "{DOCUMENT_COLUMNS}, manifest_external_id, manifest_row_id, token, fingerprint, acl_origin"
            ),
            join_query,
            "manifest_row_id",
        );
        let (max_rows, max_bytes) = get_page_limits(size);
        let decode_row = |row: &postgres::Row| {
            Ok(VerificationRow {
                external_id: row.try_get(13)?,
                entry: decode_entry(row, 14)?,
                document: decode_document(row).ok(),
            })
        };
        self.session
            .query_with_retry(&sql, &[&source, &max_rows, &max_bytes, &to_sql_integer(start_row)])?
            .iter()
            .map(decode_row)
            .collect()
    }

    fn scan_failures(&mut self, source: &str, visit: &mut dyn FnMut(RecordedFailure)) -> Result<()> {
        let sql = "SELECT kind, subject, reason, generation, failed_at FROM truesync.failures
                   WHERE source_id = $1 AND (kind, subject) > ($2, $3) ORDER BY kind, subject LIMIT $4";
        let decode_failure = |row: &postgres::Row| {
            let failure = Failure {
                kind: FailureKind::from_stored(row.try_get(0)?),
                subject: row.try_get(1)?,
                reason: row.try_get(2)?,
            };
            Result::Ok(RecordedFailure { failure, generation: get_u64(row, 3)?, failed_at: row.try_get(4)? })
        };
        let (mut kind, mut subject) = (String::new(), String::new());
        loop {
            let page = self.session.query_with_retry(sql, &[&source, &kind, &subject, &FAILURE_PAGE_SIZE])?;
            for row in &page {
                visit(decode_failure(row)?);
            }
            let Some(last) = page.get(FAILURE_PAGE_SIZE as usize - 1) else { return Ok(()) };
            (kind, subject) = (last.try_get(0)?, last.try_get(1)?);
        }
    }

    fn list_cached_extraction_results(&mut self, source: &str) -> Result<Vec<CachedExtractionResult>> {
        let decode_result = |row: &postgres::Row| {
            Ok(CachedExtractionResult {
                token: to_byte_array(row.try_get(0)?).unwrap_or_default(),
                reason: row.try_get(1)?,
                subject: row.try_get(2)?,
            })
        };
        let sql = "SELECT token, reason, subject FROM truesync.extraction_cache WHERE source_id = $1";
        self.session.query_with_retry(sql, &[&source])?.iter().map(decode_result).collect()
    }

    fn list_pending_hints(&mut self, source: &str, limit: usize) -> Result<Vec<StoredHint>> {
        let sql = "SELECT key, version, content FROM truesync.pending_hints WHERE source_id = $1 ORDER BY sequence_number LIMIT $2";
        let decode_hint = |row: &postgres::Row| {
            Ok(StoredHint { key: row.try_get(0)?, version: get_u64(row, 1)?, content: row.try_get(2)? })
        };
        self.session
            .query_with_retry(sql, &[&source, &to_sql_integer(limit)])?
            .iter()
            .map(decode_hint)
            .collect()
    }

    fn scan_connector_state(
        &mut self,
        source: &str,
        key_prefix: &str,
        visit: &mut dyn FnMut(&str, &str),
    ) -> Result<()> {
        let sql = "SELECT key, value FROM truesync.connector_state
                   WHERE source_id = $1 AND key >= $2 AND key < $3 ORDER BY key LIMIT $4";
        let (mut start_key, end_key) = (key_prefix.as_bytes().to_vec(), get_prefix_upper_bound(key_prefix));
        loop {
            let page = self
                .session
                .query_with_retry(sql, &[&source, &start_key, &end_key, &CONNECTOR_STATE_PAGE_SIZE])?;
            for row in &page {
                visit(decode_connector_state(row.try_get(0)?)?, decode_connector_state(row.try_get(1)?)?);
            }
            let Some(last) = page.get(CONNECTOR_STATE_PAGE_SIZE as usize - 1) else { return Ok(()) };
            // Appending a zero byte gives the smallest greater key.
            start_key = last.try_get(0)?;
            start_key.push(0);
        }
    }

    fn list_memberships(&mut self, source: &str) -> Result<Option<Vec<StoredMembership>>> {
        memberships::list_memberships(&mut self.session, source).map(Some)
    }

    fn apply_commit(&mut self, source: &str, commit: &Commit) -> Result<()> {
        self.session.run_transaction(|connection| write::apply_commit(connection, source, commit))
    }
}
