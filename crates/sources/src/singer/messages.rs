//! Parses the messages on a tap's stdout.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
    time::SystemTime,
};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{batch_file, catalog::LOG_POSITION_COLUMN, cursor::Cursor, log_marker, rows};
use crate::{
    Item, Listing, Problem, SourceError, limits,
    records::{self, RecordFormat},
};

const UNLISTED_LOG_ERROR: &str = "it is read from a log, which omits existing rows; add a catalog that marks it as LOG_BASED to the tap's \
    arguments in `singer`";
const DRY_RUN_ERROR: &str =
    "a dry run would consume the log that the tap reads; add its catalog to the tap's arguments in `singer`";

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(rename = "type")]
    kind: String,
    stream: Option<String>,
    #[serde(borrow)]
    record: Option<&'a RawValue>,
    value: Option<Box<RawValue>>,
    key_properties: Option<KeyProperties>,
    version: Option<Value>,
    #[serde(default)]
    schema: Value,
    #[serde(default)]
    encoding: Value,
    #[serde(default)]
    manifest: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum KeyProperties {
    Many(Vec<String>),
    One(String),
}

/// Why the tap is run.
pub(super) enum Purpose {
    /// Lists changes. Each STATE is a cursor.
    Poll,
    /// Lists all rows. A STATE can be a checkpoint.
    Snapshot,
    /// Gets the state of a snapshot, and its rows except for those of the log-based streams with these names.
    SkipLog(BTreeSet<String>),
    /// Lists the log-based streams as full tables. Its state is not used.
    ListTables,
}

pub(super) struct MessageReader<'a> {
    listing: &'a dyn Listing,
    format: &'a RecordFormat,
    purpose: Purpose,
    directory: &'a Path,
    started_at: SystemTime,
    keys_by_stream: HashMap<String, Vec<String>>,
    /// The number of STATE messages that have changed the state.
    state_change_count: u64,
    pub output: TapOutput,
}

/// What the messages of one run of the tap have shown.
#[derive(Default)]
pub(super) struct TapOutput {
    pub cursor: Cursor,
    /// The streams that sent a message, except the skipped ones.
    pub streams: BTreeSet<String>,
    /// Whether a table's version has changed. That requires a snapshot, and no state may be saved before it.
    pub is_reloading: bool,
    pub has_doubt: bool,
    pub has_log_marker: bool,
}

impl<'a> MessageReader<'a> {
    pub fn new(
        listing: &'a dyn Listing,
        format: &'a RecordFormat,
        purpose: Purpose,
        cursor: Cursor,
        directory: &'a Path,
    ) -> Self {
        Self {
            listing,
            format,
            purpose,
            directory,
            started_at: SystemTime::now(),
            keys_by_stream: HashMap::new(),
            state_change_count: 0,
            output: TapOutput { cursor, ..TapOutput::default() },
        }
    }

    pub fn read_messages(&mut self, output: impl Read) -> Result<(), SourceError> {
        for_each_line(output, |line_number, line| match serde_json::from_str(line) {
            Ok(message) => self.handle_message(message),
            Err(_) => self.send_doubt(
                &format!("line {line_number}"),
                "it is not a Singer message; configure the tap to log to stderr",
            ),
        })
    }

    fn handle_message(&mut self, message: Message) -> Result<(), SourceError> {
        let stream = message.stream.as_deref().unwrap_or_default();
        if !message.schema["properties"][LOG_POSITION_COLUMN].is_null() {
            self.handle_log_stream(stream)?;
        }
        if message.stream.is_some() && !self.is_skipped(stream) && !self.output.streams.contains(stream) {
            self.output.streams.insert(stream.to_owned());
        }
        match message.kind.to_ascii_uppercase().as_str() {
            "RECORD" => return self.send_record(stream, message.record.map_or("null", RawValue::get)),
            "BATCH" => return self.send_batch(stream, &message.manifest, &message.encoding),
            "SCHEMA" => {
                let keys = message.key_properties.map(|keys| match keys {
                    KeyProperties::Many(keys) => keys,
                    KeyProperties::One(key) => vec![key],
                });
                self.keys_by_stream.insert(stream.to_owned(), keys.unwrap_or_default());
            }
            "ACTIVATE_VERSION" => {
                let version = message.version.unwrap_or_default();
                let old_version = self.output.cursor.versions.insert(stream.to_owned(), version.clone());
                self.output.is_reloading |= old_version.is_some_and(|old| old != version);
            }
            "STATE" => return self.handle_state(message.value),
            _ => {}
        }
        Ok(())
    }

