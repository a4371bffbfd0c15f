//! Converts entries to and from Chroma's parallel lists.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use truesync_connector::target::{Entry, ListedEntry, TargetResult};

use crate::server::build_response_error;

/// The response of `get`, with metadatas and documents.
#[derive(Deserialize)]
struct GetResponse {
    ids: Vec<String>,
    metadatas: Vec<Option<Map<String, Value>>>,
    documents: Vec<Value>,
}

pub(super) struct StoredEntry {
    pub id: String,
    pub payload: Value,
}

impl StoredEntry {
    pub fn to_listed_entry(&self) -> ListedEntry {
        ListedEntry::from_payload(&self.id, &self.payload)
    }
}

pub(super) fn parse_entries(response: Value) -> TargetResult<Vec<StoredEntry>> {
    let GetResponse { ids, metadatas, documents } =
        serde_json::from_value(response).map_err(|_| build_response_error("ids"))?;
    let mut entries = Vec::new();
    for (id, (metadata, text)) in ids.into_iter().zip(metadatas.into_iter().zip(documents)) {
        let mut payload = metadata.unwrap_or_default();
        payload.insert("text".to_owned(), text);
        entries.push(StoredEntry { id, payload: payload.into() });
    }
    Ok(entries)
}

/// The entries of one `upsert` or `update`.
#[derive(Default)]
pub(super) struct WriteBatch<'a> {
    entries: Vec<&'a Entry>,
    metadatas: Vec<Value>,
}

impl<'a> WriteBatch<'a> {
    /// `stored` is the entry that it replaces.
    pub fn add_entry(&mut self, entry: &'a Entry, stored: Option<&StoredEntry>) {
        let mut metadata = entry.to_payload();
        if let Some(fields) = metadata.as_object_mut() {
            fields.remove("text");
            // Chroma merges metadata. Null or an empty list removes a stored key, and costs time if there is none.
            let is_empty = |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
            fields.retain(|key, value| {
                !is_empty(value) || stored.is_some_and(|stored| stored.payload.get(key).is_some())
            });
        }
        self.entries.push(entry);
        self.metadatas.push(metadata);
    }

    /// Returns `None` if the batch is empty.
    pub fn into_body(self, includes_content: bool) -> Option<Value> {
        let entries = Some(self.entries).filter(|entries| !entries.is_empty())?;
        let mut body = json!({"ids": entries.iter().map(|entry| entry.id).collect::<Vec<_>>()});
        body["metadatas"] = self.metadatas.into();
        if includes_content {
            body["documents"] = entries.iter().map(|entry| &*entry.fields.text).collect();
            body["embeddings"] = entries.into_iter().map(encode_vector).collect();
        }
        Some(body)
    }
}

/// Whether `stored` is unmodified, and has the text and the vector of `entry`.
pub(super) fn has_same_content(entry: &Entry, stored: &StoredEntry) -> bool {
    stored.payload["text"] == entry.fields.text
        && matches!(stored.to_listed_entry(), ListedEntry::Own { digest, .. } if digest.has_same_vector(entry.digest))
}

fn encode_vector(entry: &Entry) -> String {
    let components: Vec<_> = entry.vector.iter().flatten().map(|component| component.to_le_bytes()).collect();
    STANDARD.encode(components.as_flattened())
}
