//! Changes to rows and to the current pass.

use truesync_core::{DocumentAcl, KnowledgeDocument};
use truesync_store::{Delete, Row, Write};

use super::{Writer, hash_id};
use crate::sync::batch::Batch;

impl Writer<'_> {
    /// Removes and returns the batch, unless it has no items.
    pub fn take_open_batch(&mut self) -> Option<Batch> {
        self.batch.opened_at?;
        Some(std::mem::take(&mut self.batch))
    }

    pub fn set_unsorted_ids(&mut self, has_unsorted_ids: bool) {
        self.has_unsorted_ids = has_unsorted_ids;
    }

    /// Returns the document's row, which is allocated if `stored_row` is `None`.
    pub fn stage_write(
        &mut self,
        stored_row: Option<Row>,
        document: KnowledgeDocument,
        token: Option<truesync_store::Token>,
    ) -> Row {
        let row = stored_row.unwrap_or_else(|| self.allocate_row(document.external_id()));
        if !document.body().trim_start().is_empty() {
            self.state.count_history.remove_emptied(row);
        }
        self.changes.push_write(Write { row, is_new: stored_row.is_none(), document, token });
        row
    }

    fn allocate_row(&mut self, id: &str) -> Row {
        let row = self.state.next_row;
        self.state.next_row += 1;
        self.state.document_count += 1;
        self.live_rows.insert(row);
        self.pass.listed_rows.insert(row);
        if let Some(hashes) = &mut self.all_id_hashes {
            hashes.insert(hash_id(id));
        }
        row
    }

    pub fn stage_delete(&mut self, delete: Delete) {
        if let Some(row) = delete.row {
            self.live_rows.remove(row);
            self.seen_rows.remove(row);
            self.state.count_history.remove_emptied(row);
            self.state.document_count = self.state.document_count.saturating_sub(1);
        }
        self.changes.push_delete(delete);
    }

    pub fn mark_seen(&mut self, rows: impl IntoIterator<Item = Row>) {
        self.seen_rows.extend(rows);
    }

    pub fn append_to_listing_order(&mut self, row: Row) {
        self.pass.order.push(row);
    }

    pub fn record_replaced_acl(&mut self, row: Row, acl: DocumentAcl) {
        self.pass.record_replaced_acl(row, acl);
    }

    pub fn clear_absent(&mut self) {
        self.pass.absent.clear();
    }
}
