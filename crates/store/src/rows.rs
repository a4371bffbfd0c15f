use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use truesync_core::{AclOrigin, Digest, DocumentAcl, Fingerprint, InvalidValue, KnowledgeDocument, Metadata};

use crate::{Failure, Row, Token};

/// The generation and saved state of a source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredSourceState {
    /// The generation of its last commit.
    pub generation: u64,
    /// The state saved by that commit; `None` if the source is new or was removed.
    pub state: Option<String>,
    /// The bitmap of seen rows saved by that commit.
    pub seen_rows_bitmap: Option<Vec<u8>>,
    /// Whether any failure of a document or the listing is recorded.
    pub has_failures: bool,
}

/// A source, with the counts that are not part of its state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceSummary {
    /// The source's name.
    pub name: String,
    /// The state that its last commit saved.
    pub state: String,
    /// The number of recorded failures.
    pub failure_count: u64,
    /// The number of pending hints.
    pub pending_hint_count: u64,
}

/// The manifest entry of one document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ManifestEntry {
    /// The document's row.
    pub row: Row,
    /// `None` if the stored document differs from the version that the source returned.
    pub fingerprint: Option<Fingerprint>,
    /// The version tag that lets a listing skip the fetch.
    pub token: Option<Token>,
    /// Where the stored ACL came from.
    pub acl_origin: AclOrigin,
}

/// The stored fields of a document that decide whether its [inferred fields](truesync_core::InferredFields) change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredProvenance {
    /// The digest of the body.
    pub content_digest: Digest,
    /// `None` if it is null or malformed.
    pub updated_at: Option<Timestamp>,
    /// Empty if it is null.
    pub source_url: String,
}

impl StoredProvenance {
    /// Copies the fields of `document`.
    pub fn from_document(document: &KnowledgeDocument) -> Self {
        Self {
            content_digest: document.content_digest(),
            updated_at: document.updated_at(),
            source_url: document.source_url().to_owned(),
        }
    }

    /// Parses the three fields, which are separated by spaces. Both stores select them as one column of text.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (digest, rest) = text.split_once(' ')?;
        let (updated_at, source_url) = rest.split_once(' ')?;
        Some(Self {
            content_digest: Digest::from_hex(digest)?,
            updated_at: updated_at.parse().ok(),
            source_url: source_url.to_owned(),
        })
    }
}

/// A commit that added to a source's change feed. A restored backup lacks the commits made after the backup.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FeedCommit {
    /// Starts at 1 in each source.
    pub sequence: u64,
    /// Random, so that a later commit with the same `sequence` differs.
    pub id: u64,
}

/// The part of a source's history that its change feed covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FeedBounds {
    /// Deletions up to this generation were dropped; 0 if none were.
    pub purged_generation: u64,
    /// The latest commit; the default if there is none.
    pub last_commit: FeedCommit,
}

/// A row of the `documents` table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the fields are those of KnowledgeDocument")]
pub struct StoredDocument {
    #[serde(skip)]
    pub row: Row,
    pub source_id: String,
    pub external_id: String,
    /// The generation of its last change.
    pub generation: u64,
    pub title: String,
    pub revision: String,
    pub provider_revision: String,
    pub content_digest: String,
    /// RFC 3339, in UTC.
    pub updated_at: Option<String>,
    pub source_url: Option<String>,
    /// JSON text.
    #[serde(serialize_with = "embed_json")]
    pub acl: String,
    /// JSON text.
    #[serde(serialize_with = "embed_json")]
    pub metadata: String,
    pub body: String,
}

fn embed_json<S: Serializer>(json: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::from_str::<&RawValue>(json).map_err(serde::ser::Error::custom)?.serialize(serializer)
}

impl StoredDocument {
    /// Parses `acl`. Returns [`DocumentAcl::nobody`] if it is malformed.
    pub fn parse_acl(&self) -> DocumentAcl {
        decode_acl(&self.acl)
    }

