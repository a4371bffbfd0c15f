//! Corrects the manifest of an index from its listing. The phases of the delivery then correct the index.

use truesync_core::deletion_guard::{Loss, check_loss};
use truesync_store::delivery::{DeliveredDocument, DocumentKey};
use truesync_targets::{EntryDigest, ListingSupport};

use super::{
    context::DeliveryContext,
    index_run::IndexRun,
    listing::{Listing, MANIFEST_PAGE_SIZE, scan_manifest},
};
use crate::Result;

/// The number of documents that each run looks up in a target that has no marker and no complete listing.
const SAMPLE_SIZE: usize = 8;

/// Whether an index that has no marker must be reconciled.
pub(super) fn check_without_marker(context: &mut DeliveryContext, index: &mut IndexRun) -> Result<bool> {
    if index.description.listing != ListingSupport::ById {
        return Ok(index.description.listing == ListingSupport::Complete);
    }
    let rows = context.get_store()?.list_delivered(
        index.state.manifest_id,
        &DocumentKey::default(),
        false,
        SAMPLE_SIZE,
    )?;
    let mut listing = Listing::default();
    listing.add_rows_by_id(index.target, &rows)?;
    Ok(rows.iter().any(|row| !row.is_pending && listing.take_row(&row.key).entries != row.entries))
}

pub(super) fn reconcile_manifest(context: &mut DeliveryContext, index: &mut IndexRun) -> Result<()> {
    tracing::debug!(target_name = index.state_key, "reconciliation started");
    let manifest_id = index.state.manifest_id;
    let mut listing = Listing::from_target(context, index.target, manifest_id)?;
    let listed_count = listing.as_ref().map_or(0, Listing::count_documents);
    scan_manifest(context, manifest_id, |context, rows| {
        let (mut changed_rows, mut replaced_entry_count) = (Vec::new(), 0);
        for row in rows {
            let listed_row = match &mut listing {
                Some(listing) => listing.take_row(&row.key),
                // A target that cannot be read gets every entry again.
                None => {
                    let entries =
                        row.entries.keys().map(|position| (*position, EntryDigest::UNKNOWN.0)).collect();
                    DeliveredDocument { key: row.key.clone(), entries, ..DeliveredDocument::default() }
                }
            };
            if listed_row.entries != row.entries {
                replaced_entry_count += row.entries.len();
                changed_rows.push(listed_row);
            }
        }
        commit_rows(context, index, changed_rows, replaced_entry_count)
    })?;

    let mut listing = listing.unwrap_or_default();
    let mut unknown_keys = listing.list_keys();
    index.state.held_count = 0;
    if index.state.is_inherited {
        index.state.held_count = exclude_held_documents(context, &mut unknown_keys, listed_count)?;
    }
    for keys in unknown_keys.chunks(MANIFEST_PAGE_SIZE) {
        commit_rows(context, index, keys.iter().map(|key| listing.take_row(key)).collect(), 0)?;
    }
    (index.state.needs_reconciliation, index.state.is_inherited) = (false, index.state.held_count > 0);
    (index.revocation_cursor, index.retry_cursor) =
        (Some(DocumentKey::default()), Some(DocumentKey::default()));
    Ok(())
}

/// The digests of the rows' ACL and text are unknown, so the rows count as revocations.
fn commit_rows(
    context: &mut DeliveryContext,
    index: &mut IndexRun,
    mut rows: Vec<DeliveredDocument>,
    replaced_entry_count: usize,
) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    for row in &mut rows {
        row.is_pending = true;
        // The row has lost its error, so this run must try it again.
        index.rejected_keys.remove(&row.key);
    }
    context.report.reconciled = true;
    index.commit(context, &rows, replaced_entry_count)
}

/// An empty or partly loaded database must not wipe the index of another. Removes the documents that it lacks from
/// `keys` if their deletion needs approval, and returns their number.
fn exclude_held_documents(
    context: &mut DeliveryContext,
    keys: &mut Vec<DocumentKey>,
    listed_count: u64,
) -> Result<u64> {
    let mut kept_keys = Vec::new();
    for page in keys.chunks(MANIFEST_PAGE_SIZE) {
        for (key, document) in page.iter().zip(context.read_documents(page, false)?) {
            if document.is_some_and(|document| document.is_chunked) {
                kept_keys.push(key.clone());
            }
        }
    }
    let lost_count = (keys.len() - kept_keys.len()) as u64;
    let remaining_count = context.count_documents()?;
    let loss = Loss { lost_count, stored_count: listed_count, remaining_count, ..Loss::default() };
    if lost_count <= context.options.allow_deletes || check_loss(&loss).is_none() {
        return Ok(0);
    }
    *keys = kept_keys;
    Ok(lost_count)
}
