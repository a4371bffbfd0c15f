-- Search. This script follows `schema.sql` in a new database, and `format_2.sql` in a migration.

-- A negative `position` marks a staged chunk. `id`, `length` and `terms` are null in a chunk of format 1.
ALTER TABLE chunk_texts ADD COLUMN headings TEXT NOT NULL DEFAULT '[]';
ALTER TABLE chunk_texts ADD COLUMN page INTEGER;
ALTER TABLE chunk_texts ADD COLUMN id INTEGER;
ALTER TABLE chunk_texts ADD COLUMN length INTEGER;
ALTER TABLE chunk_texts ADD COLUMN terms TEXT;
CREATE INDEX chunk_texts_by_id ON chunk_texts (id, key, position) WHERE id IS NOT NULL;
CREATE INDEX staged_chunk_texts ON chunk_texts (key) WHERE position < 0;

-- `keyword_index.rs` describes the rows.
CREATE VIRTUAL TABLE keyword_index USING fts5 (terms, content = '', detail = none, columnsize = 0, tokenize = ascii);
INSERT INTO keyword_index (keyword_index, rank) VALUES ('hashsize', 16777216);

-- One row. `has_deleted_terms` is set while the index holds terms that are only marked as deleted.
CREATE TABLE keyword_statistics (
    chunk_count       INTEGER NOT NULL,
    total_length      INTEGER NOT NULL,
    revision          INTEGER NOT NULL,
    has_deleted_terms INTEGER NOT NULL
);
INSERT INTO keyword_statistics VALUES (0, 0, 0, 0);

CREATE TABLE derived_settings (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

-- The ACL is joined, not copied, so it cannot become stale.
DROP VIEW IF EXISTS chunks;
CREATE VIEW chunks AS
SELECT source_id, external_id, position, text, start_offset, end_offset, acl, embedding, name AS model,
    title, headings, page, source_url, updated_at
FROM chunk_texts c JOIN documents USING (key)
LEFT JOIN embedding_models ON active = 1 LEFT JOIN vectors v ON v.digest = c.digest AND v.model_id = embedding_models.id
WHERE position >= 0;
