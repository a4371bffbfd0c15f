-- The schema of a new database.
--
-- `key` is the source's `row_id` times 2^40 plus the document's row id, so a source is one key range of each table.
CREATE TABLE sources (
    row_id            INTEGER PRIMARY KEY,
    source_id         TEXT NOT NULL UNIQUE,
    generation        INTEGER NOT NULL,
    state             TEXT,
    seen_rows_bitmap  BLOB,
    purged_generation INTEGER NOT NULL DEFAULT 0
);

-- The body comes last, so that reading other columns does not read its overflow pages.
CREATE TABLE documents (
    key               INTEGER PRIMARY KEY,
    source_id         TEXT NOT NULL,
    external_id       TEXT NOT NULL,
    generation        INTEGER NOT NULL,
    title             TEXT NOT NULL,
    revision          TEXT NOT NULL,
    provider_revision TEXT,
    content_digest    TEXT NOT NULL,
    updated_at        TEXT,
    source_url        TEXT,
    acl               TEXT NOT NULL,
    metadata          TEXT NOT NULL,
    body              TEXT NOT NULL
);
CREATE UNIQUE INDEX documents_by_id ON documents (source_id, external_id);
CREATE INDEX documents_by_generation ON documents (source_id, generation);

CREATE TABLE manifest (
    key         INTEGER PRIMARY KEY,
    token       BLOB,
    fingerprint BLOB,
    external_id TEXT NOT NULL,
    acl_origin  INTEGER NOT NULL DEFAULT 1
);

CREATE TABLE deletions (
    source_id   TEXT NOT NULL,
    external_id TEXT NOT NULL,
    generation  INTEGER NOT NULL,
    reason      TEXT NOT NULL,
    deleted_at  TEXT NOT NULL,
    PRIMARY KEY (source_id, external_id)
) WITHOUT ROWID;
CREATE INDEX deletions_by_generation ON deletions (source_id, generation);

CREATE TABLE feed_commits (
    source_id TEXT NOT NULL,
    sequence  INTEGER NOT NULL,
    id        INTEGER NOT NULL,
    PRIMARY KEY (source_id, sequence)
) WITHOUT ROWID;

CREATE TABLE connector_state (
    source_id TEXT NOT NULL,
    key       BLOB NOT NULL,
    value     BLOB NOT NULL,
    PRIMARY KEY (source_id, key)
) WITHOUT ROWID;

CREATE TABLE failures (
    source_id  TEXT NOT NULL,
    kind       TEXT NOT NULL,
    subject    TEXT NOT NULL,
    reason     TEXT NOT NULL,
    generation INTEGER NOT NULL,
    failed_at  TEXT NOT NULL,
    PRIMARY KEY (source_id, kind, subject)
) WITHOUT ROWID;

CREATE TABLE extraction_cache (
    source_id TEXT NOT NULL,
    token     BLOB NOT NULL,
    reason    TEXT,
    subject   TEXT,
    PRIMARY KEY (source_id, token)
) WITHOUT ROWID;

CREATE TABLE pending_hints (
    sequence_number INTEGER PRIMARY KEY,
    source_id       TEXT NOT NULL,
    key             TEXT NOT NULL,
    version         INTEGER NOT NULL,
    content         TEXT NOT NULL,
    UNIQUE (source_id, key)
);

CREATE TABLE step_cursors (
    source_id  TEXT NOT NULL,
    step       TEXT NOT NULL,
    version    BLOB NOT NULL,
    generation INTEGER NOT NULL,
    row_id     INTEGER NOT NULL,
    PRIMARY KEY (source_id, step)
) WITHOUT ROWID;

-- `step_results` and `chunk_texts` use the document's key, so that inserts are sequential for any external ids.
CREATE TABLE step_results (
    key                INTEGER NOT NULL,
    step               TEXT NOT NULL,
    version            BLOB NOT NULL,
    input_fingerprint  BLOB NOT NULL,
    output_fingerprint BLOB NOT NULL,
    output_version     TEXT,
    output             TEXT,
    UNIQUE (key, step)
);

CREATE TABLE chunk_texts (
    key          INTEGER NOT NULL,
    position     INTEGER NOT NULL,
    start_offset INTEGER NOT NULL,
    end_offset   INTEGER NOT NULL,
    digest       BLOB NOT NULL,
    text         TEXT NOT NULL,
    UNIQUE (key, position)
);
-- Staging the first model creates an index on `digest`. Only vectors need it, and it slows down inserts.

-- The digests of chunks that were dropped, whose vectors may now be unused.
CREATE TABLE vector_gc_queue (source_id TEXT NOT NULL, generation INTEGER NOT NULL, digest BLOB NOT NULL);
CREATE INDEX vector_gc_queue_by_generation ON vector_gc_queue (source_id, generation);

CREATE TABLE embedding_models (id INTEGER PRIMARY KEY, name TEXT NOT NULL, dimensions INTEGER NOT NULL, active INTEGER NOT NULL UNIQUE);

-- `format_version` is that of the release that wrote the row. Format 1 omits it, so its inserts fail.
CREATE TABLE vectors (
    model_id       INTEGER NOT NULL,
    digest         BLOB NOT NULL,
    embedding      BLOB NOT NULL,
    format_version INTEGER NOT NULL DEFAULT 1,
    UNIQUE (digest, model_id)
);

CREATE VIEW outputs AS
SELECT source_id, external_id, step, output_version AS version, output, acl
FROM step_results JOIN documents USING (key) WHERE output IS NOT NULL;
