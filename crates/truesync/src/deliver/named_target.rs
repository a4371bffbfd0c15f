use std::collections::BTreeSet;

use truesync_targets::{Target, TargetConfig};

use crate::{CancellationToken, Config, Error, Result, validate_source_name};

/// A target, with the name that its state is stored under and the sources that it receives.
pub struct NamedTarget {
    pub(super) name: String,
    pub(super) target: Box<dyn Target>,
    /// `None` selects every source.
    pub(super) sources: Option<BTreeSet<String>>,
    /// The sources of the config, which the database need not have yet.
    pub(super) configured_sources: BTreeSet<String>,
}

impl NamedTarget {
    /// Creates a target that receives every source. `name` follows the rules of a source name.
    pub fn new(name: &str, target: Box<dyn Target>) -> Result<Self> {
        if validate_source_name(name).is_err() {
            let rule = "a target name must be 1 to 200 bytes with no control characters";
            return Err(Error::Configuration(format!("{rule}; rename {name:?}")));
        }
        Ok(Self { name: name.to_owned(), target, sources: None, configured_sources: BTreeSet::new() })
    }

    /// Opens the built-in target that `config` describes. Sends no request. `cancellation` ends its waits.
    pub fn open(name: &str, config: &TargetConfig, cancellation: &CancellationToken) -> Result<Self> {
        let target = config
            .open(cancellation)
            .map_err(|error| Error::Configuration(format!("target {name}: {error}")))?;
        let target = Self::new(name, target)?;
        Ok(match &config.sources {
            Some(sources) => target.with_sources(sources),
            None => target,
        })
    }

    /// Limits the target to `sources`. The next delivery deletes the entries of any other source.
    #[must_use]
    pub fn with_sources(self, sources: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { sources: Some(sources.into_iter().map(Into::into).collect()), ..self }
    }

    /// Returns the target's name.
    pub fn get_name(&self) -> &str {
        &self.name
    }
}

impl Config {
    /// Opens every configured target. Sends no request.
    pub fn open_targets(&self, cancellation: &CancellationToken) -> Result<Vec<NamedTarget>> {
        let mut targets: Vec<NamedTarget> = Vec::new();
        for (name, config) in &self.targets {
            let mut target = NamedTarget::open(name, config, cancellation)?;
            target.configured_sources = self.sources.keys().cloned().collect();
            let location = target.target.describe().location;
            if let Some(other) = targets.iter().find(|other| other.target.describe().location == location) {
                return Err(Error::Configuration(format!(
                    "the targets {} and {name} are the same index, and would delete each other's entries; merge them",
                    other.name
                )));
            }
            targets.push(target);
        }
        Ok(targets)
    }
}
