//! Reads the selection of a tap's catalog, and derives a catalog that lists the log-based streams in full.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

/// The column that only a log-based stream has.
pub(super) const LOG_POSITION_COLUMN: &str = "_sdc_lsn";

pub(super) struct Catalog {
    streams: Vec<Value>,
}

impl Catalog {
    /// Returns `None` if `json` is not a catalog.
    pub fn new(mut json: Value) -> Option<Self> {
        Some(Self { streams: std::mem::take(json.get_mut("streams")?.as_array_mut()?) })
    }

    pub fn list_selected_streams(&self) -> BTreeSet<&str> {
        self.streams
            .iter()
            .filter(|stream| is_selected(stream))
            .filter_map(|stream| iter_names(stream).next())
            .collect()
    }

    /// Formats the fields that the selected streams omit.
    pub fn format_deselected_fields(&self) -> String {
        let mut fields = BTreeSet::new();
        for stream in self.streams.iter().filter(|stream| is_selected(stream)) {
            for entry in iter_metadata(stream).filter(|entry| entry["metadata"]["selected"] == false) {
                fields.insert(json!([iter_names(stream).next(), entry["breadcrumb"]]).to_string());
            }
        }
        fields.into_iter().collect()
    }

    /// Returns each name that the messages of a selected, log-based stream may have.
    pub fn list_log_stream_names(&self) -> BTreeSet<String> {
        self.streams
            .iter()
            .filter(|stream| reads_log(stream))
            .flat_map(iter_names)
            .map(str::to_owned)
            .collect()
    }

    /// Returns the catalog with `FULL_TABLE` in place of `LOG_BASED`.
    pub fn format_as_full_tables(&self, selects_other_streams: bool) -> String {
        let mut streams = self.streams.clone();
        for stream in &mut streams {
            if reads_log(stream) {
                convert_to_full_table(stream);
            } else if !selects_other_streams {
                deselect_stream(stream);
            }
        }
        json!({"streams": streams}).to_string()
    }
}

fn iter_names(stream: &Value) -> impl Iterator<Item = &str> {
    ["tap_stream_id", "stream"].into_iter().filter_map(|key| stream[key].as_str())
}

fn iter_metadata(stream: &Value) -> impl Iterator<Item = &Value> {
    stream["metadata"].as_array().into_iter().flatten()
}

fn is_root_entry(entry: &Value) -> bool {
    entry["breadcrumb"].as_array().is_some_and(Vec::is_empty)
}

/// Returns the metadata of the stream itself, or null.
fn get_root_metadata(stream: &Value) -> &Value {
    iter_metadata(stream).find(|entry| is_root_entry(entry)).map_or(&Value::Null, |entry| &entry["metadata"])
}

fn get_root_metadata_mut(stream: &mut Value) -> Option<&mut Map<String, Value>> {
    let root = stream.get_mut("metadata")?.as_array_mut()?.iter_mut().find(|entry| is_root_entry(entry))?;
    root.get_mut("metadata")?.as_object_mut()
}

/// Older taps read `selected` from the schema. The Meltano SDK selects a stream that has no metadata.
fn is_selected(stream: &Value) -> bool {
    let metadata = get_root_metadata(stream);
    let flags = [&metadata["selected"], &stream["schema"]["selected"], &metadata["selected-by-default"]];
    flags.into_iter().find_map(Value::as_bool).unwrap_or(metadata.is_null())
}

fn reads_log(stream: &Value) -> bool {
    let methods = [&get_root_metadata(stream)["replication-method"], &stream["replication_method"]];
    is_selected(stream) && methods.iter().any(|method| *method == "LOG_BASED")
}

fn convert_to_full_table(stream: &mut Value) {
    if let Some(metadata) = get_root_metadata_mut(stream) {
        metadata.insert("replication-method".to_owned(), "FULL_TABLE".into());
        metadata.remove("replication-key");
    }
    if let Some(columns) = stream.pointer_mut("/schema/properties").and_then(Value::as_object_mut) {
        columns.remove(LOG_POSITION_COLUMN);
    }
    if let Some(members) = stream.as_object_mut() {
        members.insert("replication_method".to_owned(), "FULL_TABLE".into());
        members.remove("replication_key");
    }
}

fn deselect_stream(stream: &mut Value) {
    if let Some(selected) = stream.pointer_mut("/schema/selected") {
        *selected = false.into();
    }
    if let Some(metadata) = get_root_metadata_mut(stream) {
        metadata.insert("selected".to_owned(), false.into());
    } else if let Some(members) = stream.as_object_mut() {
        members.insert("metadata".to_owned(), json!([{"breadcrumb": [], "metadata": {"selected": false}}]));
    }
}
