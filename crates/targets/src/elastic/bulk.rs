//! The body and the response of a bulk request.

use serde::Serialize;
use serde_json::{Value, json};
use truesync_connector::target::{RejectedEntry, TargetResult};

use crate::server::build_response_error;

/// The fields of a response that [`list_rejected_items`] reads.
pub(super) const RESPONSE_FILTER: &str = "items.*.status,items.*.error.type,items.*.error.reason";

/// Lines of JSON. Each action has an external version, so that a request that arrives late cannot undo a newer one.
#[derive(Default)]
pub(super) struct BulkBody {
    pub bytes: Vec<u8>,
    pub action_count: usize,
}

impl BulkBody {
    /// The whole document is sent, because an update cannot have an external version.
    pub fn add_index_action(&mut self, id: impl Serialize, sequence: u64, source: &impl Serialize) {
        self.add_action("index", id, sequence);
        self.add_line(source);
    }

    pub fn add_action(&mut self, action: &str, id: impl Serialize, sequence: u64) {
        self.action_count += 1;
        // `external` would refuse a repeated request.
        self.add_line(&json!({action: {"_id": id, "version": sequence, "version_type": "external_gte"}}));
    }

    fn add_line(&mut self, value: &impl Serialize) {
        // These values have only string keys, so they always serialize.
        let _ = serde_json::to_writer(&mut self.bytes, value);
        self.bytes.push(b'\n');
    }
}

/// A response has status 200 even if items have failed.
pub(super) fn list_rejected_items(response: &Value, action_count: usize) -> TargetResult<Vec<RejectedEntry>> {
    let items = response["items"].as_array().filter(|items| items.len() == action_count);
    let mut rejected_entries = Vec::new();
    for (index, item) in items.ok_or_else(|| build_response_error("items"))?.iter().enumerate() {
        let result = item.get("delete").unwrap_or(&item["index"]);
        let status = result["status"].as_u64().unwrap_or_default();
        let is_missing_on_delete = status == 404 && item.get("delete").is_some();
        if !(200..300).contains(&status) && !is_missing_on_delete {
            let [kind, reason] =
                ["type", "reason"].map(|key| result["error"][key].as_str().unwrap_or_default());
            let reason = format!("status {status}, {kind}: {reason}");
            // A full disk also gives 429, as a `cluster_block_exception`.
            let is_transient = matches!(status, 429 | 503) && kind != "cluster_block_exception";
            rejected_entries.push(RejectedEntry { index, reason, is_transient });
        }
    }
    Ok(rejected_entries)
}
