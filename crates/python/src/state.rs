use std::hash::{Hash, Hasher};

use pyo3::{
    prelude::*,
    sync::PyOnceLock,
    types::{PyFrozenSet, PyMapping},
};
use truesync::planner::{self, InvalidValue, PlanError, Position, document_id};

use crate::{
    errors::{convert_invalid_value, convert_plan_error},
    value,
};

/// The planner's record of one stored document.
#[pyclass(module = "truesync.sync", frozen, eq, hash, get_all)]
#[derive(PartialEq, Hash)]
pub struct ManifestEntry {
    fingerprint: String,
    revision: String,
    source_id: String,
    external_id: String,
}

#[pymethods]
impl ManifestEntry {
    #[classattr]
    const __match_args__: (&str, &str, &str, &str) = ("fingerprint", "revision", "source_id", "external_id");

    #[new]
    #[pyo3(signature = (*, fingerprint, revision, source_id, external_id))]
    fn new(fingerprint: String, revision: String, source_id: String, external_id: String) -> Self {
        Self { fingerprint, revision, source_id, external_id }
    }

    fn __repr__(this: &Bound<Self>) -> PyResult<String> {
        value::repr(this)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> value::ReduceResult<'py> {
        value::reduce(this)
    }
}

/// The durable state of one source. Commit it in the same transaction as the plan that proposed it.
///
/// `manifest` maps document ids to `ManifestEntry`, and `full_seen` holds the document ids that an open full run
/// has seen.
#[pyclass(module = "truesync.sync", frozen, eq, hash)]
#[derive(PartialEq)]
pub struct SyncState(pub planner::SyncState);

impl Hash for SyncState {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.position().hash(hasher);
    }
}

#[pymethods]
impl SyncState {
    #[classattr]
    const __match_args__: (&str, &str, &str, &str, &str, &str, &str, &str, &str) = (
        "source_id",
        "configuration_fingerprint",
        "cursor",
        "checkpoint",
        "manifest",
        "full_seen",
        "active_mode",
        "generation",
        "terminal_page",
    );

    #[new]
    #[pyo3(signature = (
        *, source_id = None, configuration_fingerprint = None, cursor = None, checkpoint = None, manifest = None,
        full_seen = None, active_mode = None, generation = 0, terminal_page = None
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn new(
        source_id: Option<String>,
        configuration_fingerprint: Option<String>,
        cursor: Option<String>,
        checkpoint: Option<String>,
        manifest: Option<&Bound<PyMapping>>,
        full_seen: Option<&Bound<PyAny>>,
        active_mode: Option<&str>,
        generation: i64,
        terminal_page: Option<&str>,
    ) -> PyResult<Self> {
        let negative_generation_error =
            |_| convert_invalid_value(InvalidValue::State("its generation is negative".to_owned()));
        let mut position = Position {
            source_id: source_id.unwrap_or_default(),
            configuration_fingerprint: configuration_fingerprint.unwrap_or_default(),
            cursor,
            checkpoint,
            active_mode: active_mode.map(value::parse_mode).transpose()?,
            generation: generation.try_into().map_err(negative_generation_error)?,
        };
        let entries =
            manifest.map(|manifest| convert_manifest(manifest, &mut position.source_id)).transpose()?;
        planner::SyncState::from_parts(
            position,
            entries.unwrap_or_default(),
            value::extract_strings(full_seen)?,
        )
        .and_then(|state| state.with_terminal_page(terminal_page))
        .map(Self)
        .map_err(convert_invalid_value)
    }

    #[getter]
    fn source_id(&self) -> &str {
        &self.0.position().source_id
    }

    #[getter]
    fn configuration_fingerprint(&self) -> &str {
        &self.0.position().configuration_fingerprint
    }

    /// The cursor for the next incremental sync.
    #[getter]
    fn cursor(&self) -> Option<&str> {
        self.0.position().cursor.as_deref()
    }

