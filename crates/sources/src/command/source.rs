use truesync_core::SyncMode;

use crate::{
    Description, Item, Listing, Program, Request, Shape, Source, SourceError,
    records::{RecordFormat, lines},
};

/// A program that prints records. Exit code 0 means that its listing is complete.
///
/// It may print `{"cursor":"..."}`, which later runs get in `TRUESYNC_CURSOR` to list only the changes since.
pub(super) struct RecordCommand {
    program: Program,
    format: RecordFormat,
}

impl RecordCommand {
    /// Creates a source that reads the stdout of `program`.
    pub fn new(program: Program, format: RecordFormat) -> Self {
        Self { program, format }
    }
}

impl Source for RecordCommand {
    fn describe(&self) -> Description {
        Description { has_cursor: true, ..self.format.describe(Shape::Export) }
    }

    fn set_acl_field(&mut self, field: Option<&str>) -> Result<(), SourceError> {
        self.format.fields.acl = field.map(str::to_owned);
        Ok(())
    }

    fn list(&mut self, request: &Request, listing: &dyn Listing) -> Result<(), SourceError> {
        let program = self.program.clone().env("TRUESYNC_CURSOR", request.cursor.as_deref());
        let program = program.env("TRUESYNC_MODE", Some(&request.mode.to_string()));
        let control = program.run(
            &[],
            |output| lines::send_records(output, "the command's output", &self.format, listing),
            |_| {},
        )??;
        match control.cursor {
            Some(None) if request.mode == SyncMode::Incremental && request.cursor.is_some() => {
                Err(SourceError::Expired)
            }
            Some(cursor) => listing.send(vec![Item::Cursor(cursor)]),
            None => Ok(()),
        }
    }
}
