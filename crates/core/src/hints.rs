use std::{borrow::Borrow, convert::Infallible};

use foldhash::HashMap;

use crate::{Metadata, PollPage};

/// An unverified change notification, such as a webhook. It only triggers a fetch from the source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ChangeHint {
    /// The name of the sender.
    pub provider: String,
    /// The coalescing key. Of hints with the same `provider` and `aggregate_key`, only the last is kept.
    pub aggregate_key: String,
    /// The provider's event type.
    pub event_type: String,
    /// The id of the document, if specified.
    pub external_id: Option<String>,
    /// The provider's revision, if specified.
    pub revision: Option<String>,
    /// Whether the hint reports a deletion.
    pub deleted: bool,
    /// Additional fields from the provider.
    pub metadata: Metadata,
}

/// Keeps the last hint of each provider and aggregate key, in order of first arrival.
pub fn coalesce_hints<H: Borrow<ChangeHint>>(hints: impl IntoIterator<Item = H>) -> Vec<H> {
    let mut coalesced = Vec::new();
    let mut index_by_key = HashMap::default();
    for hint in hints {
        let ChangeHint { provider, aggregate_key, .. } = hint.borrow();
        let index = *index_by_key.entry((provider.clone(), aggregate_key.clone())).or_insert(coalesced.len());
        match coalesced.get_mut(index) {
            Some(previous) => *previous = hint,
            None => coalesced.push(hint),
        }
    }
    coalesced
}

/// Coalesces hints, then lazily yields the pages that `hydrate` fetches for each.
pub fn hydrate_hints<H: Borrow<ChangeHint>, Pages: IntoIterator>(
    hints: impl IntoIterator<Item = H>,
    hydrate: impl FnMut(H) -> Pages,
) -> impl Iterator<Item = Pages::Item> {
    coalesce_hints(hints).into_iter().flat_map(hydrate)
}

/// A kind of mismatch between a hint and the fetched pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum HintIssueKind {
    /// The fetched revision differs from the hinted one. It may be newer or older.
    RevisionMismatch,
    /// The id of a fetched document or tombstone differs from the hinted one.
    ExternalIdMismatch,
    /// The hint reports a deletion, but the pages contain the document.
    DeletedHintReturnedUpsert,
    /// The hint reports a deletion, but the pages contain no tombstone for the document.
    DeletedHintMissingTombstone,
    /// The pages contain no upsert and no tombstone.
    HydrationReturnedNoChange,
}

impl HintIssueKind {
    /// A stable name, such as `revision_mismatch`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::RevisionMismatch => "revision_mismatch",
            Self::ExternalIdMismatch => "external_id_mismatch",
            Self::DeletedHintReturnedUpsert => "deleted_hint_returned_upsert",
            Self::DeletedHintMissingTombstone => "deleted_hint_missing_tombstone",
            Self::HydrationReturnedNoChange => "hydration_returned_no_change",
        }
    }
}

/// One mismatch reported by [`validate_hint_hydration`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HintIssue {
    /// The kind of mismatch.
    pub kind: HintIssueKind,
    /// The id of the affected document, if any.
    pub external_id: Option<String>,
}

/// Reports how `pages` differ from `hint`, comparing ids and revisions for equality.
pub fn validate_hint_hydration(hint: &ChangeHint, pages: &[impl Borrow<PollPage>]) -> Vec<HintIssue> {
    let is_equal = |hinted: &str, fetched: &str| Ok::<_, Infallible>(hinted == fetched);
    let Ok(issues) = validate_hint_hydration_with(hint, pages, is_equal, is_equal);
    issues
}

/// Like [`validate_hint_hydration`], with custom comparisons. `revision_matches` and `external_id_matches`
/// receive the hinted value, then the fetched one. The fetched revision is the provider revision.
pub fn validate_hint_hydration_with<E>(
    hint: &ChangeHint,
    pages: &[impl Borrow<PollPage>],
    mut revision_matches: impl FnMut(&str, &str) -> Result<bool, E>,
    mut external_id_matches: impl FnMut(&str, &str) -> Result<bool, E>,
) -> Result<Vec<HintIssue>, E> {
    let hinted_id = hint.external_id.as_deref().filter(|id| !id.is_empty());
    let hinted_revision = hint.revision.as_deref().filter(|revision| !revision.is_empty());
    let mut issues = Vec::new();
    let mut add_issue =
        |kind, id: Option<&str>| issues.push(HintIssue { kind, external_id: id.map(str::to_owned) });
    let (mut has_change, mut has_tombstone) = (false, false);

    for page in pages.iter().map(Borrow::borrow) {
        let upserts =
            page.upserts.iter().map(|document| (document.external_id(), Some(document.provider_revision())));
        for (id, revision) in
            upserts.chain(page.tombstones.iter().map(|tombstone| (tombstone.external_id.as_str(), None)))
        {
            has_change = true;
            if let Some(hinted) = hinted_id
                && !external_id_matches(hinted, id)?
            {
                add_issue(HintIssueKind::ExternalIdMismatch, Some(id));
                continue;
            }
            has_tombstone |= revision.is_none();
            if let (Some(hinted), Some(fetched)) = (hinted_revision, revision)
                && !revision_matches(hinted, fetched)?
            {
                add_issue(HintIssueKind::RevisionMismatch, Some(id));
            }
            if hint.deleted && revision.is_some() {
                add_issue(HintIssueKind::DeletedHintReturnedUpsert, Some(id));
            }
        }
    }
    if hint.deleted && !has_tombstone {
        add_issue(HintIssueKind::DeletedHintMissingTombstone, hinted_id);
    }
    if !has_change {
        add_issue(HintIssueKind::HydrationReturnedNoChange, hinted_id);
    }
    Ok(issues)
}
