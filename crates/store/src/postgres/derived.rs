use super::{
    PostgresStore,
    chunks::{self, IS_NEWEST},
    connection::Connection,
    convert::{collect_column, decode_token, get_by_ordinal},
    failures, get_u64, search, vectors,
};
use crate::{
    Commit, FORMAT_VERSION, FailureKind, ReplacedDocument, Result, Row, StoreError, StoredDocument, Token,
    derived::{
        CHUNK_REVISION_SETTING, CHUNKS_STEP, CompletedStep, DerivedCommit, DerivedStore, EMBEDDINGS_STEP,
        Model, StepCursor, StepResult, VECTOR_REVISION_SETTING,
    },
    rows::to_sql_integer,
    search::SearchSnapshot,
};

/// Drops the data derived from the bodies that `commit` replaces.
pub(super) fn drop_stale_derived_data(
    connection: &mut Connection,
    source: &str,
    commit: &Commit,
) -> Result<()> {
    // Derived data is keyed by id, so a new row must not inherit that of a manually deleted document.
    let added = commit.writes.iter().filter(|write| write.is_new).map(|write| ReplacedDocument {
        row: Some(write.row),
        external_id: write.document.external_id(),
        new_digest: Some(write.document.content_digest()),
    });
    let documents: Vec<_> = commit.replaced_documents().chain(added).collect();
    let any_result_sql = "SELECT FROM truesync.step_results WHERE source_id = $1 LIMIT 1";
    if documents.is_empty() || connection.query(any_result_sql, &[&source])?.is_empty() {
        return Ok(());
    }
    let ids = collect_column(&documents, |document| document.external_id);
    let digests = collect_column(&documents, |document| document.new_digest.map(|digest| digest.to_string()));
    let row_ids = collect_column(&documents, |document| document.row.map(to_sql_integer));
    // A delete keeps a document that has the same id in another row.
    let delete_clause = chunks::build_delete_clause("external_id = ANY(ARRAY(SELECT id FROM stale))", "$4");
    let sql = &format!("WITH stale AS (
                   SELECT id FROM unnest($2::text[], $3::text[], $5::bigint[]) batch (id, digest, requested)
                   WHERE (SELECT CASE WHEN digest IS NULL THEN row_id <> requested ELSE row_id = requested AND content_digest = digest END
                          FROM truesync.documents WHERE source_id = $1 AND external_id = id) IS NOT TRUE
               ), invalidated AS (
                   DELETE FROM truesync.step_results WHERE source_id = $1 AND external_id = ANY(ARRAY(SELECT id FROM stale))
               ), {delete_clause}");
    connection
        .execute(sql, &[&source, &ids, &digests, &to_sql_integer(commit.generation()), &row_ids])
        .map(drop)
}

/// Returns the entries of `completed` whose document is still at the row and generation that the step read. A
/// manually inserted document has no manifest entry, and gets no derived data.
fn filter_current<'a>(
    connection: &mut Connection,
    source: &str,
    completed: &'a [CompletedStep],
) -> Result<Vec<&'a CompletedStep>> {
    let sql = "SELECT ordinal FROM unnest($2::text[], $3::bigint[], $4::bigint[]) WITH ORDINALITY batch (id, expected_generation, requested, ordinal)
               WHERE expected_generation = (SELECT generation FROM truesync.documents WHERE source_id = $1 AND external_id = id AND row_id = requested)
                   AND id = (SELECT external_id FROM truesync.manifest WHERE source_id = $1 AND row_id = requested)";
    let row_ids = collect_column(completed, |item| to_sql_integer(item.row));
    let (ids, generations) = (
        collect_column(completed, |item| &item.external_id),
        collect_column(completed, |item| to_sql_integer(item.generation)),
    );
    let mut items: Vec<_> = completed.iter().collect();
    let ordinals = connection.query(sql, &[&source, &ids, &generations, &row_ids])?;
    ordinals
        .iter()
        .filter_map(|row| get_by_ordinal(&mut items, row).map(|found| found.copied()).transpose())
        .collect()
}

fn store_step_results(
    connection: &mut Connection,
    source: &str,
    step: &str,
    completed: &[&CompletedStep],
) -> Result<u64> {
    connection.execute(
        "INSERT INTO truesync.step_results SELECT $1, id, $2, version, input_fingerprint, output_fingerprint, label, output
         FROM unnest($3::text[], $4::bytea[], $5::bytea[], $6::bytea[], $7::text[], $8::text[]) batch (id, version, input_fingerprint, output_fingerprint, label, output)
         ON CONFLICT (source_id, external_id, step) DO UPDATE SET (version, input_fingerprint, output_fingerprint, output_version, output)
             = (excluded.version, excluded.input_fingerprint, excluded.output_fingerprint, excluded.output_version, excluded.output)",
        &[
            &source,
            &step,
            &collect_column(completed, |item| &item.external_id),
            &collect_column(completed, |item| item.result.version.as_slice()),
            &collect_column(completed, |item| item.result.input_fingerprint.as_slice()),
            &collect_column(completed, |item| item.result.output_fingerprint.as_slice()),
            &collect_column(completed, |item| Some(item.output.as_text()?.0)),
            &collect_column(completed, |item| Some(item.output.as_text()?.1)),
        ],
    )
}

