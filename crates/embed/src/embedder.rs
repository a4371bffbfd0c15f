//! The trait that every embedder implements.

use std::{fmt, sync::Arc};

use truesync_http::CancellationToken;

use crate::{config::EmbeddingsConfig, error::EmbedError};

/// The default maximum batch size of Hugging Face's server.
pub(crate) const DEFAULT_BATCH_SIZE: usize = 32;

/// Computes the vectors of documents and queries with one model.
///
/// An implementation need not validate its vectors or isolate a rejected text, because
/// [`BatchEmbedder`](crate::BatchEmbedder) and [`compute_query_vector`](crate::compute_query_vector) do.
pub trait Embedder: Send + Sync {
    /// Returns the name that is stored with the vectors. It covers everything that changes a document's vector, so
    /// vectors with equal names are comparable. It is cheap, uses no network, and is final once
    /// [`prepare_model`](Self::prepare_model) has succeeded.
    fn get_model_name(&self) -> String;

    /// Returns one vector for each of `texts`, in order, with the document prefix applied.
    fn embed_documents(
        &self,
        texts: &[&str],
        cancellation: &CancellationToken,
    ) -> Result<Vec<Vec<f32>>, EmbedError>;

    /// Returns the vector of `query`, with the query prefix applied. A built-in embedder truncates a query that is
    /// too long for the model. By default, a query is embedded as a document.
    fn embed_query(&self, query: &str) -> Result<Vec<f32>, EmbedError> {
        let vector = self.embed_documents(&[query], &CancellationToken::default())?.pop();
        vector.ok_or_else(|| EmbedError::Rejected("the embedder returned no vector for the query".to_owned()))
    }

    /// Downloads the model's files if they are not cached, which fixes its revision. Does not load the model, and is
    /// cheap if the files are present. Call it before the result of `get_model_name` is stored. With a
    /// `cancellation` that is already cancelled, it sends no request, and succeeds only if the files are cached.
    fn prepare_model(&self, _cancellation: &CancellationToken) -> Result<(), EmbedError> {
        Ok(())
    }

    /// Returns the maximum number of texts in one call of `embed_documents`; at least 1.
    fn get_batch_size(&self) -> usize {
        DEFAULT_BATCH_SIZE
    }

    /// Returns the maximum number of concurrent calls of `embed_documents`; at least 1.
    fn get_concurrency(&self) -> usize {
        1
    }

    /// Whether this is a built-in model that runs in this process. Does no I/O.
    fn is_in_process(&self) -> bool {
        false
    }

    /// Returns the limit on a document's length, if the model has one and it is known. Loads only the tokenizer.
    fn load_token_limit(&self) -> Result<Option<TokenLimit>, EmbedError> {
        Ok(None)
    }

    /// Returns the settings of a built-in embedder. Once a model from the hub is prepared, `revision` is its commit.
    fn get_config(&self) -> Option<&EmbeddingsConfig> {
        None
    }
}

/// A model's limit on the length of a document. Clones share the tokenizer.
#[derive(Clone)]
pub struct TokenLimit {
    /// The maximum result of [`count_tokens`](Self::count_tokens) for a document. Special tokens and the document
    /// prefix are already subtracted.
    pub max_tokens: usize,
    counter: Arc<dyn Fn(&str) -> usize + Send + Sync>,
}

impl TokenLimit {
    /// Creates a limit of `max_tokens`, as `counter` counts them.
    pub fn new(max_tokens: usize, counter: impl Fn(&str) -> usize + Send + Sync + 'static) -> Self {
        Self { max_tokens, counter: Arc::new(counter) }
    }

    /// Returns the number of tokens in `text`, without special tokens.
    pub fn count_tokens(&self, text: &str) -> usize {
        (self.counter)(text)
    }
}

impl fmt::Debug for TokenLimit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("TokenLimit").field("max_tokens", &self.max_tokens).finish_non_exhaustive()
    }
}
