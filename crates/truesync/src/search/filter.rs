//! Decides which chunks a search may return.

use serde_json::Value;
use truesync_core::{DocumentAcl, Reader, Timestamp};
use truesync_store::search::ChunkAttributes;

use super::SearchQuery;

pub(super) struct Filter<'a> {
    pub query: &'a SearchQuery,
    pub reader: Reader,
}

impl Filter<'_> {
    pub fn allows_access(&self, source: &str, acl: &DocumentAcl) -> bool {
        let sources = &self.query.sources;
        self.reader.can_read(acl) && (sources.is_empty() || sources.iter().any(|name| name == source))
    }

    /// Whether `matches_attributes` can be false.
    pub fn has_attribute_filters(&self) -> bool {
        self.query.since.is_some() || self.needs_metadata()
    }

    pub fn needs_metadata(&self) -> bool {
        !self.query.metadata.is_empty()
    }

    /// Whether `chunk` passes the filters other than those of `allows_access`.
    pub fn matches_attributes(&self, chunk: &ChunkAttributes) -> bool {
        if self.query.since.is_some() && parse_updated_at(chunk) < self.query.since {
            return false;
        }
        if !self.needs_metadata() {
            return true;
        }
        let metadata: Value =
            serde_json::from_str(chunk.metadata.as_deref().unwrap_or_default()).unwrap_or_default();
        self.query.metadata.iter().all(|(key, expected)| matches_value(&metadata[key], expected))
    }
}

pub(super) fn parse_updated_at(chunk: &ChunkAttributes) -> Option<Timestamp> {
    chunk.updated_at.as_deref()?.parse().ok()
}

fn matches_value(value: &Value, expected: &str) -> bool {
    match value {
        Value::String(text) => text == expected,
        Value::Array(elements) => elements.iter().any(|element| matches_value(element, expected)),
        Value::Bool(flag) => expected.parse() == Ok(*flag),
        // A large integer has no exact float.
        Value::Number(number) => match (number.as_i128(), expected.parse::<i128>()) {
            (Some(integer), Ok(expected)) => integer == expected,
            _ => number.as_f64() == expected.parse().ok(),
        },
        Value::Null | Value::Object(_) => false,
    }
}
