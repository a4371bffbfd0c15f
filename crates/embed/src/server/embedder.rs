//! The embedder of a server.

use std::{sync::OnceLock, time::Duration};

use truesync_http::CancellationToken;

use super::{compatible::request_vectors, endpoint::Endpoint, native::NativeApi};
use crate::{
    config::EmbeddingsConfig,
    embedder::{DEFAULT_BATCH_SIZE, Embedder},
    error::EmbedError,
};

const DEFAULT_CONCURRENCY: usize = 4;
/// A user waits for a query, so its request fails early.
const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
const QUERY_MAX_RETRIES: u32 = 1;
const QUERY_MAX_RETRY_DELAY: Duration = Duration::from_secs(2);
/// A server's token limit is unknown. A rejected query is retried with each of these lengths that it exceeds.
const TRUNCATED_QUERY_BYTES: [usize; 3] = [8192, 1024, 256];

pub(crate) struct ServerEmbedder {
    config: EmbeddingsConfig,
    documents: Endpoint,
    queries: Endpoint,
    /// The token of the client of `documents`, which follows the token of the current run.
    cancellation: CancellationToken,
    /// Set after the first successful response for documents.
    native_api: OnceLock<Option<NativeApi>>,
}

impl ServerEmbedder {
    pub fn new(url: &str, config: &EmbeddingsConfig) -> Result<Self, EmbedError> {
        if url.is_empty() {
            return Err(EmbedError::Configuration(format!(
                "the model {:?} runs on a server; set `embeddings.url` to the server's URL",
                config.model
            )));
        }
        if config.revision.is_some() {
            return Err(EmbedError::Configuration(
                "`embeddings.revision` does not apply to a server; remove it or `embeddings.url`".to_owned(),
            ));
        }
        let cancellation = CancellationToken::default();
        let mut documents = Endpoint::new(url, config, config.document_prefix.as_deref())?;
        documents.client = documents.client.with_cancellation(cancellation.clone());
        if let Some(timeout) = config.timeout {
            documents.client = documents.client.with_read_timeout(timeout);
        }
        let mut queries = Endpoint::new(url, config, config.query_prefix.as_deref())?;
        queries.client = queries
            .client
            .with_read_timeout(config.timeout.unwrap_or(QUERY_TIMEOUT).min(QUERY_TIMEOUT))
            .with_retry_limits(QUERY_MAX_RETRIES, QUERY_MAX_RETRY_DELAY);
        Ok(Self { config: config.clone(), documents, queries, cancellation, native_api: OnceLock::new() })
    }

    fn request_query_vector(&self, query: &str) -> Result<Vec<f32>, EmbedError> {
        let vector = request_vectors(&self.queries, &[query])?.vectors.pop();
        vector.ok_or_else(|| EmbedError::Rejected("the response has no vector for the query".to_owned()))
    }
}

impl Embedder for ServerEmbedder {
    fn get_model_name(&self) -> String {
        self.config.format_model_name(&self.config.model)
    }

    fn embed_documents(
        &self,
        texts: &[&str],
        cancellation: &CancellationToken,
    ) -> Result<Vec<Vec<f32>>, EmbedError> {
        self.cancellation.set_parent(cancellation);
        if let Some(Some(api)) = self.native_api.get() {
            return api.embed_texts(&self.documents, texts);
        }
        let response = request_vectors(&self.documents, texts)?;
        if self.native_api.get().is_none() {
            let detected_api = NativeApi::detect(&self.documents, &response)?;
            self.native_api.get_or_init(|| detected_api);
        }
        match self.native_api.get() {
            // The vectors of `response` may be those of truncated texts.
            Some(Some(api)) => api.embed_texts(&self.documents, texts),
            _ => Ok(response.vectors),
        }
    }

    fn embed_query(&self, query: &str) -> Result<Vec<f32>, EmbedError> {
        let mut result = self.request_query_vector(query);
        for max_bytes in TRUNCATED_QUERY_BYTES {
            if matches!(result, Err(EmbedError::Rejected(_))) && query.len() > max_bytes {
                result = self.request_query_vector(&query[..query.floor_char_boundary(max_bytes)]);
            }
        }
        result
    }

    fn get_batch_size(&self) -> usize {
        self.config.batch_size.map_or(DEFAULT_BATCH_SIZE, usize::from)
    }

    fn get_concurrency(&self) -> usize {
        self.config.concurrency.map_or(DEFAULT_CONCURRENCY, |count| count.get().into())
    }

    fn get_config(&self) -> Option<&EmbeddingsConfig> {
        Some(&self.config)
    }
}
