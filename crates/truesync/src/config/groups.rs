use std::{path::PathBuf, time::Duration};

use serde::Deserialize;
use truesync_core::Timestamp;
use truesync_sources::{
    Program, Settings, SourceError, duration,
    groups::{GroupContext, GroupInput, GroupListing, GroupProvider, GroupRows, GroupSource},
};

use crate::SyncOptions;

/// A command that hangs delays every removal, so its timeout is shorter than for documents.
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);

/// A source of group memberships: one `[groups.NAME]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct GroupConfig {
    /// The path of a CSV, TSV or JSON lines file, or a provider: `google:` or `entra:`.
    pub from: Option<String>,
    /// A program that prints such a file, and its arguments.
    pub command: Vec<String>,
    /// How long `command` may run.
    #[serde(deserialize_with = "duration::deserialize")]
    pub timeout: Option<Duration>,
    /// The encoding of text that has no byte-order mark and is not UTF-8.
    pub encoding: Option<String>,
    /// How often the server syncs it.
    #[serde(deserialize_with = "duration::deserialize")]
    pub every: Option<Duration>,
    /// Whether the server watches the file.
    pub watch: bool,
    /// All other keys, which only a provider has.
    #[serde(flatten)]
    pub settings: Settings,
    /// The `from` of each document source of the same config file.
    #[serde(skip)]
    pub(crate) source_locations: Vec<String>,
    /// The base of relative paths.
    #[serde(skip)]
    pub directory: PathBuf,
    /// The canonical path of the config file that has this table.
    #[serde(skip)]
    pub(crate) config_path: Option<PathBuf>,
    #[serde(skip)]
    pub(crate) loaded_at: Option<Timestamp>,
}

impl GroupConfig {
    /// The file at `from`, with default settings.
    pub fn new(from: impl Into<String>) -> Self {
        Self { from: Some(from.into()), ..Self::default() }
    }

    /// Returns the options that these settings imply.
    pub fn build_options(&self) -> SyncOptions {
        SyncOptions { settings_loaded_at: self.loaded_at, ..SyncOptions::default() }
    }

    fn get_provider(&self) -> Option<GroupProvider<'_>> {
        let from = self
            .from
            .as_deref()
            .filter(|from| GroupProvider::is_provider(from) && self.command.is_empty())?;
        Some(GroupProvider { from, settings: &self.settings, source_locations: &self.source_locations })
    }

    /// Fails if a key is unknown to this kind of source.
    pub(crate) fn check_settings(&self) -> Result<(), SourceError> {
        match (self.get_provider(), self.settings.keys().next()) {
            (Some(provider), _) => provider.check_settings(),
            (None, Some(key)) => Err(SourceError::Configuration(format!("unknown field `{key}`; remove it"))),
            (None, None) => Ok(()),
        }
    }
}

/// Invalid settings are a failed read, so that the stored memberships expire.
impl GroupSource for GroupConfig {
    fn list_memberships(&mut self, context: &GroupContext) -> Result<GroupListing, SourceError> {
        self.check_settings()?;
        if let Some(provider) = self.get_provider() {
            return provider.list_memberships(context);
        }
        let input = match (&self.from, self.command.is_empty()) {
            (Some(from), true) => GroupInput::File(self.directory.join(from)),
            (None, false) => {
                let timeout = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
                GroupInput::Command(Program::new(&self.command, &self.directory, timeout))
            }
            _ => {
                return Err(SourceError::Configuration("set exactly one of `from` and `command`".to_owned()));
            }
        };
        GroupRows { input, encoding: self.encoding.clone() }.list_memberships(context)
    }
}
