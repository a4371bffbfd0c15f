//! A pool with an embedder whose vectors are word counts.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use truesync::{
    Caller, CancellationToken, Database, DocumentAcl, KnowledgeDocument, MirrorPool, SyncOptions,
    derive::{EmbedError, Embedder, Pipeline, TokenLimit},
    search::{SearchMode, SearchQuery, SearchResults},
};

use crate::fixture::{DeriveFixture, build_document, sync_documents};

pub const MODES: [SearchMode; 3] = [SearchMode::Keyword, SearchMode::Vector, SearchMode::Hybrid];

/// Declares a test for each store, from a function that takes a `SearchFixture`.
macro_rules! test_on_both_stores {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use crate::{fixture::DeriveFixture, search_fixture::SearchFixture};

            #[test]
            fn on_sqlite() {
                super::$name(&SearchFixture::new(DeriveFixture::new()));
            }

            #[test]
            #[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
            fn on_postgres() {
                super::$name(&SearchFixture::new(DeriveFixture::on_postgres()));
            }
        }
    )*};
}
pub(crate) use test_on_both_stores;

#[derive(Default)]
pub struct WordEmbedder {
    pub dimensions: usize,
    /// A token is a word.
    pub max_tokens: Option<usize>,
    pub is_down: AtomicBool,
    pub text_count: AtomicUsize,
}

impl WordEmbedder {
    pub fn new(dimensions: usize) -> Arc<Self> {
        Arc::new(Self { dimensions, ..Self::default() })
    }

    pub fn compute_vector(&self, text: &str) -> Vec<f32> {
        let mut vector = vec![0.0; self.dimensions];
        for word in text.split_whitespace() {
            let hash =
                word.bytes().fold(0_usize, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
            vector[hash % self.dimensions] += 1.0;
        }
        vector
    }
}

impl Embedder for WordEmbedder {
    fn get_model_name(&self) -> String {
        format!("words/{}", self.dimensions)
    }

    fn embed_documents(&self, texts: &[&str], _: &CancellationToken) -> Result<Vec<Vec<f32>>, EmbedError> {
        if self.is_down.load(Relaxed) {
            return Err(EmbedError::Unavailable("the embedder is down".to_owned()));
        }
        self.text_count.fetch_add(texts.len(), Relaxed);
        for text in texts {
            assert!(text.split_whitespace().count() <= self.max_tokens.unwrap_or(usize::MAX), "{text}");
        }
        Ok(texts.iter().map(|text| self.compute_vector(text)).collect())
    }

    fn load_token_limit(&self) -> Result<Option<TokenLimit>, EmbedError> {
        Ok(self
            .max_tokens
            .map(|max_tokens| TokenLimit::new(max_tokens, |text| text.split_whitespace().count())))
    }
}

pub struct SearchFixture {
    pub base: DeriveFixture,
    pub pool: MirrorPool,
}

impl SearchFixture {
    pub fn new(base: DeriveFixture) -> Self {
        let pool = MirrorPool::new(Database::parse(&base.database_location, "".as_ref()).unwrap());
        Self { base, pool }
    }

    pub fn sync(&self, source: &str, documents: Vec<KnowledgeDocument>) {
        sync_documents(&mut self.base.open_mirror(), source, documents);
    }

    /// Syncs public documents, as `(id, body)` pairs, to the source `wiki`.
    pub fn sync_bodies(&self, documents: &[(&str, &str)]) {
        self.sync(
            "wiki",
            documents
                .iter()
                .map(|(id, body)| build_document("wiki", id, body, DocumentAcl::public()))
                .collect(),
        );
    }

    pub fn build_pipeline(&self, size: usize, embedder: &Arc<WordEmbedder>) -> Pipeline {
        self.base.open_pipeline(&format!("chunks.size = {size}")).with_embedder(embedder.clone()).unwrap()
    }

    pub fn try_search(&self, query: &SearchQuery, pipeline: &Pipeline) -> truesync::Result<SearchResults> {
        self.pool.search(query, pipeline, &SyncOptions::default())
    }

    pub fn list_ids(&self, query: &SearchQuery, pipeline: &Pipeline) -> Vec<String> {
        self.try_search(query, pipeline).unwrap().hits.into_iter().map(|hit| hit.external_id).collect()
    }

    /// Searches as the operator, with no pipeline.
    pub fn find_ids(&self, text: &str) -> Vec<String> {
        self.list_ids(&SearchQuery::new(text, Caller::Operator), &Pipeline::default())
    }

    pub fn list_texts(&self, text: &str, mode: SearchMode, pipeline: &Pipeline) -> Vec<String> {
        let results = self.try_search(&build_query(text, Caller::Operator, mode), pipeline).unwrap();
        results.hits.into_iter().map(|hit| hit.text).collect()
    }
}

pub fn build_query(text: &str, caller: Caller, mode: SearchMode) -> SearchQuery {
    let mut query = SearchQuery::new(text, caller);
    query.mode = Some(mode);
    query
}