fn update_revision(connection: &mut Connection, setting: &str) -> Result<()> {
    let sql = "INSERT INTO truesync.derived_settings VALUES ($1, random()) ON CONFLICT (key) DO UPDATE SET value = excluded.value";
    connection.execute(sql, &[&setting]).map(drop)
}

impl PostgresStore {
    /// Uses the stored value of `active`, because the caller's may be out of date.
    fn find_vector_table(&mut self, model: &Model) -> Result<Option<&'static str>> {
        Ok(self.list_models()?.iter().find(|stored| stored.id == model.id).map(vectors::get_table_name))
    }

    /// Selects `aggregate` from `join_clause` and the documents `d` of `source` after `after`.
    fn count_after(
        &mut self,
        aggregate: &str,
        join_clause: &str,
        source: &str,
        after: (u64, Row),
    ) -> Result<u64> {
        let sql = format!(
            "SELECT {aggregate} FROM truesync.documents d {join_clause}
             WHERE d.source_id = $1 AND generation > 0 AND generation >= $2 AND (generation, row_id) > ($2, $3)"
        );
        let rows = self
            .session
            .query_with_retry(&sql, &[&source, &to_sql_integer(after.0), &to_sql_integer(after.1)])?;
        rows.first().map_or(Ok(0), |row| get_u64(row, 0))
    }
}

impl DerivedStore for PostgresStore {
    fn get_step_cursor(&mut self, source: &str, step: &str) -> Result<Option<StepCursor>> {
        let sql = "SELECT version, generation, row_id FROM truesync.step_cursors WHERE source_id = $1 AND step = $2";
        let decode_cursor = |row: &postgres::Row| {
            Ok(StepCursor { version: decode_token(row, 0)?, position: (get_u64(row, 1)?, get_u64(row, 2)?) })
        };
        self.session.query_with_retry(sql, &[&source, &step])?.first().map(decode_cursor).transpose()
    }

    fn get_step_results(
        &mut self,
        source: &str,
        step: &str,
        documents: &[&StoredDocument],
    ) -> Result<Vec<Option<StepResult>>> {
        let ids = collect_column(documents, |document| &document.external_id);
        let sql = "SELECT ordinal, version, input_fingerprint, output_fingerprint FROM unnest($3::text[]) WITH ORDINALITY requested (id, ordinal),
                   LATERAL (SELECT * FROM truesync.step_results WHERE source_id = $1 AND external_id = id AND step = $2 LIMIT 1) r";
        let mut results = vec![None; ids.len()];
        for row in &self.session.query_with_retry(sql, &[&source, &step, &ids])? {
            if let Some(result) = get_by_ordinal(&mut results, row)? {
                *result = Some(StepResult {
                    version: decode_token(row, 1)?,
                    input_fingerprint: decode_token(row, 2)?,
                    output_fingerprint: decode_token(row, 3)?,
                });
            }
        }
        Ok(results)
    }

