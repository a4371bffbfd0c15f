-- Runs after `schema.sql`, and after `format_2.sql`.
CREATE TABLE group_members (
    source_id        TEXT NOT NULL,
    member_principal TEXT NOT NULL,
    group_principal  TEXT NOT NULL,
    expires_at       TEXT,
    PRIMARY KEY (source_id, member_principal, group_principal)
) WITHOUT ROWID;
CREATE INDEX group_members_by_member ON group_members (member_principal, group_principal, expires_at);

-- The view applies the expiry, so that it takes effect without a run.
CREATE VIEW memberships AS
SELECT source_id, member_principal, group_principal, expires_at FROM group_members
WHERE expires_at IS NULL OR expires_at > strftime('%Y-%m-%dT%H:%M:%fZ', 'now');
