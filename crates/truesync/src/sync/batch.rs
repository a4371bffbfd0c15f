//! Merges the items of a listing so that each id has one outcome, as the planner requires of a page.

use std::{hash::BuildHasher, time::Instant};

use foldhash::{HashSet, fast::RandomState};
use hashbrown::HashTable;
use truesync_core::{AclOrigin, DocumentAcl, KnowledgeDocument, SyncMode, Tombstone};
use truesync_sources::{Item, Problem, RowId, StateChanges, Token};
use truesync_store::{Failure, FailureKind, ManifestEntry, Row};

use super::{
    pass::{DuplicatePolicy, ListingPass},
    report::Report,
};

// Stored failures are compared with the two duplicate messages, so their text must not change.
pub(super) const DUPLICATE_ERROR: &str =
    "it appears again with other content, and the first record stands; remove one or give it its own id";
pub(super) const DUPLICATE_ACL_ERROR: &str =
    "it was listed more than once with different ACLs, so it has their intersection; list it once";
const MISSING_ACL_ERROR: &str = "the new version has no acl but the previous one has, so the previous version and acl are kept; \
    set an acl, or delete the document and add it again to use the source's default";
const CREDENTIAL_REASON: &str = "credential_file";
const STALE_TOKEN_ERROR: &str = "the document changed more than once during the listing; sync again";
const NOT_STORED_ERROR: &str =
    "the source reported the document as unchanged, but no valid version is stored; send the full document";
/// The maximum number of listing failures that a run stores. Further ones are only counted.
const MAX_LISTING_FAILURES: usize = 1000;

#[derive(Default)]
pub(super) enum Outcome {
    #[default]
    Unset,
    Present,
    Put(KnowledgeDocument, Option<Token>),
    Delete(Box<Tombstone>),
    /// The new version failed. The stored version is kept, and its ACL is intersected with this one.
    Keep(Option<DocumentAcl>),
}

/// Shares the document's id if there is a document, which avoids a copy.
enum Id {
    Document(KnowledgeDocument),
    Text(String),
}

pub(super) struct Slot {
    id: Id,
    pub stored: Option<ManifestEntry>,
    pub outcome: Outcome,
    pub failure: Option<String>,
    /// Whether the snapshot also listed the stored version, whose ACL then narrows the new one.
    pub duplicates_stored: bool,
    /// Whether a tombstone was received, so that a later version is not compared with the stored one.
    pub was_deleted: bool,
    /// Whether an earlier batch deferred this version, and has already staged its failure or recovery.
    pub is_resumed: bool,
}

/// A record of an export, in the order of the listing.
pub(super) enum ListedRecord {
    Row(Row),
    Slot(usize),
}

impl Slot {
    pub fn id(&self) -> &str {
        match &self.id {
            Id::Document(document) => document.external_id(),
            Id::Text(id) => id,
        }
    }

    /// Copies the id, so that the document that it came from can be modified without copying its body.
    pub fn unshare_id(&mut self) {
        self.id = Id::Text(self.id().to_owned());
    }

    pub fn resume(&mut self, document: KnowledgeDocument, token: Option<Token>) {
        (self.outcome, self.is_resumed) = (Outcome::Put(document, token), true);
    }
}

/// The failures of this run that have not recovered.
#[derive(Default)]
pub(super) struct FailureSet {
    documents: HashSet<Token>,
    listings: HashSet<Token>,
    /// The listing failures past `MAX_LISTING_FAILURES`.
    unrecorded_count: u64,
}

impl FailureSet {
    pub fn count(&self) -> u64 {
        (self.documents.len() + self.listings.len()) as u64 + self.unrecorded_count
    }

    /// Returns whether `id` was not failing yet.
    pub fn insert(&mut self, id: &str) -> bool {
        self.documents.insert(Token::of(id))
    }

    pub fn insert_listing(&mut self, subject: &str) {
        self.listings.insert(Token::of(subject));
    }

    /// Removes the failure of `id`, and returns whether there was one.
    pub fn remove(&mut self, id: &str) -> bool {
        !self.documents.is_empty() && self.documents.remove(&Token::of(id))
    }

    fn contains(&self, id: &str) -> bool {
        !self.documents.is_empty() && self.documents.contains(&Token::of(id))
    }
}

