use std::borrow::Cow;

use bytes::{BufMut, BytesMut};
use jiff::Timestamp;
use postgres::{
    binary_copy::BinaryCopyInWriter,
    error::SqlState,
    types::{IsNull, ToSql, Type, accepts, to_sql_checked},
};

use super::{
    connection::{Connection, Parameters, compute_lock_key},
    convert::collect_column,
    derived,
    failures::{drop_failures, record_failures},
    feed, get_u64, memberships,
};
use crate::{
    Commit, FailureKind, REMOVED_REASON, Result, StoreError, Write,
    derived::REMOVED_SOURCE_ID,
    rows::{encode_acl, encode_origin, encode_provider_revision, encode_source_url, to_sql_integer},
};

/// With fewer new documents, the extra round trips make `COPY` slower than an upsert.
const MIN_COPY_ROWS: usize = 100;

const UPSERT_DOCUMENTS: &str = "
    WITH batch AS (
        SELECT * FROM unnest($3::text[], $4::bigint[], $5::text[], $6::text[], $7::text[], $8::text[], $9::timestamptz[],
            $10::text[], $11::jsonb[], $12::jsonb[], $13::text[], $14::bytea[], $15::bytea[], $16::smallint[])
        AS batch (id, row_id, title, revision, provider_revision, digest, updated_at, url, acl, metadata, body, token, fingerprint, origin)
    ), entries AS (
        INSERT INTO truesync.manifest SELECT $1, row_id, token, fingerprint, id, origin FROM batch
        ON CONFLICT (source_id, row_id) DO UPDATE SET token = excluded.token, fingerprint = excluded.fingerprint, acl_origin = excluded.acl_origin
    )
    INSERT INTO truesync.documents
    SELECT $1, id, row_id, $2, title, revision, provider_revision, digest, updated_at, url, acl, metadata, body FROM batch
    ON CONFLICT (source_id, external_id) DO UPDATE SET
        (row_id, generation, title, revision, provider_revision, content_digest, updated_at, source_url, acl, metadata, body)
        = (excluded.row_id, excluded.generation, excluded.title, excluded.revision, excluded.provider_revision,
           excluded.content_digest, excluded.updated_at, excluded.source_url, excluded.acl, excluded.metadata, excluded.body)";

/// JSON text that is sent without parsing.
#[derive(Debug)]
struct Jsonb<'a>(Cow<'a, str>);

impl ToSql for Jsonb<'_> {
    fn to_sql(
        &self,
        _: &Type,
        out: &mut BytesMut,
    ) -> std::result::Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        const JSONB_VERSION: u8 = 1;
        out.put_u8(JSONB_VERSION);
        out.put_slice(self.0.as_bytes());
        Ok(IsNull::No)
    }

    accepts!(JSONB);
    to_sql_checked!();
}

/// Applies one commit in an open transaction.
struct CommitWriter<'a> {
    connection: &'a mut Connection,
    source: &'a str,
    generation: i64,
    commit: &'a Commit,
}

pub(super) fn apply_commit(connection: &mut Connection, source: &str, commit: &Commit) -> Result<()> {
    let mut writer =
        CommitWriter { connection, source, generation: to_sql_integer(commit.generation()), commit };
    writer.advance_generation()?;
    derived::drop_stale_derived_data(writer.connection, source, commit)?;
    writer.delete_documents()?;
    writer.write_documents()?;
    writer.update_manifest_entries()?;
    writer.update_failures()?;
    writer.update_extraction_cache()?;
    writer.update_connector_state()?;
    memberships::update_memberships(writer.connection, source, commit)?;
    if commit.changes_feed() {
        feed::record_commit(writer.connection, source)?;
    }
    writer.delete_processed_hints()
}

pub(super) fn remove_source(connection: &mut Connection, source: &str, deleted_at: Timestamp) -> Result<()> {
    connection.execute("UPDATE truesync.sources SET generation = generation + 1, state = NULL, seen_rows_bitmap = NULL WHERE source_id = $1", &[&source])?;
    connection.execute(
        "INSERT INTO truesync.deletions
         SELECT $1, external_id, (SELECT generation FROM truesync.sources WHERE source_id = $1), $2, $3
         FROM truesync.documents WHERE source_id = $1
         ON CONFLICT (source_id, external_id) DO UPDATE SET generation = excluded.generation, reason = $2, deleted_at = $3",
        &[&source, &REMOVED_REASON, &deleted_at],
    )?;
    connection.execute(
        "INSERT INTO truesync.vector_gc_queue SELECT $1, 0, digest FROM truesync.chunk_texts WHERE source_id = $2",
        &[&REMOVED_SOURCE_ID, &source],
    )?;
    connection.execute(
        "UPDATE truesync.vector_gc_queue SET source_id = $1 WHERE source_id = $2",
        &[&REMOVED_SOURCE_ID, &source],
    )?;
    for table in [
        "manifest",
        "documents",
        "failures",
        "extraction_cache",
        "pending_hints",
        "connector_state",
        "group_members",
        "step_cursors",
        "step_results",
        "chunk_texts",
        "keyword_statistics",
    ] {
        connection.execute(&format!("DELETE FROM truesync.{table} WHERE source_id = $1"), &[&source])?;
    }
    feed::record_commit(connection, source)
}

