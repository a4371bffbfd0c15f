use std::path::Path;

use serde::Deserialize;

use super::scope::DirectorySource;
use crate::{OpenContext, Selector, Source, SourceError, SourceSettings, file_rules::FileSettings};

/// The config keys of a directory.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DirectorySettings {
    #[serde(flatten)]
    files: FileSettings,
}

impl DirectorySettings {
    /// The default name of truesync's config file.
    pub const CONFIG_FILE_NAME: &str = "truesync.toml";

    /// Opens the directory, without the database's files and the config files.
    pub fn open_directory(&self, context: &OpenContext) -> Result<DirectorySource, SourceError> {
        let directory = DirectorySource::open(&context.directory.join(context.from))?;
        // The config in the root is the active one of any run that starts there.
        let mut config_paths = vec![directory.root().join(Self::CONFIG_FILE_NAME)];
        config_paths.extend(context.config_path.clone());
        Ok(directory
            .rules(self.files.build_rules()?)
            .with_excluded_paths(&context.database_paths)
            .with_config_files(&config_paths))
    }
}

impl SourceSettings for DirectorySettings {
    const NAME: &str = "directory";
    const SELECTOR: Selector = Selector::Path(Path::is_dir);

    fn open(self, context: &OpenContext) -> Result<Box<dyn Source + Send>, SourceError> {
        Ok(Box::new(self.open_directory(context)?))
    }
}
