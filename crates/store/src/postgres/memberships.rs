//! Reads and writes group memberships.

use truesync_core::Membership;

use super::{connection::Connection, convert::collect_column, session::Session};
use crate::{Commit, Result, StoredMembership};

/// `UNION` drops a group that was reached before, which ends a cycle. `unnest(ARRAY(...))` forces a lookup by
/// member and a small row estimate. Without statistics, a join allocates a hash table that takes 10 times as long.
const LIST_GROUPS: &str = "SELECT principal FROM (
        WITH RECURSIVE reached (principal) AS (
            SELECT unnest(ARRAY(SELECT group_principal FROM truesync.memberships WHERE member_principal = ANY($1)))
            UNION
            SELECT unnest(ARRAY(SELECT group_principal FROM truesync.memberships WHERE member_principal = principal))
            FROM reached
        )
        SELECT principal FROM reached
    ) all_groups";
const WRITE_BATCH_SIZE: usize = 1 << 16;

pub(super) fn list_groups(session: &mut Session, members: &[String]) -> Result<Vec<String>> {
    let mut groups = Vec::new();
    for row in session.query_with_retry(LIST_GROUPS, &[&members])? {
        groups.push(row.try_get(0)?);
    }
    groups.sort_unstable();
    Ok(groups)
}

pub(super) fn list_memberships(session: &mut Session, source: &str) -> Result<Vec<StoredMembership>> {
    let sql = "SELECT member_principal, group_principal, expires_at FROM truesync.group_members WHERE source_id = $1";
    let mut memberships = Vec::new();
    for row in session.query_with_retry(sql, &[&source])? {
        let membership = Membership { member: row.try_get(0)?, group: row.try_get(1)? };
        memberships.push(StoredMembership { membership, expires_at: row.try_get(2)? });
    }
    memberships.sort_unstable_by(|left, right| left.membership.cmp(&right.membership));
    Ok(memberships)
}

pub(super) fn update_memberships(connection: &mut Connection, source: &str, commit: &Commit) -> Result<()> {
    for removed in commit.removed_memberships.chunks(WRITE_BATCH_SIZE) {
        // Each row is found by its primary key, whereas the plan of a join depends on the statistics.
        connection.execute(
            "DELETE FROM truesync.group_members WHERE ctid = ANY(ARRAY(
                 SELECT found.ctid FROM unnest($2::text[], $3::text[]) batch (removed_member, removed_group),
                 LATERAL (
                     SELECT ctid, source_id FROM truesync.group_members
                     WHERE member_principal = removed_member AND group_principal = removed_group OFFSET 0
                 ) found WHERE source_id = $1
             ))",
            &[
                &source,
                &collect_column(removed, |membership| &membership.member),
                &collect_column(removed, |membership| &membership.group),
            ],
        )?;
    }
    for written in commit.memberships.chunks(WRITE_BATCH_SIZE) {
        connection.execute(
            "INSERT INTO truesync.group_members SELECT $1, * FROM unnest($2::text[], $3::text[], $4::timestamptz[])
             ON CONFLICT (member_principal, group_principal, source_id) DO UPDATE SET expires_at = excluded.expires_at",
            &[
                &source,
                &collect_column(written, |stored| &stored.membership.member),
                &collect_column(written, |stored| &stored.membership.group),
                &collect_column(written, |stored| stored.expires_at),
            ],
        )?;
    }
    Ok(())
}
