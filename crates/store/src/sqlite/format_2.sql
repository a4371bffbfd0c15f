-- Migrates format 1 to format 2, without rewriting a table. The result must equal `schema.sql`, and
-- `format_1_views.sql` must present the same columns.
--
-- A format 1 worker does not check the version when it writes. Each of its write transactions uses a name that is
-- changed here, or inserts three values into `vectors`, and therefore fails.
ALTER TABLE sources RENAME COLUMN number TO row_id;
ALTER TABLE sources RENAME COLUMN seen TO seen_rows_bitmap;
ALTER TABLE verdicts RENAME TO extraction_cache;
ALTER TABLE hints RENAME TO pending_hints;
ALTER TABLE pending_hints RENAME COLUMN arrival TO sequence_number;
ALTER TABLE marks RENAME TO step_cursors;
ALTER TABLE step_cursors RENAME COLUMN number TO row_id;
ALTER TABLE receipts RENAME TO step_results;
ALTER TABLE step_results RENAME COLUMN input TO input_fingerprint;
ALTER TABLE step_results RENAME COLUMN result TO output_fingerprint;
ALTER TABLE loose RENAME TO vector_gc_queue;
ALTER TABLE models RENAME TO embedding_models;
ALTER TABLE vectors RENAME COLUMN model TO model_id;

-- SQLite cannot rename an index. Each run of derived work empties this table.
DROP INDEX loose_by_generation;
CREATE INDEX vector_gc_queue_by_generation ON vector_gc_queue (source_id, generation);

ALTER TABLE manifest ADD COLUMN acl_origin INTEGER NOT NULL DEFAULT 1;
ALTER TABLE sources ADD COLUMN purged_generation INTEGER NOT NULL DEFAULT 0;
ALTER TABLE vectors ADD COLUMN format_version INTEGER NOT NULL DEFAULT 1;

CREATE TABLE feed_commits (
    source_id TEXT NOT NULL,
    sequence  INTEGER NOT NULL,
    id        INTEGER NOT NULL,
    PRIMARY KEY (source_id, sequence)
) WITHOUT ROWID;
INSERT INTO feed_commits SELECT source_id, 1, random() FROM sources;

CREATE TABLE connector_state (
    source_id TEXT NOT NULL,
    key       BLOB NOT NULL,
    value     BLOB NOT NULL,
    PRIMARY KEY (source_id, key)
) WITHOUT ROWID;

-- Format 1 also cached the failures that the caller's memory limit had caused.
DELETE FROM extraction_cache WHERE reason LIKE '%GiB of memory%';

-- Format 1 dropped the deletions of a removed source.
UPDATE sources SET purged_generation = generation WHERE state IS NULL;
