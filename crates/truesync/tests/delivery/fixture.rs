//! A database with an embedder and a target.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
use truesync::{
    CancellationToken, Database, DocumentAcl, KnowledgeDocument, Mirror, Principal, SyncOptions,
    deliver::{DeliveryReport, NamedTarget},
    derive::{DeriveConfig, EmbedError, Embedder, Pipeline},
    sources::Documents,
};
use truesync_testkit::{scratch, sql::run_sql};

use crate::memory_target::{LIVE, MemoryTarget};

const FIRST_GROUP: &str = "acl -> 'principals' -> 0 ->> 'identifier'";

/// The body and the only group with read access, by external id.
pub type SourceContent = BTreeMap<String, (String, u8)>;

#[derive(Clone, Copy)]
pub struct MockEmbedder {
    /// Its length is that of the vectors.
    pub model: &'static str,
    pub is_down: bool,
    /// A text that contains this is rejected.
    pub rejected_text: Option<&'static str>,
}

impl Embedder for MockEmbedder {
    fn get_model_name(&self) -> String {
        self.model.to_owned()
    }

    fn embed_documents(&self, texts: &[&str], _: &CancellationToken) -> Result<Vec<Vec<f32>>, EmbedError> {
        if self.is_down {
            return Err(EmbedError::Unavailable("down".to_owned()));
        }
        if texts.iter().any(|text| self.rejected_text.is_some_and(|rejected| text.contains(rejected))) {
            return Err(EmbedError::Rejected("rejected".to_owned()));
        }
        texts.iter().map(|text| self.embed_query(text)).collect()
    }

    fn embed_query(&self, text: &str) -> Result<Vec<f32>, EmbedError> {
        Ok(vec![
            f32::from(text.bytes().chain(self.model.bytes()).map(u16::from).sum::<u16>());
            self.model.len()
        ])
    }
}

pub struct DeliveryFixture {
    pub target: MemoryTarget,
    pub sources: Option<Vec<&'static str>>,
    pub embedder: Option<MockEmbedder>,
    /// Each paragraph of the tests' bodies is a chunk at the default of 12.
    pub chunk_size: usize,
    pub database_location: String,
    directory: Arc<tempfile::TempDir>,
}

pub fn build_content(documents: &[(&str, &str, u8)]) -> SourceContent {
    documents.iter().map(|(id, body, group)| ((*id).to_owned(), ((*body).to_owned(), *group))).collect()
}

/// Returns `count` documents of one chunk, whose ids are `d000` and so on.
pub fn build_numbered_content(count: usize) -> SourceContent {
    (0..count).map(|number| (format!("d{number:03}"), (format!("text {number}"), 1))).collect()
}

pub fn open_mirror(database_location: &str) -> Mirror {
    Mirror::open(&Database::parse(database_location, "".as_ref()).unwrap()).unwrap()
}

pub fn sync_content(mirror: &mut Mirror, source: &str, content: &SourceContent) {
    let build_document = |(id, (body, group)): (&String, &(String, u8))| {
        let acl = DocumentAcl::restricted([Principal::new("group", group.to_string())]);
        KnowledgeDocument::builder(source, id).body(body).acl(acl).build().unwrap()
    };
    let documents: Vec<_> = content.iter().map(build_document).collect();
    let options = SyncOptions { allow_deletes: u64::MAX, ..SyncOptions::default() };
    assert!(!mirror.sync(source, &mut Documents::new(documents), &options).unwrap().needs_attention());
}

/// Formats `entry` as a row of the query in `list_chunks`.
fn format_entry(entry: &Value) -> String {
    let get_text = |key: &str| entry[key].as_str().unwrap();
    let vector = entry["vector"].to_string().replace(".0", "");
    let group = entry["acl"][0].as_str().unwrap().trim_prefix("group:");
    format!(
        "{}|{}|{}|{group}|{}|{vector}",
        get_text("source_id"),
        get_text("external_id"),
        entry["position"],
        get_text("text")
    )
}

impl DeliveryFixture {
    pub fn new() -> Self {
        let directory = Arc::new(tempfile::tempdir().unwrap());
        Self {
            target: MemoryTarget::new(),
            sources: None,
            embedder: Some(MockEmbedder { model: "m", is_down: false, rejected_text: None }),
            chunk_size: 12,
            database_location: directory.path().join("mirror.db").display().to_string(),
            directory,
        }
    }

    /// Returns a fixture that has delivered `content` as the source `wiki`.
    pub fn with_delivered(content: &SourceContent) -> Self {
        let fixture = Self::new();
        fixture.load_content(content);
        fixture.assert_converges();
        fixture.target.take_requests();
        fixture
    }

