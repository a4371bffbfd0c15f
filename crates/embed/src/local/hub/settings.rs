//! The hub's address, credentials and cache directory.

use std::path::PathBuf;

use truesync_http::Secret;

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";

/// How models are downloaded from the Hugging Face hub.
#[derive(Clone, Debug)]
pub struct HubSettings {
    /// The URL of the hub or of a mirror.
    pub endpoint: String,
    /// The directory with a `models--OWNER--NAME` directory for each model.
    pub cache_directory: PathBuf,
    /// The access token, for private and gated models.
    pub token: Option<Secret>,
    /// The file that holds the access token if `token` is not set.
    pub token_path: Option<PathBuf>,
    /// Whether only cached files are used.
    pub is_offline: bool,
}

impl HubSettings {
    /// Reads the environment variables that `huggingface_hub` reads.
    pub fn from_env() -> Self {
        let home = read_path_variable("HF_HOME").unwrap_or_else(|| get_cache_home().join("huggingface"));
        let endpoint = std::env::var("HF_ENDPOINT").ok().filter(|endpoint| !endpoint.is_empty());
        let offline_value = std::env::var("HF_HUB_OFFLINE").unwrap_or_default().to_ascii_lowercase();
        Self {
            endpoint: endpoint.unwrap_or_else(|| DEFAULT_ENDPOINT.to_owned()),
            cache_directory: read_path_variable("HF_HUB_CACHE").unwrap_or_else(|| home.join("hub")),
            token: Secret::from_env_if_set("HF_TOKEN"),
            token_path: Some(read_path_variable("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"))),
            is_offline: matches!(offline_value.as_str(), "1" | "on" | "true" | "yes"),
        }
    }

    pub(super) fn load_token(&self) -> Option<Secret> {
        self.token.clone().or_else(|| {
            let text = std::fs::read_to_string(self.token_path.as_ref()?).ok()?;
            Some(text.trim()).filter(|token| !token.is_empty()).map(Secret::new)
        })
    }
}

pub(in crate::local) fn get_cache_home() -> PathBuf {
    read_path_variable("XDG_CACHE_HOME")
        .unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache"))
}

fn read_path_variable(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(crate::config::expand_home_directory(value.as_ref()))
}
