use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;
use truesync_sources::{DirectorySettings, REGISTRY};

use super::{groups::GroupConfig, serve::ServeConfig, source::SourceConfig};
use crate::{Database, DirectoryAccess, Error, Hint, Result, Timestamp, mirror::validate_source_name};

/// The contents of `truesync.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    db: Option<String>,
    /// The sources, by name.
    #[serde(default)]
    pub sources: BTreeMap<String, SourceConfig>,
    /// The sources of group memberships, by name.
    #[serde(default)]
    pub groups: BTreeMap<String, GroupConfig>,
    /// The settings for derived work.
    #[cfg(feature = "derive")]
    #[serde(default)]
    pub derive: crate::derive::DeriveConfig,
    /// The targets, by name.
    #[cfg(feature = "derive")]
    #[serde(default)]
    pub targets: BTreeMap<String, truesync_targets::TargetConfig>,
    /// The settings of the server.
    #[serde(default)]
    pub serve: ServeConfig,
    #[serde(skip)]
    directory: PathBuf,
    #[serde(skip)]
    path: Option<PathBuf>,
}

impl Config {
    /// The default name of the config file.
    pub const FILE_NAME: &str = DirectorySettings::CONFIG_FILE_NAME;

    /// Loads the file at `path`. Relative paths in the file are resolved against its directory.
    pub fn load(path: &Path) -> Result<Self> {
        let config_error = |cause: String| Error::Configuration(format!("{}: {cause}", path.display()));
        let loaded_at = Timestamp::now();
        let bytes = std::fs::read(path).map_err(|error| Error::InvalidArgument {
            cause: format!("{}: {error}", path.display()),
            hint: Hint::CheckConfigPath,
        })?;
        let text = truesync_sources::decode_text(&bytes, None)
            .map_err(|_| config_error("the file is not UTF-8; save it as UTF-8".to_owned()))?;
        // The parser's `Display` output quotes the line, which may contain a secret.
        let line_error = |offset: Option<usize>, cause: &str| {
            let text_before_error = offset.and_then(|offset| text.get(..offset)).unwrap_or_default();
            let line_number = text_before_error.matches('\n').count() + 1;
            config_error(format!("line {line_number}: {}; correct that line", cause.trim()))
        };
        let mut config: Self = toml::from_str(&text)
            .map_err(|error| line_error(error.span().map(|span| span.start), error.message()))?;
        config.directory = path.parent().unwrap_or(Path::new("")).to_owned();
        config.path = path.canonicalize().ok();
        for (name, source) in &mut config.sources {
            validate_source_name(name).map_err(|error| config_error(error.to_string()))?;
            for (key, value) in &source.settings {
                REGISTRY
                    .check_setting(key, value)
                    .map_err(|cause| line_error(find_key_offset(&text, name, key), &cause))?;
            }
            source.directory.clone_from(&config.directory);
            (source.config_path, source.loaded_at) = (config.path.clone(), Some(loaded_at));
            // With a misspelled name, the source that the table was meant for would be synced without it.
            if source.acl_by_path.as_ref().is_some_and(|acls| !acls.is_empty()) && source.from.is_none() {
                let cause = format!("the source {name} has `acl_by_path` and no `from`");
                return Err(line_error(find_key_offset(&text, name, "acl_by_path"), &cause));
            }
        }
        let directories = config.list_directories();
        for source in config.sources.values_mut() {
            source.configured_directories = directories.clone();
        }
        for (name, groups) in &mut config.groups {
            validate_source_name(name).map_err(|error| config_error(error.to_string()))?;
            if config.sources.contains_key(name) {
                return Err(config_error(format!("{name} is in both [sources] and [groups]; rename one")));
            }
            groups.check_settings().map_err(|error| config_error(format!("[groups.{name}]: {error}")))?;
            groups.source_locations =
                config.sources.values().filter_map(|source| source.from.clone()).collect();
            groups.directory.clone_from(&config.directory);
            (groups.config_path, groups.loaded_at) = (config.path.clone(), Some(loaded_at));
        }
        #[cfg(feature = "derive")]
        config.derive.directory.clone_from(&config.directory);
        #[cfg(feature = "derive")]
        for target in config.targets.values_mut() {
            target.directory.clone_from(&config.directory);
        }
        Ok(config)
    }

    /// Creates a default source config for the location `from`. The source excludes this config file.
    pub fn create_source_config(&self, from: &str) -> SourceConfig {
        SourceConfig {
            config_path: self.path.clone(),
            configured_directories: self.list_directories(),
            ..SourceConfig::new(from)
        }
    }

    /// Returns the canonical path of the file, if the config was loaded from one.
    pub(crate) fn get_path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    fn list_directories(&self) -> Arc<[DirectoryAccess]> {
        self.sources.iter().filter_map(|(name, source)| source.get_directory_access(name)).collect()
    }

    /// Returns the configured database, or `./truesync.db` by default.
    pub fn resolve_database(&self) -> Result<Database> {
        match &self.db {
            Some(db) => Database::parse(db, &self.directory),
            None => Ok(Database::Sqlite("truesync.db".into())),
        }
    }
}

/// Returns where in `text` the source `source_name` sets `key`.
fn find_key_offset(text: &str, source_name: &str, key: &str) -> Option<usize> {
    let document = toml::de::DeTable::parse(text).ok()?;
    let source = document.get_ref().get("sources")?.get_ref().get(source_name)?;
    Some(source.get_ref().get(key)?.span().start)
}
