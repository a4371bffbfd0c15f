-- Delivery. This script follows `schema.sql` in a new database, and `format_2.sql` in a migration.
CREATE TABLE truesync.target_states (name text COLLATE "C" PRIMARY KEY, state text NOT NULL);

-- A target's state names its `manifest_id`. `entries` has a position and a digest for each entry.
CREATE TABLE truesync.delivered_documents (
    manifest_id   bigint NOT NULL,
    source_id   text COLLATE "C" NOT NULL,
    external_id text COLLATE "C" NOT NULL,
    is_pending  boolean NOT NULL,
    error       text,
    acl_digest  bytea NOT NULL,
    text_digest bytea NOT NULL,
    entries     bytea NOT NULL,
    PRIMARY KEY (manifest_id, source_id, external_id)
);
CREATE INDEX pending_deliveries ON truesync.delivered_documents (manifest_id, source_id, external_id) WHERE is_pending;
