use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{
    error::SourceError,
    settings::{
        OpenContext, Selector, SettingError, Settings, SourceSettings, check_setting, is_set, parse_settings,
    },
    source::Source,
    webhook::{GENERIC_PROTOCOLS, WebhookProtocol},
};

type OpenResult = Result<Box<dyn Source + Send>, SourceError>;

/// One entry of a [`Registry`]: a [`SourceSettings`] type, erased.
#[derive(Debug)]
pub struct SourceKind {
    selector: Selector,
    webhook: Option<&'static WebhookProtocol>,
    check_setting: fn(&str, &Value) -> Result<(), SettingError>,
    open: fn(&Settings, &OpenContext) -> OpenResult,
    remove_cache: fn(&BTreeMap<String, Value>) -> Result<(), SourceError>,
}

impl SourceKind {
    /// The kind whose config is `T`.
    pub const fn of<T: SourceSettings>() -> Self {
        Self {
            selector: T::SELECTOR,
            webhook: T::WEBHOOK,
            check_setting: check_setting::<T>,
            open: |settings, context| parse_settings::<T>(T::NAME, settings)?.open(context),
            remove_cache: T::remove_cache,
        }
    }
}

/// Where a config says that its documents are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location<'a> {
    /// On standard input.
    Stdin,
    /// In a local file or directory, which need not exist.
    Path(PathBuf),
    /// At an address, after the prefix of a [`Selector::Prefixes`].
    Address {
        /// Such as `github:`.
        prefix: &'static str,
        /// The rest of `from`.
        address: &'a str,
    },
    /// In the value of a [`Selector::Key`].
    Key(&'static str),
}

/// The kinds of source that a config may name.
#[derive(Debug)]
pub struct Registry(pub &'static [SourceKind]);

impl Registry {
    /// Returns the keys that name a kind in place of `from`.
    pub fn list_selector_keys(&self) -> Vec<&'static str> {
        let get_key =
            |kind: &SourceKind| if let Selector::Key(key) = kind.selector { Some(key) } else { None };
        self.0.iter().filter_map(get_key).collect()
    }

    fn list_prefixes(&self) -> Vec<&'static str> {
        let mut all_prefixes = Vec::new();
        for kind in self.0 {
            if let Selector::Prefixes(prefixes) = kind.selector {
                all_prefixes.extend(prefixes);
            }
        }
        all_prefixes
    }

    /// Returns the location that `from` or a key of `settings` names. It does not access the file system.
    pub fn locate<'a>(
        &self,
        from: &'a str,
        settings: &Settings,
        directory: &Path,
    ) -> Result<Location<'a>, SourceError> {
        let selector_keys = self.list_selector_keys();
        let given_keys: Vec<_> =
            selector_keys.iter().filter(|key| settings.get(**key).is_some_and(is_set)).collect();
        match (from, &given_keys[..]) {
            ("", []) => {
                return Err(SourceError::Configuration("the source has no location; set `from`".into()));
            }
            ("", [key]) => return Ok(Location::Key(key)),
            ("-", []) => return Ok(Location::Stdin),
            (_, []) => {}
            _ => {
                return Err(SourceError::Configuration(format!(
                    "a source has only one of `from`, `{}`; remove the others",
                    selector_keys.join("`, `")
                )));
            }
        }
        for prefix in self.list_prefixes() {
            if let Some(address) = from.strip_prefix(prefix) {
                return Ok(Location::Address { prefix, address });
            }
        }
        // The URL may have a password, so it is not shown.
        if from.contains("://") {
            return Err(SourceError::Configuration(format!(
                "the URL names no kind of source in this build; start it with one of {}",
                self.list_prefixes().join(" ")
            )));
        }
        Ok(Location::Path(directory.join(from)))
    }

    /// Parses `settings` for the kind that the config names, and opens the source.
    pub fn open(&self, settings: &Settings, mut context: OpenContext) -> OpenResult {
        let location = self.locate(context.from, settings, &context.directory)?;
        if let Location::Address { address, .. } = location {
            context.address = address;
        }
        let is_selected = |kind: &&SourceKind| match (kind.selector, &location) {
            (Selector::Stdin, Location::Stdin) => true,
            (Selector::Path(matches), Location::Path(path)) => matches(path),
            (Selector::Prefixes(prefixes), Location::Address { prefix, .. }) => prefixes.contains(prefix),
            (Selector::Key(own_key), Location::Key(key)) => own_key == *key,
            _ => false,
        };
        match self.0.iter().find(is_selected) {
            Some(kind) => (kind.open)(settings, &context),
            None => Err(describe_unsupported_path(&context.directory.join(context.from))),
        }
    }

    /// Fails with the cause if no kind accepts this value for `key`. Whether the source's own kind does is checked
    /// when it is opened, so that one source's mistake does not stop the others.
    pub fn check_setting(&self, key: &str, value: &Value) -> Result<(), String> {
        let mut cause = format!("unknown key `{key}`");
        for kind in self.0 {
            match (kind.check_setting)(key, value) {
                Ok(()) => return Ok(()),
                Err(SettingError::InvalidValue(message)) => cause = format!("`{key}`: {message}"),
                Err(SettingError::UnknownKey) => {}
            }
        }
        Err(cause)
    }

    /// Returns the generic webhook protocols, and those of the providers.
    pub fn list_webhook_protocols(&self) -> Vec<&'static WebhookProtocol> {
        GENERIC_PROTOCOLS.into_iter().chain(self.0.iter().filter_map(|kind| kind.webhook)).collect()
    }

    /// Deletes any local cache of the removed source that had this [`scope`](crate::Description::scope).
    pub fn remove_cache(&self, scope: &BTreeMap<String, Value>) -> Result<(), SourceError> {
        for kind in self.0 {
            (kind.remove_cache)(scope)?;
        }
        Ok(())
    }
}

fn describe_unsupported_path(path: &Path) -> SourceError {
    SourceError::Configuration(match path.metadata() {
        Err(error) => format!("cannot read {}: {error}; check the path", path.display()),
        Ok(_) => format!(
            "{} is neither a directory nor a regular file; send JSON lines to stdin, which is the source `-`",
            path.display()
        ),
    })
}
