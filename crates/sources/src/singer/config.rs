use std::time::Duration;

use serde::Deserialize;

use super::{command::TapCommand, source::SingerTap};
use crate::{
    OpenContext, Program, Selector, Source, SourceError, SourceSettings, duration, records::RecordSettings,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SingerSettings {
    /// The tap and its arguments.
    singer: Vec<String>,
    #[serde(deserialize_with = "duration::deserialize")]
    timeout: Option<Duration>,
    /// Substrings of the warnings that do not indicate skipped input.
    ignored_warnings: Vec<String>,
    #[serde(flatten)]
    records: RecordSettings,
}

impl SourceSettings for SingerSettings {
    const NAME: &str = "Singer";
    const SELECTOR: Selector = Selector::Key("singer");

    fn open(self, context: &OpenContext) -> Result<Box<dyn Source + Send>, SourceError> {
        let timeout = self.timeout.unwrap_or(Program::DEFAULT_TIMEOUT);
        let command = TapCommand::new(self.singer, &context.directory, timeout);
        Ok(Box::new(SingerTap::new(command, self.records.build_format()?, self.ignored_warnings)))
    }
}
