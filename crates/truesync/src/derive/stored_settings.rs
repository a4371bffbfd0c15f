//! The settings of the stored chunks and vectors. With them, a process that has no config can chunk new documents
//! and embed queries.

use std::sync::Arc;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use truesync_embed::{Embedder, EmbeddingsConfig};
use truesync_store::{
    StoreError,
    derived::{DerivedStore, Model},
};

use super::chunker::Chunker;
use crate::{CancellationToken, Error, Result};

pub(super) const CHUNK_SETTINGS_KEY: &str = "chunks";
const TEXT_VERSIONS: [u32; 2] = [truesync_text::ALGORITHM_VERSION, truesync_text::ANALYZER_VERSION];

#[derive(Deserialize, Serialize)]
pub(super) struct ChunkSettings {
    /// The value of `TEXT_VERSIONS` in the release that stored them.
    versions: [u32; 2],
    size: usize,
    overlap: usize,
    /// The name of the model whose token limit applies.
    model_name: Option<String>,
    model: Option<EmbeddingsConfig>,
}

fn load_setting<T: DeserializeOwned>(store: &mut dyn DerivedStore, key: &str) -> Result<Option<T>> {
    let Some(json) = store.get_setting(key)? else { return Ok(None) };
    let to_error = |error| StoreError::Corrupt(format!("the setting {key:?} in derived_settings: {error}"));
    Ok(Some(serde_json::from_str(&json).map_err(to_error)?))
}

fn save_setting(store: &mut dyn DerivedStore, key: &str, value: &impl Serialize) -> Result<()> {
    let json = serde_json::json!(value).to_string();
    if store.get_setting(key)?.as_ref() != Some(&json) {
        store.put_setting(key, Some(&json))?;
    }
    Ok(())
}

/// Returns `chunker` with the token limit of `embedder`, whose files are downloaded if necessary.
pub(super) fn apply_token_limit(
    chunker: &Chunker,
    embedder: &dyn Embedder,
    cancel: &CancellationToken,
) -> Result<Chunker> {
    embedder.prepare_model(cancel)?;
    let mut chunker = chunker.clone();
    chunker.token_limit = embedder.load_token_limit()?.map(|limit| (embedder.get_model_name(), limit));
    Ok(chunker)
}

impl ChunkSettings {
    pub fn load(store: &mut dyn DerivedStore) -> Result<Option<Self>> {
        load_setting(store, CHUNK_SETTINGS_KEY)
    }

    pub fn save(
        store: &mut dyn DerivedStore,
        chunker: &Chunker,
        embedder: Option<&dyn Embedder>,
    ) -> Result<()> {
        let model_name = chunker.token_limit.as_ref().map(|(name, _)| name.clone());
        let model = embedder.filter(|_| model_name.is_some()).and_then(Embedder::get_config);
        let settings = Self {
            versions: TEXT_VERSIONS,
            size: chunker.size,
            overlap: chunker.overlap,
            model_name,
            model: model.map(EmbeddingsConfig::to_stored),
        };
        save_setting(store, CHUNK_SETTINGS_KEY, &settings)
    }

    /// Whether this release would make other chunks or terms from the same settings.
    pub fn is_outdated(&self) -> bool {
        self.versions != TEXT_VERSIONS
    }

    /// Records that the chunks are those of this release.
    pub fn save_current_versions(self, store: &mut dyn DerivedStore) -> Result<()> {
        save_setting(store, CHUNK_SETTINGS_KEY, &Self { versions: TEXT_VERSIONS, ..self })
    }

    /// Rebuilds the chunker. `configured` is the caller's embedder, which is used if it is the stored model.
    pub fn open_chunker(
        &self,
        configured: Option<&Arc<dyn Embedder>>,
        cancel: &CancellationToken,
    ) -> Result<Chunker> {
        let chunker = Chunker::new(self.size, self.overlap)?;
        let Some(name) = &self.model_name else { return Ok(chunker) };
        apply_token_limit(&chunker, &*open_embedder(name, self.model.as_ref(), configured)?, cancel)
    }
}

pub(super) fn format_model_key(model: &Model) -> String {
    format!("model {}", model.id)
}

pub(super) fn save_model_settings(
    store: &mut dyn DerivedStore,
    model: &Model,
    embedder: &dyn Embedder,
) -> Result<()> {
    match embedder.get_config() {
        Some(config) => save_setting(store, &format_model_key(model), &config.to_stored()),
        None => Ok(()),
    }
}

/// Returns the embedder of `model`: `configured` if that is the same model, or else one from the stored settings.
pub(crate) fn open_model(
    store: &mut dyn DerivedStore,
    model: &Model,
    configured: Option<&Arc<dyn Embedder>>,
) -> Result<Arc<dyn Embedder>> {
    open_embedder(&model.name, load_setting(store, &format_model_key(model))?.as_ref(), configured)
}

fn open_embedder(
    name: &str,
    stored: Option<&EmbeddingsConfig>,
    configured: Option<&Arc<dyn Embedder>>,
) -> Result<Arc<dyn Embedder>> {
    if let Some(embedder) = configured.filter(|embedder| embedder.get_model_name() == name) {
        return Ok(embedder.clone());
    }
    // The address of a server is not stored.
    let server_config =
        configured.and_then(|embedder| embedder.get_config()).filter(|config| config.is_server());
    let embedder = match (stored, server_config) {
        (Some(stored), _) if !stored.is_server() => Some(stored.open()?),
        (Some(stored), Some(server_config)) => Some(stored.with_connection_of(server_config).open()?),
        _ => None,
    };
    if let Some(embedder) = embedder {
        embedder.prepare_model(&CancellationToken::default())?;
        if embedder.get_model_name() == name {
            return Ok(embedder);
        }
    }
    Err(Error::Configuration(format!(
        "the stored vectors are from the model {name:?}, which is not configured; set `embeddings` to that model"
    )))
}
