//! Reads and writes group memberships.

use rusqlite::{Connection, params};
use truesync_core::Membership;

use super::SqliteStore;
use crate::{Commit, Result, StoredMembership};

/// `UNION` drops a group that was reached before, which ends a cycle. `CROSS JOIN` fixes the join order.
const LIST_GROUPS: &str = "
    WITH RECURSIVE reached (principal) AS (
        SELECT group_principal FROM json_each(?) CROSS JOIN memberships ON member_principal = value
        UNION
        SELECT group_principal FROM reached CROSS JOIN memberships ON member_principal = principal
    )
    SELECT principal FROM reached ORDER BY principal";

pub(super) fn list_groups(store: &SqliteStore, members: &[String]) -> Result<Vec<String>> {
    store.check_file()?;
    store.query_all(LIST_GROUPS, [serde_json::json!(members).to_string()], |row| row.get(0))
}

pub(super) fn list_memberships(store: &SqliteStore, source: &str) -> Result<Vec<StoredMembership>> {
    let sql = "SELECT member_principal, group_principal, expires_at FROM group_members
               WHERE source_id = ? ORDER BY member_principal, group_principal";
    store.query_all(sql, [source], |row| {
        let membership = Membership { member: row.get(0)?, group: row.get(1)? };
        // A time that was changed manually and is invalid counts as expired.
        let expires_at = row.get::<_, Option<String>>(2)?.map(|text| text.parse().unwrap_or_default());
        Ok(StoredMembership { membership, expires_at })
    })
}

pub(super) fn update_memberships(connection: &Connection, source: &str, commit: &Commit) -> Result<()> {
    if !commit.changes_memberships() {
        return Ok(());
    }
    let mut delete = connection.prepare_cached(
        "DELETE FROM group_members WHERE source_id = ? AND member_principal = ? AND group_principal = ?",
    )?;
    for Membership { member, group } in &commit.removed_memberships {
        delete.execute([source, member, group])?;
    }
    let mut upsert = connection.prepare_cached("INSERT OR REPLACE INTO group_members VALUES (?, ?, ?, ?)")?;
    for StoredMembership { membership, expires_at } in &commit.memberships {
        let expires_at = expires_at.map(|instant| format!("{instant:.3}"));
        upsert.execute(params![source, membership.member, membership.group, expires_at])?;
    }
    Ok(())
}
