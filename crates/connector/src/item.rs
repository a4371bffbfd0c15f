use std::collections::BTreeMap;

use serde::Serialize;
use truesync_core::{DocumentAcl, KnowledgeDocument, PollPage, Tombstone};
use xxhash_rust::xxh3::xxh3_128;

/// A version tag: a hash that changes whenever the document changes, and is cheaper to get than the document.
///
/// It must cover the document's id and all of its inputs, including its ACL. The engine adds
/// [`Description::parse_settings`](crate::Description::parse_settings).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Token(pub [u8; 16]);

impl Token {
    /// Hashes `bytes`.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(xxh3_128(bytes.as_ref()).to_le_bytes())
    }

    /// Combines this token with the hash of `bytes`.
    #[must_use]
    pub fn and(self, bytes: impl AsRef<[u8]>) -> Self {
        Self::of([self.0, Self::of(bytes).0].as_flattened())
    }

    /// Mixes `attribute` into the second half of the token, so that the first half still identifies the content.
    /// Mixing the same value in again removes it.
    #[must_use]
    pub fn mix_attribute(self, attribute: &impl Serialize) -> Self {
        let hash = xxh3_128(serde_json::json!(attribute).to_string().as_bytes());
        Self((u128::from_le_bytes(self.0) ^ (hash << 64)).to_le_bytes())
    }

    /// Converts the token of a document with `old_acl` to that of the same version with `new_acl`.
    #[must_use]
    pub fn replace_acl(self, old_acl: &DocumentAcl, new_acl: &DocumentAcl) -> Self {
        self.mix_attribute(old_acl).mix_attribute(new_acl)
    }

    /// Whether the tokens differ at most in [attributes](Self::mix_attribute).
    pub fn has_same_content(self, other: Self) -> bool {
        self.0[..8] == other.0[..8]
    }
}

/// The row id of a stored document whose token is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowId(pub u64);

/// A failure to read a document or part of a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The affected id, id prefix or part of the listing.
    pub subject: String,
    /// The error message: the cause and the next step.
    pub reason: String,
    /// The ACL of the unreadable version. The stored document is restricted to the intersection of both ACLs.
    /// `None` keeps the stored ACL, so use [`DocumentAcl::nobody`] if access was denied or the ACL is unreadable.
    pub acl: Option<DocumentAcl>,
    /// The token of the unreadable version, if the failure is permanent for that version.
    pub token: Option<Token>,
}

impl Problem {
    /// Creates a problem with no ACL and no token.
    pub fn new(subject: impl Into<String>, reason: impl Into<String>) -> Box<Self> {
        Box::new(Self { subject: subject.into(), reason: reason.into(), acl: None, token: None })
    }

    /// Caches the problem under `token`, so that the same version is not read again.
    #[must_use]
    pub fn with_cache_token(mut self: Box<Self>, token: Option<Token>) -> Box<Self> {
        self.token = token;
        self
    }

    /// Sets the ACL of the unreadable version.
    #[must_use]
    pub fn with_acl(mut self: Box<Self>, acl: DocumentAcl) -> Box<Self> {
        self.acl = Some(acl);
        self
    }
}

/// Changes to a source's key-value state. `None` deletes the key.
pub type StateChanges = BTreeMap<String, Option<String>>;