    /// The checkpoint from which the open run resumes.
    #[getter]
    fn checkpoint(&self) -> Option<&str> {
        self.0.position().checkpoint.as_deref()
    }

    /// A read-only view. Creating it does not copy the manifest.
    #[getter]
    fn manifest<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        static MANIFEST_CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        MANIFEST_CLASS.import(this.py(), "truesync._manifest", "Manifest")?.call1((this,))
    }

    #[getter]
    fn full_seen<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyFrozenSet>> {
        PyFrozenSet::new(py, self.0.full_seen())
    }

    /// The mode of the open run, or None.
    #[getter]
    fn active_mode<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.0.position().active_mode.map(|mode| value::to_python_mode(py, mode)).transpose()
    }

    #[getter]
    fn generation(&self) -> u64 {
        self.0.position().generation
    }

    /// The fingerprint of the page that closed the last snapshot, if that had several pages.
    #[getter]
    fn terminal_page(&self) -> Option<String> {
        self.0.terminal_page().map(|fingerprint| fingerprint.to_string())
    }

    /// Returns the state with its open run closed: nothing is reconciled, `cursor` is kept and `full_seen` is cleared.
    fn abandon(&self) -> PyResult<Self> {
        self.0.abandon().map(Self).map_err(convert_plan_error)
    }

    /// The state bound to a new scope, with no cursor. The manifest is kept, so a full run leaves no orphans.
    fn rescope(&self, configuration_fingerprint: &str) -> PyResult<Self> {
        self.0.rescope(configuration_fingerprint).map(Self).map_err(convert_plan_error)
    }

    /// The state as versioned JSON.
    fn to_json(&self, py: Python) -> String {
        py.detach(|| self.0.to_json())
    }

    /// Parses `text`, the output of `to_json`.
    #[staticmethod]
    fn from_json(py: Python, text: &str) -> PyResult<Self> {
        py.detach(|| planner::SyncState::from_json(text)).map(Self).map_err(convert_invalid_value)
    }

    fn _entry(&self, document_id: &str) -> Option<ManifestEntry> {
        let planner::ManifestEntry { external_id, fingerprint, revision } =
            self.0.entry(document_id)?.clone();
        Some(ManifestEntry { fingerprint, revision, source_id: self.source_id().to_owned(), external_id })
    }

    fn _count(&self) -> usize {
        self.0.manifest().len()
    }

    fn _document_ids(&self) -> Vec<String> {
        let mut ids: Vec<_> =
            self.0.manifest().map(|entry| document_id(self.source_id(), &entry.external_id)).collect();
        ids.sort_unstable();
        ids
    }

    fn __repr__(this: &Bound<Self>) -> PyResult<String> {
        value::repr(this)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<(Bound<'py, PyAny>, (String,))> {
        Ok((this.getattr("from_json")?, (this.get().to_json(this.py()),)))
    }
}

/// Converts the entries of `manifest`. An empty `source_id` is set to that of the first entry.
fn convert_manifest(
    manifest: &Bound<PyMapping>,
    source_id: &mut String,
) -> PyResult<Vec<planner::ManifestEntry>> {
    let convert_entry = |pair: Bound<PyAny>| {
        let (key, entry): (String, Bound<ManifestEntry>) = pair.extract()?;
        let ManifestEntry { fingerprint, revision, source_id: entry_source_id, external_id } = entry.get();
        if source_id.is_empty() {
            source_id.clone_from(entry_source_id);
        }
        if entry_source_id != source_id {
            return Err(convert_plan_error(PlanError::SourceMismatch {
                state: entry_source_id.clone(),
                given: source_id.clone(),
            }));
        }
        if key != document_id(entry_source_id, external_id) {
            return Err(convert_invalid_value(InvalidValue::State(format!(
                "the key {key:?} is not the document id of its entry"
            ))));
        }
        Ok(planner::ManifestEntry {
            external_id: external_id.clone(),
            fingerprint: fingerprint.clone(),
            revision: revision.clone(),
        })
    };
    manifest.items()?.into_iter().map(convert_entry).collect()
}