    pub fn open_mirror(&self) -> Mirror {
        open_mirror(&self.database_location)
    }

    /// Returns the location of a copy of the database. Assign it to `database_location` to restore it.
    pub fn create_backup(&self) -> String {
        if self.database_location.starts_with("postgres") {
            return scratch::create_database_from(self.database_location.rsplit_once('/').unwrap().1);
        }
        self.build_backup_function()()
    }

    /// Like `create_backup`, for SQLite only, and also while the database is in use.
    pub fn build_backup_function(&self) -> impl Fn() -> String + Send + use<> {
        let (location, directory) = (self.database_location.clone(), self.directory.clone());
        move || {
            let path = directory.path().join(format!("{}.db", fastrand::u64(..))).display().to_string();
            run_sql(&location, &format!("VACUUM INTO '{path}'"));
            run_sql(&path, "PRAGMA journal_mode = WAL");
            path
        }
    }

    pub fn set_model(&mut self, model: &'static str) {
        self.embedder.as_mut().unwrap().model = model;
    }

    pub fn build_pipeline(&self) -> Pipeline {
        let config: DeriveConfig = toml::from_str(&format!("chunks.size = {}", self.chunk_size)).unwrap();
        match self.embedder {
            Some(embedder) => config.open().unwrap().with_embedder(Arc::new(embedder)).unwrap(),
            None => config.open().unwrap(),
        }
    }

    pub fn build_target(&self) -> NamedTarget {
        let target = NamedTarget::new("index", Box::new(self.target.clone())).unwrap();
        match &self.sources {
            Some(sources) => target.with_sources(sources.clone()),
            None => target,
        }
    }

    pub fn run_derive(&self) {
        let _ = self.open_mirror().derive(&self.build_pipeline(), &SyncOptions::default()).unwrap();
    }

    /// Syncs `content` as the source `wiki`, and runs the derived work.
    pub fn load_content(&self, content: &SourceContent) {
        sync_content(&mut self.open_mirror(), "wiki", content);
        self.run_derive();
    }

    pub fn deliver_with(&self, options: &SyncOptions) -> truesync::Result<DeliveryReport> {
        self.open_mirror().deliver(&mut self.build_target(), &self.build_pipeline(), options)
    }

    pub fn run_delivery(&self) -> DeliveryReport {
        self.deliver_with(&SyncOptions::default()).unwrap()
    }

    /// Returns the requests since the last call that wrote or deleted entries.
    pub fn take_writes(&self) -> Vec<String> {
        let mut requests = self.target.take_requests();
        requests.retain(|request| request.starts_with("upsert") || request.starts_with("delete"));
        requests
    }

    pub fn list_entries(&self, slot: usize) -> Vec<String> {
        let mut entries: Vec<_> = self.target.list_own_entries(slot).iter().map(format_entry).collect();
        entries.sort();
        entries
    }

    fn query_selected(&self, query: &str) -> Vec<String> {
        let mut rows = run_sql(&self.database_location, query);
        let is_selected =
            |source| self.sources.as_ref().is_none_or(|sources| sources.iter().any(|name| *name == source));
        rows.retain(|row| is_selected(row.split('|').next().unwrap().to_owned()));
        rows.sort();
        rows
    }

    pub fn list_chunks(&self) -> Vec<String> {
        self.query_selected(&format!(
            "SELECT source_id, external_id, position, {FIRST_GROUP}, text, embedding FROM chunks"
        ))
    }

    /// Asserts that every entry of the index `slot` has the ACL and text of a stored document.
    #[track_caller]
    pub fn assert_nothing_revoked(&self, slot: usize, label: &str) {
        let documents = self
            .query_selected(&format!("SELECT source_id, external_id, {FIRST_GROUP}, body FROM documents"));
        for entry in self.list_entries(slot) {
            let [source, id, _, group, text, _] = entry.split('|').collect::<Vec<_>>()[..] else {
                panic!("{entry}")
            };
            let prefix = format!("{source}|{id}|{group}|");
            assert!(
                documents.iter().any(|row| row.starts_with(&prefix) && row.contains(text)),
                "{label}: {entry:?} is not in {documents:?}"
            );
        }
    }

    /// Delivers once, and asserts that the target then equals `chunks`. Returns the counts of upserts and deletes.
    #[track_caller]
    pub fn assert_converges(&self) -> (u64, u64) {
        let report = self.run_delivery();
        assert!(!report.needs_attention() && report.pending == 0, "{report:?}");
        assert_eq!(self.list_entries(LIVE), self.list_chunks());
        (report.upserted, report.deleted)
    }
}
