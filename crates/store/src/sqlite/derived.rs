use rusqlite::{Connection, OptionalExtension, params};

use super::{
    KeyRange, SqliteStore,
    chunks::{self, ALL_POSITIONS, ChunkWriter, GcPosition, IS_NEWEST},
    failures, get_u64, keyword_index,
    search::SqliteSnapshot,
    to_sql_integer,
};
use crate::{
    Commit, FORMAT_VERSION, FailureKind, ReplacedDocument, Result, Row, StoreError, StoredDocument, Token,
    derived::{
        CHUNK_REVISION_SETTING, CHUNKS_STEP, CompletedStep, DerivedCommit, DerivedStore, EMBEDDINGS_STEP,
        Model, StepCursor, StepResult, VECTOR_REVISION_SETTING,
    },
    search::SearchSnapshot,
};

const DROP_STAGED_MODEL: &str = "
    DELETE FROM vectors WHERE model_id = (SELECT id FROM embedding_models WHERE active = 0);
    DELETE FROM embedding_models WHERE active = 0";

/// Drops the data derived from the bodies that `commit` replaces.
pub(super) fn drop_stale_derived_data(
    connection: &Connection,
    source: &str,
    keys: KeyRange,
    commit: &Commit,
) -> Result<()> {
    let mut select_any_result =
        connection.prepare_cached("SELECT 1 FROM step_results WHERE key BETWEEN ? AND ?")?;
    if !select_any_result.exists([keys.key(0), keys.last_key()])? {
        return Ok(());
    }
    let mut select_unchanged =
        connection.prepare_cached("SELECT 1 FROM documents WHERE key = ? AND content_digest = ?")?;
    let mut delete_results = connection.prepare_cached("DELETE FROM step_results WHERE key = ?")?;
    let mut select_key =
        connection.prepare_cached("SELECT key FROM documents WHERE source_id = ? AND external_id = ?")?;
    let mut chunk_writer = ChunkWriter::new(connection);
    let gc_position = GcPosition { source, generation: commit.generation() };
    for ReplacedDocument { row, external_id, new_digest } in commit.replaced_documents() {
        let key = match row {
            Some(row) => Some(keys.key(row)),
            None => select_key.query_row([source, external_id], |record| record.get(0)).optional()?,
        };
        let Some(key) = key else { continue };
        if let Some(digest) = new_digest
            && select_unchanged.exists(params![key, &*digest.to_hex()])?
        {
            continue;
        }
        if delete_results.execute([key])? > 0 {
            chunk_writer.drop_chunks(key..=key, ALL_POSITIONS, gc_position)?;
        }
    }
    chunk_writer.finish()
}

fn update_revision(connection: &Connection, setting: &str) -> Result<()> {
    let mut upsert =
        connection.prepare_cached("INSERT OR REPLACE INTO derived_settings VALUES (?, random())")?;
    Ok(upsert.execute([setting]).map(drop)?)
}

fn store_completed_steps(
    connection: &Connection,
    source: &str,
    step: &str,
    completed: &[CompletedStep],
) -> Result<()> {
    let keys = KeyRange::for_source(connection, source)?;
    // A manually inserted row has no manifest entry, and its key may later be assigned to another document.
    let mut select_current = connection.prepare_cached(
        "SELECT 1 FROM documents JOIN manifest USING (key) WHERE key = ? AND generation = ?",
    )?;
    let mut delete_results = connection.prepare_cached(
        "DELETE FROM step_results WHERE key = ? AND (step = ? OR step = ? AND input_fingerprint != ?)",
    )?;
    let mut insert_result =
        connection.prepare_cached("INSERT OR FAIL INTO step_results VALUES (?, ?, ?, ?, ?, ?, ?)")?;
    let mut chunk_writer = ChunkWriter::new(connection);
    for CompletedStep { row, generation, result, output, .. } in completed {
        let key = keys.key(*row);
        if !select_current.exists([key, to_sql_integer(*generation)])? {
            continue;
        }
        let dependent_step = output.as_chunks().is_some().then_some(EMBEDDINGS_STEP);
        delete_results.execute(params![key, step, dependent_step, result.output_fingerprint])?;
        let (version, text) = output.as_text().unzip();
        insert_result.execute(params![
            key,
            step,
            result.version,
            result.input_fingerprint,
            result.output_fingerprint,
            version,
            text
        ])?;
        chunk_writer.replace_chunks(source, key, output)?;
    }
    chunk_writer.finish()
}