    /// The catalog may not show that `stream` is log-based.
    fn handle_log_stream(&mut self, stream: &str) -> Result<(), SourceError> {
        if let Purpose::SkipLog(names) = &mut self.purpose {
            names.insert(stream.to_owned());
            return Ok(());
        }
        if !self.output.has_log_marker && !log_marker::commit_marker(self.listing)? {
            return Err(SourceError::BrokeOff(DRY_RUN_ERROR.to_owned()));
        }
        self.output.has_log_marker = true;
        if matches!(self.purpose, Purpose::Poll) {
            Ok(())
        } else {
            self.send_doubt(stream, UNLISTED_LOG_ERROR)
        }
    }

    fn is_skipped(&self, stream: &str) -> bool {
        matches!(&self.purpose, Purpose::SkipLog(names) if names.contains(stream))
    }

    fn handle_state(&mut self, state: Option<Box<RawValue>>) -> Result<(), SourceError> {
        let cursor = &mut self.output.cursor;
        if cursor.get_state_json() == state.as_deref().map(RawValue::get) {
            return Ok(());
        }
        // The checkpoint is the previous state: rows with the same bookmark may follow a STATE, and a tap that resumes
        // after the bookmark would skip them.
        if matches!(self.purpose, Purpose::Snapshot)
            && self.state_change_count > 0
            && let Some(checkpoint) = cursor.format_checkpoint(self.state_change_count)
        {
            self.listing.send(vec![Item::Checkpoint(checkpoint)])?;
        }
        cursor.state = state;
        self.state_change_count += 1;
        if matches!(self.purpose, Purpose::Poll) && !self.output.is_reloading {
            self.listing.send(vec![cursor.to_item()])?;
        }
        Ok(())
    }

    fn send_record(&mut self, stream: &str, json: &str) -> Result<(), SourceError> {
        let keys = self.keys_by_stream.get(stream).map_or(&[][..], Vec::as_slice);
        match rows::parse_row(self.listing.source_id(), stream, keys, &self.format.fields, json) {
            // A tombstone applies even if the snapshot is incomplete or held.
            Ok(items) if !self.is_skipped(stream) || matches!(items[..], [Item::Tombstone(_)]) => {
                self.listing.send(items)
            }
            Err(reason) if !self.is_skipped(stream) => self.send_doubt(stream, &reason),
            _ => Ok(()),
        }
    }

    /// The files are removed even after an error, because the next run writes new ones.
    fn send_batch(&mut self, stream: &str, manifest: &[String], encoding: &Value) -> Result<(), SourceError> {
        let paths: Vec<_> =
            manifest.iter().map(|url| batch_file::resolve_path(url, self.directory)).collect();
        let result =
            paths.iter().try_for_each(|path| self.send_batch_file(stream, path.as_deref(), encoding));
        for path in paths.iter().flatten() {
            batch_file::remove_if_generated(path, self.started_at);
        }
        result
    }

    fn send_batch_file(
        &mut self,
        stream: &str,
        path: Option<&Path>,
        encoding: &Value,
    ) -> Result<(), SourceError> {
        let to_batch_error = |cause: &str| {
            SourceError::BrokeOff(format!(
                "cannot read a batch of {stream}: {cause}; set batch_config to local jsonl files, or remove it"
            ))
        };
        let Some(path) = path.filter(|_| encoding["format"] == "jsonl") else {
            return Err(to_batch_error("it is not a local jsonl file"));
        };
        let rows = File::open(path).and_then(|file| records::open_decoder(file, self.format));
        for_each_line(rows.map_err(|error| to_batch_error(&error.to_string()))?, |_, line| {
            self.send_record(stream, line)
        })
    }

    fn send_doubt(&mut self, subject: &str, reason: &str) -> Result<(), SourceError> {
        self.output.has_doubt = true;
        self.listing.send(vec![Item::Doubt(Problem::new(subject, reason))])
    }
}

fn for_each_line(
    input: impl Read,
    mut on_line: impl FnMut(u64, &str) -> Result<(), SourceError>,
) -> Result<(), SourceError> {
    let (mut input, mut line) = (BufReader::with_capacity(64 << 10, input), String::new());
    for line_number in 1.. {
        line.clear();
        let to_read_error = |cause: String| {
            SourceError::BrokeOff(format!(
                "cannot read line {line_number} from the tap: {cause}; check the tap"
            ))
        };
        match input
            .by_ref()
            .take(limits::MAX_LINE_BYTES as u64)
            .read_line(&mut line)
            .map_err(|error| to_read_error(error.to_string()))?
        {
            0 => break,
            limits::MAX_LINE_BYTES => {
                return Err(to_read_error(format!(
                    "it exceeds the limit of {} MiB",
                    limits::MAX_LINE_BYTES >> 20
                )));
            }
            _ if line.trim().is_empty() => {}
            _ => on_line(line_number, line.trim())?,
        }
    }
    Ok(())
}
