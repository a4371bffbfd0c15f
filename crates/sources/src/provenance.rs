//! The provenance rules that files and records share.

use truesync_core::Timestamp;

use crate::{UrlTemplate, limits};

/// Increment it when the same input gets another title, URL, time or metadata. Every source is then read again.
const VERSION: u32 = 1;

/// Returns [`Description::provenance_settings`](crate::Description::provenance_settings).
pub(crate) fn format_settings(url_template: Option<&UrlTemplate>, url_field: Option<&str>) -> String {
    serde_json::json!([VERSION, url_template.map(UrlTemplate::to_string), url_field]).to_string()
}

/// Returns the `updated_at` of a document that does not state one: `time` if it can be stored, else the current time.
pub(crate) fn infer_updated_at(time: Option<Timestamp>) -> Timestamp {
    let time = time.filter(is_storable_time).unwrap_or_else(Timestamp::now);
    // The engine would otherwise hash the document again, after it truncates the time.
    Timestamp::from_microsecond(time.as_microsecond()).unwrap_or(time)
}

pub(crate) fn is_storable_time(time: &Timestamp) -> bool {
    time.as_second() >= limits::MIN_TIMESTAMP_SECOND
}
