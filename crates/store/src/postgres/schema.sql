-- The schema of a new database. The views are in `views.rs`.
--
-- Tables are keyed by source first, so that a sharded PostgreSQL can distribute them. Only `format`,
-- `embedding_models`, the settings, the target states and the vector tables are shared among sources. Ids compare bytewise, as they do in SQLite.
CREATE TABLE truesync.format (version integer NOT NULL);
-- Without a replica identity, the table cannot be updated while a publication includes it.
ALTER TABLE truesync.format REPLICA IDENTITY FULL;
-- The version is set when the transaction commits.
INSERT INTO truesync.format VALUES (0);

-- `purged_generation` has no default, so that the inserts of format 1 fail.
CREATE TABLE truesync.sources (
    source_id         text COLLATE "C" PRIMARY KEY,
    generation        bigint NOT NULL,
    state             text,
    seen_rows_bitmap  bytea,
    purged_generation bigint NOT NULL
);

CREATE TABLE truesync.documents (
    source_id         text COLLATE "C" NOT NULL,
    external_id       text COLLATE "C" NOT NULL,
    row_id            bigint NOT NULL,
    generation        bigint NOT NULL,
    title             text NOT NULL,
    revision          text NOT NULL,
    provider_revision text,
    content_digest    text NOT NULL,
    updated_at        timestamptz,
    source_url        text,
    acl               jsonb NOT NULL,
    metadata          jsonb NOT NULL,
    body              text NOT NULL,
    PRIMARY KEY (source_id, external_id)
);
-- Every generation is positive. The condition keeps the planner from using these indexes for a lookup by id,
-- which it would do for a source that has no statistics yet.
CREATE INDEX documents_by_generation ON truesync.documents (source_id, generation, row_id) WHERE generation > 0;

CREATE TABLE truesync.manifest (
    source_id   text COLLATE "C" NOT NULL,
    row_id      bigint NOT NULL,
    token       bytea,
    fingerprint bytea,
    external_id text COLLATE "C" NOT NULL,
    acl_origin  smallint NOT NULL DEFAULT 1,
    PRIMARY KEY (source_id, row_id)
);

CREATE TABLE truesync.deletions (
    source_id   text COLLATE "C" NOT NULL,
    external_id text COLLATE "C" NOT NULL,
    generation  bigint NOT NULL,
    reason      text NOT NULL,
    deleted_at  timestamptz NOT NULL,
    PRIMARY KEY (source_id, external_id)
);
CREATE INDEX deletions_by_generation ON truesync.deletions (source_id, generation, external_id) WHERE generation > 0;

CREATE TABLE truesync.feed_commits (
    source_id text COLLATE "C" NOT NULL,
    sequence  bigint NOT NULL,
    id        bigint NOT NULL DEFAULT (random() * 9e18)::bigint,
    PRIMARY KEY (source_id, sequence)
);

CREATE TABLE truesync.connector_state (
    source_id text COLLATE "C" NOT NULL,
    key       bytea NOT NULL,
    value     bytea NOT NULL,
    PRIMARY KEY (source_id, key)
);

CREATE TABLE truesync.failures (
    source_id  text COLLATE "C" NOT NULL,
    kind       text COLLATE "C" NOT NULL,
    subject    text COLLATE "C" NOT NULL,
    reason     text NOT NULL,
    generation bigint NOT NULL,
    failed_at  timestamptz NOT NULL,
    PRIMARY KEY (source_id, kind, subject)
);

CREATE TABLE truesync.extraction_cache (
    source_id text COLLATE "C" NOT NULL,
    token     bytea NOT NULL,
    reason    text,
    subject   text,
    PRIMARY KEY (source_id, token)
);

CREATE TABLE truesync.pending_hints (
    source_id       text COLLATE "C" NOT NULL,
    key             text COLLATE "C" NOT NULL,
    sequence_number bigint NOT NULL,
    version         bigint NOT NULL,
    content         text NOT NULL,
    PRIMARY KEY (source_id, key)
);

CREATE TABLE truesync.step_cursors (
    source_id  text COLLATE "C" NOT NULL,
    step       text COLLATE "C" NOT NULL,
    version    bytea NOT NULL,
    generation bigint NOT NULL,
    row_id     bigint NOT NULL,
    PRIMARY KEY (source_id, step)
);

CREATE TABLE truesync.step_results (
    source_id          text COLLATE "C" NOT NULL,
    external_id        text COLLATE "C" NOT NULL,
    step               text COLLATE "C" NOT NULL,
    version            bytea NOT NULL,
    input_fingerprint  bytea NOT NULL,
    output_fingerprint bytea NOT NULL,
    output_version     text,
    output             text,
    PRIMARY KEY (source_id, external_id, step)
);

CREATE TABLE truesync.chunk_texts (
    source_id    text COLLATE "C" NOT NULL,
    external_id  text COLLATE "C" NOT NULL,
    position     integer NOT NULL,
    start_offset integer NOT NULL,
    end_offset   integer NOT NULL,
    digest       bytea NOT NULL,
    text         text NOT NULL,
    PRIMARY KEY (source_id, external_id, position)
);
-- Staging the first model creates an index on `digest`. Only vectors need it, and it slows down inserts.

-- The digests of chunks that were dropped, whose vectors may now be unused.
CREATE TABLE truesync.vector_gc_queue (source_id text COLLATE "C" NOT NULL, generation bigint NOT NULL, digest bytea NOT NULL);
CREATE INDEX vector_gc_queue_by_generation ON truesync.vector_gc_queue (source_id, generation);

CREATE TABLE truesync.embedding_models (id bigint PRIMARY KEY, name text NOT NULL, dimensions bigint NOT NULL, active boolean NOT NULL UNIQUE);

-- Each model has a table with its own column type: `staged_vectors` until it is activated, and then `vectors`.
-- `format_version` is that of the release that wrote the row. Format 1 omits it, so its inserts fail.
CREATE TABLE truesync.vectors (digest bytea PRIMARY KEY, embedding real[] NOT NULL, format_version smallint NOT NULL);

-- A view reads tables as its owner, but runs functions as its caller, whose row-level security policies then apply.
CREATE FUNCTION truesync.is_readable(text, text) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
AS 'SELECT EXISTS (SELECT FROM truesync.documents WHERE source_id = $1 AND external_id = $2)';
GRANT EXECUTE ON FUNCTION truesync.is_readable TO PUBLIC;

-- LZ4 is several times faster than the default, but not every server is built with it.
DO $$ BEGIN
    EXECUTE 'ALTER TABLE truesync.documents ALTER body SET COMPRESSION lz4';
EXCEPTION WHEN feature_not_supported OR syntax_error THEN NULL;
END $$;
