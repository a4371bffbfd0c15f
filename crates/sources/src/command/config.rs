use std::time::Duration;

use serde::Deserialize;

use super::source::RecordCommand;
use crate::{
    OpenContext, Program, Selector, Source, SourceError, SourceSettings, duration, records::RecordSettings,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CommandSettings {
    /// The program and its arguments.
    command: Vec<String>,
    #[serde(deserialize_with = "duration::deserialize")]
    timeout: Option<Duration>,
    #[serde(flatten)]
    records: RecordSettings,
}

impl SourceSettings for CommandSettings {
    const NAME: &str = "command";
    const SELECTOR: Selector = Selector::Key("command");

    fn open(self, context: &OpenContext) -> Result<Box<dyn Source + Send>, SourceError> {
        let timeout = self.timeout.unwrap_or(Program::DEFAULT_TIMEOUT);
        let program = Program::new(self.command, &context.directory, timeout);
        Ok(Box::new(RecordCommand::new(program, self.records.build_format()?)))
    }
}
