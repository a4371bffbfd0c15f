use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};

use super::{
    KeyRange,
    chunks::{ALL_POSITIONS, ChunkWriter, GcPosition},
    derived,
    failures::{drop_failures, record_failures},
    feed, get_u64, memberships, to_sql_integer,
};
use crate::{
    Commit, Delete, FailureKind, REMOVED_REASON, Result, StoreError,
    derived::REMOVED_SOURCE_ID,
    rows::{encode_acl, encode_origin, encode_provider_revision, encode_source_url},
};

// `OR IGNORE` and `OR FAIL` avoid a statement journal, which would copy every page that a row modifies.
// Any error rolls the whole transaction back.
const INSERT_DOCUMENT: &str = "
    INSERT OR IGNORE INTO documents (key, source_id, external_id, generation, title, revision, provider_revision,
        content_digest, updated_at, source_url, acl, metadata, body)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)";
const UPDATE_DOCUMENT: &str = "
    UPDATE OR FAIL documents SET generation = ?4, title = ?5, revision = ?6, provider_revision = ?7, content_digest = ?8,
        updated_at = ?9, source_url = ?10, acl = ?11, metadata = ?12, body = ?13
    WHERE key = ?1";

/// Applies one commit in an open transaction.
struct CommitWriter<'a> {
    connection: &'a Connection,
    source: &'a str,
    keys: KeyRange,
    generation: i64,
    deleted_at: String,
    commit: &'a Commit,
}

pub(super) fn apply_commit(connection: &Connection, source: &str, commit: &Commit) -> Result<()> {
    let mut select_generation =
        connection.prepare_cached("SELECT generation FROM sources WHERE source_id = ?")?;
    let found = select_generation.query_row([source], |row| get_u64(row, 0)).optional()?.unwrap_or(0);
    if found != commit.expected_generation {
        return Err(StoreError::Conflict { expected: commit.expected_generation, found });
    }
    let generation = to_sql_integer(commit.generation());
    let mut upsert_source = connection.prepare_cached(
        "INSERT INTO sources (source_id, generation, state, seen_rows_bitmap) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT (source_id) DO UPDATE SET generation = ?2, state = ?3, seen_rows_bitmap = ?4 RETURNING row_id",
    )?;
    let source_row_id = upsert_source
        .query_row(params![source, generation, commit.state, commit.seen_rows_bitmap], |row| row.get(0))?;
    let deleted_at = format!("{:.3}", commit.timestamp);
    let writer = CommitWriter {
        connection,
        source,
        keys: KeyRange::from_source_row_id(source_row_id),
        generation,
        deleted_at,
        commit,
    };
    derived::drop_stale_derived_data(connection, source, writer.keys, commit)?;
    writer.delete_documents()?;
    writer.write_documents()?;
    writer.update_manifest_entries()?;
    writer.update_failures()?;
    writer.update_extraction_cache()?;
    writer.update_connector_state()?;
    memberships::update_memberships(connection, source, commit)?;
    if commit.changes_feed() {
        feed::record_commit(connection, source)?;
    }
    writer.delete_processed_hints()
}