    fn get_chunks(
        &mut self,
        source: &str,
        documents: &[&StoredDocument],
    ) -> Result<Vec<Vec<(Token, String)>>> {
        let ids = collect_column(documents, |document| &document.external_id);
        let sql = &format!("SELECT ordinal, digest, text FROM unnest($2::text[]) WITH ORDINALITY requested (id, ordinal),
                   LATERAL (SELECT * FROM truesync.chunk_texts c WHERE source_id = $1 AND external_id = requested.id AND {IS_NEWEST} ORDER BY abs(position) OFFSET 0) c");
        let mut chunks_by_document = vec![Vec::new(); ids.len()];
        for row in &self.session.query_with_retry(sql, &[&source, &ids])? {
            if let Some(chunks) = get_by_ordinal(&mut chunks_by_document, row)? {
                chunks.push((decode_token(row, 1)?, row.try_get(2)?));
            }
        }
        Ok(chunks_by_document)
    }

    fn commit_derived(&mut self, source: &str, step: &str, commit: &DerivedCommit) -> Result<()> {
        let StepCursor { version, position: (generation, row_id) } = commit.cursor;
        // The row lock blocks commits to the source until this transaction ends.
        let upsert_cursor_sql = "INSERT INTO truesync.step_cursors
                       SELECT source_id, $2, $3, $4, $5 FROM truesync.sources WHERE source_id = $1 AND state IS NOT NULL FOR SHARE
                       ON CONFLICT (source_id, step) DO UPDATE SET version = $3, generation = $4, row_id = $5";
        self.session.run_transaction(|connection| {
            if connection.execute(
                upsert_cursor_sql,
                &[&source, &step, &version.as_slice(), &to_sql_integer(generation), &to_sql_integer(row_id)],
            )? == 0
            {
                return Ok(());
            }
            let mut completed = filter_current(connection, source, &commit.completed)?;
            store_step_results(connection, source, step, &completed)?;
            completed.retain(|item| item.output.as_chunks().is_some());
            if !completed.is_empty() {
                chunks::store_chunks(connection, source, &completed)?;
            }
            if commit.replaces_chunks {
                update_revision(connection, CHUNK_REVISION_SETTING)?;
            }
            failures::drop_failures(connection, source, FailureKind::Derived, &commit.recovered_subjects)?;
            failures::record_failures(connection, source, &commit.failures, generation, commit.timestamp)
        })
    }

    fn list_steps(&mut self) -> Result<Vec<String>> {
        let rows = self
            .session
            .query_with_retry("SELECT DISTINCT step FROM truesync.step_cursors ORDER BY step", &[])?;
        rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    fn drop_step(&mut self, step: &str) -> Result<()> {
        self.session.run_transaction(|connection| {
            connection.execute("DELETE FROM truesync.step_cursors WHERE step = $1", &[&step])?;
            connection.execute("DELETE FROM truesync.step_results WHERE step = $1", &[&step])?;
            connection.execute("DELETE FROM truesync.failures WHERE kind = 'derived' AND starts_with(subject || ': ', $1 || ': ')", &[&step])?;
            if step == CHUNKS_STEP {
                update_revision(connection, CHUNK_REVISION_SETTING)?;
            }
            Ok(connection.client.batch_execute(match step {
                CHUNKS_STEP => "DELETE FROM truesync.chunk_texts; DELETE FROM truesync.keyword_statistics",
                EMBEDDINGS_STEP => "DELETE FROM truesync.vectors; DELETE FROM truesync.embedding_models; DROP TABLE IF EXISTS truesync.staged_vectors",
                _ => "",
            })?)
        })
    }

    fn list_models(&mut self) -> Result<Vec<Model>> {
        let decode_model = |row: &postgres::Row| {
            Ok(Model {
                id: row.try_get(0)?,
                name: row.try_get(1)?,
                dimensions: get_u64(row, 2)? as usize,
                active: row.try_get(3)?,
            })
        };
        self.session
            .query_with_retry(
                "SELECT id, name, dimensions, active FROM truesync.embedding_models ORDER BY active DESC",
                &[],
            )?
            .iter()
            .map(decode_model)
            .collect()
    }

    fn stage_model(&mut self, next: Option<&Model>) -> Result<()> {
        self.session.run_transaction(|connection| vectors::stage_model(connection, next))
    }

    fn activate_model(&mut self) -> Result<()> {
        self.session.run_transaction(vectors::activate_model)
    }

    fn activate_chunks(&mut self, requires_vectors: bool) -> Result<()> {
        let vectors_table = requires_vectors.then_some("truesync.vectors");
        self.session.run_transaction(|connection| {
            if chunks::activate_chunks(connection, vectors_table)? {
                update_revision(connection, CHUNK_REVISION_SETTING)?;
            }
            Ok(())
        })
    }

    fn get_vector_coverage(&mut self) -> Result<(u64, u64)> {
        // `staged_vectors` exists only while a model is staged.
        let has_staged_model = self.list_models()?.iter().any(|model| !model.active);
        let staged_vector = if has_staged_model {
            "(SELECT true FROM truesync.staged_vectors WHERE digest = c.digest)"
        } else {
            "NULL"
        };
        let sql = &format!(
            "SELECT count(*), count(*) FILTER (WHERE {staged_vector} IS NULL) FROM (
                 SELECT DISTINCT digest FROM truesync.chunk_texts c
                 WHERE position < 0 OR {IS_NEWEST} AND (SELECT true FROM truesync.vectors WHERE digest = c.digest)) c"
        );
        self.session
            .query_with_retry(sql, &[])?
            .first()
            .map_or(Ok((0, 0)), |row| Ok((get_u64(row, 0)?, get_u64(row, 1)?)))
    }

    fn has_vectors(&mut self, model: &Model, digests: &[Token]) -> Result<Vec<bool>> {
        let Some(table) = self.find_vector_table(model)? else { return Ok(vec![false; digests.len()]) };
        let sql = format!(
            "SELECT ARRAY(SELECT (SELECT true FROM {table} WHERE digest = requested) IS NOT NULL FROM unnest($1::bytea[]) requested)"
        );
        let rows = self.session.query_with_retry(&sql, &[&collect_column(digests, Token::as_slice)])?;
        rows.first().map_or(Ok(Vec::new()), |row| Ok(row.try_get(0)?))
    }

    fn put_vectors(&mut self, model: &Model, vectors: &[(Token, Vec<f32>)]) -> Result<()> {
        model.validate_vectors(vectors)?;
        let Some(table) = self.find_vector_table(model)? else {
            return Err(StoreError::UnknownModel(model.name.clone()));
        };
        let length = model.dimensions;
        // The vectors are sent as one flat array, and pgvector's cast converts each slice to its type.
        let sql = format!(
            "INSERT INTO {table} SELECT digest, ($2::real[])[(ordinal - 1) * {length} + 1 : ordinal * {length}], {FORMAT_VERSION}
             FROM unnest($1::bytea[]) WITH ORDINALITY batch (digest, ordinal) ON CONFLICT DO NOTHING"
        );
        let digests = collect_column(vectors, |(digest, _)| digest.as_slice());
        let components = collect_column(vectors, |(_, vector)| vector.as_slice()).concat();
        self.session.run_idempotent_transaction(|connection| {
            connection.execute(&sql, &[&digests, &components])?;
            update_revision(connection, VECTOR_REVISION_SETTING)
        })
    }

    fn drop_unused_vectors(&mut self, source: &str, until: u64) -> Result<()> {
        let queue_clause = "FROM truesync.vector_gc_queue WHERE source_id = $1 AND generation <= $2";
        let until = to_sql_integer(until);
        if self
            .session
            .query_with_retry(&format!("SELECT {queue_clause} LIMIT 1"), &[&source, &until])?
            .is_empty()
        {
            return Ok(());
        }
        let build_delete_clause = |model: &Model| {
            format!(
                ", drop_{} AS (DELETE FROM {} WHERE digest = ANY(ARRAY(TABLE unused)))",
                model.active,
                vectors::get_table_name(model)
            )
        };
        let models = self.list_models()?;
        let sql = format!(
            "WITH dequeued AS (DELETE {queue_clause} RETURNING digest), unused AS (
                 SELECT digest FROM dequeued WHERE (SELECT 1 FROM truesync.chunk_texts WHERE digest = dequeued.digest LIMIT 1) IS NULL
             ){} SELECT",
            models.iter().map(build_delete_clause).collect::<String>()
        );
        self.session.run_idempotent_transaction(|connection| {
            connection.execute(&sql, &[&source, &until])?;
            update_revision(connection, VECTOR_REVISION_SETTING)
        })
    }

