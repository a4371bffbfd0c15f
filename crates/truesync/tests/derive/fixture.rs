//! A test fixture with a database and a mock embedding server.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use truesync::{
    Database, DocumentAcl, KnowledgeDocument, Mirror, SyncOptions,
    derive::{DeriveConfig, DeriveReport, Pipeline},
    sources::Documents,
};
pub use truesync_testkit::{scratch::create_database_url, sql::run_sql};

use crate::mock_server::{Response, start_server};

type FaultHandler = Box<dyn FnMut(&str, &[String]) -> Option<Response> + Send>;

pub struct MockServerState {
    pub embedded_texts: Vec<String>,
    pub request_count: usize,
    /// Called with the model and the texts. A returned response replaces the server's default response.
    pub fault_handler: FaultHandler,
}

pub struct DeriveFixture {
    pub server: Arc<Mutex<MockServerState>>,
    pub url: String,
    pub database_location: String,
    pub directory: tempfile::TempDir,
}

/// The vector's length is `model.len()`, so that vectors of different models are distinguishable.
pub fn compute_mock_vector(model: &str, text: &str) -> Vec<u32> {
    vec![text.bytes().map(u32::from).sum(); model.len()]
}

pub fn build_document(source: &str, id: &str, body: &str, acl: DocumentAcl) -> KnowledgeDocument {
    KnowledgeDocument::builder(source, id).body(body).acl(acl).build().unwrap()
}

pub fn sync_documents(mirror: &mut Mirror, source: &str, documents: Vec<KnowledgeDocument>) {
    let options = SyncOptions { allow_deletes: u64::MAX, ..SyncOptions::default() };
    assert!(!mirror.sync(source, &mut Documents::new(documents), &options).unwrap().needs_attention());
}

impl DeriveFixture {
    pub fn new() -> Self {
        let server = Arc::new(Mutex::new(MockServerState {
            embedded_texts: Vec::new(),
            request_count: 0,
            fault_handler: Box::new(|_, _| None),
        }));
        let shared_state = server.clone();
        let url = start_server(move |request| {
            let (body, mut server) =
                (serde_json::from_slice::<Value>(&request.body).unwrap(), shared_state.lock());
            let (model, texts) = (
                body["model"].as_str().unwrap(),
                serde_json::from_value::<Vec<String>>(body["input"].clone()).unwrap(),
            );
            server.request_count += 1;
            (server.fault_handler)(model, &texts).unwrap_or_else(|| {
                server.embedded_texts.extend(texts.clone());
                let reversed_texts = texts.iter().enumerate().rev();
                let data: Vec<_> = reversed_texts
                    .map(|(index, text)| json!({"index": index, "embedding": compute_mock_vector(model, text)}))
                    .collect();
                Response::json(json!({"data": data}))
            })
        });
        let directory = tempfile::tempdir().unwrap();
        Self {
            server,
            url,
            database_location: directory.path().join("mirror.db").display().to_string(),
            directory,
        }
    }

    pub fn on_postgres() -> Self {
        Self { database_location: create_database_url(), ..Self::new() }
    }

    pub fn open_mirror(&self) -> Mirror {
        Mirror::open(&Database::parse(&self.database_location, "".as_ref()).unwrap()).unwrap()
    }

    pub fn open_pipeline(&self, config: &str) -> Pipeline {
        DeriveConfig { directory: self.directory.path().into(), ..toml::from_str(config).unwrap() }
            .open()
            .unwrap()
    }

    pub fn build_embedding_pipeline(&self, model: &str, size: usize) -> Pipeline {
        self.open_pipeline(&format!(
            "chunks.size = {size}\nembeddings = {{ url = '{}', model = '{model}', batch_size = 4 }}",
            self.url
        ))
    }

    /// Syncs `documents`, as `(id, body)` pairs, to the source `wiki`.
    pub fn load_documents(&self, documents: &[(&str, &str)]) {
        sync_documents(
            &mut self.open_mirror(),
            "wiki",
            documents
                .iter()
                .map(|(id, body)| build_document("wiki", id, body, DocumentAcl::default()))
                .collect(),
        );
    }

    pub fn run_pipeline(&self, pipeline: &Pipeline) -> DeriveReport {
        self.open_mirror().derive(pipeline, &SyncOptions::default()).unwrap()
    }

    /// Runs the pipeline with the model `m`, and returns the embedded texts, sorted.
    pub fn embed_pending_texts(&self) -> Vec<String> {
        let _ = self.run_pipeline(&self.build_embedding_pipeline("m", 12));
        let mut texts = std::mem::take(&mut self.server.lock().embedded_texts);
        texts.sort();
        texts
    }

    pub fn set_fault_handler(
        &self,
        handler: impl FnMut(&str, &[String]) -> Option<Response> + Send + 'static,
    ) {
        self.server.lock().fault_handler = Box::new(handler);
    }

    pub fn list_failure_subjects(&self) -> Vec<String> {
        self.open_mirror()
            .list_failures("wiki")
            .unwrap()
            .into_iter()
            .map(|recorded| recorded.failure.subject)
            .collect()
    }

    pub fn run_sql(&self, query: &str) -> Vec<String> {
        run_sql(&self.database_location, query)
    }
}
