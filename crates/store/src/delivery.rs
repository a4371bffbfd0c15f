//! Storage for delivery: the state of each target, and the manifest of what it was sent.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use truesync_core::DocumentAcl;

use crate::{Result, Row, Token, derived::Model};

/// The size of one element of [`DeliveredDocument::entries`] in its stored form.
const ENTRY_BYTES: usize = 20;

/// A position in the change feed of a source: a generation and a row.
pub type FeedOffset = (u64, Row);

/// Identifies a document in any source. Keys sort bytewise.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DocumentKey {
    /// The source name.
    pub source_id: String,
    /// The document's id in that source.
    pub external_id: String,
}

/// One row of a manifest: the entries of a document that a target may hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeliveredDocument {
    /// The document.
    pub key: DocumentKey,
    /// The digest of each entry, by chunk position.
    pub entries: BTreeMap<u32, Token>,
    /// The digest of the ACL that every entry has.
    pub acl_digest: Token,
    /// The digest of the title and body that every entry comes from.
    pub text_digest: Token,
    /// Whether the document must be delivered again, although it may not change.
    pub is_pending: bool,
    /// Why the target rejected an entry.
    pub error: Option<String>,
}

impl DeliveredDocument {
    /// Whether the row has no information, and so is deleted by a commit.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && !self.is_pending
    }

    pub(crate) fn encode_entries(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.entries.len() * ENTRY_BYTES);
        for (position, digest) in &self.entries {
            bytes.extend(position.to_le_bytes());
            bytes.extend(digest);
        }
        bytes
    }

    pub(crate) fn decode_entries(bytes: &[u8]) -> BTreeMap<u32, Token> {
        let (elements, _) = bytes.as_chunks::<ENTRY_BYTES>();
        let decode_element =
            |&[a, b, c, d, digest @ ..]: &[u8; ENTRY_BYTES]| (u32::from_le_bytes([a, b, c, d]), digest);
        elements.iter().map(decode_element).collect()
    }
}

/// The changes of one transaction.
#[derive(Clone, Debug, Default)]
pub struct DeliveryCommit<'a> {
    /// Target names with their new state, which is opaque to the store. `None` deletes the state.
    pub states: Vec<(String, Option<String>)>,
    /// The manifest that `documents` belong to.
    pub manifest_id: i64,
    /// Rows to replace, or to delete if they are [empty](DeliveredDocument::is_empty). Keys are unique.
    pub documents: &'a [DeliveredDocument],
    /// A manifest whose rows are all deleted.
    pub dropped_manifest_id: Option<i64>,
}

/// How far a source and its derived work have advanced.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceProgress {
    /// The source name.
    pub name: String,
    /// Whether the source was removed.
    pub is_removed: bool,
    /// The generation of its last commit.
    pub generation: u64,
    /// Deletions up to this generation were dropped; 0 if none were.
    pub purged_generation: u64,
    /// The position of the chunk step, if it has a cursor.
    pub chunks_position: Option<FeedOffset>,
    /// The position of the embedding step, if it has a cursor.
    pub embeddings_position: Option<FeedOffset>,
}

/// The fields of a document that a target receives, and its current chunks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChunkedDocument {
    /// The document's position in the change feed.
    pub position: FeedOffset,
    /// Its title.
    pub title: String,
    /// The digest of its body.
    pub content_digest: String,
    /// RFC 3339, in UTC.
    pub updated_at: Option<String>,
    /// Its link.
    pub source_url: Option<String>,
    /// [`DocumentAcl::nobody`] if the stored ACL is malformed.
    pub acl: DocumentAcl,
    /// Whether the chunk step has processed its body.
    pub is_chunked: bool,
    /// The number of its current chunks.
    pub chunk_count: u64,
    /// How many of those have a vector of the requested model.
    pub vector_count: u64,
    /// Those chunks in order, if they were requested.
    pub chunks: Vec<CurrentChunk>,
}

/// A row of the view `chunks`, without its vector.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CurrentChunk {
    /// The key of the chunk's vector.
    pub digest: Token,
    /// The chunk's text.
    pub text: String,
    /// The headings above the chunk, outermost first.
    pub headings: Vec<String>,
    /// The page, from 1, in a format that has pages.
    pub page: Option<u32>,
    /// Whether it has a vector of the requested model.
    pub has_vector: bool,
}

/// Storage for delivery. One connection at a time writes the state and the manifests of a target.
pub trait DeliveryStore {
    /// Returns the name and state of each target, ordered by name.
    fn list_target_states(&mut self) -> Result<Vec<(String, String)>>;

    /// Applies `commit` atomically and durably.
    fn commit_delivery(&mut self, commit: &DeliveryCommit) -> Result<()>;

    /// Returns the row of each of `keys` in the manifest `manifest_id`, in the same order.
    fn get_delivered(
        &mut self,
        manifest_id: i64,
        keys: &[DocumentKey],
    ) -> Result<Vec<Option<DeliveredDocument>>>;

    /// Returns up to `limit` rows whose keys sort after `after`, in order.
    fn list_delivered(
        &mut self,
        manifest_id: i64,
        after: &DocumentKey,
        only_pending: bool,
        limit: usize,
    ) -> Result<Vec<DeliveredDocument>>;

    /// Returns the number of pending rows, and how many of those have an error.
    fn count_pending_deliveries(&mut self, manifest_id: i64) -> Result<(u64, u64)>;

    /// Returns the progress of every source, removed ones included, ordered by name.
    fn list_source_progress(&mut self) -> Result<Vec<SourceProgress>>;

    /// Returns the position and id of up to `limit` documents of `source` after `after`, in order.
    fn list_changed_ids(
        &mut self,
        source: &str,
        after: FeedOffset,
        limit: usize,
    ) -> Result<Vec<(FeedOffset, String)>>;

    /// Returns the number of deletions of `source` after `after`, which is a generation and an external id.
    fn count_deletions(&mut self, source: &str, after: (u64, &str)) -> Result<u64>;

    /// Reads the document of each of `keys`, in the same order. A document and its chunks come from one snapshot.
    /// Only the vectors of `model` count, and only while it is active.
    fn get_chunked_documents(
        &mut self,
        keys: &[DocumentKey],
        model: Option<&Model>,
        includes_chunks: bool,
    ) -> Result<Vec<Option<ChunkedDocument>>>;

    /// Returns the vector of each of `digests`, in the same order, if `model` is active and has it.
    fn get_vectors(&mut self, model: &Model, digests: &[Token]) -> Result<Vec<Option<Vec<f32>>>>;
}
