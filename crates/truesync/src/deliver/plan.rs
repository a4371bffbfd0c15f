//! Decides which entries of one document to upsert and delete. No I/O.

use truesync_store::{
    Token,
    delivery::{ChunkedDocument, DeliveredDocument, FeedOffset},
    derived::Model,
};
use truesync_targets::EntryDigest;

use super::entries::{ExpectedEntry, build_entries, compute_acl_digest, compute_text_digest};

pub(super) struct DocumentPlan {
    /// The document's row in the manifest, before any write.
    pub row: DeliveredDocument,
    /// The document's position in the change feed; `None` if the target must not have the document.
    pub feed_offset: Option<FeedOffset>,
    pub acl_digest: Token,
    pub text_digest: Token,
    /// Whether an entry may have deleted text or an old ACL. Such an entry is deleted unless it is replaced.
    pub is_outdated: bool,
    /// Whether the writes make the target equal to the document's final chunks.
    pub is_complete: bool,
    /// The positions of the entries to delete.
    pub deletes: Vec<u32>,
    pub upserts: Vec<ExpectedEntry>,
}

/// Whether the entries of `row` may have an ACL that `document` no longer has.
pub(super) fn has_old_acl(row: &DeliveredDocument, document: Option<&ChunkedDocument>) -> bool {
    !row.entries.is_empty() && document.is_none_or(|document| row.acl_digest != compute_acl_digest(document))
}

/// Whether the entries of `row` may have an ACL or text that `document` no longer has.
pub(super) fn is_outdated(row: &DeliveredDocument, document: Option<&ChunkedDocument>) -> bool {
    has_old_acl(row, document)
        || !row.entries.is_empty()
            && document.is_some_and(|document| row.text_digest != compute_text_digest(document))
}

/// `model` is the one whose vectors the entries need. Unless `can_upsert`, the plan only deletes.
pub(super) fn plan_document(
    row: DeliveredDocument,
    document: Option<ChunkedDocument>,
    model: Option<&Model>,
    can_upsert: bool,
) -> DocumentPlan {
    let mut plan = DocumentPlan {
        feed_offset: document.as_ref().map(|document| document.position),
        acl_digest: document.as_ref().map_or_default(compute_acl_digest),
        text_digest: document.as_ref().map_or_default(compute_text_digest),
        is_outdated: is_outdated(&row, document.as_ref()),
        is_complete: document.as_ref().is_none_or(|document| document.is_chunked && can_upsert),
        deletes: Vec::new(),
        upserts: Vec::new(),
        row,
    };
    // The entries of an unchanged document serve queries until they can be replaced.
    if !can_upsert && !plan.is_outdated {
        return plan;
    }
    let entries = document.map_or_default(|document| build_entries(&plan.row.key, document, model));
    let chunk_count = u32::try_from(entries.len()).unwrap_or(u32::MAX);
    plan.deletes.extend(plan.row.entries.range(chunk_count..).map(|(position, _)| position));
    for entry in entries {
        let position = entry.fields.position;
        let delivered = plan.row.entries.get(&position).copied().map(EntryDigest);
        if can_upsert && (entry.has_vector || model.is_none()) {
            if delivered != Some(entry.digest) {
                plan.upserts.push(entry);
            }
            continue;
        }
        plan.is_complete = false;
        if delivered.is_some_and(|digest| !digest.has_same_fields(entry.digest)) {
            plan.deletes.push(position);
        }
    }
    plan
}
