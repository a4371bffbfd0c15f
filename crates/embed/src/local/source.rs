//! Locates a model's files, in a directory or on the hub.

use std::path::PathBuf;

use truesync_http::CancellationToken;

use super::{
    directory::read_model_directory,
    hub::{HubModel, HubSettings, get_cache_home},
    spec::ModelSpec,
};
use crate::{config::EmbeddingsConfig, error::EmbedError};

/// The number of a commit's hexadecimal digits in a model's name.
const COMMIT_PREFIX_LENGTH: usize = 12;

/// A model whose files are on disk.
pub(super) struct ResolvedModel {
    /// Identifies the model's files.
    pub name: String,
    /// The settings, with the commit of a model on the hub.
    pub config: EmbeddingsConfig,
    pub spec: ModelSpec,
}

pub(super) enum ModelSource<'a> {
    Directory(PathBuf),
    Hub(HubModel<'a>),
}

impl<'a> ModelSource<'a> {
    pub fn new(config: &'a EmbeddingsConfig, hub: &'a HubSettings) -> Result<Self, EmbedError> {
        match config.find_model_directory() {
            Some(directory) => Ok(Self::Directory(directory)),
            None => Ok(Self::Hub(HubModel::new(hub, &config.model, config.revision.as_deref())?)),
        }
    }

    /// Returns the model's name, if that is known before its files are read.
    pub fn find_name(&self, config: &EmbeddingsConfig) -> Option<String> {
        match self {
            Self::Directory(_) => None,
            Self::Hub(model) => {
                let manifest = model.find_manifest()?;
                Some(format_hub_name(config, &manifest.commit, manifest.find_onnx_file()))
            }
        }
    }

    /// Reads the model's configuration, after downloading any files that are missing.
    pub fn resolve_model(
        &self,
        config: &EmbeddingsConfig,
        cancellation: &CancellationToken,
    ) -> Result<ResolvedModel, EmbedError> {
        let mut config = config.clone();
        let (name, spec) = match self {
            Self::Directory(directory) => {
                read_model_directory(directory, &get_cache_home().join("truesync/model-digests"))?
            }
            Self::Hub(model) => {
                let (commit, spec) = model.fetch_model(cancellation)?;
                let name = format_hub_name(&config, &commit, spec.onnx_file.as_deref());
                config.revision = Some(commit);
                (name, spec)
            }
        };
        Ok(ResolvedModel { name, config, spec })
    }
}

fn format_hub_name(config: &EmbeddingsConfig, commit: &str, onnx_file: Option<&str>) -> String {
    let name = format!("{}@{commit:.COMMIT_PREFIX_LENGTH$}", config.model);
    match onnx_file {
        Some(onnx_file) => format!("{name}:{onnx_file}"),
        None => name,
    }
}
