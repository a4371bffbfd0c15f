//! Completes the migration of a source from format 1, which stored neither its default ACL nor where each
//! document's ACL came from, and which stored credential files.

use truesync_core::{AclOrigin, DocumentAcl};
use truesync_sources::{Shape, is_private_key, records::RecordFormat};
use truesync_store::StoredDocument;

use super::{state::compute_salt, writer::Writer};
use crate::Result;

/// The kinds of source whose documents never had an ACL of their own.
const KINDS_WITHOUT_ACLS: [&str; 4] = ["bucket", "folder", "git", "github"];
const DRIVE_KINDS: [&str; 2] = ["gdrive", "msgraph"];
const ENTRY_BYTES: usize = 128;

impl Writer<'_> {
    /// Does nothing unless the source has format 1. If it is interrupted, the next run repeats it.
    pub fn migrate_access(&mut self, parse_settings: Option<&str>) -> Result<()> {
        if self.state().access.is_some() || self.state().next_row == 0 {
            return Ok(());
        }
        let default_acl = self.recover_default_acl(parse_settings)?;
        let kind = self.state().scope.get("kind").and_then(|kind| kind.as_str()).unwrap_or_default();
        let has_own_acls = !KINDS_WITHOUT_ACLS.contains(&kind);
        let is_graph = kind == "msgraph";
        let has_files = !has_own_acls || DRIVE_KINDS.contains(&kind);
        self.visit_documents(|writer, record| {
            let (entry, acl) = (
                record.entry,
                record.document.as_ref().map_or_else(DocumentAcl::nobody, StoredDocument::parse_acl),
            );
            let origin = if !has_own_acls || acl.is_unspecified() {
                AclOrigin::Source
            } else if default_acl.as_ref() == Some(&acl)
                || (entry.fingerprint.is_none() && acl == DocumentAcl::nobody())
            {
                // The ACL may also be the document's own, so new settings may only narrow it.
                AclOrigin::Narrowed
            } else {
                AclOrigin::Document
            };
            writer.changes_mut().stage_acl_origin(entry.row, origin);
            // Format 1 stored a group for a grant to its owners, and site ids without their site. The snapshot that
            // corrects them may take several runs, so only the grants to users stay until then.
            if is_graph && acl.principals.iter().any(|principal| principal.kind != "user") {
                let users = acl.principals.iter().filter(|principal| principal.kind == "user");
                writer.changes_mut().stage_restriction(entry.row, DocumentAcl::restricted(users.cloned()));
            } else if has_files && record.document.is_some_and(|stored| is_private_key(&stored.body)) {
                writer.changes_mut().stage_token_reset(entry.row);
            }
            ENTRY_BYTES
        })?;
        // A change feed does not resend the stored credential files, so a snapshot must remove them.
        if has_files && self.state().position.cursor.is_some() {
            self.require_full_sync();
        }
        self.set_migrated_access(default_acl);
        self.commit_always()
    }

    /// Finds the default ACL of the last run: the candidate for which `compute_salt` returns the stored salt.
    fn recover_default_acl(&mut self, parse_settings: Option<&str>) -> Result<Option<DocumentAcl>> {
        let (scope, salt) = (self.state().position.configuration_fingerprint.clone(), self.state().salt);
        let record_settings = RecordFormat::default().describe(Shape::Export).parse_settings;
        let candidate_settings = [parse_settings.unwrap_or_default(), "", &record_settings];
        let is_default = |acl: Option<&DocumentAcl>| {
            candidate_settings.iter().any(|settings| compute_salt(&scope, settings, acl).0 == salt)
        };
        for candidate in [None, self.options().default_acl.as_ref()] {
            if is_default(candidate) {
                return Ok(candidate.cloned());
            }
        }
        let mut recovered_acl = None;
        self.visit_documents(|_, record| {
            if recovered_acl.is_none() {
                recovered_acl =
                    record.document.map(|stored| stored.parse_acl()).filter(|acl| is_default(Some(acl)));
            }
            0
        })?;
        Ok(recovered_acl)
    }
}
