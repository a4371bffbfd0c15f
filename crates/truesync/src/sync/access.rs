//! Stores a source's access settings, and applies new ones to its stored documents.

use foldhash::HashSet;
use truesync_core::{
    AclOrigin, DocumentAcl, Timestamp, Visibility, iter_path_and_directories, normalize_path,
};
use truesync_sources::Token;
use truesync_store::{FailureKind, Row, VerificationRow, Write};

use super::{access_checks::remove_unsupported_rules, validation::replace_nul_in_acl, writer::Writer};
use crate::Result;

/// The documents that have a recorded failure, of their own or of a prefix.
#[derive(Default)]
struct FailedIds {
    ids: HashSet<Token>,
    prefixes: Vec<String>,
}

impl FailedIds {
    fn contains(&self, id: &str) -> bool {
        self.ids.contains(&Token::of(id)) || self.prefixes.iter().any(|prefix| id.starts_with(prefix))
    }
}

/// Whether some caller may read a document with `new_acl` and not with `old_acl`. Unlike in
/// [`DocumentAcl::is_subset`], `connector_scope` includes no named caller.
fn adds_readers(old_acl: &DocumentAcl, new_acl: &DocumentAcl) -> bool {
    !new_acl.is_subset(old_acl)
        || (old_acl.visibility == Visibility::ConnectorScope
            && new_acl.visibility == Visibility::Restricted
            && !new_acl.principals.is_empty())
}

impl Writer<'_> {
    /// Stores and applies the run's settings, for a source that could not be opened. `called_at` is when the caller
    /// requested this run.
    pub fn update_access_without_source(&mut self, called_at: Timestamp) -> Result<()> {
        self.revoke_expired_grants()?;
        let mut given = self.options().get_access_rules();
        if remove_unsupported_rules(&mut given, &self.state().scope).is_some() {
            return self.update_access_unless_wider(called_at);
        }
        self.migrate_access(None)?;
        self.update_access_settings(&given, called_at);
        // The source cannot confirm that the paths exist, so the stored documents must.
        let may_widen = self.state().is_access_pending && self.has_documents_at_all_paths()?;
        self.apply_pending_access(may_widen)
    }

    /// Stores and applies the settings of a run that is rejected, and whose options may belong to another source.
    pub fn update_access_unless_wider(&mut self, called_at: Timestamp) -> Result<()> {
        let mut given = self.options().get_access_rules();
        remove_unsupported_rules(&mut given, &self.state().scope);
        let Some(stored) = self.state().access.as_ref().filter(|_| !given.is_empty()) else { return Ok(()) };
        if stored.rules.is_widened_by(&stored.rules.merge(&given)) {
            return Ok(());
        }
        self.update_access_settings(&given, called_at);
        self.apply_pending_access(true)
    }

    /// Applies new settings to the stored documents. Unless `may_widen` is set, a document only loses readers, and
    /// gets its new ACL when it is next listed.
    pub fn apply_pending_access(&mut self, may_widen: bool) -> Result<()> {
        if self.state().is_access_pending {
            self.apply_access_rules(may_widen)?;
            self.clear_access_pending();
            self.commit_always()?;
        }
        Ok(())
    }

    fn has_documents_at_all_paths(&mut self) -> Result<bool> {
        let rules = self.state().get_access_rules();
        let mut unmatched_paths: HashSet<_> = rules.iter_paths().collect();
        if !unmatched_paths.is_empty() {
            self.visit_documents(|_, record| {
                for path in iter_path_and_directories(&normalize_path(&record.external_id)) {
                    unmatched_paths.remove(path);
                }
                0
            })?;
        }
        Ok(unmatched_paths.is_empty())
    }

    /// Calls `visit` for every stored document. `visit` returns the number of bytes that it staged, and a commit
    /// follows whenever their sum reaches the batch limit.
    pub fn visit_documents(
        &mut self,
        mut visit: impl FnMut(&mut Self, VerificationRow) -> usize,
    ) -> Result<()> {
        let (mut next_row, mut staged_bytes) = (0, 0);
        loop {
            self.options().check_cancelled()?;
            let page = self.ledger_mut().list_documents(next_row)?;
            let Some(last) = page.last() else { return Ok(()) };
            next_row = last.entry.row + 1;
            for record in page {
                staged_bytes += visit(self, record);
                if staged_bytes >= self.options().batching.max_bytes {
                    self.commit_if_needed()?;
                    staged_bytes = 0;
                }
            }
        }
    }

    fn apply_access_rules(&mut self, may_widen: bool) -> Result<()> {
        let (rules, dropped_paths) =
            (self.state().get_access_rules(), self.state().dropped_acl_paths.clone());
        let failed_ids = self.load_failed_ids()?;
        self.visit_documents(|writer, VerificationRow { external_id, entry, document }| {
            let Some(stored) = document.filter(|_| entry.acl_origin != AclOrigin::Document) else { return 0 };
            let (stored_acl, default_acl) =
                (stored.parse_acl(), replace_nul_in_acl(rules.get_acl(&external_id)));
            // A path may have been dropped because it was renamed, and then its old documents must not become wider.
            let is_path_dropped = iter_path_and_directories(&normalize_path(&external_id))
                .any(|path| dropped_paths.contains(path));
            if (!may_widen || is_path_dropped) && adds_readers(&stored_acl, &default_acl) {
                return writer.stage_provisional_acl(entry.row, &stored_acl, &default_acl);
            }
            // The version that failed may have had a narrower ACL than the new default.
            let valid_document = stored.into_document().ok().filter(|document| {
                Some(document.fingerprint()) == entry.fingerprint && !failed_ids.contains(&external_id)
            });
            let origin = if valid_document.is_some() { entry.acl_origin } else { entry.acl_origin.narrow() };
            let acl = origin.apply_default(&stored_acl, &default_acl);
            if acl == stored_acl {
                return 0;
            }
            let mut size_bytes = 640 + acl.estimate_size_bytes();
            match valid_document.filter(|_| origin == AclOrigin::Source) {
                Some(document) => {
                    size_bytes += document.body().len() + document.metadata().as_json().len();
                    let document = document.with_acl(acl, origin);
                    writer.changes_mut().stage_reapplied_acl(Write {
                        row: entry.row,
                        is_new: false,
                        document,
                        token: None,
                    });
                }
                None => writer.changes_mut().stage_restriction(entry.row, acl),
            }
            size_bytes
        })
    }

    /// Narrows a document that may get `new_acl` only from a listing. Returns the number of bytes staged.
    fn stage_provisional_acl(&mut self, row: Row, stored_acl: &DocumentAcl, new_acl: &DocumentAcl) -> usize {
        let acl = Some(stored_acl.intersection(new_acl))
            .filter(|acl| !adds_readers(stored_acl, acl))
            .unwrap_or_else(DocumentAcl::nobody);
        let size_bytes = 640 + acl.estimate_size_bytes();
        self.changes_mut().stage_acl_origin(row, AclOrigin::Narrowed);
        if acl == *stored_acl {
            self.changes_mut().stage_token_reset(row);
        } else {
            self.changes_mut().stage_restriction(row, acl);
        }
        size_bytes
    }

    fn load_failed_ids(&mut self) -> Result<FailedIds> {
        let mut failed = FailedIds::default();
        self.ledger_mut().scan_failures(&mut |recorded| match recorded.failure.kind {
            FailureKind::Document => {
                failed.ids.insert(Token::of(recorded.failure.subject));
            }
            FailureKind::Listing => failed.prefixes.push(recorded.failure.subject),
            FailureKind::Derived => {}
        })?;
        Ok(failed)
    }
}
