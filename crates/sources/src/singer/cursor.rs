use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::{Item, SourceError, driver::parse_cursor};

/// State keys that are present even if the tap has no position to continue from.
const NON_BOOKMARK_KEYS: [&str; 8] = [
    "context",
    "currently_syncing",
    "last_replication_method",
    "progress_markers",
    "replication_key",
    "replication_key_signpost",
    "starting_replication_value",
    "version",
];
/// The position in a full table, which resumes a load but finds no changes.
const LOAD_POSITION_KEY: &str = "xmin";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Cursor {
    pub state: Option<Box<RawValue>>,
    /// The last ACTIVATE_VERSION value of each stream.
    pub versions: BTreeMap<String, Value>,
}

impl Cursor {
    /// Parses the result of [`format_checkpoint`](Self::format_checkpoint).
    pub fn from_checkpoint(checkpoint: &str) -> Result<Self, SourceError> {
        parse_cursor(checkpoint).map(|(_, cursor): (u64, Self)| cursor)
    }

    pub fn get_state_json(&self) -> Option<&str> {
        self.state.as_deref().map(RawValue::get)
    }

    /// The cursor is `None` without a bookmark: the tap then sends every row, so each run is a snapshot.
    pub fn to_item(&self) -> Item {
        let has_bookmark = self.has_bookmark(Some(LOAD_POSITION_KEY));
        Item::Cursor(if has_bookmark { serde_json::to_string(self).ok() } else { None })
    }

    /// `sequence_number` makes it unique, because the engine takes a repeated checkpoint for a loop.
    pub fn format_checkpoint(&self, sequence_number: u64) -> Option<String> {
        if self.has_bookmark(None) { serde_json::to_string(&(sequence_number, self)).ok() } else { None }
    }

    fn has_bookmark(&self, ignored_key: Option<&str>) -> bool {
        let state = self.get_state_json().and_then(|json| serde_json::from_str(json).ok());
        state.is_some_and(|state| contains_bookmark(&state, ignored_key))
    }
}

fn contains_bookmark(state: &Value, ignored_key: Option<&str>) -> bool {
    match state {
        Value::Object(members) => members.iter().any(|(key, value)| {
            !NON_BOOKMARK_KEYS.contains(&key.as_str())
                && ignored_key != Some(key)
                && contains_bookmark(value, ignored_key)
        }),
        Value::Array(elements) => elements.iter().any(|element| contains_bookmark(element, ignored_key)),
        other => !other.is_null(),
    }
}