impl SqliteStore {
    /// Counts with `select_clause`, in which `changed` has the keys of the documents of `source` after `after`.
    fn count_after(&self, select_clause: &str, source: &str, after: (u64, Row)) -> Result<u64> {
        let connection = self.get_reader()?;
        let key = KeyRange::for_source(connection, source)?.key(after.1);
        let mut select = connection.prepare_cached(&format!(
            "WITH changed AS (
                 SELECT key FROM documents WHERE source_id = ?1 AND generation = ?2 AND key > ?3
                 UNION ALL SELECT key FROM documents WHERE source_id = ?1 AND generation > ?2
             ) {select_clause}"
        ))?;
        Ok(select.query_row(params![source, to_sql_integer(after.0), key], |row| get_u64(row, 0))?)
    }
}

impl DerivedStore for SqliteStore {
    fn get_step_cursor(&mut self, source: &str, step: &str) -> Result<Option<StepCursor>> {
        let sql = "SELECT version, generation, row_id FROM step_cursors WHERE source_id = ? AND step = ?";
        Ok(self
            .query_all(sql, [source, step], |row| {
                Ok(StepCursor { version: row.get(0)?, position: (get_u64(row, 1)?, get_u64(row, 2)?) })
            })?
            .pop())
    }

    fn get_step_results(
        &mut self,
        source: &str,
        step: &str,
        documents: &[&StoredDocument],
    ) -> Result<Vec<Option<StepResult>>> {
        let snapshot = self.get_reader()?.unchecked_transaction()?;
        let keys = KeyRange::for_source(&snapshot, source)?;
        let mut select = snapshot
            .prepare_cached("SELECT version, input_fingerprint, output_fingerprint FROM step_results WHERE key = ? AND step = ?")?;
        let decode_result = |row: &rusqlite::Row| {
            Ok(StepResult {
                version: row.get(0)?,
                input_fingerprint: row.get(1)?,
                output_fingerprint: row.get(2)?,
            })
        };
        documents
            .iter()
            .map(|document| {
                Ok(select.query_row(params![keys.key(document.row), step], decode_result).optional()?)
            })
            .collect()
    }

    fn get_chunks(
        &mut self,
        source: &str,
        documents: &[&StoredDocument],
    ) -> Result<Vec<Vec<(Token, String)>>> {
        let snapshot = self.get_reader()?.unchecked_transaction()?;
        let keys = KeyRange::for_source(&snapshot, source)?;
        let sql = &format!(
            "SELECT digest, text FROM chunk_texts c WHERE key = ? AND {IS_NEWEST} ORDER BY abs(position)"
        );
        documents
            .iter()
            .map(|document| {
                self.query_all(sql, [keys.key(document.row)], |row| Ok((row.get(0)?, row.get(1)?)))
            })
            .collect()
    }

    fn commit_derived(&mut self, source: &str, step: &str, commit: &DerivedCommit) -> Result<()> {
        let StepCursor { version, position: (generation, row_id) } = commit.cursor;
        self.run_write_transaction(|connection| {
            let mut upsert_cursor = connection.prepare_cached(
                "INSERT OR REPLACE INTO step_cursors SELECT source_id, ?, ?, ?, ? FROM sources WHERE source_id = ? AND state IS NOT NULL",
            )?;
            if upsert_cursor.execute(params![step, version, to_sql_integer(generation), to_sql_integer(row_id), source])? == 0 {
                return Ok(());
            }
            store_completed_steps(connection, source, step, &commit.completed)?;
            if commit.replaces_chunks {
                update_revision(connection, CHUNK_REVISION_SETTING)?;
            }
            failures::drop_failures(connection, source, FailureKind::Derived, &commit.recovered_subjects)?;
            failures::record_failures(connection, source, &commit.failures, generation, commit.timestamp)
        })
    }

