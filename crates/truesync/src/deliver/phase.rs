//! Finds the documents that each phase of a delivery writes, one page at a time.

use truesync_store::{
    PageSize,
    delivery::{ChunkedDocument, DeliveredDocument, DocumentKey, FeedOffset, SourceProgress},
};

use super::{
    context::DeliveryContext,
    index_run::IndexRun,
    page_writer::{PageWriter, build_rejection_error},
    plan::{has_old_acl, is_outdated, plan_document},
    state::LAST_ROW,
};
use crate::Result;

const MIN_CANDIDATES: usize = 32;
const MAX_CANDIDATES: usize = 2048;
/// A page has at least this many entries, since each costs two commits and a marker.
const MIN_PAGE_ENTRIES: usize = 256;
/// If the target rejects this many documents of a page and accepts none, the fault is not in the documents.
const MAX_REJECTED_DOCUMENTS: usize = 32;

/// A pass over the change feed of one source, or over the manifest.
#[derive(Clone, Copy)]
pub(super) enum Phase<'a> {
    /// Deleted documents.
    Deletions(&'a SourceProgress),
    /// Delivered documents of a source that was purged or is no longer selected.
    Sweep,
    /// Delivered documents that have another ACL.
    AclChanges(&'a SourceProgress),
    /// Pending rows that may have deleted text or an old ACL.
    PendingRevocations,
    /// Delivered documents that have another title or body.
    Edits(&'a SourceProgress),
    /// Every document, once derived work has processed it.
    Additions(&'a SourceProgress),
    /// Every pending row.
    Retries,
}

struct Candidate {
    key: DocumentKey,
    /// The default in a pass over the manifest.
    feed_offset: FeedOffset,
}

/// The documents to write, out of the first `consumed_count` candidates.
struct Selection {
    rows: Vec<DeliveredDocument>,
    consumed_count: usize,
}

impl Phase<'_> {
    fn list_candidates(
        self,
        context: &mut DeliveryContext,
        index: &IndexRun,
        limit: usize,
    ) -> Result<Vec<Candidate>> {
        let state = &index.state;
        let (after, only_pending) = match self {
            Self::Sweep => (&state.sweep_cursor, false),
            Self::PendingRevocations => (&index.revocation_cursor, true),
            Self::Retries => (&index.retry_cursor, true),
            Self::Deletions(source)
            | Self::AclChanges(source)
            | Self::Edits(source)
            | Self::Additions(source) => {
                return self.list_feed_candidates(context, index, source, limit);
            }
        };
        let Some(after) = after else { return Ok(Vec::new()) };
        let rows = context.get_store()?.list_delivered(state.manifest_id, after, only_pending, limit)?;
        Ok(rows
            .into_iter()
            .map(|row| Candidate { key: row.key, feed_offset: FeedOffset::default() })
            .collect())
    }

    fn list_feed_candidates(
        self,
        context: &mut DeliveryContext,
        index: &IndexRun,
        source: &SourceProgress,
        limit: usize,
    ) -> Result<Vec<Candidate>> {
        let Some(cursors) = index.state.cursors.get(&source.name) else { return Ok(Vec::new()) };
        let build_candidate = |feed_offset, external_id| Candidate {
            key: DocumentKey { source_id: source.name.clone(), external_id },
            feed_offset,
        };
        let after = match self {
            Self::Deletions(_) if cursors.deletions.0 > source.generation => return Ok(Vec::new()),
            Self::Deletions(_) => {
                let (after, size) = (
                    (cursors.deletions.0, &*cursors.deletions.1),
                    PageSize { max_rows: limit, ..PageSize::default() },
                );
                let deletions =
                    context.mirror.store.list_deleted(&source.name, after, source.generation, size)?;
                return Ok(deletions
                    .into_iter()
                    .map(|deletion| build_candidate((deletion.generation, 0), deletion.external_id))
                    .collect());
            }
            Self::AclChanges(_) => cursors.acl_changes,
            Self::Edits(_) => cursors.edits,
            _ => cursors.additions,
        };
        if after >= (source.generation, LAST_ROW) {
            return Ok(Vec::new());
        }
        let changes = context.get_store()?.list_changed_ids(&source.name, after, limit)?.into_iter();
        Ok(changes
            .take_while(|(offset, _)| offset.0 <= source.generation)
            .map(|(offset, id)| build_candidate(offset, id))
            .collect())
    }

    /// Moves the cursor to `last`, or to the end of the pass.
    fn advance_cursor(self, index: &mut IndexRun, last: Option<&Candidate>) {
        let last_key = last.map(|candidate| candidate.key.clone());
        let source = match self {
            Self::Sweep => return index.state.sweep_cursor = last_key,
            Self::PendingRevocations => return index.revocation_cursor = last_key,
            Self::Retries => return index.retry_cursor = last_key,
            Self::Deletions(source)
            | Self::AclChanges(source)
            | Self::Edits(source)
            | Self::Additions(source) => source,
        };
        let Some(cursors) = index.state.cursors.get_mut(&source.name) else { return };
        let offset = last.map_or((source.generation, LAST_ROW), |candidate| candidate.feed_offset);
        match (self, last_key) {
            (Self::Deletions(_), Some(key)) => cursors.deletions = (offset.0, key.external_id),
            (Self::Deletions(_), None) => cursors.deletions = (offset.0 + 1, String::new()),
            (Self::AclChanges(_), _) => cursors.acl_changes = offset,
            (Self::Edits(_), _) => cursors.edits = offset,
            _ => cursors.additions = offset,
        }
    }

    /// Whether derived work has yet to process the candidate, so that the phase stops before it.
    fn must_wait(
        self,
        candidate: &Candidate,
        document: Option<&ChunkedDocument>,
        uses_vectors: bool,
    ) -> bool {
        let Self::Additions(source) = self else { return false };
        let is_after =
            |step_position: Option<FeedOffset>| candidate.feed_offset > step_position.unwrap_or_default();
        let lacks_vectors =
            uses_vectors && document.is_some_and(|document| document.vector_count < document.chunk_count);
        is_after(source.chunks_position) || lacks_vectors && is_after(source.embeddings_position)
    }

    fn is_revocation(self) -> bool {
        !matches!(self, Self::Additions(_) | Self::Retries)
    }

    fn select_documents(
        self,
        context: &mut DeliveryContext,
        index: &IndexRun,
        candidates: &[Candidate],
    ) -> Result<Selection> {
        let keys: Vec<_> = candidates.iter().map(|candidate| candidate.key.clone()).collect();
        let stored_rows = context.get_store()?.get_delivered(index.state.manifest_id, &keys)?;
        // Each element is an index in `candidates`, and a row.
        let mut examined = Vec::new();
        for (candidate_index, (key, row)) in keys.into_iter().zip(stored_rows).enumerate() {
            let row = row.unwrap_or(DeliveredDocument { key, ..DeliveredDocument::default() });
            let is_skipped = match self {
                Self::Retries | Self::PendingRevocations if index.rejected_keys.contains(&row.key) => true,
                Self::Retries => row.error.is_some() && !context.retries_failures,
                _ => self.is_revocation() && row.is_empty(),
            };
            if !is_skipped {
                examined.push((candidate_index, row));
            }
        }
        let keys: Vec<_> = examined.iter().map(|(_, row)| row.key.clone()).collect();
        let documents = context.read_documents(&keys, false)?;

        let max_entry_count = index.description.batch_size.max(MIN_PAGE_ENTRIES);
        let (mut rows, mut entry_count) = (Vec::new(), 0);
        for ((candidate_index, row), document) in examined.into_iter().zip(&documents) {
            let document = document.as_ref();
            let is_selected = match self {
                Self::Additions(_) | Self::Retries => true,
                Self::AclChanges(_) => has_old_acl(&row, document),
                _ => document.is_none() || is_outdated(&row, document),
            };
            if is_selected {
                entry_count +=
                    row.entries.len().max(document.map_or(0, |document| document.chunk_count as usize));
            }
            let is_full = entry_count > max_entry_count && !rows.is_empty() && is_selected;
            if is_full || self.must_wait(&candidates[candidate_index], document, context.uses_vectors) {
                return Ok(Selection { rows, consumed_count: candidate_index });
            }
            if is_selected {
                rows.push(row);
            }
        }
        Ok(Selection { rows, consumed_count: candidates.len() })
    }

    /// Delivers the next page of this phase to `index`. Returns false if there is none.
    pub fn deliver_page(self, context: &mut DeliveryContext, index: &mut IndexRun) -> Result<bool> {
        context.options.check_cancelled()?;
        if !index.can_upsert && !self.is_revocation() {
            return Ok(false);
        }
        let candidates = self.list_candidates(
            context,
            index,
            index.candidate_limit.clamp(MIN_CANDIDATES, MAX_CANDIDATES),
        )?;
        if candidates.is_empty() {
            self.advance_cursor(index, None);
            return Ok(false);
        }
        // The next run starts with the new model.
        if index.can_upsert && context.has_model_changed()? {
            index.can_upsert = false;
            return Ok(true);
        }
        let Selection { rows, consumed_count } = self.select_documents(context, index, &candidates)?;
        let Some(last_index) = consumed_count.checked_sub(1) else { return Ok(false) };
        index.candidate_limit =
            if consumed_count == candidates.len() { MAX_CANDIDATES } else { consumed_count * 2 };

        let keys: Vec<_> = rows.iter().map(|row| row.key.clone()).collect();
        let documents = context.read_documents(&keys, true)?;
        let plans = rows
            .into_iter()
            .zip(documents)
            .map(|(row, document)| plan_document(row, document, context.model.as_ref(), index.can_upsert));
        let mut writer = PageWriter::new(plans.collect());
        writer.write_entries(context, index)?;
        let has_confirmed_upsert = writer.has_confirmed_upsert;
        self.advance_cursor(index, candidates.get(last_index));
        let rejected_count = writer.commit_results(context, index)?;
        if matches!(self, Self::Additions(_))
            && rejected_count >= MAX_REJECTED_DOCUMENTS
            && !has_confirmed_upsert
        {
            index.stop_upserts(context, build_rejection_error(rejected_count))?;
        }
        context.options.observer.on_delivery_progress(&context.report.to_string());
        Ok(true)
    }
}
