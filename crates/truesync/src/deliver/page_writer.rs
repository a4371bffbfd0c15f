//! Carries out the plans of one page of documents, and computes their rows in the manifest.

use foldhash::HashMap;
use truesync_store::{Token, delivery::DeliveredDocument};
use truesync_targets::{Entry, EntryDigest, EntryId, TargetError, TargetResult};

use super::{
    context::DeliveryContext, entries::ExpectedEntry, index_run::IndexRun, plan::DocumentPlan,
    sender::send_batch,
};
use crate::{Result, sync::truncate_error_message};

/// Below the limits of the servers on the size of a request.
const MAX_BATCH_BYTES: usize = 10 << 20;
/// The usual length of a vector's component in JSON.
const COMPONENT_BYTES: usize = 12;

/// An entry, by the index of its document in the page and its position.
type EntryKey = (usize, u32);

pub(super) struct PageWriter {
    plans: Vec<DocumentPlan>,
    /// The row of each document, as the responses so far leave it.
    rows: Vec<DeliveredDocument>,
    /// The number of entries in the committed rows.
    stored_entry_count: usize,
    pub has_confirmed_upsert: bool,
}

fn estimate_size_bytes(entry: &Entry) -> usize {
    let fields = &entry.fields;
    let list_bytes: usize = fields.acl.iter().chain(&fields.headings).map(String::len).sum();
    fields.text.len()
        + fields.title.len()
        + list_bytes
        + entry.vector.as_ref().map_or(0, Vec::len) * COMPONENT_BYTES
}

impl PageWriter {
    pub fn new(plans: Vec<DocumentPlan>) -> Self {
        let rows: Vec<_> =
            plans.iter().map(|plan| DeliveredDocument { error: None, ..plan.row.clone() }).collect();
        let stored_entry_count = rows.iter().map(|row| row.entries.len()).sum();
        Self { plans, rows, stored_entry_count, has_confirmed_upsert: false }
    }

    pub fn write_entries(&mut self, context: &mut DeliveryContext, index: &mut IndexRun) -> Result<()> {
        let (mut deletes, mut upserts) = (Vec::new(), Vec::new());
        for (document_index, plan) in self.plans.iter_mut().enumerate() {
            deletes.extend(plan.deletes.iter().map(|position| (document_index, *position)));
            upserts.extend(plan.upserts.drain(..).map(|entry| (document_index, entry)));
        }
        if deletes.is_empty() && upserts.is_empty() {
            return Ok(());
        }
        if !upserts.is_empty() {
            index.create_index(context)?;
        }
        let upsert_keys: Vec<_> =
            upserts.iter().map(|(document_index, entry)| (*document_index, entry.fields.position)).collect();
        self.commit_intents(context, index, deletes.iter().chain(&upsert_keys))?;
        self.delete_entries(context, index, &deletes)?;
        self.upsert_entries(context, index, upserts)?;
        let is_unreplaced = |&(document_index, position): &EntryKey| {
            self.plans[document_index].is_outdated
                && self.rows[document_index].entries.get(&position) == Some(&EntryDigest::UNKNOWN.0)
        };
        let unreplaced: Vec<_> = upsert_keys.into_iter().filter(is_unreplaced).collect();
        for (document_index, _) in &unreplaced {
            self.plans[*document_index].is_complete = false;
        }
        self.delete_entries(context, index, &unreplaced)?;
        if self.plans.iter().any(|plan| plan.is_outdated) {
            index.target.refresh_index()?;
        }
        Ok(())
    }

