//! A mirror, a scripted source and a fixed clock, with accessors for the stored state.

use std::{path::Path, sync::Arc, time::Duration};

use parking_lot::Mutex;
pub use truesync::{
    Change, ChangeHint, DocumentAcl, Error, Mirror, Report, SyncMode, SyncOptions,
    sources::{Fetched, Shape},
};
use truesync::{
    SourceStatus,
    store::{Access, Deletion, SqliteStore, StoredDocument},
};

use crate::fault_injection::{FaultInjectingStore, FaultPlan};
pub use crate::{fault_injection::Fault, scripted_source::*};

pub struct EngineFixture {
    pub mirror: Mirror,
    pub source: ScriptedSource,
    pub options: SyncOptions,
    pub fault_plan: Arc<Mutex<FaultPlan>>,
}

impl EngineFixture {
    fn with_store(store: SqliteStore, shape: Shape) -> Self {
        let fault_plan = Arc::<Mutex<FaultPlan>>::default();
        let mut options =
            SyncOptions { fixed_time: "2026-01-01T00:00:00Z".parse().ok(), ..SyncOptions::default() };
        options.batching.read_ahead = false;
        Self {
            mirror: Mirror::with_store(FaultInjectingStore { inner: store, plan: fault_plan.clone() }),
            source: ScriptedSource::new(shape),
            options,
            fault_plan,
        }
    }

    pub fn new(shape: Shape) -> Self {
        Self::with_store(SqliteStore::in_memory().unwrap(), shape)
    }

    pub fn open(path: &Path) -> Self {
        Self::with_store(SqliteStore::open(path, Access::Create).unwrap(), Shape::Listing)
    }

    /// Creates a source without a cursor and syncs `steps` once.
    pub fn from_listing(steps: impl Into<Vec<Step>>) -> Self {
        let mut fixture = Self::new(Shape::Listing);
        fixture.run_sync(steps);
        fixture
    }

    /// Creates a source with a cursor and syncs `steps` once. The stored cursor is `c0`.
    pub fn from_feed(steps: impl Into<Vec<Step>>) -> Self {
        let mut fixture = Self::new(Shape::Listing);
        fixture.source.description.has_cursor = true;
        fixture.source.cursor_now = Some("c0".to_owned());
        fixture.run_sync(steps);
        fixture
    }

    /// Syncs with one element of `responses` for each `list` call.
    pub fn try_sync<const N: usize>(&mut self, responses: [Vec<Step>; N]) -> truesync::Result<Report> {
        self.source.responses = responses.into();
        self.source.requests.clear();
        self.source.read_ids.clear();
        self.mirror.sync(SOURCE_NAME, &mut self.source, &self.options)
    }

    pub fn sync(&mut self, steps: impl Into<Vec<Step>>) -> Report {
        self.try_sync([steps.into()]).unwrap()
    }

    pub fn run_sync(&mut self, steps: impl Into<Vec<Step>>) {
        let _ = self.sync(steps);
    }

    /// Syncs, expects `Error::BrokeOff`, and returns its cause.
    pub fn sync_expecting_error(&mut self, steps: impl Into<Vec<Step>>) -> Error {
        match self.try_sync([steps.into()]) {
            Err(Error::BrokeOff { cause, .. }) => *cause,
            other => panic!("expected Error::BrokeOff, got {other:?}"),
        }
    }

    pub fn apply_hints(&mut self, hints: &[ChangeHint]) -> truesync::Result<Report> {
        self.source.requests.clear();
        self.mirror.add_hints(SOURCE_NAME, hints)?;
        self.mirror.apply_hints(SOURCE_NAME, &mut self.source, &self.options)
    }

    pub fn inject_faults(&mut self, faults: &[Fault]) {
        *self.fault_plan.lock() =
            FaultPlan { faults: faults.iter().copied().collect(), attempts: Vec::new() };
    }

    pub fn advance_clock_hours(&mut self, hours: u64) {
        self.options.fixed_time = self.options.fixed_time.map(|now| now + Duration::from_secs(hours * 3600));
    }

    /// The last run's requests, such as `full`, `since c0` or `full at p1`.
    pub fn format_requests(&self) -> Vec<String> {
        let requests = self.source.requests.iter().map(|request| {
            let start = match request.mode {
                SyncMode::Full => "full".to_owned(),
                _ => format!("since {}", request.cursor.as_deref().unwrap_or("nothing")),
            };
            match &request.checkpoint {
                Some(checkpoint) => format!("{start} at {checkpoint}"),
                None => start,
            }
        });
        requests.collect()
    }

    pub fn list_documents(&mut self) -> Vec<StoredDocument> {
        self.mirror.documents(SOURCE_NAME).unwrap().map(Result::unwrap).collect()
    }

    /// Returns each document as `id=body`.
    pub fn list_bodies(&mut self) -> Vec<String> {
        self.list_documents().iter().map(|stored| format!("{}={}", stored.external_id, stored.body)).collect()
    }

    pub fn get_acl(&mut self, id: &str) -> DocumentAcl {
        let stored = self.list_documents().into_iter().find(|stored| stored.external_id == id).unwrap();
        serde_json::from_str(&stored.acl).unwrap()
    }

    pub fn get_deletion(&mut self, id: &str) -> Deletion {
        match self.mirror.get(SOURCE_NAME, id).unwrap() {
            Some(Change::Delete(deletion)) => deletion,
            other => panic!("{id} is not deleted: {other:?}"),
        }
    }

    pub fn list_failures(&mut self) -> Vec<String> {
        self.mirror
            .list_failures(SOURCE_NAME)
            .unwrap()
            .into_iter()
            .map(|recorded| recorded.failure.subject)
            .collect()
    }

    pub fn get_status(&mut self) -> SourceStatus {
        self.mirror.list_statuses().unwrap().remove(0)
    }
}

pub fn make_hint(id: &str) -> ChangeHint {
    ChangeHint {
        provider: "webhook".to_owned(),
        aggregate_key: id.to_owned(),
        external_id: Some(id.to_owned()),
        ..ChangeHint::default()
    }
}
