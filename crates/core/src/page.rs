use std::{fmt, hash::Hash, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    Fingerprint, InvalidValue, KnowledgeDocument, document_id, fingerprint::Preimage,
    invalid_value::require_non_blank,
};

/// Determines which deletes a page causes and how it updates the cursor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SyncMode {
    /// A snapshot. Its terminal page deletes the unlisted documents and advances the cursor.
    Full,
    /// Changes since the cursor. Only tombstones delete; each complete page advances the cursor.
    Incremental,
    /// Changes outside any run. Only tombstones delete; the cursor, checkpoint and open run are unchanged.
    Stream,
}

impl SyncMode {
    /// The name used in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Incremental => "incremental",
            Self::Stream => "stream",
        }
    }
}

impl fmt::Display for SyncMode {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl FromStr for SyncMode {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        [Self::Full, Self::Incremental, Self::Stream]
            .into_iter()
            .find(|mode| mode.as_str() == text)
            .ok_or_else(|| InvalidValue::Unknown {
                field: "mode",
                allowed: "full, incremental or stream",
                found: text.to_owned(),
            })
    }
}

/// A deletion marker for one document.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tombstone {
    /// The id of the document's source.
    pub source_id: String,
    /// The id within the source.
    pub external_id: String,
    /// The reason for the deletion.
    pub reason: String,
}

impl Tombstone {
    /// The default reason: the source reported the deletion.
    pub const PROVIDER_DELETED: &str = "provider_deleted";
    /// The reason given when a complete snapshot did not list the document.
    pub const ABSENT: &str = "absent_from_complete_snapshot";

    /// A tombstone with the default reason. The ids must not be blank.
    pub fn new(source_id: impl Into<String>, external_id: impl Into<String>) -> Result<Self, InvalidValue> {
        let (source_id, external_id) = (source_id.into(), external_id.into());
        require_non_blank("source_id", &source_id)?;
        require_non_blank("external_id", &external_id)?;
        Ok(Self { source_id, external_id, reason: Self::PROVIDER_DELETED.to_owned() })
    }

    /// The id of the document across sources: see [`document_id`].
    pub fn document_id(&self) -> String {
        document_id(&self.source_id, &self.external_id)
    }
}

/// One page of a listing or a change feed.
///
/// `Id` identifies an unchanged document: its external id, or the key of your own
/// [`Manifest`](crate::rules::Manifest).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PollPage<Id = String> {
    /// The current versions of listed documents.
    pub upserts: Vec<KnowledgeDocument>,
    /// Deleted documents.
    pub tombstones: Vec<Tombstone>,
    /// Documents that are present but were not fetched.
    pub unchanged: Vec<Id>,
    /// The cursor for the next incremental run. Used when `snapshot_complete` is set.
    pub next_cursor: Option<String>,
    /// The checkpoint from which this run resumes. Used when `snapshot_complete` is not set.
    pub next_checkpoint: Option<String>,
    /// Whether this is the terminal page.
    pub snapshot_complete: bool,
}

impl<Id> Default for PollPage<Id> {
    fn default() -> Self {
        Self {
            upserts: Vec::new(),
            tombstones: Vec::new(),
            unchanged: Vec::new(),
            next_cursor: None,
            next_checkpoint: None,
            snapshot_complete: false,
        }
    }
}

/// Covers the items of `page`, in any order, and its cursor.
pub(crate) fn fingerprint_page<Key: Hash>(page: &PollPage<Key>) -> Fingerprint {
    let mut item_hashes = Vec::new();
    for document in &page.upserts {
        item_hashes.push(hash_item(("upsert", document.external_id(), document.fingerprint().0)));
    }
    item_hashes
        .extend(page.tombstones.iter().map(|tombstone| hash_item(("tombstone", &tombstone.external_id))));
    item_hashes.extend(page.unchanged.iter().map(|key| hash_item(("unchanged", key))));
    item_hashes.sort_unstable();
    item_hashes.dedup();
    let mut preimage = Preimage::new("page");
    preimage.push_field(item_hashes.as_flattened());
    if let Some(cursor) = &page.next_cursor {
        preimage.push_field(cursor.as_bytes());
    }
    preimage.finish()
}

fn hash_item(item: impl Hash) -> [u8; 32] {
    let mut preimage = Preimage::new("item");
    item.hash(&mut preimage);
    preimage.finish().0
}