    /// Records, before anything is sent, that the entries `keys` may exist with any content.
    fn commit_intents<'k>(
        &mut self,
        context: &mut DeliveryContext,
        index: &mut IndexRun,
        keys: impl Iterator<Item = &'k EntryKey>,
    ) -> Result<()> {
        for (document_index, position) in keys {
            let row = &mut self.rows[*document_index];
            row.entries.insert(*position, EntryDigest::UNKNOWN.0);
            row.is_pending = true;
        }
        for (row, plan) in self.rows.iter_mut().zip(&self.plans) {
            // Until the writes are confirmed, an outdated document has entries of two versions.
            (row.acl_digest, row.text_digest) =
                if plan.is_outdated { Default::default() } else { (plan.acl_digest, plan.text_digest) };
        }
        index.begin_writes(context, &self.rows, self.stored_entry_count)?;
        self.stored_entry_count = self.rows.iter().map(|row| row.entries.len()).sum();
        for (plan, row) in self.plans.iter_mut().zip(&self.rows) {
            plan.row = row.clone();
        }
        Ok(())
    }

    fn record_rejection(&mut self, (document_index, position): EntryKey, reason: &str) {
        let error = &mut self.rows[document_index].error;
        if error.is_none() {
            *error = Some(truncate_error_message(&format!("chunk {position}: {reason}")));
        }
    }

    fn compute_entry_id(&self, (document_index, position): EntryKey) -> EntryId {
        let key = &self.rows[document_index].key;
        EntryId::new(&key.source_id, &key.external_id, position)
    }

    fn delete_entries(
        &mut self,
        context: &mut DeliveryContext,
        index: &mut IndexRun,
        keys: &[EntryKey],
    ) -> Result<()> {
        let (sequence, cancellation) = (index.state.sequence, &context.options.cancel);
        for batch in keys.chunks(index.description.batch_size.max(1)) {
            let batch = batch.iter().map(|key| (*key, self.compute_entry_id(*key))).collect();
            send_batch::<(EntryKey, EntryId)>(
                batch,
                cancellation,
                &mut |items| {
                    index
                        .target
                        .delete_entries(&items.iter().map(|(_, id)| *id).collect::<Vec<_>>(), sequence)
                },
                &mut |(key, _), rejection| match rejection {
                    Some(reason) => self.record_rejection(key, &reason),
                    None => {
                        self.rows[key.0].entries.remove(&key.1);
                        context.report.deleted += 1;
                    }
                },
            )?;
        }
        Ok(())
    }

    fn upsert_entries(
        &mut self,
        context: &mut DeliveryContext,
        index: &mut IndexRun,
        upserts: Vec<(usize, ExpectedEntry)>,
    ) -> Result<()> {
        let mut upserts = upserts.into_iter().peekable();
        while index.can_upsert && upserts.peek().is_some() {
            let group: Vec<_> = upserts.by_ref().take(index.description.batch_size.max(1)).collect();
            let (entries, keys) = self.load_vectors(context, group)?;
            let (mut entries, mut result) = (entries.into_iter().peekable(), Ok(()));
            while result.is_ok() && entries.peek().is_some() {
                let (mut batch, mut batch_bytes) = (Vec::new(), 0);
                while batch_bytes < MAX_BATCH_BYTES
                    && let Some(entry) = entries.next()
                {
                    batch_bytes += estimate_size_bytes(&entry);
                    batch.push(entry);
                }
                result = self.send_upserts(context, index, batch, &keys);
            }
            if let Err(error) = result {
                index.stop_upserts(context, error)?;
            }
        }
        Ok(())
    }

    /// Returns the entries whose vectors still exist, and the key of each by its id.
    fn load_vectors(
        &self,
        context: &mut DeliveryContext,
        group: Vec<(usize, ExpectedEntry)>,
    ) -> Result<(Vec<Entry>, HashMap<EntryId, EntryKey>)> {
        let digests: Vec<Token> = group.iter().map(|(_, entry)| entry.vector_digest).collect();
        let vectors = match &context.model {
            Some(model) => context.mirror.get_delivery_store()?.get_vectors(model, &digests)?,
            None => vec![None; group.len()],
        };
        let (mut entries, mut keys) = (Vec::new(), HashMap::default());
        for ((document_index, ExpectedEntry { fields, digest, .. }), vector) in group.into_iter().zip(vectors)
        {
            if vector.is_some() || context.model.is_none() {
                let key = (document_index, fields.position);
                let id = self.compute_entry_id(key);
                keys.insert(id, key);
                entries.push(Entry { id, fields, digest, vector });
            }
        }
        Ok((entries, keys))
    }

    fn send_upserts(
        &mut self,
        context: &mut DeliveryContext,
        index: &mut IndexRun,
        batch: Vec<Entry>,
        keys: &HashMap<EntryId, EntryKey>,
    ) -> TargetResult<()> {
        let sequence = index.state.sequence;
        send_batch(
            batch,
            &context.options.cancel,
            &mut |entries| index.target.upsert_entries(entries, sequence),
            &mut |entry, rejection| {
                let key = keys[&entry.id];
                match rejection {
                    Some(reason) => self.record_rejection(key, &reason),
                    None => {
                        self.rows[key.0].entries.insert(key.1, entry.digest.0);
                        self.has_confirmed_upsert = true;
                        context.report.upserted += 1;
                    }
                }
            },
        )
    }

    /// Commits the results with the cursors of `index`, which must have advanced. Returns the number of rejected
    /// documents.
    pub fn commit_results(self, context: &mut DeliveryContext, index: &mut IndexRun) -> Result<usize> {
        let (mut changed_rows, mut replaced_entry_count, mut rejected_count) = (Vec::new(), 0, 0);
        for (mut row, plan) in self.rows.into_iter().zip(self.plans) {
            let has_unknown_entry = row.entries.values().any(|digest| *digest == EntryDigest::UNKNOWN.0);
            if !(plan.is_outdated && has_unknown_entry) {
                (row.acl_digest, row.text_digest) = (plan.acl_digest, plan.text_digest);
            }
            // Otherwise the phase of additions has yet to reach the document.
            let cursors = index.state.cursors.get(&row.key.source_id);
            let is_passed =
                plan.feed_offset.zip(cursors).is_some_and(|(offset, cursors)| offset <= cursors.additions);
            row.is_pending = has_unknown_entry || row.error.is_some() || !plan.is_complete && is_passed;
            if row.error.is_some() {
                rejected_count += 1;
                index.rejected_keys.insert(row.key.clone());
            }
            if row != plan.row && !(row.is_empty() && plan.row.is_empty()) {
                replaced_entry_count += plan.row.entries.len();
                changed_rows.push(row);
            }
        }
        if !changed_rows.is_empty() {
            index.commit(context, &changed_rows, replaced_entry_count)?;
        }
        Ok(rejected_count)
    }
}

/// The error of a page of which the target has rejected every document.
pub(super) fn build_rejection_error(document_count: usize) -> TargetError {
    TargetError::Unavailable(format!(
        "the target rejected {document_count} documents in a row; correct the cause of those failures, and run again"
    ))
}
