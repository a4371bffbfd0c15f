//! What a target stores for one chunk.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
use truesync_core::Digest;

/// The id of an entry: a lowercase UUID that depends only on the source, the external id and the chunk's position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryId([u8; 16]);

impl EntryId {
    /// Computes the id. Targets store it, so the computation must never change.
    pub fn new(source_id: &str, external_id: &str, position: u32) -> Self {
        // A source name has no line feed.
        let digest = Digest::of(&format!("{source_id}\n{position}\n{external_id}"));
        let mut bytes: [u8; 16] = digest.0.first_chunk().copied().unwrap_or_default();
        // The version and variant bits of a custom UUID.
        (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x80, bytes[8] & 0x3f | 0x80);
        Self(bytes)
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let hex = hex::encode(self.0);
        write!(formatter, "{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
    }
}

impl Serialize for EntryId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A hash that changes with any part of an entry. Its first half covers the fields, and its second half the vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EntryDigest(pub [u8; 16]);

impl EntryDigest {
    /// Stands for an entry that may exist with any content.
    pub const UNKNOWN: Self = Self([0; 16]);

    /// Whether both entries have the same fields, whatever their vectors.
    pub fn has_same_fields(self, other: Self) -> bool {
        self.0[..8] == other.0[..8]
    }

    /// Whether both entries have the same vector, whatever their fields.
    pub fn has_same_vector(self, other: Self) -> bool {
        self.0[8..] == other.0[8..]
    }
}

impl Serialize for EntryDigest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(self.0))
    }
}

/// The text of a chunk, its citation and its ACL.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct EntryFields {
    /// The source name.
    pub source_id: String,
    /// The document's id in that source.
    pub external_id: String,
    /// The chunk's position in the document, from 0.
    pub position: u32,
    /// The chunk's text.
    pub text: String,
    /// The document's title.
    pub title: String,
    /// The headings above the chunk, outermost first.
    pub headings: Vec<String>,
    /// The page, from 1, in a format that has pages.
    pub page: Option<u32>,
    /// The document's link.
    pub source_url: Option<String>,
    /// RFC 3339, in UTC.
    pub updated_at: Option<String>,
    /// `public`, `connector_scope`, `nobody`, or principals as `KIND:IDENTIFIER`. It is never empty.
    pub acl: Arc<[String]>,
}

impl EntryFields {
    /// Computes the digest of the entry that has these fields and the vector that `vector_name` identifies.
    pub fn compute_digest(&self, vector_name: &str) -> EntryDigest {
        let fields_digest = Digest::of(&serde_json::to_string(self).unwrap_or_default());
        let vector_digest = Digest::of(vector_name);
        EntryDigest(std::array::from_fn(
            |index| if index < 8 { fields_digest } else { vector_digest }.0[index],
        ))
    }
}

/// One chunk, as it is sent to a target.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Entry {
    /// The key under which the target stores it.
    pub id: EntryId,
    /// Its text, citation and ACL.
    #[serde(flatten)]
    pub fields: EntryFields,
    /// Stored with the fields, and returned by a listing.
    #[serde(rename = "truesync_digest")]
    pub digest: EntryDigest,
    /// `None` if the target or the database has no vectors.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vector: Option<Vec<f32>>,
}

impl Entry {
    /// Returns the fields and the digest as one JSON object, in the form that [`ListedEntry::from_payload`] reads.
    pub fn to_payload(&self) -> Value {
        let mut payload = json!(self.fields);
        payload["truesync_digest"] = json!(self.digest);
        payload
    }
}

/// An entry that a target holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ListedEntry {
    /// An entry that truesync wrote.
    Own {
        /// The source name.
        source_id: String,
        /// The document's id in that source.
        external_id: String,
        /// The chunk's position in the document.
        position: u32,
        /// [`EntryDigest::UNKNOWN`] if another program has modified the entry.
        digest: EntryDigest,
    },
    /// An entry that another program wrote.
    Foreign,
}

impl ListedEntry {
    /// Classifies the entry `id`. It is truesync's if `id` is the one that its `source_id`, `external_id` and
    /// `position` give. If `payload` has the key `text`, all its fields are checked against its `truesync_digest`.
    pub fn from_payload(id: &str, payload: &Value) -> Self {
        let position = payload["position"].as_u64().and_then(|position| u32::try_from(position).ok());
        let (Some(source_id), Some(external_id), Some(position)) =
            (payload["source_id"].as_str(), payload["external_id"].as_str(), position)
        else {
            return Self::Foreign;
        };
        if EntryId::new(source_id, external_id, position).to_string() != id {
            return Self::Foreign;
        }
        let mut digest = EntryDigest::UNKNOWN;
        let is_parsed =
            hex::decode_to_slice(payload["truesync_digest"].as_str().unwrap_or_default(), &mut digest.0)
                .is_ok();
        let is_intact = payload.get("text").is_none()
            || EntryFields::deserialize(payload)
                .is_ok_and(|fields| fields.compute_digest("").has_same_fields(digest));
        if !(is_parsed && is_intact) {
            digest = EntryDigest::UNKNOWN;
        }
        Self::Own { source_id: source_id.to_owned(), external_id: external_id.to_owned(), position, digest }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_entry() -> Entry {
        let fields = EntryFields {
            source_id: "wiki".to_owned(),
            external_id: "a.md".to_owned(),
            position: 2,
            text: "text".to_owned(),
            acl: ["public".to_owned()].into(),
            ..EntryFields::default()
        };
        Entry {
            id: EntryId::new("wiki", "a.md", 2),
            digest: fields.compute_digest("model"),
            fields,
            vector: None,
        }
    }

    #[test]
    fn the_id_and_the_digest_are_stable() {
        let entry = json!(build_entry());
        assert_eq!(
            [&entry["id"], &entry["truesync_digest"]],
            ["c24852a5-4631-80f5-99cd-65a30d6dab1e", "ab1e72de640daf83ee5d8c126d923e16"]
        );
    }

    #[test]
    fn a_listing_detects_modified_and_copied_entries() {
        let entry = build_entry();
        let get_digest = |id: &str, payload: &Value| match ListedEntry::from_payload(id, payload) {
            ListedEntry::Own { digest, .. } => Some(digest),
            ListedEntry::Foreign => None,
        };
        let (id, mut payload) = (entry.id.to_string(), entry.to_payload());
        assert_eq!(get_digest(&id, &payload), Some(entry.digest));
        assert_eq!(get_digest("copy", &payload), None);
        assert_eq!(get_digest(&id, &Value::Null), None);
        payload["acl"] = json!(["group:hr"]);
        assert_eq!(get_digest(&id, &payload), Some(EntryDigest::UNKNOWN));
    }
}
