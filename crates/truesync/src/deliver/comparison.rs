//! Compares a listing with the database. Writes nothing.

use serde::Serialize;
use truesync_store::delivery::{DocumentKey, FeedOffset};
use truesync_targets::ListingSupport;

use super::{context::DeliveryContext, listing::Listing, plan::plan_document};
use crate::Result;

const MAX_REPORTED_DIFFERENCES: usize = 100;
const PAGE_DOCUMENTS: usize = 512;
/// Bounds the text in memory, unless one document has more.
const PAGE_CHUNKS: u64 = 8192;

/// The result of comparing one target with the database.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TargetVerification {
    /// The target's name.
    pub target: String,
    /// How the target was read. If it cannot be, the manifest of what it was sent was compared instead.
    pub listing: ListingSupport,
    /// The number of truesync's entries in the target.
    pub checked: u64,
    /// The number of chunks that are ready and have no entry.
    pub missing: u64,
    /// The number of entries that differ from their chunk.
    pub stale: u64,
    /// The number of entries that the target must not have.
    pub extra: u64,
    /// The number of documents that wait for their chunks or vectors.
    pub waiting: u64,
    /// The first 100 differences.
    pub differences: Vec<TargetDifference>,
}

/// An entry that is missing, stale or extra.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TargetDifference {
    /// The source name.
    pub source_id: String,
    /// The document's id in that source.
    pub external_id: String,
    /// The chunk's position in the document.
    pub position: u32,
    /// `missing`, `stale` or `extra`.
    pub problem: &'static str,
}

impl TargetVerification {
    /// Whether any entry is missing, stale or extra.
    pub fn has_differences(&self) -> bool {
        !self.differences.is_empty()
    }

    fn add_difference(&mut self, key: &DocumentKey, position: u32, is_present: bool, is_expected: bool) {
        let (count, problem) = match (is_present, is_expected) {
            (false, _) => (&mut self.missing, "missing"),
            (true, true) => (&mut self.stale, "stale"),
            (true, false) => (&mut self.extra, "extra"),
        };
        *count += 1;
        if self.differences.len() < MAX_REPORTED_DIFFERENCES {
            let DocumentKey { source_id, external_id } = key.clone();
            self.differences.push(TargetDifference { source_id, external_id, position, problem });
        }
    }

    fn compare_documents(
        &mut self,
        context: &mut DeliveryContext,
        listing: &mut Listing,
        keys: &[DocumentKey],
    ) -> Result<()> {
        for (key, document) in keys.iter().zip(context.read_documents(keys, true)?) {
            let plan = plan_document(
                listing.take_row(key),
                document,
                context.model.as_ref(),
                context.can_build_entries(),
            );
            self.checked += plan.row.entries.len() as u64;
            self.waiting += u64::from(!plan.is_complete);
            for position in plan.upserts.iter().map(|entry| entry.fields.position) {
                self.add_difference(key, position, plan.row.entries.contains_key(&position), true);
            }
            for position in plan.deletes {
                self.add_difference(key, position, true, false);
            }
        }
        Ok(())
    }
}

pub(super) fn compare_listing(
    context: &mut DeliveryContext,
    mut listing: Listing,
) -> Result<TargetVerification> {
    let mut verification =
        TargetVerification { target: context.report.target.clone(), ..TargetVerification::default() };
    for source in context.list_selected_sources()? {
        let mut after = FeedOffset::default();
        loop {
            context.options.check_cancelled()?;
            let mut changes = context.get_store()?.list_changed_ids(&source.name, after, PAGE_DOCUMENTS)?;
            // A document that changes during the comparison would otherwise be seen twice.
            changes.retain(|((generation, _), _)| *generation <= source.generation);
            let Some((last_offset, _)) = changes.last() else { break };
            after = *last_offset;
            let build_key = |(_, external_id)| DocumentKey { source_id: source.name.clone(), external_id };
            let keys: Vec<_> = changes.into_iter().map(build_key).collect();
            let (mut start, mut chunk_count) = (0, 0);
            for (index, document) in context.read_documents(&keys, false)?.iter().enumerate() {
                chunk_count += document.as_ref().map_or(0, |document| document.chunk_count);
                if chunk_count >= PAGE_CHUNKS || index + 1 == keys.len() {
                    verification.compare_documents(context, &mut listing, &keys[start..=index])?;
                    (start, chunk_count) = (index + 1, 0);
                }
            }
        }
    }
    for keys in listing.list_keys().chunks(PAGE_DOCUMENTS) {
        verification.compare_documents(context, &mut listing, keys)?;
    }
    Ok(verification)
}