impl CommitWriter<'_> {
    /// Executes `sql` with the source as `$1`, followed by `parameters`. Does nothing if `row_count` is 0.
    fn execute_for_source(&mut self, row_count: usize, sql: &str, parameters: Parameters) -> Result<()> {
        if row_count > 0 {
            self.connection.execute(sql, &[&[&self.source as _], parameters].concat())?;
        }
        Ok(())
    }

    /// The row lock blocks a concurrent commit here, which then fails with a conflict.
    fn advance_generation(&mut self) -> Result<()> {
        let Self { source, generation, commit, .. } = *self;
        let sql = match commit.expected_generation {
            0 => "INSERT INTO truesync.sources VALUES ($1, $2, $3, $4, 0) ON CONFLICT DO NOTHING",
            _ => {
                "UPDATE truesync.sources SET generation = $2, state = $3, seen_rows_bitmap = $4 WHERE source_id = $1 AND generation = $2::bigint - 1"
            }
        };
        if self.connection.execute(sql, &[&source, &generation, &commit.state, &commit.seen_rows_bitmap])?
            == 1
        {
            return Ok(());
        }
        let rows = self
            .connection
            .query("SELECT generation FROM truesync.sources WHERE source_id = $1", &[&source])?;
        let found = rows.first().map_or(Ok(0), |row| get_u64(row, 0))?;
        Err(StoreError::Conflict { expected: commit.expected_generation, found })
    }

    fn write_documents(&mut self) -> Result<()> {
        let (added, mut upserted): (Vec<_>, Vec<_>) =
            self.commit.writes.iter().partition(|write| write.is_new);
        if added.len() < MIN_COPY_ROWS || !self.copy_documents(&added)? {
            upserted.extend(&added);
        }
        self.upsert_documents(&upserted)?;
        // Skipped if there are no deletions: sending the ids would add about 10% to an initial load.
        if added.is_empty()
            || self
                .connection
                .query("SELECT FROM truesync.deletions WHERE source_id = $1 LIMIT 1", &[&self.source])?
                .is_empty()
        {
            return Ok(());
        }
        let ids = collect_column(&added, |write| write.document.external_id());
        self.execute_for_source(
            ids.len(),
            "DELETE FROM truesync.deletions WHERE source_id = $1 AND external_id = ANY($2)",
            &[&ids],
        )
    }

    /// Returns false, and writes nothing, if a manually inserted row violates the primary key.
    fn copy_documents(&mut self, writes: &[&Write]) -> Result<bool> {
        let documents = self.connection.prepare_cached("COPY truesync.documents FROM STDIN BINARY")?;
        let manifest = self.connection.prepare_cached("COPY truesync.manifest FROM STDIN BINARY")?;
        let Self { source, generation, .. } = *self;
        let client = &mut self.connection.client;
        client.batch_execute("SAVEPOINT before_copy")?;
        let [text, bigint, json, bytes] = [Type::TEXT, Type::INT8, Type::JSONB, Type::BYTEA];
        let types = [
            &text,
            &text,
            &bigint,
            &bigint,
            &text,
            &text,
            &text,
            &text,
            &Type::TIMESTAMPTZ,
            &text,
            &json,
            &json,
            &text,
        ];
        let mut rows = BinaryCopyInWriter::new(client.copy_in(&documents)?, &types.map(Type::clone));
        for Write { row, document, .. } in writes {
            rows.write(&[
                &source,
                &document.external_id(),
                &to_sql_integer(*row),
                &generation,
                &document.title(),
                &document.revision(),
                &encode_provider_revision(document),
                &&*document.content_digest().to_hex(),
                &document.updated_at(),
                &encode_source_url(document),
                &Jsonb(encode_acl(document.acl())),
                &Jsonb(document.metadata().as_json().into()),
                &document.body(),
            ])?;
        }
        if let Err(error) = rows.finish() {
            return match error.code() {
                Some(&SqlState::UNIQUE_VIOLATION) => {
                    Ok(client.batch_execute("ROLLBACK TO before_copy").map(|()| false)?)
                }
                _ => Err(error.into()),
            };
        }
        let mut rows = BinaryCopyInWriter::new(
            client.copy_in(&manifest)?,
            &[&text, &bigint, &bytes, &bytes, &text, &Type::INT2].map(Type::clone),
        );
        for Write { row, document, token, .. } in writes {
            let (token, fingerprint) = (token.as_ref().map(<[u8; 16]>::as_slice), document.fingerprint().0);
            let (id, origin) = (document.external_id(), encode_origin(document.acl_origin()));
            rows.write(&[&source, &to_sql_integer(*row), &token, &fingerprint.as_slice(), &id, &origin])?;
        }
        rows.finish()?;
        Ok(true)
    }

    fn upsert_documents(&mut self, writes: &[&Write]) -> Result<()> {
        let (generation, documents) = (self.generation, collect_column(writes, |write| &write.document));
        let columns: Parameters = &[
            &generation,
            &collect_column(&documents, |document| document.external_id()),
            &collect_column(writes, |write| to_sql_integer(write.row)),
            &collect_column(&documents, |document| document.title()),
            &collect_column(&documents, |document| document.revision()),
            &collect_column(&documents, |document| encode_provider_revision(document)),
            &collect_column(&documents, |document| document.content_digest().to_string()),
            &collect_column(&documents, |document| document.updated_at()),
            &collect_column(&documents, |document| encode_source_url(document)),
            &collect_column(&documents, |document| Jsonb(encode_acl(document.acl()))),
            &collect_column(&documents, |document| Jsonb(document.metadata().as_json().into())),
            &collect_column(&documents, |document| document.body()),
            &collect_column(writes, |write| write.token.as_ref().map(<[u8; 16]>::as_slice)),
            &collect_column(&documents, |document| document.fingerprint().0.to_vec()),
            &collect_column(&documents, |document| encode_origin(document.acl_origin())),
        ];
        self.execute_for_source(writes.len(), UPSERT_DOCUMENTS, columns)
    }

    fn update_manifest_entries(&mut self) -> Result<()> {
        let (generation, Commit { tokens, restrictions, acl_origins, .. }) = (self.generation, self.commit);
        // An upsert always uses the primary key, whereas the plan of an UPDATE with a join depends on the statistics.
        self.execute_for_source(
            tokens.len(),
            "INSERT INTO truesync.manifest SELECT $1, row_id, new_token, fingerprint, external_id
             FROM unnest($2::bigint[], $3::bytea[]) batch (requested, new_token),
             LATERAL (SELECT * FROM truesync.manifest WHERE source_id = $1 AND row_id = requested LIMIT 1) m
             ON CONFLICT (source_id, row_id) DO UPDATE SET token = excluded.token",
            &[
                &collect_column(tokens, |(row, _)| to_sql_integer(*row)),
                &collect_column(tokens, |(_, token)| token.as_ref().map(<[u8; 16]>::as_slice)),
            ],
        )?;
        self.execute_for_source(
            acl_origins.len(),
            "INSERT INTO truesync.manifest SELECT $1, row_id, token, fingerprint, external_id, origin
             FROM unnest($2::bigint[], $3::smallint[]) batch (requested, origin),
             LATERAL (SELECT * FROM truesync.manifest WHERE source_id = $1 AND row_id = requested LIMIT 1) m
             ON CONFLICT (source_id, row_id) DO UPDATE SET acl_origin = excluded.acl_origin",
            &[
                &collect_column(acl_origins, |(row, _)| to_sql_integer(*row)),
                &collect_column(acl_origins, |(_, origin)| encode_origin(*origin)),
            ],
        )?;
        let members = collect_column(restrictions, |(row, acl)| format!(r#""{row}":{}"#, encode_acl(acl)));
        self.execute_for_source(
            restrictions.len(),
            "WITH entries AS (
                 UPDATE truesync.manifest SET token = NULL, fingerprint = NULL
                 WHERE source_id = $1 AND row_id = ANY($2) RETURNING external_id
             )
             UPDATE truesync.documents SET acl = coalesce($3::jsonb -> row_id::text, acl), generation = $4
             WHERE source_id = $1 AND external_id = ANY(ARRAY(SELECT external_id FROM entries))",
            &[
                &collect_column(restrictions, |(row, _)| to_sql_integer(*row)),
                &Jsonb(format!("{{{}}}", members.join(",")).into()),
                &generation,
            ],
        )
    }

    fn delete_documents(&mut self) -> Result<()> {
        let (generation, at) = (self.generation, self.commit.timestamp);
        for deletes in self.commit.deletes.chunks(1 << 17) {
            // If a row was deleted manually, its id may now exist under another row id. That document is kept.
            self.execute_for_source(
                deletes.len(),
                "WITH deleted AS (
                     SELECT id, reason FROM unnest($2::bigint[], $3::text[], $4::text[]) batch (expected_row_id, id, reason)
                     WHERE coalesce(expected_row_id = (SELECT row_id FROM truesync.documents WHERE source_id = $1 AND external_id = id), true)
                 ), entries AS (
                     DELETE FROM truesync.manifest WHERE source_id = $1 AND row_id = ANY($2)
                 ), bodies AS (
                     DELETE FROM truesync.documents WHERE source_id = $1 AND external_id = ANY(ARRAY(SELECT id FROM deleted))
                 )
                 INSERT INTO truesync.deletions SELECT $1, id, $5, reason, $6 FROM deleted ON CONFLICT DO NOTHING",
                &[
                    &collect_column(deletes, |delete| delete.row.map(to_sql_integer)),
                    &collect_column(deletes, |delete| &delete.external_id),
                    &collect_column(deletes, |delete| &*delete.reason),
                    &generation,
                    &at,
                ],
            )?;
        }
        Ok(())
    }

    fn update_failures(&mut self) -> Result<()> {
        let commit = self.commit;
        if let Some(cleanup) = commit.failure_cleanup {
            let sql = "DELETE FROM truesync.failures
                       WHERE source_id = $1 AND generation <= $2 AND (kind = 'listing' OR kind = 'document' AND $3)";
            self.execute_for_source(
                1,
                sql,
                &[&to_sql_integer(cleanup.through_generation), &cleanup.includes_documents],
            )?;
        }
        drop_failures(self.connection, self.source, FailureKind::Document, &commit.recovered_ids)?;
        record_failures(self.connection, self.source, &commit.failures, commit.generation(), commit.timestamp)
    }

    fn update_extraction_cache(&mut self) -> Result<()> {
        let Commit { cached_results, evicted_cache_tokens, .. } = self.commit;
        let sql = "DELETE FROM truesync.extraction_cache WHERE source_id = $1 AND token = ANY($2)";
        self.execute_for_source(
            evicted_cache_tokens.len(),
            sql,
            &[&collect_column(evicted_cache_tokens, <[u8; 16]>::as_slice)],
        )?;
        self.execute_for_source(
            cached_results.len(),
            "INSERT INTO truesync.extraction_cache SELECT $1, * FROM unnest($2::bytea[], $3::text[], $4::text[])
             ON CONFLICT (source_id, token) DO UPDATE SET reason = excluded.reason, subject = excluded.subject",
            &[
                &collect_column(cached_results, |result| result.token.as_slice()),
                &collect_column(cached_results, |result| &result.reason),
                &collect_column(cached_results, |result| &result.subject),
            ],
        )
    }

    fn update_connector_state(&mut self) -> Result<()> {
        let (mut deleted_keys, mut keys, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for (key, value) in &self.commit.connector_state {
            match value {
                Some(value) => {
                    keys.push(key.as_bytes());
                    values.push(value.as_bytes());
                }
                None => deleted_keys.push(key.as_bytes()),
            }
        }
        let sql = "DELETE FROM truesync.connector_state WHERE source_id = $1 AND key = ANY($2)";
        self.execute_for_source(deleted_keys.len(), sql, &[&deleted_keys])?;
        self.execute_for_source(
            keys.len(),
            "INSERT INTO truesync.connector_state SELECT $1, * FROM unnest($2::bytea[], $3::bytea[])
             ON CONFLICT (source_id, key) DO UPDATE SET value = excluded.value",
            &[&keys, &values],
        )
    }

    fn delete_processed_hints(&mut self) -> Result<()> {
        let processed = &self.commit.processed_hints;
        if !processed.is_empty() {
            lock_hints(self.connection, self.source)?;
        }
        self.execute_for_source(
            processed.len(),
            "DELETE FROM truesync.pending_hints WHERE source_id = $1 AND key = ANY($2) AND version || ' ' || key = ANY($3)",
            &[&collect_column(processed, |(key, _)| key), &collect_column(processed, |(key, version)| format!("{version} {key}"))],
        )
    }
}

/// Serializes hint writes, which lock many rows in arbitrary order and would otherwise deadlock.
pub(super) fn lock_hints(connection: &mut Connection, source: &str) -> Result<u64> {
    connection.execute("SELECT pg_advisory_xact_lock($1)", &[&compute_lock_key(&format!("\n{source}"))])
}
