//! Selects the built-in embedder that the settings describe.

use std::sync::Arc;

#[cfg(feature = "in-process")]
use crate::local::{HubSettings, LocalEmbedder};
use crate::{config::EmbeddingsConfig, embedder::Embedder, error::EmbedError, server::ServerEmbedder};

impl EmbeddingsConfig {
    /// Validates the settings and returns their embedder. Does no I/O; a model is loaded on first use.
    pub fn open(&self) -> Result<Arc<dyn Embedder>, EmbedError> {
        self.check_model_name()?;
        match &self.url {
            Some(url) => Ok(Arc::new(ServerEmbedder::new(url, self)?)),
            #[cfg(feature = "in-process")]
            None => self.open_with_hub(HubSettings::from_env()),
            #[cfg(not(feature = "in-process"))]
            None => Err(EmbedError::Configuration(
                "this build has no in-process models; set `embeddings.url`, or enable the feature `models`"
                    .to_owned(),
            )),
        }
    }

    /// Like [`open`](Self::open), but with `hub` in place of the settings in the environment.
    #[cfg(feature = "in-process")]
    pub fn open_with_hub(&self, hub: HubSettings) -> Result<Arc<dyn Embedder>, EmbedError> {
        if self.is_server() {
            return self.open();
        }
        self.check_model_name()?;
        Ok(Arc::new(LocalEmbedder::new(self, hub)?))
    }

    fn check_model_name(&self) -> Result<(), EmbedError> {
        if self.model.trim().is_empty() || self.model.contains('\0') {
            return Err(EmbedError::Configuration(
                "`embeddings.model` is blank or contains NUL; set it to a model name".to_owned(),
            ));
        }
        Ok(())
    }

    /// Returns the settings to store with the vectors, so that queries are embedded with the same model. They have
    /// no secret: a server's `url` is empty until [`with_connection_of`](Self::with_connection_of) sets it. Call
    /// this on [`Embedder::get_config`] after [`Embedder::prepare_model`], so that `revision` is the commit in use.
    #[must_use]
    pub fn to_stored(&self) -> Self {
        Self {
            url: self.url.as_ref().map(|_| String::new()),
            model: self
                .find_model_directory()
                .map_or_else(|| self.model.clone(), |path| path.display().to_string()),
            revision: self.revision.clone(),
            query_prefix: self.query_prefix.clone(),
            document_prefix: self.document_prefix.clone(),
            dimensions: self.dimensions,
            ..Self::default()
        }
    }
}