#[derive(Default)]
pub(super) struct Batch {
    pub slots: Vec<Slot>,
    slot_indexes: HashTable<usize>,
    hasher: RandomState,
    /// Rows whose token is unchanged.
    pub unchanged_rows: Vec<Row>,
    /// Ids that are removed or skipped and have no stored document. Their recorded failures are cleared.
    pub removed_ids: Vec<String>,
    pub listing_failures: Vec<Failure>,
    pub skipped_count: u64,
    pub credential_file_ids: Vec<String>,
    pub order: Vec<ListedRecord>,
    pub state_changes: StateChanges,
    pub cursor: Option<Option<String>>,
    /// The last checkpoint, if it came after the last cursor.
    pub checkpoint: Option<String>,
    pub size_bytes: usize,
    pub opened_at: Option<Instant>,
}

impl Batch {
    pub fn find_slot(&self, id: &str) -> Option<&Slot> {
        let index =
            self.slot_indexes.find(self.hasher.hash_one(id), |index| self.slots[*index].id() == id)?;
        Some(&self.slots[*index])
    }

    /// Returns the index of the slot for the item's id, or `None` if it has no id. The caller must load `stored`
    /// for a new slot before it calls `merge_item`.
    pub fn get_or_insert_slot(&mut self, item: &Item) -> Option<usize> {
        let id = match item {
            Item::Document(document, _) => document.external_id(),
            Item::Present(id) | Item::Absent(id) | Item::Credential(id) => id,
            Item::Tombstone(tombstone) | Item::Gone(tombstone) => &tombstone.external_id,
            Item::Failed(problem)
            | Item::Omission(problem)
            | Item::Skipped(Some(problem))
            | Item::Retained(problem) => &problem.subject,
            _ => return None,
        };
        let Self { slots, slot_indexes, hasher, .. } = self;
        let rehash = |index: &usize| hasher.hash_one(slots[*index].id());
        let index = *slot_indexes
            .entry(hasher.hash_one(id), |index| slots[*index].id() == id, rehash)
            .or_insert(slots.len())
            .get();
        if index == slots.len() {
            let id = if let Item::Document(document, _) = item {
                Id::Document(document.clone())
            } else {
                Id::Text(id.to_owned())
            };
            slots.push(Slot {
                id,
                stored: None,
                outcome: Outcome::Unset,
                failure: None,
                duplicates_stored: false,
                was_deleted: false,
                is_resumed: false,
            });
        }
        Some(index)
    }

    pub fn merge_item(
        &mut self,
        source_id: &str,
        item: Item,
        index: Option<usize>,
        pass: &mut ListingPass,
        failure_set: &mut FailureSet,
    ) {
        if pass.duplicate_policy == DuplicatePolicy::FirstWins {
            match (&item, index) {
                (Item::Unchanged(RowId(row)), _) => self.order.push(ListedRecord::Row(*row)),
                (Item::Document(..) | Item::Present(_) | Item::Failed(_), Some(index)) => {
                    self.order.push(ListedRecord::Slot(index));
                }
                _ => {}
            }
        }
        match (item, index.map(|index| &mut self.slots[index])) {
            (Item::Unchanged(RowId(row)), _) => {
                if pass.listed_rows.insert(row) {
                    self.unchanged_rows.push(row);
                }
            }
            (Item::Skipped(Some(problem)), Some(slot)) if slot.stored.is_some() => {
                slot.merge_item(Item::Failed(problem), pass, failure_set);
            }
            (Item::Gone(tombstone), Some(slot)) => {
                if slot.stored.is_some() || matches!(slot.outcome, Outcome::Put(..)) {
                    slot.merge_item(Item::Tombstone(tombstone), pass, failure_set);
                } else {
                    self.removed_ids.push(tombstone.external_id);
                }
            }
            (Item::Absent(id), Some(slot)) => match slot.stored {
                Some(entry) => pass.absent.push((entry.row, id)),
                None => self.removed_ids.push(id),
            },
            (Item::Credential(external_id), _) => {
                self.skipped_count += 1;
                if self.credential_file_ids.len() < Report::MAX_CREDENTIAL_FILE_IDS {
                    self.credential_file_ids.push(external_id.clone());
                }
                let tombstone =
                    Tombstone { source_id: source_id.into(), external_id, reason: CREDENTIAL_REASON.into() };
                self.merge_item(source_id, Item::Gone(Box::new(tombstone)), index, pass, failure_set);
            }
            (Item::EmptyDirectory(prefix), _) => pass.empty_directories.push(prefix),
            (Item::Coverage(prefixes), _) => pass.covered_prefixes = Some(prefixes),
            (Item::Skipped(problem), _) => {
                self.skipped_count += 1;
                if let Some(problem) = problem
                    && pass.mode != SyncMode::Full
                {
                    self.removed_ids.push(problem.subject);
                }
            }
            (Item::Unlisted(problem), _) => {
                pass.unlisted_prefixes.push((*problem).clone());
                self.record_listing_failure(*problem, failure_set);
            }
            (Item::UnlistedContainer(problem), _) => self.record_listing_failure(*problem, failure_set),
            (Item::Retained(problem), Some(slot)) => {
                if let Some(entry) = slot.stored
                    && pass.listed_rows.insert(entry.row)
                {
                    pass.modified_rows.insert(entry.row);
                    slot.narrow_outcome(problem.acl);
                }
            }
            (Item::Omission(problem), Some(slot)) => {
                // A failure of the document itself takes precedence.
                failure_set.insert(slot.id());
                slot.failure.get_or_insert(problem.reason);
            }
            (Item::State(changes), _) => self.state_changes.extend(changes),
            (Item::Doubt(problem), _) => {
                pass.has_listing_error = true;
                self.record_listing_failure(*problem, failure_set);
            }
            (Item::Checkpoint(checkpoint), _) => self.checkpoint = Some(checkpoint),
            (Item::Cursor(cursor), _) => (self.cursor, self.checkpoint) = (Some(cursor), None),
            (item, Some(slot)) => slot.merge_item(item, pass, failure_set),
            (_, None) => {}
        }
    }

