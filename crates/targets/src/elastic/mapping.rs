//! The mapping of an index.

use serde_json::{Value, json};
use truesync_connector::target::TargetError;

/// The two servers differ only in their vector fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Engine {
    OpenSearch,
    Elasticsearch,
}

/// Returns the mapping of every field but `vector`.
pub(super) fn build_properties() -> Value {
    let stored_only = json!({"type": "keyword", "index": false, "doc_values": false});
    json!({
        "source_id": {"type": "keyword"},
        "external_id": {"type": "keyword"},
        "position": {"type": "integer"},
        "text": {"type": "text"},
        "title": {"type": "text"},
        "headings": {"type": "text"},
        "page": {"type": "integer"},
        "source_url": stored_only,
        "updated_at": {"type": "date", "ignore_malformed": true},
        "acl": {"type": "keyword"},
        "truesync_id": {"type": "keyword"},
        "truesync_digest": stored_only,
        "truesync_marker": stored_only,
    })
}

pub(super) fn build_vector_property(engine: Engine, dimensions: usize) -> Value {
    match engine {
        Engine::Elasticsearch => {
            json!({"type": "dense_vector", "dims": dimensions, "index": true, "similarity": "cosine"})
        }
        // Lucene's engine applies a filter during the search, so that results do not come up short.
        Engine::OpenSearch => json!({
            "type": "knn_vector",
            "dimension": dimensions,
            "method": {"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil"},
        }),
    }
}

/// The vector stays in `_source`, and cannot be searched.
pub(super) fn build_unindexed_vector_property() -> Value {
    json!({"type": "float", "index": false, "doc_values": false})
}

pub(super) fn get_dimensions(vector_property: &Value) -> &Value {
    vector_property.get("dims").unwrap_or(&vector_property["dimension"])
}

pub(super) fn is_knn_plugin_missing(error: &TargetError) -> bool {
    let TargetError::Rejected(message) = error else { return false };
    message.contains("unknown setting [index.knn]") || message.contains("No handler for type [knn_vector]")
}
