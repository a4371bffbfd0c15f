use std::io::Read;

use truesync_core::SyncMode;

use super::{RecordFormat, lines};
use crate::{Description, Listing, Request, Shape, Source, SourceError};

/// JSON lines on a pipe, such as stdin.
///
/// A producer's crash is indistinguishable from end of file, so a snapshot must end with the line
/// `{"snapshot_complete":true}`.
pub struct RecordPipe<R> {
    reader: R,
    format: RecordFormat,
}

impl<R: Read + Send> RecordPipe<R> {
    /// Creates a source that reads records from `reader`.
    pub fn new(reader: R, format: RecordFormat) -> Self {
        Self { reader, format }
    }
}

impl<R: Read + Send> Source for RecordPipe<R> {
    fn describe(&self) -> Description {
        self.format.describe(Shape::Pipe)
    }

    fn set_acl_field(&mut self, field: Option<&str>) -> Result<(), SourceError> {
        self.format.fields.acl = field.map(str::to_owned);
        Ok(())
    }

    fn list(&mut self, request: &Request, listing: &dyn Listing) -> Result<(), SourceError> {
        let is_snapshot_complete =
            lines::send_records(&mut self.reader, "the input", &self.format, listing)?.is_snapshot_complete;
        if request.mode == SyncMode::Full && !is_snapshot_complete {
            let reason = r#"the input ended without the end marker, so its producer may have crashed; end a complete snapshot with {"snapshot_complete":true}"#;
            return Err(SourceError::BrokeOff(reason.to_owned()));
        }
        Ok(())
    }
}