    /// Returns the failure for an id whose old token is listed after this pass modified the document. Even with
    /// `LastWins` the document must be fetched again, because a token has no body. `old_acl` is the ACL of the
    /// token's version.
    pub fn build_stale_token_failure(id: String, old_acl: DocumentAcl, pass: &ListingPass) -> Item {
        Item::Failed(match pass.duplicate_policy {
            DuplicatePolicy::FirstWins => Problem::new(id, DUPLICATE_ERROR).with_acl(old_acl),
            // A token does not carry the ACL of the last version, so access is denied.
            DuplicatePolicy::LastWins => Problem::new(id, STALE_TOKEN_ERROR).with_acl(DocumentAcl::nobody()),
        })
    }

    fn record_listing_failure(
        &mut self,
        Problem { subject, reason, .. }: Problem,
        failure_set: &mut FailureSet,
    ) {
        if failure_set.listings.len() >= MAX_LISTING_FAILURES {
            failure_set.unrecorded_count += u64::from(!failure_set.listings.contains(&Token::of(&subject)));
        } else if failure_set.listings.insert(Token::of(&subject)) {
            self.listing_failures.push(Failure { kind: FailureKind::Listing, subject, reason });
        }
    }
}

impl Slot {
    fn merge_item(&mut self, item: Item, pass: &mut ListingPass, failure_set: &mut FailureSet) {
        let was_listed = self.stored.is_some_and(|entry| !pass.listed_rows.insert(entry.row));
        if pass.duplicate_policy == DuplicatePolicy::FirstWins
            && (was_listed || self.has_outcome(pass, failure_set))
        {
            return self.merge_duplicate(item, pass, failure_set);
        }
        let is_modification = !self.is_identical(&item);
        match item {
            Item::Document(document, _)
                if document.acl_origin() == AclOrigin::Source && self.has_own_acl() =>
            {
                self.record_failure(*Problem::new("", MISSING_ACL_ERROR), failure_set);
            }
            Item::Document(document, token) => {
                let previous = std::mem::replace(&mut self.outcome, Outcome::Put(document, token));
                (self.failure, self.is_resumed) = (None, false);
                if pass.mode == SyncMode::Full {
                    self.narrow_by_previous(previous, was_listed, failure_set);
                }
            }
            Item::Tombstone(tombstone) => {
                if pass.duplicate_policy == DuplicatePolicy::FirstWins {
                    pass.tombstoned_ids.insert(Token::of(self.id()));
                }
                if let Some(entry) = self.stored {
                    pass.deleted_rows.insert(entry.row, self.id().to_owned());
                }
                // The first tombstone is kept.
                if !matches!(self.outcome, Outcome::Delete(_)) {
                    self.outcome = Outcome::Delete(tombstone);
                }
                (self.failure, self.is_resumed) = (None, false);
                (self.was_deleted, self.duplicates_stored) = (true, false);
            }
            Item::Failed(problem) => self.record_failure(*problem, failure_set),
            _ if matches!(self.outcome, Outcome::Delete(_)) => {
                self.record_failure(*Problem::new("", NOT_STORED_ERROR), failure_set)
            }
            _ if !matches!(self.outcome, Outcome::Unset) => {}
            _ if self.stored.is_some_and(|entry| entry.fingerprint.is_some()) => {
                self.outcome = Outcome::Present
            }
            _ => self.record_failure(*Problem::new("", NOT_STORED_ERROR), failure_set),
        }
        if let Some(entry) = self.stored.filter(|_| is_modification) {
            pass.modified_rows.insert(entry.row);
        }
    }

