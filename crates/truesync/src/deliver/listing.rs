//! Reads the entries that a target holds, or that its manifest says it holds.

use foldhash::HashMap;
use truesync_store::{
    Token,
    delivery::{DeliveredDocument, DocumentKey},
};
use truesync_targets::{EntryId, ListedEntry, ListingSupport, Target};

use super::context::DeliveryContext;
use crate::Result;

pub(super) const MANIFEST_PAGE_SIZE: usize = 1024;

/// The position and digest of each entry, by external id.
type SourceListing = HashMap<Box<str>, Vec<(u32, Token)>>;

/// The entries by source.
#[derive(Default)]
pub(super) struct Listing(HashMap<String, SourceListing>);

/// Calls `visit` with each page of the manifest `manifest_id`.
pub(super) fn scan_manifest(
    context: &mut DeliveryContext,
    manifest_id: i64,
    mut visit: impl FnMut(&mut DeliveryContext, Vec<DeliveredDocument>) -> Result<()>,
) -> Result<()> {
    let mut after = DocumentKey::default();
    loop {
        context.options.check_cancelled()?;
        let rows = context.get_store()?.list_delivered(manifest_id, &after, false, MANIFEST_PAGE_SIZE)?;
        let Some(last_row) = rows.last() else { return Ok(()) };
        after = last_row.key.clone();
        visit(context, rows)?;
    }
}

impl Listing {
    pub fn from_manifest(context: &mut DeliveryContext, manifest_id: i64) -> Result<Self> {
        let mut listing = Self::default();
        scan_manifest(context, manifest_id, |_, rows| {
            for DeliveredDocument { key, entries, .. } in
                rows.into_iter().filter(|row| !row.entries.is_empty())
            {
                listing
                    .0
                    .entry(key.source_id)
                    .or_default()
                    .insert(key.external_id.into(), entries.into_iter().collect());
            }
            Ok(())
        })?;
        Ok(listing)
    }

    /// Returns `None` if `target` cannot be read.
    pub fn from_target(
        context: &mut DeliveryContext,
        target: &mut dyn Target,
        manifest_id: i64,
    ) -> Result<Option<Self>> {
        let mut listing = Self::default();
        match target.describe().listing {
            ListingSupport::Complete => target.list_entries(&mut |entry| listing.add_entry(entry))?,
            ListingSupport::ById => {
                scan_manifest(context, manifest_id, |_, rows| listing.add_rows_by_id(target, &rows))?
            }
            ListingSupport::None => return Ok(None),
        }
        Ok(Some(listing))
    }

    /// Reads `target`, or its manifest if it cannot be read.
    pub fn from_target_or_manifest(
        context: &mut DeliveryContext,
        target: &mut dyn Target,
        manifest_id: i64,
    ) -> Result<Self> {
        match Self::from_target(context, target, manifest_id)? {
            Some(listing) => Ok(listing),
            None => Self::from_manifest(context, manifest_id),
        }
    }

    /// Adds those entries of `rows` that `target` has.
    pub fn add_rows_by_id(&mut self, target: &mut dyn Target, rows: &[DeliveredDocument]) -> Result<()> {
        let mut ids = Vec::new();
        for DeliveredDocument { key, entries, .. } in rows {
            ids.extend(
                entries.keys().map(|position| EntryId::new(&key.source_id, &key.external_id, *position)),
            );
        }
        for batch in ids.chunks(target.describe().batch_size.max(1)) {
            target.get_entries(batch, &mut |entry| self.add_entry(entry))?;
        }
        Ok(())
    }

    fn add_entry(&mut self, entry: ListedEntry) {
        if let ListedEntry::Own { source_id, external_id, position, digest } = entry {
            let documents = self.0.entry(source_id).or_default();
            documents
                .entry(external_id.into())
                .or_insert_with(|| Vec::with_capacity(1))
                .push((position, digest.0));
        }
    }

    pub fn count_documents(&self) -> u64 {
        self.0.values().map(|documents| documents.len() as u64).sum()
    }

    /// Removes the entries of the document `key`, and returns them as a row.
    pub fn take_row(&mut self, key: &DocumentKey) -> DeliveredDocument {
        let entries =
            self.0.get_mut(&key.source_id).and_then(|documents| documents.remove(&*key.external_id));
        DeliveredDocument {
            key: key.clone(),
            entries: entries.into_iter().flatten().collect(),
            ..DeliveredDocument::default()
        }
    }

    /// Returns the keys of the remaining documents, in order.
    pub fn list_keys(&self) -> Vec<DocumentKey> {
        let mut keys = Vec::new();
        for (source_id, documents) in &self.0 {
            keys.extend(
                documents
                    .keys()
                    .map(|id| DocumentKey { source_id: source_id.clone(), external_id: id.to_string() }),
            );
        }
        keys.sort();
        keys
    }
}
