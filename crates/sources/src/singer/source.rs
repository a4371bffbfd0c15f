use std::{collections::BTreeSet, io::Write};

use tempfile::NamedTempFile;
use truesync_core::SyncMode;

use super::{
    catalog::Catalog,
    command::TapCommand,
    cursor::Cursor,
    log_marker,
    messages::{MessageReader, Purpose, TapOutput},
    rows, warnings,
};
use crate::{
    Description, Item, Listing, Problem, Request, Shape, Source, SourceError, driver::parse_cursor,
    records::RecordFormat,
};

const NO_STREAM_ERROR: &str =
    "the tap sent no stream; select some in a catalog, and add that to the tap's arguments in `singer`";
const LOST_LOG_ERROR: &str = "a run was interrupted while the tap read a log, so changes may be missing; add a catalog that \
    marks those streams as LOG_BASED to the tap's arguments in `singer`";

/// A tap. A document's id is `STREAM:KEY`.
pub(super) struct SingerTap {
    command: TapCommand,
    format: RecordFormat,
    ignored_warnings: Vec<String>,
    /// The names of the streams that the catalog marks as log-based.
    log_streams: BTreeSet<String>,
}

impl SingerTap {
    pub fn new(command: TapCommand, format: RecordFormat, ignored_warnings: Vec<String>) -> Self {
        let log_streams = command.catalog.as_ref().map_or_default(Catalog::list_log_stream_names);
        Self { command, format, ignored_warnings, log_streams }
    }

    fn list_changes(&self, cursor: Option<&str>, listing: &dyn Listing) -> Result<(), SourceError> {
        let cursor = cursor.map(parse_cursor).transpose()?.unwrap_or_default();
        let (was_interrupted, reads_log) =
            (log_marker::is_marker_set(listing)?, !self.log_streams.is_empty());
        // A snapshot recovers the lost changes, and lets a dry run avoid the log.
        if reads_log && (was_interrupted || !log_marker::commit_marker(listing)?) {
            return Err(SourceError::Expired);
        }
        if was_interrupted {
            listing.send(vec![Item::Doubt(Problem::new("log", LOST_LOG_ERROR))])?;
        }
        let output = self.run_tap(Purpose::Poll, cursor, None, listing)?;
        // A snapshot must find the deleted rows of a reloaded table.
        if output.is_reloading {
            return Err(SourceError::Expired);
        }
        if (reads_log || output.has_log_marker) && !was_interrupted {
            log_marker::remove_marker(listing)?;
        }
        listing.send(vec![output.cursor.to_item()])
    }

    fn list_all_rows(&self, checkpoint: Option<&str>, listing: &dyn Listing) -> Result<(), SourceError> {
        let was_interrupted = log_marker::is_marker_set(listing)?;
        let output = match checkpoint {
            None if self.log_streams.is_empty() => {
                self.run_tap(Purpose::Snapshot, Cursor::default(), None, listing)?
            }
            None => self.list_with_full_tables(listing)?,
            Some(checkpoint) if self.log_streams.is_empty() => {
                self.run_tap(Purpose::Snapshot, Cursor::from_checkpoint(checkpoint)?, None, listing)?
            }
            Some(_) => return Err(SourceError::Expired),
        };
        if checkpoint.is_none() && output.streams.is_empty() {
            return Err(SourceError::BrokeOff(NO_STREAM_ERROR.to_owned()));
        }
        let has_lost_changes = was_interrupted || !self.log_streams.is_empty();
        if !has_lost_changes || !output.has_doubt {
            log_marker::remove_marker(listing)?;
        }
        // A tap's state is opaque, so nothing proves that a resumed run has sent all remaining rows.
        let covered_streams = if checkpoint.is_none() { output.streams } else { BTreeSet::new() };
        let prefixes = covered_streams.iter().map(|stream| rows::format_id_prefix(stream)).collect();
        listing.send(vec![Item::Coverage(prefixes), output.cursor.to_item()])
    }

