-- Runs after `schema.sql`, and after `format_2.sql`.
CREATE TABLE truesync.group_members (
    source_id        text COLLATE "C" NOT NULL,
    member_principal text COLLATE "C" NOT NULL,
    group_principal  text COLLATE "C" NOT NULL,
    expires_at       timestamptz,
    -- A lookup by member must use this index even without statistics, so no other index has that column.
    PRIMARY KEY (member_principal, group_principal, source_id)
);
CREATE INDEX group_members_by_source ON truesync.group_members (source_id);

-- The view applies the expiry, so that it takes effect without a run.
CREATE VIEW truesync.memberships AS
SELECT source_id, member_principal, group_principal, expires_at FROM truesync.group_members
WHERE expires_at IS NULL OR expires_at > statement_timestamp();
