//! Passes a batch to the planner, and stages the resulting changes for the next commit.

use foldhash::HashSet;
use roaring::RoaringTreemap;
use truesync_core::{
    Fingerprint, KnowledgeDocument, PollPage, Run, SyncMode,
    rules::{Decision, Manifest, UpsertAction, plan_page},
};
use truesync_store::{Delete, Row, Token};

use super::{
    acl_narrowing::RetainedDocument,
    batch::{Batch, ListedRecord, Outcome, Slot},
    writer::Writer,
};
use crate::Result;

/// The part of the stored manifest that one batch needs.
struct StoredManifest<'a> {
    batch: &'a Batch,
    live_rows: &'a RoaringTreemap,
    seen_rows: &'a RoaringTreemap,
    count: u64,
}

impl Manifest for StoredManifest<'_> {
    type Key = Row;

    fn find(&self, external_id: &str) -> Option<(Row, Option<Fingerprint>)> {
        self.batch.find_slot(external_id)?.stored.map(|entry| (entry.row, entry.fingerprint))
    }

    fn contains(&self, row: &Row) -> bool {
        self.live_rows.contains(*row)
    }

    fn count(&self) -> u64 {
        self.count
    }

    fn unseen(&self) -> Vec<Row> {
        (self.live_rows - self.seen_rows).into_iter().collect()
    }
}

/// A version to write, whose `row` is `None` until a new document gets one.
struct PendingWrite {
    slot_index: usize,
    row: Option<Row>,
    document: KnowledgeDocument,
    token: Option<Token>,
}

impl PendingWrite {
    fn get_id(&self) -> &str {
        self.document.external_id()
    }
}