pub(super) fn remove_source(connection: &Connection, source: &str, deleted_at: Timestamp) -> Result<()> {
    let keys = KeyRange::for_source(connection, source)?;
    connection.execute(
        "INSERT OR REPLACE INTO deletions
         SELECT ?1, external_id, (SELECT generation + 1 FROM sources WHERE source_id = ?1), ?2, ?3
         FROM documents WHERE source_id = ?1 ORDER BY external_id",
        params![source, REMOVED_REASON, format!("{deleted_at:.3}")],
    )?;
    let (first_key, last_key) = (keys.key(0), keys.last_key());
    let mut chunk_writer = ChunkWriter::new(connection);
    let gc_position = GcPosition { source: REMOVED_SOURCE_ID, generation: 0 };
    chunk_writer.drop_chunks(first_key..=last_key, ALL_POSITIONS, gc_position)?;
    chunk_writer.finish()?;
    connection.execute(
        "UPDATE vector_gc_queue SET source_id = ? WHERE source_id = ?",
        [REMOVED_SOURCE_ID, source],
    )?;
    for table in ["manifest", "step_results"] {
        connection
            .execute(&format!("DELETE FROM {table} WHERE key BETWEEN ? AND ?"), [first_key, last_key])?;
    }
    for table in [
        "documents",
        "failures",
        "extraction_cache",
        "pending_hints",
        "connector_state",
        "group_members",
        "step_cursors",
    ] {
        connection.execute(&format!("DELETE FROM {table} WHERE source_id = ?"), [source])?;
    }
    connection.execute(
        "UPDATE sources SET generation = generation + 1, state = NULL, seen_rows_bitmap = NULL WHERE source_id = ?",
        [source],
    )?;
    feed::record_commit(connection, source)
}

