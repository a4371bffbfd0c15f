use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;
use serde_json::Value;
use truesync_http::CancellationToken;

use crate::{error::SourceError, source::Source, webhook::WebhookProtocol};

/// The keys of a source's config that belong to its kind, before they are parsed.
pub type Settings = serde_json::Map<String, Value>;

/// The typed config of one kind of source.
///
/// Derive `Deserialize` with `#[serde(default, deny_unknown_fields)]`. Every key must have a default, so that a
/// wrong key can be found by parsing it alone; check for required ones in [`open`](Self::open).
pub trait SourceSettings: DeserializeOwned {
    /// The kind's name in messages.
    const NAME: &str;
    /// Which configs name this kind.
    const SELECTOR: Selector;
    /// The provider's own webhook protocol.
    const WEBHOOK: Option<&WebhookProtocol> = None;

    /// Validates the settings and builds the source. It sends no request.
    fn open(self, context: &OpenContext) -> Result<Box<dyn Source + Send>, SourceError>;

    /// Deletes any local cache of a removed source. `scope` may be that of another kind.
    fn remove_cache(_scope: &BTreeMap<String, Value>) -> Result<(), SourceError> {
        Ok(())
    }
}

/// How a config names a kind of source.
#[derive(Clone, Copy, Debug)]
pub enum Selector {
    /// `from` starts with one of these.
    Prefixes(&'static [&'static str]),
    /// `from` is `-`.
    Stdin,
    /// `from` is a local path that satisfies this predicate.
    Path(fn(&Path) -> bool),
    /// The config has this key in place of `from`.
    Key(&'static str),
}

/// What a source needs besides its own settings.
#[derive(Clone, Debug, Default)]
pub struct OpenContext<'a> {
    /// The value of `from`; empty for [`Selector::Key`].
    pub from: &'a str,
    /// `from` without the prefix of [`Selector::Prefixes`].
    pub address: &'a str,
    /// The base of relative paths.
    pub directory: PathBuf,
    /// The canonical paths of the database's files, which are out of scope.
    pub database_paths: Vec<PathBuf>,
    /// The canonical path of the active config file, which holds credentials.
    pub config_path: Option<PathBuf>,
    /// Cancelled whenever the current run is.
    pub cancellation: CancellationToken,
}

/// Parses `settings` for the kind `kind_name`. An error names the key.
pub fn parse_settings<T: DeserializeOwned>(kind_name: &str, settings: &Settings) -> Result<T, SourceError> {
    let mut given = settings.clone();
    given.retain(|key, value| is_set(value) && !is_disabled_foreign_key::<T>(key, value));
    T::deserialize(&given).map_err(|error| {
        for (key, value) in &given {
            match check_setting::<T>(key, value) {
                Ok(()) => {}
                Err(SettingError::UnknownKey) => {
                    return SourceError::Configuration(format!(
                        "`{key}` means nothing to a {kind_name} source; remove it"
                    ));
                }
                Err(SettingError::InvalidValue(cause)) => {
                    return SourceError::Configuration(format!("`{key}`: {cause}; correct it"));
                }
            }
        }
        SourceError::Configuration(format!("the settings of a {kind_name} source are invalid: {error}"))
    })
}

/// A front end passes null or an empty list for an option that the user left out.
pub(crate) fn is_set(value: &Value) -> bool {
    !value.is_null() && value.as_array().is_none_or(|elements| !elements.is_empty())
}

/// Whether `key` belongs to another kind and is `false` or `{}`. Ignoring it then changes no behaviour, and a config
/// template may set it for every source.
fn is_disabled_foreign_key<T: DeserializeOwned>(key: &str, value: &Value) -> bool {
    let is_disabled = *value == false || value.as_object().is_some_and(Settings::is_empty);
    is_disabled && matches!(check_setting::<T>(key, value), Err(SettingError::UnknownKey))
}

pub(crate) enum SettingError {
    UnknownKey,
    InvalidValue(String),
}

pub(crate) fn check_setting<T: DeserializeOwned>(key: &str, value: &Value) -> Result<(), SettingError> {
    let Err(error) = T::deserialize(serde_json::json!({key: value})) else { return Ok(()) };
    // serde has no error kind for this case.
    if error.to_string().starts_with(&format!("unknown field `{key}`")) {
        return Err(SettingError::UnknownKey);
    }
    Err(SettingError::InvalidValue(error.to_string()))
}