    fn list_steps(&mut self) -> Result<Vec<String>> {
        self.query_all("SELECT DISTINCT step FROM step_cursors ORDER BY step", [], |row| row.get(0))
    }

    fn drop_step(&mut self, step: &str) -> Result<()> {
        self.has_deleted_text = true;
        self.run_write_transaction(|connection| {
            connection.execute("DELETE FROM step_cursors WHERE step = ?", [step])?;
            connection.execute("DELETE FROM step_results WHERE step = ?", [step])?;
            connection.execute(
                "DELETE FROM failures WHERE kind = 'derived' AND instr(subject || ': ', ? || ': ') = 1",
                [step],
            )?;
            match step {
                CHUNKS_STEP => {
                    connection.execute_batch("DELETE FROM chunk_texts")?;
                    update_revision(connection, CHUNK_REVISION_SETTING)?;
                    keyword_index::clear_index(connection)
                }
                EMBEDDINGS_STEP => {
                    Ok(connection.execute_batch("DELETE FROM vectors; DELETE FROM embedding_models")?)
                }
                _ => Ok(()),
            }
        })
    }

    fn list_models(&mut self) -> Result<Vec<Model>> {
        self.query_all(
            "SELECT id, name, dimensions, active FROM embedding_models ORDER BY active DESC",
            [],
            |row| {
                Ok(Model {
                    id: row.get(0)?,
                    name: row.get(1)?,
                    dimensions: get_u64(row, 2)? as usize,
                    active: row.get(3)?,
                })
            },
        )
    }

    fn stage_model(&mut self, next: Option<&Model>) -> Result<()> {
        self.run_write_transaction(|connection| {
            connection.execute_batch(DROP_STAGED_MODEL)?;
            if let Some(Model { id, name, dimensions, .. }) = next {
                connection.execute_batch(
                    "CREATE INDEX IF NOT EXISTS chunk_texts_by_digest ON chunk_texts (digest)",
                )?;
                connection.execute(
                    "INSERT INTO embedding_models VALUES (?, ?, ?, 0)",
                    params![id, name, to_sql_integer(*dimensions)],
                )?;
            }
            Ok(())
        })
    }

    fn activate_model(&mut self) -> Result<()> {
        self.run_write_transaction(|connection| {
            if !connection.prepare_cached("SELECT 1 FROM embedding_models WHERE active = 0")?.exists([])? {
                return Ok(());
            }
            connection.execute_batch(
                "DELETE FROM vectors WHERE model_id = (SELECT id FROM embedding_models WHERE active = 1);
                 DELETE FROM embedding_models WHERE active = 1;
                 UPDATE embedding_models SET active = 1",
            )?;
            chunks::activate_chunks(connection, true).map(drop)
        })
    }

    fn activate_chunks(&mut self, requires_vectors: bool) -> Result<()> {
        let sql = "SELECT 1 FROM chunk_texts INDEXED BY staged_chunk_texts WHERE position < 0";
        if !self.get_reader()?.prepare_cached(sql)?.exists([])? {
            return Ok(());
        }
        self.run_write_transaction(|connection| {
            if chunks::activate_chunks(connection, requires_vectors)? {
                update_revision(connection, CHUNK_REVISION_SETTING)?;
            }
            Ok(())
        })
    }

    fn get_vector_coverage(&mut self) -> Result<(u64, u64)> {
        let select_vector =
            "SELECT 1 FROM vectors JOIN embedding_models ON id = model_id WHERE digest = c.digest";
        let sql = &format!(
            "SELECT count(*), count(*) FILTER (WHERE NOT EXISTS ({select_vector} AND active = 0))
             FROM (SELECT DISTINCT digest FROM chunk_texts c
                   WHERE position < 0 OR {IS_NEWEST} AND EXISTS ({select_vector} AND active = 1)) c"
        );
        Ok(self.get_reader()?.query_row(sql, [], |row| Ok((get_u64(row, 0)?, get_u64(row, 1)?)))?)
    }

