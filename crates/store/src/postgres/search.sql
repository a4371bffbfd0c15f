-- Search. This script follows `schema.sql` in a new database, and `format_2.sql` in a migration.

-- A negative `position` marks a staged chunk. `id`, `length` and `terms` are null in a chunk of format 1.
-- In `terms`, the one position of a term is its frequency.
ALTER TABLE truesync.chunk_texts
    ADD headings jsonb NOT NULL DEFAULT '[]', ADD page integer, ADD id bigint, ADD length integer, ADD terms tsvector,
    SET (toast_tuple_target = 8160);
CREATE INDEX chunk_texts_by_id ON truesync.chunk_texts (id) WHERE id IS NOT NULL;
CREATE INDEX chunk_texts_by_terms ON truesync.chunk_texts USING gin (terms) WHERE id IS NOT NULL;
CREATE INDEX staged_chunk_texts ON truesync.chunk_texts (source_id) WHERE position < 0;

CREATE TABLE truesync.keyword_statistics (
    source_id    text COLLATE "C" PRIMARY KEY,
    chunk_count  bigint NOT NULL,
    total_length bigint NOT NULL,
    revision     bigint NOT NULL DEFAULT (random() * 9e18)::bigint
);

CREATE TABLE truesync.derived_settings (key text COLLATE "C" PRIMARY KEY, value text NOT NULL);
