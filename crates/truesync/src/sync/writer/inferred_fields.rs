//! Keeps the inferred time and URL of a document whose body is unchanged, so that a touch is not a change.

use foldhash::HashMap;
use truesync_core::{InferredFields, KnowledgeDocument};
use truesync_sources::{Item, Problem};
use truesync_store::{Row, StoredProvenance};

use crate::{
    Result,
    sync::{
        batch::{Outcome, Slot},
        source_ledger::SourceLedger,
    },
};

/// The provenance of the stored versions of some items.
pub(super) struct StoredVersions(HashMap<Row, StoredProvenance>);

impl StoredVersions {
    /// Reads only the rows of documents that have inferred fields and differ from their stored version.
    pub fn load(
        ledger: &mut SourceLedger,
        slots: &[Slot],
        items: &[Item],
        slot_indexes: &[Option<usize>],
    ) -> Result<Self> {
        let mut rows = Vec::new();
        for (item, slot_index) in items.iter().zip(slot_indexes) {
            if let (Item::Document(document, _), Some(index)) = (item, slot_index)
                && let Some(entry) = slots[*index].stored
                && has_inferred_fields(document)
                && entry.fingerprint != Some(document.fingerprint())
            {
                rows.push(entry.row);
            }
        }
        if rows.is_empty() {
            return Ok(Self(HashMap::default()));
        }
        rows.sort_unstable();
        Ok(Self(ledger.get_provenance(&rows)?.into_iter().collect()))
    }

    /// Returns `item` with the inferred fields of the pending or stored version in `slot` that has the same body.
    pub fn keep_inferred_fields(&self, item: Item, slot: &mut Slot) -> Item {
        let (document, token) = match item {
            Item::Document(document, token) if has_inferred_fields(&document) => (document, token),
            other => return other,
        };
        let pending = match &slot.outcome {
            Outcome::Put(pending, _) => Some(StoredProvenance::from_document(pending)),
            _ => None,
        };
        let stored = slot.stored.and_then(|entry| self.0.get(&entry.row));
        let has_same_body = |version: &&StoredProvenance| version.content_digest == document.content_digest();
        let Some(previous) = pending.iter().chain(stored).find(has_same_body) else {
            return Item::Document(document, token);
        };
        slot.unshare_id();
        let inferred = document.inferred_fields();
        let mut builder = document.into_builder();
        if inferred.updated_at && previous.updated_at.is_some() {
            builder = builder.updated_at(previous.updated_at);
        }
        // Any other URL came from a field or a setting that has been removed.
        if inferred.source_url && previous.source_url.starts_with("file:") {
            builder = builder.source_url(&previous.source_url);
        }
        match builder.build() {
            Ok(document) => Item::Document(document, token),
            Err(error) => Item::Failed(Problem::new(slot.id(), error.to_string())),
        }
    }
}

fn has_inferred_fields(document: &KnowledgeDocument) -> bool {
    document.inferred_fields() != InferredFields::default()
}
