//! The native backend of `truesync.Mirror`. Settings and reports are exchanged as JSON.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use pyo3::prelude::*;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use truesync::{
    Change, ChangeFeed, Config, Database, DocumentPages, Error, FeedPosition, GroupConfig, Mirror,
    MirrorPool, SourceConfig, SyncOptions,
    derive::{DeriveConfig, Estimate, Pipeline},
    sources::{
        Shape, SourceError,
        groups::{GroupContext, GroupInput, GroupListing, GroupRows, GroupSource},
    },
    store::StoredDocument,
};

use crate::{
    caller::{Caller, run_interruptible, run_without_gil},
    derive,
    document::KnowledgeDocument,
    embedder::EmbedderCallback,
    errors::{convert_engine_error, convert_invalid_value},
    json::{Strictness, to_json},
    logging,
    report::serialize_report,
    source::PythonSource,
};

#[pyclass(module = "truesync._native", frozen)]
pub struct Engine(MirrorPool);

impl Engine {
    pub fn get_pool(&self) -> &MirrorPool {
        &self.0
    }

    pub fn read_without_gil<T: Send>(
        &self,
        py: Python,
        operation: impl FnOnce(&mut Mirror) -> truesync::Result<T> + Send,
    ) -> PyResult<T> {
        run_without_gil(py, || self.0.with_reader(operation))?.map_err(convert_engine_error)
    }

    /// Runs an `operation` that may block on a lock or run for long, and so must respond to Ctrl-C.
    pub fn run_cancellable<T: Send>(
        &self,
        py: Python,
        options: &SyncOptions,
        operation: impl FnOnce(&MirrorPool, Caller) -> truesync::Result<T> + Send,
    ) -> PyResult<T> {
        run_interruptible(py, &options.cancel, |caller| operation(&self.0, caller))?
            .map_err(convert_engine_error)
    }
}

/// Prints a notice to stderr when a call waits for a lock.
struct WaitNoticeObserver;

impl truesync::Observer for WaitNoticeObserver {
    fn on_lock_wait(&self, source: &str) {
        use std::io::Write;
        let _ = writeln!(
            std::io::stderr(),
            "truesync: another run holds the lock on {source}; waiting for it to finish"
        );
    }
}

/// Rows that raised an exception of this type. Its message is not stored, since it may contain a secret.
struct FailedRows(String);

impl GroupSource for FailedRows {
    fn list_memberships(&mut self, _: &GroupContext) -> Result<GroupListing, SourceError> {
        Err(SourceError::BrokeOff(format!("reading the rows raised {}; sync again", self.0)))
    }
}

pub fn with_wait_notice(options: SyncOptions) -> SyncOptions {
    SyncOptions { observer: Arc::new(WaitNoticeObserver), ..options }
}