/// An entry of a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    /// The current version of a document, and the token that lets the next listing skip it.
    Document(KnowledgeDocument, Option<Token>),
    /// A document that is present and was not fetched. Returned by [`Listing::recall`](crate::Listing::recall).
    Unchanged(RowId),
    /// The id of a stored document that the source reports as present and unchanged.
    Present(String),
    /// A deleted document.
    Tombstone(Box<Tombstone>),
    /// An id that the provider reports as deleted or out of scope, and that may never have been a document.
    /// It is treated as a tombstone if it is stored.
    Gone(Box<Tombstone>),
    /// An id whose deletion the source inferred, for example from a tree diff. The deletion guard applies.
    Absent(String),
    /// The id prefix of a directory that exists and has no visible entries. It may be an unmounted share.
    EmptyDirectory(String),
    /// The id prefixes that a snapshot has listed completely. Any other absence needs approval. Without this item, a
    /// snapshot covers all ids.
    Coverage(Vec<String>),
    /// The id of a credential file. It is skipped, and deleted if it is stored.
    Credential(String),
    /// A document that exists but could not be read. The subject is its id.
    Failed(Box<Problem>),
    /// A [`Document`](Self::Document) that lacks part of its text, or the [`Present`](Self::Present) id of one. It is
    /// stored with its ACL and token, and is listed as a failure.
    Partial(Box<Item>, Box<Problem>),
    /// The failure of a [`Partial`](Self::Partial) item, which the engine splits into its two parts.
    #[doc(hidden)]
    Omission(Box<Problem>),
    /// A file in scope that is not a document. If the subject is stored, the engine records a failure.
    Skipped(Option<Box<Problem>>),
    /// Ids that start with the subject could not be listed. They are kept; the rest of the listing is valid.
    Unlisted(Box<Problem>),
    /// A container whose children could not be listed, where ids do not show their container. The source sends
    /// [`Retained`](Self::Retained) for each document below it, and tries again in its next listing.
    UnlistedContainer(Box<Problem>),
    /// A stored document that could not be listed, with its id as the subject. It is kept, and narrowed to the
    /// problem's ACL, and is no failure of its own.
    Retained(Box<Problem>),
    /// Changes to the source's key-value state. They are committed together, and no earlier than all previous
    /// items. [`Listing::scan_state`](crate::Listing::scan_state) reads them.
    State(StateChanges),
    /// The listing may have omitted any document, so nothing is deleted for absence.
    Doubt(Box<Problem>),
    /// The position to resume from once all previous items are committed.
    Checkpoint(String),
    /// The position of the changes that follow all previous items.
    Cursor(Option<String>),
}

impl Item {
    /// Converts a planner page to items. The last item is the page's cursor or checkpoint, if any.
    pub fn from_page(page: PollPage) -> Vec<Self> {
        let position = match page.snapshot_complete {
            true => Some(Self::Cursor(page.next_cursor)),
            false => page.next_checkpoint.map(Self::Checkpoint),
        };
        let changes =
            page.upserts.into_iter().map(Self::from).chain(page.tombstones.into_iter().map(Self::from));
        page.unchanged.into_iter().map(Self::Present).chain(changes).chain(position).collect()
    }

    /// Sets one `key` of the source's key-value state. `None` deletes it.
    pub fn from_state_entry(key: &str, value: Option<String>) -> Self {
        Self::State([(key.to_owned(), value)].into())
    }

    /// Estimates the memory that the item uses until it is stored.
    pub fn estimate_size_bytes(&self) -> usize {
        match self {
            Self::Unchanged(_) | Self::Skipped(None) => 128,
            Self::Document(document, _) => {
                640 + document.external_id().len()
                    + document.title().len()
                    + document.source_url().len()
                    + document.body().len()
                    + document.metadata().as_json().len()
                    + document.acl().estimate_size_bytes()
            }
            Self::Failed(problem) | Self::Skipped(Some(problem)) | Self::Unlisted(problem) => {
                512 + problem.acl.as_ref().map_or(0, DocumentAcl::estimate_size_bytes)
            }
            Self::Partial(item, _) => 512 + item.estimate_size_bytes(),
            Self::State(changes) => changes
                .iter()
                .map(|(key, value)| 128 + key.len() + value.as_ref().map_or(0, String::len))
                .sum(),
            _ => 512,
        }
    }
}

impl From<KnowledgeDocument> for Item {
    fn from(document: KnowledgeDocument) -> Self {
        Self::Document(document, None)
    }
}

impl From<Tombstone> for Item {
    fn from(tombstone: Tombstone) -> Self {
        Self::Tombstone(Box::new(tombstone))
    }
}
