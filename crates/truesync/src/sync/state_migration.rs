//! Converts the JSON of a source's state from format 1 to the current format.
//!
//! It runs on every load, so that a read-only database needs no write. The source's next commit stores the result.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use truesync_store::Row;

use super::count_history::CountHistory;

/// Every state of format 1 has this key, and no later one does.
const FORMAT_1_KEY: &str = "writer";

/// The JSON pointer of an object, a key that it has in format 1, and the current name of that key.
const RENAMED_KEYS: [(&str, &str, &str); 9] = [
    ("", "documents", "document_count"),
    ("", "edition", "extractor_version"),
    ("", "held", "held_delete_count"),
    ("", "snapshot_owed", "full_sync_required"),
    ("", "stalls", "runs_without_progress"),
    ("", "writer", "run_id"),
    ("/baseline", "documents", "document_count"),
    ("/open_snapshot", "cursor_before", "start_cursor"),
    ("/open_snapshot", "cursor_listed", "listed_cursor"),
];

/// The losses that format 1 accumulated over consecutive file events.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LossWindow {
    baseline: LossWindowBaseline,
    lost: u64,
    closes_at_second: i64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LossWindowBaseline {
    next_row: Row,
    documents: u64,
}

/// Returns `state` unchanged unless it has format 1. Unknown keys are kept, so that deserialization rejects them.
pub(super) fn migrate_state(mut state: Map<String, Value>) -> serde_json::Result<Value> {
    if !state.contains_key(FORMAT_1_KEY) {
        return Ok(Value::Object(state));
    }
    migrate_loss_window(&mut state)?;
    let mut state = Value::Object(state);
    for (pointer, old_key, new_key) in RENAMED_KEYS {
        if let Some(Value::Object(object)) = state.pointer_mut(pointer)
            && let Some(value) = object.remove(old_key)
        {
            object.insert(new_key.to_owned(), value);
        }
    }
    Ok(state)
}

/// Replaces `loss_window` with `count_history` and `move_window`, so that a gradual deletion in progress is still held.
fn migrate_loss_window(state: &mut Map<String, Value>) -> serde_json::Result<()> {
    let window: Option<LossWindow> = serde_json::from_value(state.remove("loss_window").unwrap_or_default())?;
    let Some(LossWindow { baseline, lost, closes_at_second }) = window else { return Ok(()) };
    let mut history = CountHistory::default();
    history.record_document_count(closes_at_second, baseline.documents, baseline.next_row);
    history.record_small_loss(closes_at_second, lost);
    state.insert("count_history".to_owned(), serde_json::to_value(history)?);
    let move_window = json!({"first_row": baseline.next_row, "closes_at_second": closes_at_second});
    state.insert("move_window".to_owned(), move_window);
    Ok(())
}
