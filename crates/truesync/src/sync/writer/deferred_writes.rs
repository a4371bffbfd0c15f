//! Defers document versions, and writes them when they are released.

use std::time::Instant;

use truesync_core::KnowledgeDocument;
use truesync_sources::{Item, Token};
use truesync_store::Row;

use super::Writer;
use crate::{Result, sync::deferred_versions::DeferralCause};

const MIN_RELEASE_BYTES: usize = 1 << 20;

impl Writer<'_> {
    pub fn defer_version(
        &mut self,
        row: Row,
        cause: DeferralCause,
        document: &KnowledgeDocument,
        token: Option<Token>,
    ) -> Result<()> {
        self.pass.deferred.insert(row, cause, document, token)
    }

    pub fn take_deferred(&mut self, row: Row) -> Result<Option<(KnowledgeDocument, Option<Token>)>> {
        self.pass.deferred.take(self.name, row)
    }

    /// Writes the versions that were deferred for `cause`.
    pub fn release_deferred(&mut self, cause: DeferralCause) -> Result<()> {
        self.stage_batch()?;
        let mut rows = self.pass.deferred.list_rows(cause).into_iter();
        self.pass.is_releasing = true;
        while rows.len() > 0 {
            // Lookups must see the restrictions that were staged with the deferral.
            self.commit_if_needed()?;
            self.batch.opened_at = Some(Instant::now());
            while self.batch.size_bytes < MIN_RELEASE_BYTES.max(self.options.batching.max_bytes)
                && let Some(row) = rows.next()
            {
                self.open_deferred_slot(row)?;
            }
            self.look_up_slots(0)?;
            self.stage_batch()?;
        }
        self.pass.is_releasing = false;
        Ok(())
    }

    fn open_deferred_slot(&mut self, row: Row) -> Result<()> {
        let Some((document, token)) = self.take_deferred(row)? else { return Ok(()) };
        let item = Item::Document(document.clone(), token);
        self.batch.size_bytes += item.estimate_size_bytes();
        if let Some(index) = self.batch.get_or_insert_slot(&item) {
            self.batch.slots[index].resume(document, token);
        }
        Ok(())
    }
}