impl CommitWriter<'_> {
    fn write_documents(&self) -> Result<()> {
        let Self { connection, source, .. } = *self;
        let mut insert = connection.prepare_cached(INSERT_DOCUMENT)?;
        let mut update = connection.prepare_cached(UPDATE_DOCUMENT)?;
        let mut upsert_entry =
            connection.prepare_cached("INSERT OR REPLACE INTO manifest VALUES (?, ?, ?, ?, ?)")?;
        let mut delete_tombstone =
            connection.prepare_cached("DELETE FROM deletions WHERE source_id = ? AND external_id = ?")?;
        let has_deletions =
            connection.prepare_cached("SELECT 1 FROM deletions WHERE source_id = ?")?.exists([source])?;

        for write in &self.commit.writes {
            let (document, key) = (&write.document, self.keys.key(write.row));
            let values = params![
                key,
                source,
                document.external_id(),
                self.generation,
                document.title(),
                document.revision(),
                encode_provider_revision(document),
                &*document.content_digest().to_hex(),
                document.updated_at().map(|instant| instant.to_string()),
                encode_source_url(document),
                encode_acl(document.acl()),
                document.metadata().as_json(),
                document.body(),
            ];
            if (write.is_new || update.execute(values)? == 0) && insert.execute(values)? == 0 {
                // A manually inserted row has the same id.
                connection.execute(&INSERT_DOCUMENT.replace("OR IGNORE", "OR REPLACE"), values)?;
            }
            let (fingerprint, origin) = (document.fingerprint().0, encode_origin(document.acl_origin()));
            upsert_entry.execute(params![key, write.token, fingerprint, document.external_id(), origin])?;
            if write.is_new && has_deletions {
                delete_tombstone.execute([source, document.external_id()])?;
            }
        }
        Ok(())
    }

    fn update_manifest_entries(&self) -> Result<()> {
        let mut set_token =
            self.connection.prepare_cached("UPDATE manifest SET token = ?2 WHERE key = ?1")?;
        for (row, token) in &self.commit.tokens {
            set_token.execute(params![self.keys.key(*row), token])?;
        }
        let mut set_origin =
            self.connection.prepare_cached("UPDATE manifest SET acl_origin = ?2 WHERE key = ?1")?;
        for (row, origin) in &self.commit.acl_origins {
            set_origin.execute(params![self.keys.key(*row), encode_origin(*origin)])?;
        }
        let mut set_acl = self
            .connection
            .prepare_cached("UPDATE OR FAIL documents SET acl = ?2, generation = ?3 WHERE key = ?1")?;
        let mut clear_fingerprint = self
            .connection
            .prepare_cached("UPDATE manifest SET token = NULL, fingerprint = NULL WHERE key = ?")?;
        for (row, acl) in &self.commit.restrictions {
            set_acl.execute(params![self.keys.key(*row), encode_acl(acl), self.generation])?;
            clear_fingerprint.execute([self.keys.key(*row)])?;
        }
        Ok(())
    }

    fn delete_documents(&self) -> Result<()> {
        let Self { connection, source, .. } = *self;
        let mut delete_by_key = connection.prepare_cached("DELETE FROM documents WHERE key = ?")?;
        let mut delete_by_id =
            connection.prepare_cached("DELETE FROM documents WHERE source_id = ? AND external_id = ?")?;
        let mut delete_entry = connection.prepare_cached("DELETE FROM manifest WHERE key = ?")?;
        let mut select_by_id =
            connection.prepare_cached("SELECT 1 FROM documents WHERE source_id = ? AND external_id = ?")?;
        let mut insert_tombstone =
            connection.prepare_cached("INSERT OR IGNORE INTO deletions VALUES (?, ?, ?, ?, ?)")?;
        let mut applied_deletes = Vec::with_capacity(self.commit.deletes.len());
        for delete in &self.commit.deletes {
            let id = delete.external_id.as_str();
            if let Some(key) = delete.row.map(|row| self.keys.key(row)) {
                delete_entry.execute([key])?;
                // If the row was deleted manually, the id may now exist under another key.
                if delete_by_key.execute([key])? == 0 && select_by_id.exists([source, id])? {
                    continue;
                }
            } else {
                delete_by_id.execute([source, id])?;
            }
            applied_deletes.push(delete);
        }
        applied_deletes.sort_by_key(|delete| &delete.external_id);
        for Delete { external_id, reason, .. } in applied_deletes {
            insert_tombstone.execute(params![
                source,
                external_id,
                self.generation,
                reason,
                self.deleted_at
            ])?;
        }
        Ok(())
    }

    fn update_failures(&self) -> Result<()> {
        let Self { connection, source, commit, .. } = *self;
        if let Some(cleanup) = commit.failure_cleanup {
            connection
                .prepare_cached(
                    "DELETE FROM failures WHERE source_id = ? AND generation <= ? AND (kind = 'listing' OR kind = 'document' AND ?)",
                )?
                .execute(params![source, to_sql_integer(cleanup.through_generation), cleanup.includes_documents])?;
        }
        drop_failures(connection, source, FailureKind::Document, &commit.recovered_ids)?;
        record_failures(connection, source, &commit.failures, commit.generation(), commit.timestamp)
    }

    fn update_extraction_cache(&self) -> Result<()> {
        let mut delete_result = self
            .connection
            .prepare_cached("DELETE FROM extraction_cache WHERE source_id = ? AND token = ?")?;
        for token in &self.commit.evicted_cache_tokens {
            delete_result.execute(params![self.source, token])?;
        }
        let mut upsert_result =
            self.connection.prepare_cached("INSERT OR REPLACE INTO extraction_cache VALUES (?, ?, ?, ?)")?;
        for result in &self.commit.cached_results {
            upsert_result.execute(params![self.source, result.token, result.reason, result.subject])?;
        }
        Ok(())
    }

    fn update_connector_state(&self) -> Result<()> {
        let mut upsert_entry =
            self.connection.prepare_cached("INSERT OR REPLACE INTO connector_state VALUES (?, ?, ?)")?;
        let mut delete_entry =
            self.connection.prepare_cached("DELETE FROM connector_state WHERE source_id = ? AND key = ?")?;
        for (key, value) in &self.commit.connector_state {
            match value {
                Some(value) => {
                    upsert_entry.execute(params![self.source, key.as_bytes(), value.as_bytes()])?
                }
                None => delete_entry.execute(params![self.source, key.as_bytes()])?,
            };
        }
        Ok(())
    }

    fn delete_processed_hints(&self) -> Result<()> {
        let mut delete_hint = self
            .connection
            .prepare_cached("DELETE FROM pending_hints WHERE source_id = ? AND key = ? AND version = ?")?;
        for (key, version) in &self.commit.processed_hints {
            delete_hint.execute(params![self.source, key, to_sql_integer(*version)])?;
        }
        Ok(())
    }
}