    /// Gets the position in the log before it reads the tables, so that no change falls between the two.
    fn list_with_full_tables(&self, listing: &dyn Listing) -> Result<TapOutput, SourceError> {
        let may_read_log = log_marker::commit_marker(listing)?;
        let mut output = TapOutput::default();
        if may_read_log {
            output =
                self.run_tap(Purpose::SkipLog(self.log_streams.clone()), Cursor::default(), None, listing)?;
        }
        let catalog =
            self.command.catalog.as_ref().map(|catalog| catalog.format_as_full_tables(!may_read_log));
        let mut tables = self.run_tap(Purpose::ListTables, Cursor::default(), catalog.as_deref(), listing)?;
        output.streams.append(&mut tables.streams);
        output.has_doubt |= tables.has_doubt;
        Ok(output)
    }

    /// `catalog_json` replaces the user's catalog.
    fn run_tap(
        &self,
        purpose: Purpose,
        cursor: Cursor,
        catalog_json: Option<&str>,
        listing: &dyn Listing,
    ) -> Result<TapOutput, SourceError> {
        let state_file = cursor.get_state_json().map(write_temporary_file).transpose()?;
        let catalog_file = catalog_json.map(write_temporary_file).transpose()?;
        let program = self
            .command
            .build_program(catalog_file.as_ref().map(NamedTempFile::path))
            .with_args(state_file.iter().flat_map(|file| ["--state".as_ref(), file.path()]));
        let mut reader = MessageReader::new(listing, &self.format, purpose, cursor, self.command.directory());
        let mut has_skipped_input = false;
        let on_stderr_line = |line: &str| {
            if !has_skipped_input && warnings::reports_skipped_input(line, &self.ignored_warnings) {
                has_skipped_input = true;
                // It is sent now, in case the tap fails. After an error here, every later `send` fails too.
                let _ = listing.send(vec![self.build_warning_item(line)]);
            }
        };
        program.run(&[], |stdout| reader.read_messages(stdout), on_stderr_line)??;
        Ok(TapOutput { has_doubt: reader.output.has_doubt || has_skipped_input, ..reader.output })
    }

    fn build_warning_item(&self, line: &str) -> Item {
        let quote = warnings::quote_line(line, &self.command.build_strict_redactor());
        let reason = format!(
            "the tap warned that it skipped input: {quote:?}; fix that, or if no row is lost, add part of the line to `ignored_warnings`"
        );
        Item::Doubt(Problem::new("stderr", reason))
    }
}

fn write_temporary_file(json: &str) -> Result<NamedTempFile, SourceError> {
    let file = NamedTempFile::with_suffix(".json")
        .and_then(|mut file| file.write_all(json.as_bytes()).map(|()| file));
    file.map_err(|error| {
        SourceError::BrokeOff(format!("cannot write a file for the tap: {error}; check TMPDIR"))
    })
}

impl Source for SingerTap {
    fn describe(&self) -> Description {
        let mut description = self.format.describe(Shape::Listing).scoped_by("kind", "singer");
        description.has_cursor = true;
        description.previous_scope = Some(description.scope.clone());
        let catalog = self.command.catalog.as_ref();
        description.provenance_settings += &catalog.map_or_default(Catalog::format_deselected_fields);
        // Both keys are always set, so that only an earlier release has the previous scope.
        description
            .scoped_by("start_date", self.command.start_date.clone())
            .scoped_by("streams", catalog.map(|catalog| Vec::from_iter(catalog.list_selected_streams())))
    }

    fn set_acl_field(&mut self, field: Option<&str>) -> Result<(), SourceError> {
        self.format.fields.acl = field.map(str::to_owned);
        Ok(())
    }

    fn list(&mut self, request: &Request, listing: &dyn Listing) -> Result<(), SourceError> {
        match request.mode {
            SyncMode::Full => self.list_all_rows(request.checkpoint.as_deref(), listing),
            _ => self.list_changes(request.cursor.as_deref(), listing),
        }
    }
}