pub fn parse_settings<T: DeserializeOwned>(settings: &Bound<PyAny>) -> PyResult<T> {
    serde_json::from_str(&to_json(settings, Strictness::Reject)?)
        .map_err(|error| convert_engine_error(Error::Configuration(format!("invalid setting: {error}"))))
}

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python, db: &str, directory: PathBuf) -> PyResult<Self> {
        let database = Database::parse(db, Path::new(&directory)).map_err(convert_engine_error)?;
        let pool = MirrorPool::new(database);
        logging::install_subscriber();
        logging::update_level(py)?;
        run_without_gil(py, || pool.with_mirror(|_| Ok(())))?.map_err(convert_engine_error)?;
        Ok(Self(pool))
    }

    /// `settings` has the keys of a source in truesync.toml. With a `feed`, it has no `from`.
    fn sync(
        &self,
        name: Option<String>,
        settings: &Bound<PyAny>,
        feed: Option<&Bound<PyAny>>,
        dry_run: bool,
        allow_deletes: u64,
        rescope: bool,
    ) -> PyResult<String> {
        let config: SourceConfig = parse_settings(settings)?;
        let options = SyncOptions {
            dry_run,
            allow_deletes,
            rescope,
            pin_location: name.is_none(),
            ..with_wait_notice(config.options())
        };
        let name = name.map_or_else(|| config.default_name(), Ok).map_err(convert_engine_error)?;
        let report = match feed {
            None => {
                self.run_cancellable(settings.py(), &options, |pool, _| pool.sync(&name, &config, &options))
            }
            Some(feed) => {
                let format = config.record_format().map_err(convert_engine_error)?;
                let has_cursor = feed.getattr("is_connector")?.extract()?;
                let mut description =
                    format.describe(if has_cursor { Shape::Listing } else { Shape::Export });
                (description.has_cursor, description.shifts) =
                    (has_cursor, feed.getattr("can_fetch")?.extract()?);
                if let Some(scope) = feed.getattr("scope")?.extract::<Option<String>>()? {
                    description = description.scoped_by("the connector's scope", scope);
                }
                let feed = Arc::new(feed.clone().unbind());
                self.run_cancellable(settings.py(), &options, |pool, caller| {
                    pool.sync_source(&name, &mut PythonSource { feed, description, format, caller }, &options)
                })
            }
        };
        Ok(serialize_report(&report?))
    }

    /// Reads the file or command of `settings`, which has the keys of `[groups.NAME]`, or else the JSON lines `rows`.
    fn sync_groups(
        &self,
        name: &str,
        settings: &Bound<PyAny>,
        rows: Option<String>,
        dry_run: bool,
    ) -> PyResult<String> {
        let config: GroupConfig = parse_settings(settings)?;
        let options = SyncOptions { dry_run, ..with_wait_notice(config.build_options()) };
        let report = self.run_cancellable(settings.py(), &options, |pool, _| match rows {
            Some(text) => pool.sync_group_source(
                name,
                &mut GroupRows { input: GroupInput::Text(text), encoding: None },
                &options,
            ),
            None => pool.sync_groups(name, &config, &options),
        });
        Ok(serialize_report(&report?))
    }

    /// Records a failed read of the group source `name`, whose rows raised an exception of type `exception_type`.
    fn fail_groups(&self, py: Python, name: &str, exception_type: String) -> PyResult<()> {
        let options = with_wait_notice(SyncOptions::default());
        self.run_cancellable(py, &options, |pool, _| {
            match pool.sync_group_source(name, &mut FailedRows(exception_type), &options) {
                Ok(_) | Err(Error::BrokeOff { .. }) => Ok(()),
                Err(error) => Err(error),
            }
        })
    }

    /// `settings` has the keys of `[derive]`. Each element of `functions` is `(name, version, callable)`.
    fn derive(
        &self,
        settings: &Bound<PyAny>,
        functions: Vec<(String, String, Py<PyAny>)>,
        embedder: Option<Bound<PyAny>>,
        dry_run: bool,
    ) -> PyResult<String> {
        let (config, options) =
            (parse_settings::<DeriveConfig>(settings)?, with_wait_notice(SyncOptions::default()));
        let embedder = embedder.map(EmbedderCallback::new).transpose()?;
        self.run_cancellable(settings.py(), &options, |pool, caller| {
            let mut steps = functions.into_iter().map(|(name, version, function)| derive::build_step(&name, &version, function, caller.clone()));
            let mut pipeline = steps.try_fold(config.open()?, Pipeline::with_step)?;
            if let Some(embedder) = embedder {
                pipeline = embedder.attach_to(pipeline, caller, &options.cancel)?;
            }
            if dry_run {
                let Estimate { chunks, characters, outputs, .. } = pool.estimate_derived_work(&pipeline, None)?;
                let counts = json!({"chunked": 0, "embedded": chunks, "characters": characters, "outputs": outputs, "failed": 0});
                return Ok(to_json_string((counts, json!([]))));
            }
            let report = pool.derive(&pipeline, &options)?;
            Ok(to_json_string((&report, &report.first_failures)))
        })
    }

    fn status(&self, py: Python, name: Option<&str>) -> PyResult<String> {
        let get_statuses = |mirror: &mut Mirror| match name {
            Some(name) => Ok(vec![mirror.get_status(name)?]),
            None => mirror.list_statuses_with(&Config::default()),
        };
        self.read_without_gil(py, get_statuses).map(to_json_string)
    }

    fn failures(&self, py: Python, name: &str) -> PyResult<String> {
        self.read_without_gil(py, |mirror| mirror.list_failures(name)).map(to_json_string)
    }

    fn verify(&self, py: Python, name: &str, repair: bool) -> PyResult<String> {
        let options = with_wait_notice(SyncOptions::default());
        self.run_cancellable(py, &options, |pool, _| {
            let mut verifications =
                if repair { pool.repair(Some(name), &options)? } else { pool.verify(Some(name))? };
            Ok(verifications.pop())
        })
        .map(to_json_string)
    }

    fn remove(&self, py: Python, name: &str, purge: bool) -> PyResult<()> {
        let options = with_wait_notice(SyncOptions::default());
        self.run_cancellable(py, &options, |pool, _| {
            if purge { pool.purge(name, &options) } else { pool.remove(name, &options) }
        })
    }

    fn get(&self, py: Python, name: &str, external_id: &str) -> PyResult<Option<ChangeFields>> {
        self.read_without_gil(py, |mirror| mirror.get(name, external_id))?.map(to_change_fields).transpose()
    }

    fn documents(&self, py: Python, name: &str) -> PyResult<Documents> {
        Ok(Documents(
            Self(self.0.clone()),
            self.read_without_gil(py, |mirror| DocumentPages::open(mirror, name, true))?,
        ))
    }

    fn changes(&self, py: Python, name: &str, since: &str) -> PyResult<Changes> {
        let since: FeedPosition = since.parse().map_err(convert_engine_error)?;
        Ok(Changes(
            Self(self.0.clone()),
            self.read_without_gil(py, |mirror| ChangeFeed::open(mirror, name, since))?,
        ))
    }

    fn close(&self, py: Python) {
        py.detach(|| self.0.close_connections());
    }
}

