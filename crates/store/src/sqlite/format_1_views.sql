-- Presents format 1 to a read-only connection as `format_2.sql` would leave it. A temporary view takes precedence
-- over a table of the same name.
CREATE TEMP VIEW sources AS
SELECT number AS row_id, source_id, generation, state, seen AS seen_rows_bitmap,
    CASE WHEN state IS NULL THEN generation ELSE 0 END AS purged_generation
FROM main.sources;

CREATE TEMP VIEW manifest AS SELECT *, 1 AS acl_origin FROM main.manifest;
CREATE TEMP VIEW extraction_cache AS SELECT * FROM verdicts WHERE reason IS NULL OR reason NOT LIKE '%GiB of memory%';
CREATE TEMP VIEW pending_hints AS SELECT *, arrival AS sequence_number FROM hints;
CREATE TEMP VIEW step_cursors AS SELECT *, number AS row_id FROM marks;
CREATE TEMP VIEW step_results AS SELECT *, input AS input_fingerprint, result AS output_fingerprint FROM receipts;
CREATE TEMP VIEW chunk_texts AS SELECT *, '[]' AS headings, NULL AS page FROM main.chunk_texts;
CREATE TEMP VIEW vector_gc_queue AS SELECT * FROM loose;
CREATE TEMP VIEW embedding_models AS SELECT * FROM models;
CREATE TEMP VIEW vectors AS SELECT *, model AS model_id FROM main.vectors;

-- Sequence 0 means that no commit is recorded.
CREATE TEMP VIEW feed_commits AS SELECT source_id, 0 AS sequence, 0 AS id FROM sources;
CREATE TEMP VIEW connector_state AS SELECT source_id, x'' AS key, x'' AS value FROM sources WHERE false;
CREATE TEMP VIEW derived_settings AS SELECT '' AS key, '' AS value WHERE false;
CREATE TEMP VIEW group_members AS
SELECT source_id, '' AS member_principal, '' AS group_principal, NULL AS expires_at FROM sources WHERE false;
CREATE TEMP VIEW memberships AS SELECT * FROM group_members;
CREATE TEMP VIEW target_states AS SELECT '' AS name, '' AS state WHERE false;
CREATE TEMP VIEW delivered_documents AS SELECT 0 AS manifest_id, '' AS source_id, '' AS external_id, 0 AS is_pending,
    NULL AS error, x'' AS acl_digest, x'' AS text_digest, x'' AS entries WHERE false;
