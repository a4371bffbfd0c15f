use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use truesync_core::{AclOrigin, Digest, DocumentAcl, KnowledgeDocument, Membership};

use crate::{Row, Token};

/// The changes of one transaction for one source. The source advances to `expected_generation + 1`, which
/// becomes the generation of every document, deletion and failure written.
///
/// A row or id appears in at most one of `writes`, `tokens`, `restrictions` and `deletes`.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    /// The generation that the source must be at.
    pub expected_generation: u64,
    /// The timestamp of deletions and failures.
    pub timestamp: Timestamp,
    /// The engine's serialized state, which is opaque to the store.
    pub state: String,
    /// The rows that a resumable full sync has seen so far.
    pub seen_rows_bitmap: Option<Vec<u8>>,
    /// Documents to add or replace. Adding a document removes any deletion record for its id.
    pub writes: Vec<Write>,
    /// Manifest entries of which only the token changes.
    pub tokens: Vec<(Row, Option<Token>)>,
    /// Documents whose ACL is replaced. The fingerprint and token of their manifest entries are cleared.
    pub restrictions: Vec<(Row, DocumentAcl)>,
    /// Manifest entries whose ACL origin changes. A row may also be in `tokens` or `restrictions`.
    pub acl_origins: Vec<(Row, AclOrigin)>,
    /// Documents to delete.
    pub deletes: Vec<Delete>,
    /// A bulk delete of old failures.
    pub failure_cleanup: Option<FailureCleanup>,
    /// Ids whose document failure is dropped.
    pub recovered_ids: Vec<String>,
    /// Failures to record, after the drops. Kind and subject form a unique key; the last failure with a key is kept.
    pub failures: Vec<Failure>,
    /// Extraction results to cache. Each replaces an entry with the same token.
    pub cached_results: Vec<CachedExtractionResult>,
    /// The tokens of cached extraction results to drop.
    pub evicted_cache_tokens: Vec<Token>,
    /// Hints to drop, by key and version. A hint that has since been stored again has a newer version and is kept.
    pub processed_hints: Vec<(String, u64)>,
    /// Changes to the source's key-value state; `None` deletes the key. A key has at most 2,304 bytes. Keys and
    /// values may contain NUL.
    pub connector_state: BTreeMap<String, Option<String>>,
    /// Memberships to add, or whose expiry time changes.
    pub memberships: Vec<StoredMembership>,
    /// Memberships to delete. None of them is in `memberships`.
    pub removed_memberships: Vec<Membership>,
}

impl Commit {
    /// Whether this commit adds, changes or deletes a membership.
    pub fn changes_memberships(&self) -> bool {
        self.memberships.len() + self.removed_memberships.len() > 0
    }

    /// The generation of the source after this commit.
    pub fn generation(&self) -> u64 {
        self.expected_generation.saturating_add(1)
    }

    /// The documents that this commit updates or deletes.
    pub fn replaced_documents(&self) -> impl Iterator<Item = ReplacedDocument<'_>> {
        let updated = self.writes.iter().filter(|write| !write.is_new).map(|write| ReplacedDocument {
            row: Some(write.row),
            external_id: write.document.external_id(),
            new_digest: Some(write.document.content_digest()),
        });
        let deleted = self.deletes.iter().map(|delete| ReplacedDocument {
            row: delete.row,
            external_id: &delete.external_id,
            new_digest: None,
        });
        updated.chain(deleted)
    }

    /// Whether this commit adds to the change feed, and therefore gets a [`FeedCommit`](crate::FeedCommit).
    pub fn changes_feed(&self) -> bool {
        self.writes.len() + self.restrictions.len() + self.deletes.len() > 0
    }

    /// Whether this commit changes any document, manifest entry, failure, hint, membership or connector state.
    pub fn changes_rows(&self) -> bool {
        let entry_count = self.tokens.len() + self.acl_origins.len();
        self.changes_feed()
            || self.changes_memberships()
            || !self.connector_state.is_empty()
            || entry_count + self.recovered_ids.len() + self.failures.len() + self.processed_hints.len() > 0
    }
}

/// A document that a [`Commit`] updates or deletes.
#[derive(Clone, Copy, Debug)]
pub struct ReplacedDocument<'a> {
    /// The row of its manifest entry, if it has one.
    pub row: Option<Row>,
    /// The document's external id.
    pub external_id: &'a str,
    /// The digest of the new body; `None` if the document is deleted.
    pub new_digest: Option<Digest>,
}

/// A document to store, with its manifest entry.
#[derive(Clone, Debug)]
pub struct Write {
    /// The document's row.
    pub row: Row,
    /// Whether the row is new.
    pub is_new: bool,
    /// The document to store.
    pub document: KnowledgeDocument,
    /// The version tag that lets the next listing skip the fetch.
    pub token: Option<Token>,
}

/// A membership of a group source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredMembership {
    /// The member and the group. Each has at most 1,000 bytes, and no NUL.
    pub membership: Membership,
    /// When it stops granting access. It is kept to the millisecond.
    pub expires_at: Option<Timestamp>,
}

/// A document to delete. An existing deletion record for the id is not modified.
#[derive(Clone, Debug)]
pub struct Delete {
    /// The row of its manifest entry, if it has one.
    pub row: Option<Row>,
    /// The document's external id.
    pub external_id: String,
    /// The reason to store in the deletion record.
    pub reason: std::borrow::Cow<'static, str>,
}

/// Drops the failures that a completed listing did not report again.
#[derive(Clone, Copy, Debug)]
pub struct FailureCleanup {
    /// Failures of this generation or an earlier one are dropped.
    pub through_generation: u64,
    /// Whether document failures are dropped in addition to listing failures.
    pub includes_documents: bool,
}

/// The category of a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// One document; the subject is its id.
    Document,
    /// A part of the listing, such as a line or a directory.
    Listing,
    /// A derive step; the subject is `STEP: ID`, or only the step. [`FailureCleanup`] never drops these.
    Derived,
}

impl FailureKind {
    /// The name used in JSON and SQL.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Document => "document",
            Self::Listing => "listing",
            Self::Derived => "derived",
        }
    }

    pub(crate) fn from_stored(name: &str) -> Self {
        [Self::Document, Self::Derived]
            .into_iter()
            .find(|kind| kind.as_str() == name)
            .unwrap_or(Self::Listing)
    }
}

/// An item that could not be synced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Failure {
    /// The category, which determines the meaning of `subject`.
    pub kind: FailureKind,
    /// The id or location of the item.
    pub subject: String,
    /// The cause and the suggested fix.
    pub reason: String,
}

/// A record that a file version yielded no document, so that extraction is not repeated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CachedExtractionResult {
    /// The version tag of the file.
    pub token: Token,
    /// The error message; `None` if the file is not a document.
    pub reason: Option<String>,
    /// The file's id, if extraction failed.
    pub subject: Option<String>,
}
