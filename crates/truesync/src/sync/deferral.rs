//! Removes versions from a batch until their listing ends. `Writer::release_deferred` then writes them.
//!
//! Until then the stored version is kept, and its ACL is intersected with that of the new version.

use foldhash::HashMap;
use truesync_core::Digest;
use truesync_sources::Token;

use super::{
    batch::{DUPLICATE_ERROR, Outcome, Slot},
    deferred_versions::DeferralCause,
    writer::Writer,
};
use crate::Result;

const UNCONFIRMED_EMPTY_BODY_ERROR: &str =
    "the body became empty in a listing that did not finish; sync again";

impl Writer<'_> {
    pub fn defer_versions(&mut self, slots: &mut [Slot]) -> Result<()> {
        if self.pass().is_releasing {
            return Ok(());
        }
        let get_blank_row = |slot: &Slot| match (&slot.outcome, slot.stored) {
            (Outcome::Put(document, _), Some(entry))
                if document.body().trim_start().is_empty()
                    && entry.fingerprint != Some(document.fingerprint()) =>
            {
                Some(entry.row)
            }
            _ => None,
        };
        let blank_rows: Vec<_> = slots.iter().filter_map(get_blank_row).collect();
        if blank_rows.is_empty() && self.pass().known_duplicates.is_empty() {
            return Ok(());
        }
        let stored_digests: HashMap<_, _> = self.ledger_mut().get_digests(&blank_rows)?.into_iter().collect();
        let empty_digest = Digest::of("");
        for slot in slots {
            let (Outcome::Put(document, token), Some(entry)) = (&slot.outcome, slot.stored) else { continue };
            let had_text = |stored: &Digest| ![empty_digest, document.content_digest()].contains(stored);
            let cause = if !slot.was_deleted && stored_digests.get(&entry.row).is_some_and(had_text) {
                DeferralCause::EmptiedBody
            } else if self.pass().known_duplicates.contains(&Token::of(slot.id())) {
                DeferralCause::KnownDuplicate
            } else {
                continue;
            };
            self.defer_version(entry.row, cause, document, *token)?;
            let retained = Outcome::Keep(Some(document.acl().clone()));
            self.changes_mut().stage_failure_or_recovery(slot);
            slot.outcome = retained;
        }
        Ok(())
    }

    /// Converts the pending changes of an unfinished listing to failures or to `full_sync_required`, so that a
    /// later run retries them.
    pub fn abandon_pending_changes(&mut self) -> Result<()> {
        self.stage_batch()?;
        if !self.pass().absent.is_empty() {
            self.clear_absent();
            self.require_full_sync();
        }
        for (cause, reason) in [
            (DeferralCause::EmptiedBody, UNCONFIRMED_EMPTY_BODY_ERROR),
            (DeferralCause::KnownDuplicate, DUPLICATE_ERROR),
        ] {
            for row in self.pass().deferred.list_rows(cause) {
                if let Some((document, _)) = self.take_deferred(row)?
                    && self.changes_mut().failure_set_mut().insert(document.external_id())
                {
                    self.changes_mut()
                        .stage_document_failure(document.external_id().to_owned(), reason.to_owned());
                }
            }
        }
        Ok(())
    }
}