/// The maximum number of rows read per release of the GIL.
const BATCH_SIZE: usize = 64;

#[pyclass(module = "truesync._native")]
pub struct Documents(Engine, DocumentPages);

#[pymethods]
impl Documents {
    /// Returns the next batch of documents, which is empty at the end.
    fn take(&mut self, py: Python) -> PyResult<Vec<KnowledgeDocument>> {
        let Self(engine, pages) = self;
        engine.read_without_gil(py, |mirror| read_batch(|| pages.next(mirror), to_python_document))?
    }
}

#[pyclass(module = "truesync._native")]
pub struct Changes(Engine, ChangeFeed);

#[pymethods]
impl Changes {
    #[getter]
    fn generation(&self) -> u64 {
        self.1.generation()
    }

    #[getter]
    fn position(&self) -> String {
        self.1.get_end_position().to_string()
    }

    /// Returns the next batch of changes, which is empty at the end.
    fn take(&mut self, py: Python) -> PyResult<Vec<ChangeFields>> {
        let Self(engine, feed) = self;
        engine.read_without_gil(py, |mirror| read_batch(|| feed.next(mirror), to_change_fields))?
    }
}

fn read_batch<T, U>(
    mut read_next: impl FnMut() -> truesync::Result<Option<T>>,
    convert: impl Fn(T) -> PyResult<U>,
) -> truesync::Result<PyResult<Vec<U>>> {
    let rows = std::iter::from_fn(|| read_next().transpose())
        .take(BATCH_SIZE)
        .collect::<truesync::Result<Vec<_>>>()?;
    Ok(rows.into_iter().map(convert).collect())
}

/// The external id, the generation, and the document or else the reason and time of its deletion.
type ChangeFields = (String, u64, Option<KnowledgeDocument>, Option<String>, Option<String>);

fn to_change_fields(change: Change) -> PyResult<ChangeFields> {
    Ok(match change {
        Change::Upsert(stored) => {
            (stored.external_id.clone(), stored.generation, Some(to_python_document(*stored)?), None, None)
        }
        Change::Delete(deletion) => (
            deletion.external_id,
            deletion.generation,
            None,
            Some(deletion.reason),
            Some(deletion.deleted_at.to_string()),
        ),
    })
}

pub fn to_python_document(stored: StoredDocument) -> PyResult<KnowledgeDocument> {
    stored.into_document().map(KnowledgeDocument).map_err(convert_invalid_value)
}

pub fn to_json_string(value: impl Serialize) -> String {
    json!(value).to_string()
}
