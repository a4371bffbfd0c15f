//! Intersects new and stored ACLs, for failed versions, denied prefixes and duplicates.

use truesync_core::{AclOrigin, DocumentAcl};
use truesync_store::Row;

use super::{
    batch::{DUPLICATE_ACL_ERROR, Outcome, Slot},
    pass::DuplicatePolicy,
    writer::Writer,
};
use crate::Result;

/// The target size of one read of stored ACLs. The row count is estimated from the previous read.
const GROUP_BYTES: usize = 4 << 20;
const FIRST_GROUP_ROWS: usize = 32;
const MAX_GROUP_ROWS: usize = 8192;

/// A stored document whose new version was not written.
pub(super) struct RetainedDocument<'a> {
    pub row: Row,
    /// The ACL of the new version, if that is known.
    pub acl: Option<&'a DocumentAcl>,
    /// Whether it has a token, which must be cleared so that the document is fetched again.
    pub has_token: bool,
}

impl Writer<'_> {
    /// Calls `visit` with the index and the stored ACL of each of `rows`. The ACL is `None` for a missing row.
    fn visit_stored_acls(
        &mut self,
        rows: &[Row],
        mut visit: impl FnMut(&mut Self, usize, Option<DocumentAcl>),
    ) -> Result<()> {
        let (mut start, mut group_rows) = (0, FIRST_GROUP_ROWS);
        while start < rows.len() {
            let group = &rows[start..rows.len().min(start + group_rows)];
            let mut acls: foldhash::HashMap<_, _> = self.ledger_mut().get_acls(group)?.into_iter().collect();
            let largest_bytes = acls.values().map(DocumentAcl::estimate_size_bytes).max().unwrap_or(0);
            for (offset, row) in group.iter().enumerate() {
                visit(self, start + offset, acls.remove(row));
            }
            start += group.len();
            group_rows = (GROUP_BYTES / largest_bytes.max(1)).clamp(1, MAX_GROUP_ROWS);
        }
        Ok(())
    }

    pub fn stage_retained(&mut self, retained: Vec<RetainedDocument>) -> Result<()> {
        let (with_acl, without_acl): (Vec<_>, Vec<_>) =
            retained.into_iter().partition(|retained| retained.acl.is_some());
        for document in without_acl.iter().filter(|document| document.has_token) {
            self.changes_mut().stage_token_reset(document.row);
        }
        let rows: Vec<_> = with_acl.iter().map(|retained| retained.row).collect();
        self.visit_stored_acls(&rows, |writer, index, stored_acl| {
            let RetainedDocument { row, acl, has_token } = with_acl[index];
            match (stored_acl, acl) {
                (Some(stored_acl), Some(acl)) if !stored_acl.is_subset(acl) => {
                    writer.changes_mut().stage_restriction(row, stored_acl.intersection(acl));
                }
                _ if has_token => writer.changes_mut().stage_token_reset(row),
                _ => {}
            }
        })
    }

    /// Intersects the ACL of each duplicate with the ACL that an earlier batch stored for its id.
    pub fn narrow_duplicate_acls(&mut self, slots: &mut [Slot]) -> Result<()> {
        let mut duplicates: Vec<_> = slots.iter_mut().filter(|slot| slot.duplicates_stored).collect();
        let rows: Vec<_> = duplicates.iter().filter_map(|slot| Some(slot.stored?.row)).collect();
        self.visit_stored_acls(&rows, |writer, index, stored_acl| {
            let slot = &mut duplicates[index];
            if let (Outcome::Put(document, _), Some(stored_acl)) = (&slot.outcome, stored_acl)
                && !document.acl().is_subset(&stored_acl)
            {
                slot.outcome = Outcome::Put(document.clone().narrow_acl(&stored_acl), None);
                writer.changes_mut().failure_set_mut().insert(slot.id());
                slot.failure.get_or_insert_with(|| DUPLICATE_ACL_ERROR.to_owned());
            }
        })
    }

    /// Records each stored ACL that an export's first record widens. A later duplicate may arrive as a token, which
    /// has no ACL.
    pub fn record_widened_acls(&mut self, slots: &[Slot]) -> Result<()> {
        let (mut rows, mut new_acls) = (Vec::new(), Vec::new());
        for slot in slots.iter().filter(|_| self.pass().duplicate_policy == DuplicatePolicy::FirstWins) {
            if let (Outcome::Put(document, _), Some(entry)) = (&slot.outcome, slot.stored)
                && entry.token.is_some()
                && entry.fingerprint != Some(document.fingerprint())
                && (entry.acl_origin, document.acl_origin()) != (AclOrigin::Source, AclOrigin::Source)
            {
                rows.push(entry.row);
                new_acls.push(document.acl());
            }
        }
        self.visit_stored_acls(&rows, |writer, index, stored_acl| {
            if let Some(stored_acl) = stored_acl.filter(|stored_acl| !new_acls[index].is_subset(stored_acl)) {
                writer.record_replaced_acl(rows[index], stored_acl);
            }
        })
    }
}
