use std::{num::NonZero, path::PathBuf, time::Duration};

use serde::Deserialize;
use truesync_connector::duration;

/// One `[targets.NAME]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TargetConfig {
    /// `KIND+URL`, where the URL's last segment names the collection or index.
    pub to: Option<String>,
    /// A program that reads JSON lines, and its arguments.
    pub command: Vec<String>,
    /// Whether `command` also lists its entries and stores a marker.
    pub can_list: bool,
    /// The sources to deliver; all by default.
    pub sources: Option<Vec<String>>,
    /// The environment variable that holds the API key.
    pub api_key_env: Option<String>,
    /// The user name for basic authentication.
    pub username: Option<String>,
    /// The environment variable that holds that user's password.
    pub password_env: Option<String>,
    /// Chroma's tenant.
    pub tenant: Option<String>,
    /// Chroma's database.
    pub database: Option<String>,
    /// If false, entries have no vectors and do not wait for an embedder.
    pub vectors: Option<bool>,
    /// The maximum number of entries in one request.
    pub batch_size: Option<NonZero<u16>>,
    /// How long a server may send nothing, or a command may run.
    #[serde(deserialize_with = "duration::deserialize")]
    pub timeout: Option<Duration>,
    /// The working directory of `command`.
    #[serde(skip)]
    pub directory: PathBuf,
}

impl TargetConfig {
    /// The server at `to`, with default settings.
    pub fn new(to: impl Into<String>) -> Self {
        Self { to: Some(to.into()), ..Self::default() }
    }
}
