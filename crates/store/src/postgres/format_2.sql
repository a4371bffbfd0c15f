-- Migrates format 1 to format 2, without rewriting a table or an index. The result must equal `schema.sql`, and
-- `format_1.rs` must present the same columns. The views are in `views.rs`.
--
-- A format 1 worker does not check the version when it writes. Each of its write transactions uses a name that is
-- changed here, or omits a new column that has no default, and therefore fails.

-- Locks in the order in which format 1 workers and readers of the views do, to avoid deadlocks.
LOCK TABLE truesync.marks, truesync.sources;
DO $$ DECLARE view_name regclass; BEGIN
    FOREACH view_name IN ARRAY array_remove(ARRAY[to_regclass('truesync.chunks'), to_regclass('truesync.outputs')], NULL) LOOP
        EXECUTE format('LOCK TABLE %s', view_name);
    END LOOP;
END $$;

ALTER TABLE truesync.sources RENAME COLUMN seen TO seen_rows_bitmap;
ALTER TABLE truesync.documents RENAME COLUMN number TO row_id;
ALTER TABLE truesync.manifest RENAME COLUMN number TO row_id;
ALTER TABLE truesync.verdicts RENAME TO extraction_cache;
ALTER TABLE truesync.hints RENAME TO pending_hints;
ALTER TABLE truesync.pending_hints RENAME COLUMN arrival TO sequence_number;
ALTER TABLE truesync.marks RENAME TO step_cursors;
ALTER TABLE truesync.step_cursors RENAME COLUMN number TO row_id;
ALTER TABLE truesync.receipts RENAME TO step_results;
ALTER TABLE truesync.step_results RENAME COLUMN input TO input_fingerprint;
ALTER TABLE truesync.step_results RENAME COLUMN result TO output_fingerprint;
ALTER TABLE truesync.loose RENAME TO vector_gc_queue;
ALTER INDEX truesync.loose_by_generation RENAME TO vector_gc_queue_by_generation;
ALTER TABLE truesync.models RENAME TO embedding_models;
ALTER TABLE truesync.embedding_models RENAME CONSTRAINT models_active_key TO embedding_models_active_key;
ALTER TABLE IF EXISTS truesync.next_vectors RENAME TO staged_vectors;

-- An index keeps its own copy of each column name.
ALTER TABLE IF EXISTS truesync.documents_by_generation RENAME COLUMN number TO row_id;
ALTER TABLE IF EXISTS truesync.manifest_pkey RENAME COLUMN number TO row_id;

ALTER TABLE truesync.format REPLICA IDENTITY FULL;
ALTER TABLE truesync.manifest ADD COLUMN acl_origin smallint NOT NULL DEFAULT 1;
ALTER TABLE truesync.sources ADD COLUMN purged_generation bigint NOT NULL DEFAULT 0;
ALTER TABLE truesync.sources ALTER purged_generation DROP DEFAULT;
ALTER TABLE truesync.vectors ADD COLUMN format_version smallint NOT NULL DEFAULT 1;
ALTER TABLE truesync.vectors ALTER format_version DROP DEFAULT;
ALTER TABLE IF EXISTS truesync.staged_vectors ADD COLUMN format_version smallint NOT NULL DEFAULT 1;
ALTER TABLE IF EXISTS truesync.staged_vectors ALTER format_version DROP DEFAULT;

CREATE TABLE truesync.feed_commits (
    source_id text COLLATE "C" NOT NULL,
    sequence  bigint NOT NULL,
    id        bigint NOT NULL DEFAULT (random() * 9e18)::bigint,
    PRIMARY KEY (source_id, sequence)
);
INSERT INTO truesync.feed_commits SELECT source_id, 1 FROM truesync.sources;

CREATE TABLE truesync.connector_state (
    source_id text COLLATE "C" NOT NULL,
    key       bytea NOT NULL,
    value     bytea NOT NULL,
    PRIMARY KEY (source_id, key)
);

-- A view reads tables as its owner, but runs functions as its caller, whose row-level security policies then apply.
CREATE FUNCTION truesync.is_readable(text, text) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
AS 'SELECT EXISTS (SELECT FROM truesync.documents WHERE source_id = $1 AND external_id = $2)';
GRANT EXECUTE ON FUNCTION truesync.is_readable TO PUBLIC;

-- Format 1 also cached the failures that the caller's memory limit had caused.
DELETE FROM truesync.extraction_cache WHERE reason LIKE '%GiB of memory%';

-- Format 1 dropped the deletions of a removed source.
UPDATE truesync.sources SET purged_generation = generation WHERE state IS NULL;