    /// Rebuilds the document and recomputes its hashes.
    pub fn into_document(self) -> Result<KnowledgeDocument, InvalidValue> {
        let acl: DocumentAcl =
            serde_json::from_str(&self.acl).map_err(|error| InvalidValue::Json(error.to_string()))?;
        KnowledgeDocument::builder(self.source_id, self.external_id)
            .title(self.title)
            .body(self.body)
            .revision(self.revision)
            .provider_revision(self.provider_revision)
            .updated_at_text(self.updated_at.as_deref().unwrap_or_default())?
            .source_url(self.source_url.unwrap_or_default())
            .acl(acl)
            .metadata(Metadata::parse(&self.metadata)?)
            .build()
    }
}

/// A row of the `deletions` table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Deletion {
    /// The document's source.
    pub source_id: String,
    /// The document's id.
    pub external_id: String,
    /// The generation that deleted it.
    pub generation: u64,
    /// The reason for the deletion.
    pub reason: String,
    /// When it was deleted.
    pub deleted_at: Timestamp,
}

/// A failure as it is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RecordedFailure {
    /// The kind, subject and reason.
    #[serde(flatten)]
    pub failure: Failure,
    /// The generation that last reported it.
    pub generation: u64,
    /// The time of that report.
    pub failed_at: Timestamp,
}

/// A pending hint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredHint {
    /// The deduplication key.
    pub key: String,
    /// Increases each time `key` is stored again.
    pub version: u64,
    /// The payload, which is opaque to the store.
    pub content: String,
}

/// A manifest entry joined with its document.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerificationRow {
    /// The external id in the manifest.
    pub external_id: String,
    /// The entry.
    pub entry: ManifestEntry,
    /// `None` if the document's row is missing or unreadable.
    pub document: Option<StoredDocument>,
}

pub(crate) fn encode_acl(acl: &DocumentAcl) -> std::borrow::Cow<'static, str> {
    const UNSPECIFIED: &str = r#"{"visibility":"connector_scope","principals":[]}"#;
    // Strings always serialize.
    if acl.is_unspecified() {
        UNSPECIFIED.into()
    } else {
        serde_json::to_string(acl).unwrap_or_default().into()
    }
}

pub(crate) fn decode_acl(json: &str) -> DocumentAcl {
    serde_json::from_str(json).unwrap_or_else(|_| DocumentAcl::nobody())
}

/// The stored value of an origin.
pub(crate) fn encode_origin(origin: AclOrigin) -> i16 {
    match origin {
        AclOrigin::Source => 0,
        AclOrigin::Narrowed => 1,
        AclOrigin::Document => 2,
    }
}

pub(crate) fn decode_origin(value: i16) -> AclOrigin {
    match value {
        0 => AclOrigin::Source,
        2 => AclOrigin::Document,
        _ => AclOrigin::Narrowed,
    }
}

/// Converts `value` to a SQL integer, which is signed. Saturates at `i64::MAX`.
pub(crate) fn to_sql_integer(value: impl TryInto<i64>) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

/// Returns `None` if `provider_revision` equals `revision`, which is its default.
pub(crate) fn encode_provider_revision(document: &KnowledgeDocument) -> Option<&str> {
    Some(document.provider_revision()).filter(|revision| *revision != document.revision())
}

pub(crate) fn encode_source_url(document: &KnowledgeDocument) -> Option<&str> {
    Some(document.source_url()).filter(|url| !url.is_empty())
}

/// Returns the exclusive upper bound of the keys that start with `key_prefix`. UTF-8 never contains 0xFF.
pub(crate) fn get_prefix_upper_bound(key_prefix: &str) -> Vec<u8> {
    [key_prefix.as_bytes(), &[0xFF]].concat()
}

/// Decodes a key or value of the table `connector_state`.
pub(crate) fn decode_connector_state(bytes: &[u8]) -> crate::Result<&str> {
    str::from_utf8(bytes).map_err(|error| crate::StoreError::Corrupt(format!("connector_state has {error}")))
}