    fn create_vector_index(&mut self) -> Result<()> {
        self.session.run_transaction(vectors::create_index)
    }

    fn count_changed_documents(&mut self, source: &str, after: (u64, Row)) -> Result<u64> {
        self.count_after("count(*)", "", source, after)
    }

    fn count_missing_vectors(&mut self, source: &str, after: (u64, Row)) -> Result<u64> {
        let table = self.list_models()?.last().map_or("truesync.vectors", vectors::get_table_name);
        let join_clause = format!(
            ", LATERAL (SELECT digest FROM truesync.chunk_texts c WHERE source_id = $1 AND external_id = d.external_id
                 AND {IS_NEWEST} AND (SELECT true FROM {table} WHERE digest = c.digest) IS NULL OFFSET 0) missing"
        );
        self.count_after("count(DISTINCT digest)", &join_clause, source, after)
    }

    fn get_setting(&mut self, key: &str) -> Result<Option<String>> {
        let rows = self
            .session
            .query_with_retry("SELECT value FROM truesync.derived_settings WHERE key = $1", &[&key])?;
        rows.first().map(|row| Ok(row.try_get(0)?)).transpose()
    }

    fn put_setting(&mut self, key: &str, value: Option<&str>) -> Result<()> {
        self.session.run_idempotent_transaction(|connection| {
            match value {
                Some(value) => connection.execute(
                    "INSERT INTO truesync.derived_settings VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET value = $2",
                    &[&key, &value],
                )?,
                None => connection.execute("DELETE FROM truesync.derived_settings WHERE key = $1", &[&key])?,
            };
            Ok(())
        })
    }

    fn read_snapshot(
        &mut self,
        operation: &mut dyn FnMut(&mut dyn SearchSnapshot) -> Result<()>,
    ) -> Result<()> {
        self.session.retry_on_disconnect(|connection| search::read_snapshot(connection, operation))
    }
}
