use serde::Deserialize;

use super::{file::RecordFile, format::RecordSettings, pipe::RecordPipe};
use crate::{OpenContext, Selector, Source, SourceError, SourceSettings};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RecordFileSettings {
    #[serde(flatten)]
    records: RecordSettings,
}

impl SourceSettings for RecordFileSettings {
    const NAME: &str = "record file";
    const SELECTOR: Selector =
        Selector::Path(|path| !path.is_dir() && RecordFile::get_stem(&path.to_string_lossy()).is_some());

    fn open(self, context: &OpenContext) -> Result<Box<dyn Source + Send>, SourceError> {
        Ok(Box::new(RecordFile::open(&context.directory.join(context.from), self.records.build_format()?)?))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct StdinSettings {
    #[serde(flatten)]
    records: RecordSettings,
}

impl SourceSettings for StdinSettings {
    const NAME: &str = "stdin";
    const SELECTOR: Selector = Selector::Stdin;

    fn open(self, _: &OpenContext) -> Result<Box<dyn Source + Send>, SourceError> {
        Ok(Box::new(RecordPipe::new(std::io::stdin(), self.records.build_format()?)))
    }
}