    fn has_own_acl(&self) -> bool {
        match &self.outcome {
            Outcome::Put(pending, _) => pending.acl_origin() == AclOrigin::Document,
            Outcome::Delete(_) => false,
            _ => self.stored.is_some_and(|entry| entry.acl_origin == AclOrigin::Document),
        }
    }

    /// In a snapshot a repeated id is a duplicate, not a later version, so it must not widen access.
    fn narrow_by_previous(&mut self, previous: Outcome, was_listed: bool, failure_set: &mut FailureSet) {
        let previous_acl = match &previous {
            Outcome::Put(document, _) => Some(document.acl()),
            Outcome::Keep(acl) if was_listed => acl.as_ref(),
            _ => None,
        };
        self.duplicates_stored |= was_listed && !matches!(previous, Outcome::Put(..) | Outcome::Delete(_));
        if let (Outcome::Put(document, _), Some(acl)) = (&self.outcome, previous_acl)
            && !document.acl().is_subset(acl)
        {
            self.record_failure(*Problem::new("", DUPLICATE_ACL_ERROR).with_acl(acl.clone()), failure_set);
        }
    }

    fn has_outcome(&self, pass: &ListingPass, failure_set: &FailureSet) -> bool {
        !matches!(self.outcome, Outcome::Unset)
            || failure_set.contains(self.id())
            || self.was_tombstoned(pass)
    }

    fn was_tombstoned(&self, pass: &ListingPass) -> bool {
        !pass.tombstoned_ids.is_empty() && pass.tombstoned_ids.contains(&Token::of(self.id()))
    }

    /// Whether `item` equals the pending version or, without one, the stored version.
    fn is_identical(&self, item: &Item) -> bool {
        match (item, &self.outcome) {
            (Item::Present(_), _) => true,
            (Item::Document(document, _), Outcome::Put(pending, _)) => document == pending,
            (Item::Document(_, _), Outcome::Delete(_)) => false,
            (Item::Document(document, _), _) => {
                self.stored.and_then(|entry| entry.fingerprint) == Some(document.fingerprint())
            }
            _ => false,
        }
    }

    fn merge_duplicate(&mut self, item: Item, pass: &ListingPass, failure_set: &mut FailureSet) {
        let is_same_record =
            self.is_identical(&item) || (matches!(item, Item::Tombstone(_)) && self.was_tombstoned(pass));
        if is_same_record {
            return;
        }
        let (reason, acl) = match item {
            Item::Failed(problem) => (problem.reason, problem.acl),
            Item::Document(document, _) => (DUPLICATE_ERROR.to_owned(), Some(document.acl().clone())),
            _ => (DUPLICATE_ERROR.to_owned(), None),
        };
        if acl.is_some() {
            self.narrow_outcome(acl);
        }
        if failure_set.insert(self.id()) {
            self.failure = Some(reason);
        }
    }

    fn record_failure(&mut self, Problem { reason, acl, .. }: Problem, failure_set: &mut FailureSet) {
        self.narrow_outcome(acl);
        failure_set.insert(self.id());
        self.failure = Some(reason);
    }

    /// Intersects the ACL of the pending or stored version with `acl`, and clears its token.
    fn narrow_outcome(&mut self, acl: Option<DocumentAcl>) {
        self.outcome = match (std::mem::take(&mut self.outcome), acl) {
            (Outcome::Put(document, _), Some(acl)) => Outcome::Put(document.narrow_acl(&acl), None),
            (Outcome::Put(document, _), None) => Outcome::Put(document, None),
            (Outcome::Keep(Some(previous)), Some(acl)) => Outcome::Keep(Some(previous.intersection(&acl))),
            (unchanged @ (Outcome::Delete(_) | Outcome::Keep(Some(_))), _) => unchanged,
            (_, acl) => Outcome::Keep(acl),
        };
    }
}