impl Writer<'_> {
    /// Plans a page that has no items. The decision is returned and not applied.
    pub fn plan_empty_page(&self, page: &PollPage<Row>) -> Result<Decision<Row>> {
        self.plan_batch(&Batch::default(), page)
    }

    fn plan_batch(&self, batch: &Batch, page: &PollPage<Row>) -> Result<Decision<Row>> {
        let position = &self.state().position;
        let manifest = StoredManifest {
            batch,
            live_rows: self.live_rows(),
            seen_rows: self.seen_rows(),
            count: self.state().document_count,
        };
        let scope = &position.configuration_fingerprint;
        let run = Run { source_id: self.name(), mode: self.pass().mode, configuration_fingerprint: scope };
        Ok(plan_page(position, &manifest, page, run)?)
    }

    /// Plans the open batch and stages its changes.
    pub fn stage_batch(&mut self) -> Result<()> {
        let Some(mut batch) = self.take_open_batch() else { return Ok(()) };
        self.narrow_duplicate_acls(&mut batch.slots)?;
        self.record_widened_acls(&batch.slots)?;
        self.defer_versions(&mut batch.slots)?;
        let mut page = self.build_page(&mut batch);
        let decision = self.plan_batch(&batch, &page)?;
        self.set_position(decision.position);
        if page.snapshot_complete && batch.checkpoint.is_some() && self.pass().is_complete() {
            let checkpoint_page =
                PollPage { next_checkpoint: batch.checkpoint.take(), ..PollPage::default() };
            self.set_position(self.plan_empty_page(&checkpoint_page)?.position);
        }

        for id in &batch.removed_ids {
            self.changes_mut().stage_recovery(id);
        }
        let mut actions = decision.upsert_actions.into_iter();
        let mut slot_rows: Vec<_> =
            batch.slots.iter().map(|slot| slot.stored.map(|entry| entry.row)).collect();
        let (mut retained, mut writes) = (Vec::new(), Vec::new());
        for (slot_index, mut slot) in std::mem::take(&mut batch.slots).into_iter().enumerate() {
            self.changes_mut().stage_failure_or_recovery(&mut slot);
            match (std::mem::take(&mut slot.outcome), slot.stored) {
                (Outcome::Put(document, token), stored) => {
                    let token = token.map(|token| token.0);
                    match (actions.next(), stored) {
                        (Some(UpsertAction::Unchanged(row)), Some(entry)) => {
                            self.changes_mut().stage_unchanged(entry, &document, token);
                            page.unchanged.push(row);
                        }
                        _ => writes.push(PendingWrite {
                            slot_index,
                            row: slot_rows[slot_index],
                            document,
                            token,
                        }),
                    }
                }
                (Outcome::Delete(tombstone), stored) => self.stage_delete(Delete {
                    row: stored.map(|entry| entry.row),
                    external_id: tombstone.external_id,
                    reason: tombstone.reason.into(),
                }),
                (Outcome::Keep(acl), Some(entry)) => retained.push((entry, acl)),
                _ => {}
            }
        }
        let descents = writes.array_windows().filter(|[left, right]| left.get_id() > right.get_id());
        self.set_unsorted_ids(descents.count() > writes.len() / 4);
        // In this order the store accesses its rows and its id index sequentially, even for random ids.
        writes.sort_by(|left, right| (left.row, left.get_id()).cmp(&(right.row, right.get_id())));
        for PendingWrite { slot_index, row, document, token } in writes {
            let row = self.stage_write(row, document, token);
            slot_rows[slot_index] = Some(row);
            page.unchanged.push(row);
        }
        let retained = retained.iter().map(|(entry, acl)| RetainedDocument {
            row: entry.row,
            acl: acl.as_ref(),
            has_token: entry.token.is_some(),
        });
        self.stage_retained(retained.collect())?;
        for record in &batch.order {
            match *record {
                ListedRecord::Row(row) => self.append_to_listing_order(row),
                ListedRecord::Slot(index) => {
                    if let Some(row) = slot_rows[index] {
                        self.append_to_listing_order(row);
                    }
                }
            }
        }
        if self.state().position.in_snapshot() {
            self.mark_seen(page.unchanged);
        }
        self.changes_mut().stage_listing_results(batch);
        Ok(())
    }

    fn build_page(&mut self, batch: &mut Batch) -> PollPage<Row> {
        let mut page =
            PollPage { unchanged: std::mem::take(&mut batch.unchanged_rows), ..PollPage::default() };
        let has_outcome = |slot: &&Slot| !matches!(slot.outcome, Outcome::Unset);
        let superseded: HashSet<_> =
            batch.slots.iter().filter(has_outcome).filter_map(|slot| Some(slot.stored?.row)).collect();
        page.unchanged.retain(|row| !superseded.contains(row));
        self.changes_mut().add_unchanged_count(page.unchanged.len() as u64);
        for slot in &batch.slots {
            match &slot.outcome {
                Outcome::Put(document, _) => page.upserts.push(document.clone()),
                Outcome::Delete(tombstone) => page.tombstones.push((**tombstone).clone()),
                Outcome::Present | Outcome::Keep(_) => {
                    page.unchanged.extend(slot.stored.map(|entry| entry.row))
                }
                Outcome::Unset => {}
            }
            if let (Outcome::Present, Some(entry)) = (&slot.outcome, slot.stored) {
                self.changes_mut().record_unchanged(entry.row);
            }
        }
        let checkpoint = batch.checkpoint.clone().or_else(|| self.state().position.checkpoint.clone());
        page.next_checkpoint = checkpoint.filter(|_| self.pass().is_complete());
        // The cursor advances past the gap of an incomplete poll, so the same commit must set `full_sync_required`.
        if !self.pass().is_complete() && (batch.cursor.is_some() || self.state().position.cursor.is_some()) {
            self.require_full_sync();
        }
        match (batch.cursor.take(), self.pass().mode) {
            (Some(cursor), SyncMode::Incremental) => {
                (page.snapshot_complete, page.next_cursor) = (true, cursor)
            }
            (Some(cursor), SyncMode::Full) => self.set_listed_cursor(cursor),
            _ => {}
        }
        page
    }
}
