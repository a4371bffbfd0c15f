//! The settings of the built-in embedders.

use std::{
    num::NonZero,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize, Serializer};

/// `[derive.embeddings]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct EmbeddingsConfig {
    /// An OpenAI-compatible server, such as `http://127.0.0.1:11434/v1`. Without it, the model runs in process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The model's name on the server or on the Hugging Face hub, or its directory.
    pub model: String,
    /// The commit, tag or branch of a model on the hub.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The text that is prepended to each query. By default, the prompt in an in-process model's files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query_prefix: Option<String>,
    /// The text that is prepended to each chunk. By default, the prompt in an in-process model's files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub document_prefix: Option<String>,
    /// The environment variable that holds the server's API key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key_env: Option<String>,
    /// The dimension count, for a model that supports several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dimensions: Option<NonZero<usize>>,
    /// The maximum number of chunks per request; 32 by default for a server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch_size: Option<NonZero<usize>>,
    /// The maximum number of concurrent requests; by default 4 for a server, and one per core in process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<NonZero<u8>>,
    /// The server's response timeout; one minute by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "truesync_connector::duration::deserialize")]
    #[serde(serialize_with = "serialize_duration")]
    pub timeout: Option<Duration>,
    /// The directory that a relative `model` is resolved against.
    #[serde(skip)]
    pub directory: PathBuf,
}

impl EmbeddingsConfig {
    /// Whether a server computes the vectors. The result of [`to_stored`](Self::to_stored) keeps this.
    pub fn is_server(&self) -> bool {
        self.url.is_some()
    }

    /// Returns these stored settings with the `url`, `api_key_env` and `timeout` of `current`, if both are for a
    /// server. Otherwise returns them unchanged.
    #[must_use]
    pub fn with_connection_of(&self, current: &Self) -> Self {
        let mut config = self.clone();
        if self.is_server() && current.is_server() {
            config.url.clone_from(&current.url);
            config.api_key_env.clone_from(&current.api_key_env);
            config.timeout = current.timeout;
        }
        config
    }

    /// Returns the absolute directory of an in-process model, or `None` if `model` is not a directory's path.
    pub(crate) fn find_model_directory(&self) -> Option<PathBuf> {
        if self.is_server() || self.revision.is_some() {
            return None;
        }
        let path = self.directory.join(expand_home_directory(self.model.as_ref()));
        if !self.model.starts_with(['.', '/', '~']) && !path.is_dir() {
            return None;
        }
        Some(std::path::absolute(&path).unwrap_or(path))
    }

    /// Returns `base_name` followed by the settings that change a document's vector.
    pub(crate) fn format_model_name(&self, base_name: &str) -> String {
        let mut name = base_name.to_owned();
        if let Some(dimensions) = self.dimensions {
            name += &format!("/{dimensions}");
        }
        // In process, an empty prefix overrides the model's prompt.
        if let Some(prefix) = &self.document_prefix
            && !(prefix.is_empty() && self.is_server())
        {
            name += &format!(" document_prefix={}", serde_json::Value::from(prefix.as_str()));
        }
        name
    }
}

/// Replaces a leading `~` with the home directory.
pub(crate) fn expand_home_directory(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(relative_path), Some(home)) => home.join(relative_path),
        _ => path.to_owned(),
    }
}

fn serialize_duration<S: Serializer>(duration: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    let text = duration.map(|duration| format!("{}.{:09}s", duration.as_secs(), duration.subsec_nanos()));
    text.serialize(serializer)
}
