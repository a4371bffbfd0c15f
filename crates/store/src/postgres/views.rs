//! The public views `chunks` and `outputs`.
//!
//! They show only the documents that the caller's row-level security policies on `documents` allow. A
//! `security_invoker` view would do that too, but its readers would need grants on the unprotected private tables.

use super::connection::Connection;
use crate::Result;

const IS_READABLE: &str = "((SELECT NOT row_security_active('truesync.documents'::regclass))
    OR truesync.is_readable(source_id, external_id))";

/// `chunks` and the views that depend on it, each after those that it reads.
const DEPENDENT_VIEWS: &str = "
    WITH RECURSIVE dependents (relation, depth) AS (
        SELECT to_regclass('truesync.chunks')::oid, 0
        UNION
        SELECT ev_class, depth + 1 FROM dependents
        JOIN pg_depend ON refobjid = relation AND classid = 'pg_rewrite'::regclass
        JOIN pg_rewrite r ON r.oid = objid WHERE ev_class <> relation AND depth < 100
    )
    SELECT oid::regclass::text, pg_get_viewdef(oid), relowner::regrole::text, quote_nullable(obj_description(oid, 'pg_class'))
    FROM pg_class JOIN (SELECT relation, max(depth) AS depth FROM dependents GROUP BY relation) d ON relation = oid
    WHERE relkind = 'v' ORDER BY depth";

/// Builds the query of `chunks`. The ACL is joined, not copied, so it cannot become stale.
///
/// A caller's own conditions may run before the view's, and could quote hidden text in an error; hence `CASE`.
pub(super) fn build_chunks_query(vectors_table: &str, embedding_type: &str) -> String {
    format!(
        "SELECT source_id, external_id, position, CASE WHEN {IS_READABLE} THEN text END AS text, start_offset, end_offset,
             acl, embedding::{embedding_type}, (SELECT name FROM truesync.embedding_models WHERE active) AS model,
             CASE WHEN {IS_READABLE} THEN title END AS title, CASE WHEN {IS_READABLE} THEN headings END AS headings, page,
             CASE WHEN {IS_READABLE} THEN source_url END AS source_url, updated_at
         FROM truesync.chunk_texts JOIN truesync.documents USING (source_id, external_id)
         LEFT JOIN {vectors_table} USING (digest) WHERE position >= 0 AND {IS_READABLE}"
    )
}

pub(super) fn build_outputs_query() -> String {
    format!(
        "SELECT source_id, external_id, step, output_version AS version, CASE WHEN {IS_READABLE} THEN output END AS output, acl
         FROM truesync.step_results JOIN truesync.documents USING (source_id, external_id)
         WHERE output IS NOT NULL AND {IS_READABLE}"
    )
}

/// Creates the view `name`, or replaces its query with one of the same column types. Its options are kept.
pub(super) fn replace_view(connection: &mut Connection, name: &str, query: &str) -> Result<()> {
    let statement = build_create_statement(connection, name, query)?;
    Ok(connection.client.batch_execute(&statement)?)
}

/// Recreates `chunks` with a `query` of different column types, and restores its dependent views.
pub(super) fn recreate_chunks_view(connection: &mut Connection, query: &str) -> Result<()> {
    let (mut drop_statements, mut restore_statements) = (Vec::new(), Vec::new());
    for (index, row) in connection.query(DEPENDENT_VIEWS, &[])?.iter().enumerate() {
        let (name, owner, comment): (&str, &str, &str) = (row.try_get(0)?, row.try_get(2)?, row.try_get(3)?);
        // Without CASCADE, a dependent object that cannot be restored fails the transaction.
        drop_statements.insert(0, format!("DROP VIEW {name}"));
        restore_statements.push(build_create_statement(
            connection,
            name,
            if index == 0 { query } else { row.try_get(1)? },
        )?);
        restore_statements
            .push(format!("ALTER VIEW {name} OWNER TO {owner}; COMMENT ON VIEW {name} IS {comment}"));
        restore_statements.extend(build_grant_statements(connection, name, name)?);
    }
    Ok(connection.client.batch_execute(&[drop_statements, restore_statements].concat().join(";"))?)
}

/// Builds the statements that copy the table and column grants of `original` to `target`.
pub(super) fn build_grant_statements(
    connection: &mut Connection,
    original: &str,
    target: &str,
) -> Result<Vec<String>> {
    connection.query_texts(
        "SELECT format('GRANT %s %s ON %s TO %s %s', privilege_type, columns, $2::text,
             CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
             CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
         FROM (
             SELECT '' AS columns, relacl AS acl FROM pg_class WHERE oid = to_regclass($1)
             UNION ALL
             SELECT format('(%I)', attname), attacl FROM pg_attribute WHERE attrelid = to_regclass($1)
         ) granted, aclexplode(acl)",
        &[&original, &target],
    )
}

fn build_create_statement(connection: &mut Connection, name: &str, query: &str) -> Result<String> {
    let sql = "SELECT format('WITH (%s)', array_to_string(reloptions, ',')) FROM pg_class
               WHERE oid = to_regclass($1) AND reloptions IS NOT NULL";
    let options = connection.query_texts(sql, &[&name])?.concat();
    Ok(format!("CREATE OR REPLACE VIEW {name} {options} AS {query}"))
}
