//! The embedder that runs a model in this process.

use std::{num::NonZero, sync::Arc};

use truesync_http::CancellationToken;

use super::{
    hub::HubSettings,
    load_once::LoadOnce,
    onnx::OnnxModel,
    pooling::normalize_vector,
    source::{ModelSource, ResolvedModel},
    spec::{ModelSpec, Weights},
    static_model::StaticModel,
    tokenizer::Tokenizer,
};
use crate::{
    config::EmbeddingsConfig,
    embedder::{Embedder, TokenLimit},
    error::EmbedError,
};

/// Batching does not speed up a transformer on a CPU, and small batches keep all cores busy to the end of a run.
const TRANSFORMER_BATCH_SIZE: usize = 4;
const STATIC_BATCH_SIZE: usize = 64;

enum Network {
    Static(StaticModel),
    Onnx(Box<OnnxModel>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TextKind {
    Document,
    Query,
}

pub(crate) struct LocalEmbedder {
    config: EmbeddingsConfig,
    hub: HubSettings,
    model: LoadOnce<ResolvedModel>,
    tokenizer: LoadOnce<Arc<Tokenizer>>,
    network: LoadOnce<Network>,
}

impl LocalEmbedder {
    pub fn new(config: &EmbeddingsConfig, hub: HubSettings) -> Result<Self, EmbedError> {
        for (key, is_set) in
            [("api_key_env", config.api_key_env.is_some()), ("timeout", config.timeout.is_some())]
        {
            if is_set {
                return Err(EmbedError::Configuration(format!(
                    "`embeddings.{key}` applies only to a server; set `embeddings.url` or remove it"
                )));
            }
        }
        let (model, tokenizer, network) = (LoadOnce::new(), LoadOnce::new(), LoadOnce::new());
        Ok(Self { config: config.clone(), hub, model, tokenizer, network })
    }

    fn resolve_model(&self, cancellation: &CancellationToken) -> Result<&ResolvedModel, EmbedError> {
        if let Some(model) = self.model.get() {
            return Ok(model);
        }
        // Concurrent downloads wait on a file lock instead, where they can be cancelled.
        let model = ModelSource::new(&self.config, &self.hub)?.resolve_model(&self.config, cancellation)?;
        Ok(self.model.insert(model))
    }

    fn load_tokenizer(&self, spec: &ModelSpec) -> Result<&Arc<Tokenizer>, EmbedError> {
        self.tokenizer
            .get_or_load(|| Tokenizer::load(&spec.tokenizer_path, spec.is_lowercasing).map(Arc::new))
    }

    fn load_network(&self, spec: &ModelSpec) -> Result<&Network, EmbedError> {
        self.network.get_or_load(|| match &spec.weights {
            Weights::Static(path) => StaticModel::load(path).map(Network::Static),
            Weights::Onnx(path) => OnnxModel::load(path).map(Box::new).map(Network::Onnx),
        })
    }

    /// Returns the model's specification, after loading its tokenizer and its network concurrently.
    fn load_model(&self, cancellation: &CancellationToken) -> Result<&ModelSpec, EmbedError> {
        let spec = &self.resolve_model(cancellation)?.spec;
        std::thread::scope(|scope| {
            if self.tokenizer.get().is_none() && self.network.get().is_none() {
                // If the thread cannot start or the load fails, the next `load_network` retries and returns the error.
                let _ = std::thread::Builder::new().spawn_scoped(scope, || self.load_network(spec).is_ok());
            }
            self.load_tokenizer(spec).map(|_| spec)
        })
    }

    fn get_prefix<'a>(&'a self, spec: &'a ModelSpec, kind: TextKind) -> &'a str {
        match kind {
            TextKind::Document => self.config.document_prefix.as_ref().unwrap_or(&spec.document_prompt),
            TextKind::Query => self.config.query_prefix.as_ref().unwrap_or(&spec.query_prompt),
        }
    }

    /// Returns the model's input for `text`: its tokens, with the prefix and a transformer's special tokens.
    fn build_input(&self, spec: &ModelSpec, text: &str, kind: TextKind) -> Result<Vec<u32>, EmbedError> {
        let tokenizer = self.load_tokenizer(spec)?;
        let mut token_ids = tokenizer.tokenize_text(&[self.get_prefix(spec, kind), text].concat())?;
        let Some(max_tokens) = spec.max_tokens else {
            token_ids.retain(|id| Some(*id) != tokenizer.unknown_id);
            return Ok(token_ids);
        };
        let special_count = tokenizer.leading_ids.len() + tokenizer.trailing_ids.len();
        if kind == TextKind::Query {
            token_ids.truncate(max_tokens.saturating_sub(special_count));
        }
        let token_count = token_ids.len() + special_count;
        if !(1..=max_tokens).contains(&token_count) {
            return Err(EmbedError::Rejected(format!(
                "the text has {token_count} tokens, and the model accepts 1 to {max_tokens}"
            )));
        }
        Ok([&tokenizer.leading_ids[..], &token_ids, &tokenizer.trailing_ids].concat())
    }

    fn compute_vector(
        &self,
        spec: &ModelSpec,
        token_ids: &[u32],
        kind: TextKind,
    ) -> Result<Vec<f32>, EmbedError> {
        let mut vector = match self.load_network(spec)? {
            Network::Static(model) => model.compute_vector(token_ids)?,
            Network::Onnx(model) => {
                self.pool_tokens(spec, &model.encode_tokens(token_ids)?, token_ids.len(), kind)?
            }
        };
        if let Some(dimensions) = self.config.dimensions {
            if dimensions.get() > vector.len() {
                return Err(EmbedError::Configuration(format!(
                    "`embeddings.dimensions` is {dimensions}, and the model has only {}; lower or remove it",
                    vector.len()
                )));
            }
            vector.truncate(dimensions.get());
        }
        if spec.is_normalized {
            normalize_vector(&mut vector);
        }
        Ok(vector)
    }

    fn pool_tokens(
        &self,
        spec: &ModelSpec,
        states: &[f32],
        token_count: usize,
        kind: TextKind,
    ) -> Result<Vec<f32>, EmbedError> {
        let (prefix, mut prompt_token_count) = (self.get_prefix(spec, kind), 0);
        if !spec.is_prompt_pooled && !prefix.is_empty() {
            let tokenizer = self.load_tokenizer(spec)?;
            prompt_token_count = tokenizer.leading_ids.len() + tokenizer.tokenize_text(prefix)?.len();
        }
        Ok(spec.pooling.pool_tokens(states, states.len() / token_count, prompt_token_count))
    }

    /// Returns the name of the model's files if it is known without the network.
    fn find_base_name(&self) -> Option<String> {
        if let Some(model) = self.model.get() {
            return Some(model.name.clone());
        }
        match ModelSource::new(&self.config, &self.hub).ok()? {
            ModelSource::Directory(_) => {
                Some(self.resolve_model(&CancellationToken::default()).ok()?.name.clone())
            }
            source => source.find_name(&self.config),
        }
    }
}

impl Embedder for LocalEmbedder {
    fn get_model_name(&self) -> String {
        self.config.format_model_name(self.find_base_name().as_ref().unwrap_or(&self.config.model))
    }

    fn embed_documents(
        &self,
        texts: &[&str],
        cancellation: &CancellationToken,
    ) -> Result<Vec<Vec<f32>>, EmbedError> {
        let spec = self.load_model(cancellation)?;
        // All texts are checked first, so that a rejection wastes no inference.
        let inputs: Result<Vec<_>, _> =
            texts.iter().map(|text| self.build_input(spec, text, TextKind::Document)).collect();
        let mut vectors = Vec::with_capacity(texts.len());
        for token_ids in inputs? {
            if cancellation.is_cancelled() {
                return Err(EmbedError::Cancelled);
            }
            vectors.push(self.compute_vector(spec, &token_ids, TextKind::Document)?);
        }
        Ok(vectors)
    }

    fn embed_query(&self, query: &str) -> Result<Vec<f32>, EmbedError> {
        let spec = self.load_model(&CancellationToken::default())?;
        self.compute_vector(spec, &self.build_input(spec, query, TextKind::Query)?, TextKind::Query)
    }

    fn prepare_model(&self, cancellation: &CancellationToken) -> Result<(), EmbedError> {
        self.resolve_model(cancellation).map(drop)
    }

    fn get_batch_size(&self) -> usize {
        let is_static =
            self.model.get().is_some_and(|model| matches!(model.spec.weights, Weights::Static(_)));
        let default_size = if is_static { STATIC_BATCH_SIZE } else { TRANSFORMER_BATCH_SIZE };
        self.config.batch_size.map_or(default_size, usize::from)
    }

    fn get_concurrency(&self) -> usize {
        match self.config.concurrency {
            Some(count) => count.get().into(),
            None => std::thread::available_parallelism().map_or(1, NonZero::get),
        }
    }

    fn is_in_process(&self) -> bool {
        true
    }

    fn load_token_limit(&self) -> Result<Option<TokenLimit>, EmbedError> {
        let spec = &self.resolve_model(&CancellationToken::default())?.spec;
        let Some(model_limit) = spec.max_tokens else { return Ok(None) };
        let tokenizer = self.load_tokenizer(spec)?.clone();
        let prefix = self.get_prefix(spec, TextKind::Document).to_owned();
        let prefix_count = tokenizer.tokenize_text(&prefix)?.len();
        let reserved_count = prefix_count + tokenizer.leading_ids.len() + tokenizer.trailing_ids.len();
        if reserved_count >= model_limit {
            return Err(EmbedError::Configuration(format!(
                "the document prefix and special tokens take {reserved_count} of the model's {model_limit} tokens; \
                 shorten `embeddings.document_prefix`"
            )));
        }
        // The prefix is tokenized with the text, because a token may span both. A text that cannot be tokenized
        // counts as empty here, and is rejected when it is embedded.
        Ok(Some(TokenLimit::new(model_limit - reserved_count, move |text| {
            let token_ids = tokenizer.tokenize_text(&[&prefix, text].concat()).unwrap_or_default();
            token_ids.len().saturating_sub(prefix_count)
        })))
    }

    fn get_config(&self) -> Option<&EmbeddingsConfig> {
        Some(self.model.get().map_or(&self.config, |model| &model.config))
    }
}
