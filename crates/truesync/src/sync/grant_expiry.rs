//! Revokes the grants that have expired, with no request to the source.

use truesync_core::AclOrigin;
use truesync_sources::{EXPIRY_KEY_PREFIX, Expiry, StoredVersion};
use truesync_store::Write;

use super::writer::Writer;
use crate::Result;

impl Writer<'_> {
    pub fn revoke_expired_grants(&mut self) -> Result<()> {
        let (now, mut due) = (self.options().now(), Vec::new());
        self.ledger_mut().scan_connector_state(EXPIRY_KEY_PREFIX, &mut |key, value| {
            let expiries: Vec<Expiry> = serde_json::from_str(value).unwrap_or_default();
            if expiries.iter().any(|expiry| expiry.expires_at <= now) {
                due.push((key.to_owned(), expiries));
            }
        })?;
        if due.is_empty() {
            return Ok(());
        }
        let mut staged_bytes = 0;
        for (key, mut expiries) in due {
            let expired: Vec<_> = expiries.extract_if(.., |expiry| expiry.expires_at <= now).collect();
            staged_bytes += self.stage_revocation(key.trim_prefix(EXPIRY_KEY_PREFIX), &expired)?;
            let value = (!expiries.is_empty()).then(|| serde_json::json!(expiries).to_string());
            self.changes_mut().stage_state_changes([(key, value)].into());
            if staged_bytes >= self.options().batching.max_bytes {
                self.commit_if_needed()?;
                staged_bytes = 0;
            }
        }
        self.commit_if_needed()
    }

    /// Returns the number of bytes staged.
    fn stage_revocation(&mut self, id: &str, expired: &[Expiry]) -> Result<usize> {
        let Some((row, StoredVersion { document, token, .. })) = self.load_stored_version(id)? else {
            return Ok(0);
        };
        let mut acl = document.acl().clone();
        acl.principals.retain(|principal| expired.iter().all(|expiry| expiry.principal != *principal));
        let size_bytes = 640 + document.body().len() + acl.estimate_size_bytes();
        match token {
            _ if acl == *document.acl() => {}
            Some(token) => {
                let token = Some(token.replace_acl(document.acl(), &acl).0);
                let document = document.with_acl(acl, AclOrigin::Document);
                self.changes_mut().stage_reapplied_acl(Write { row, is_new: false, document, token });
            }
            None => self.changes_mut().stage_restriction(row, acl),
        }
        Ok(size_bytes)
    }
}