    fn has_vectors(&mut self, model: &Model, digests: &[Token]) -> Result<Vec<bool>> {
        let snapshot = self.get_reader()?.unchecked_transaction()?;
        let mut select =
            snapshot.prepare_cached("SELECT 1 FROM vectors WHERE digest = ? AND model_id = ?")?;
        digests.iter().map(|digest| Ok(select.exists(params![digest, model.id])?)).collect()
    }

    fn put_vectors(&mut self, model: &Model, vectors: &[(Token, Vec<f32>)]) -> Result<()> {
        model.validate_vectors(vectors)?;
        self.run_write_transaction(|connection| {
            if !connection
                .prepare_cached("SELECT 1 FROM embedding_models WHERE id = ?")?
                .exists([model.id])?
            {
                return Err(StoreError::UnknownModel(model.name.clone()));
            }
            let mut insert =
                connection.prepare_cached("INSERT OR IGNORE INTO vectors VALUES (?, ?, ?, ?)")?;
            for (digest, vector) in vectors {
                let bytes: Vec<_> = vector.iter().map(|component| component.to_le_bytes()).collect();
                insert.execute(params![model.id, digest, bytes.as_flattened(), FORMAT_VERSION])?;
            }
            update_revision(connection, VECTOR_REVISION_SETTING)
        })
    }

    fn drop_unused_vectors(&mut self, source: &str, until: u64) -> Result<()> {
        let queue_clause = "FROM vector_gc_queue WHERE source_id = ? AND generation <= ?";
        let parameters = params![source, to_sql_integer(until)];
        if !self.get_reader()?.prepare_cached(&format!("SELECT 1 {queue_clause}"))?.exists(parameters)? {
            return Ok(());
        }
        self.has_deleted_text = true;
        self.run_write_transaction(|connection| {
            let unused_digests_sql = format!(
                "SELECT digest {queue_clause} AND NOT EXISTS (SELECT 1 FROM chunk_texts WHERE digest = vector_gc_queue.digest)"
            );
            if connection.prepare_cached("SELECT 1 FROM embedding_models")?.exists([])? {
                connection.execute(&format!("DELETE FROM vectors WHERE digest IN ({unused_digests_sql})"), parameters)?;
                update_revision(connection, VECTOR_REVISION_SETTING)?;
            }
            Ok(connection.execute(&format!("DELETE {queue_clause}"), parameters).map(drop)?)
        })
    }

    fn count_changed_documents(&mut self, source: &str, after: (u64, Row)) -> Result<u64> {
        self.count_after("SELECT count(*) FROM changed", source, after)
    }

    fn count_missing_vectors(&mut self, source: &str, after: (u64, Row)) -> Result<u64> {
        let select_clause = format!(
            "SELECT count(DISTINCT digest) FROM changed CROSS JOIN chunk_texts c USING (key)
             WHERE {IS_NEWEST} AND NOT EXISTS (SELECT 1 FROM vectors
                 WHERE digest = c.digest AND model_id = (SELECT id FROM embedding_models ORDER BY active LIMIT 1))"
        );
        self.count_after(&select_clause, source, after)
    }

    fn get_setting(&mut self, key: &str) -> Result<Option<String>> {
        Ok(self.query_all("SELECT value FROM derived_settings WHERE key = ?", [key], |row| row.get(0))?.pop())
    }

    fn put_setting(&mut self, key: &str, value: Option<&str>) -> Result<()> {
        self.run_write_transaction(|connection| {
            match value {
                Some(value) => connection
                    .execute("INSERT OR REPLACE INTO derived_settings VALUES (?, ?)", [key, value])?,
                None => connection.execute("DELETE FROM derived_settings WHERE key = ?", [key])?,
            };
            Ok(())
        })
    }

    fn read_snapshot(
        &mut self,
        operation: &mut dyn FnMut(&mut dyn SearchSnapshot) -> Result<()>,
    ) -> Result<()> {
        // A connection to a replaced file would return documents that have since been deleted or restricted.
        self.check_file()?;
        let transaction = self.get_reader()?.unchecked_transaction()?;
        operation(&mut SqliteSnapshot(&transaction))
    }
}
