-- Delivery. This script follows `schema.sql` in a new database, and `format_2.sql` in a migration.
CREATE TABLE target_states (name TEXT PRIMARY KEY, state TEXT NOT NULL);

-- A target's state names its `manifest_id`. `entries` has a position and a digest for each entry.
CREATE TABLE delivered_documents (
    manifest_id   INTEGER NOT NULL,
    source_id   TEXT NOT NULL,
    external_id TEXT NOT NULL,
    is_pending  INTEGER NOT NULL,
    error       TEXT,
    acl_digest  BLOB NOT NULL,
    text_digest BLOB NOT NULL,
    entries     BLOB NOT NULL,
    PRIMARY KEY (manifest_id, source_id, external_id)
) WITHOUT ROWID;
CREATE INDEX pending_deliveries ON delivered_documents (manifest_id, source_id, external_id) WHERE is_pending;
