use std::hash::{Hash, Hasher};

use pyo3::{prelude::*, types::PyTuple};
use truesync::planner::{self, ApplyError, Run, SyncTransaction};

use crate::{
    document::KnowledgeDocument,
    errors::{PlanError, convert_invalid_value, convert_plan_error},
    json::{Strictness, to_json},
    page::{PollPage, Tombstone, TupleCache, TupleResult},
    state::SyncState,
    value,
};

/// The writes for one page, and the state to commit with them.
#[pyclass(module = "truesync.sync", frozen, eq, hash)]
#[derive(PartialEq)]
pub struct SyncPlan {
    plan: planner::SyncPlan,
    warnings: Vec<String>,
    tuple_cache: TupleCache,
}

impl From<planner::SyncPlan> for SyncPlan {
    fn from(mut plan: planner::SyncPlan) -> Self {
        let warnings = plan.warnings.drain(..).map(|warning| warning.to_string()).collect();
        Self { plan, warnings, tuple_cache: TupleCache::new() }
    }
}

impl Hash for SyncPlan {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (&self.plan.upserts, &self.plan.deletes, self.plan.state.position()).hash(hasher);
    }
}

#[pymethods]
impl SyncPlan {
    #[classattr]
    const __match_args__: (&str, &str, &str, &str, &str, &str, &str) =
        ("upserts", "deletes", "unchanged", "state", "expected_generation", "snapshot_complete", "warnings");

    #[new]
    #[pyo3(signature = (
        *, upserts = None, deletes = None, unchanged = None, state, expected_generation, snapshot_complete = false,
        warnings = None
    ))]
    fn new(
        upserts: Option<&Bound<PyAny>>,
        deletes: Option<&Bound<PyAny>>,
        unchanged: Option<&Bound<PyAny>>,
        state: &Bound<SyncState>,
        expected_generation: u64,
        snapshot_complete: bool,
        warnings: Option<&Bound<PyAny>>,
    ) -> PyResult<Self> {
        let plan = planner::SyncPlan {
            upserts: value::extract_values(upserts, |document: &KnowledgeDocument| document.0.clone())?,
            deletes: value::extract_values(deletes, |tombstone: &Tombstone| tombstone.0.clone())?,
            unchanged: value::extract_strings(unchanged)?,
            state: state.get().0.clone(),
            expected_generation,
            snapshot_complete,
            warnings: Vec::new(),
        };
        Ok(Self { plan, warnings: value::extract_strings(warnings)?, tuple_cache: TupleCache::new() })
    }

    /// New and changed documents, in page order.
    #[getter]
    fn upserts(&self, py: Python) -> TupleResult<'_> {
        self.tuple_cache.get_documents(py, &self.plan.upserts)
    }

    /// Tombstones, ordered by document id.
    #[getter]
    fn deletes(&self, py: Python) -> TupleResult<'_> {
        self.tuple_cache.get_tombstones(py, &self.plan.deletes)
    }

    /// The document ids that need no write.
    #[getter]
    fn unchanged(&self, py: Python) -> TupleResult<'_> {
        self.tuple_cache.get_ids(py, &self.plan.unchanged)
    }

    /// The state to commit with these changes.
    #[getter]
    fn state(&self) -> SyncState {
        SyncState(self.plan.state.clone())
    }

    /// The generation that the storage must have when the plan is applied.
    #[getter]
    fn expected_generation(&self) -> u64 {
        self.plan.expected_generation
    }

    /// Whether the page ended its run.
    #[getter]
    fn snapshot_complete(&self) -> bool {
        self.plan.snapshot_complete
    }

    /// Warning messages about a held cursor, a mass deletion or a replayed page.
    #[getter]
    fn warnings<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.warnings)
    }

    fn __repr__(this: &Bound<Self>) -> PyResult<String> {
        value::repr(this)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> value::ReduceResult<'py> {
        value::reduce(this)
    }
}

/// Plans `page` against `state`, which is not modified. Raises `PlanError`.
///
/// A terminal full page with no open run is a complete snapshot and deletes every document that it omits,
/// unless it is a replay of the page that closed the last multi-page snapshot.
#[pyfunction]
#[pyo3(signature = (state, page, source_id, mode, configuration_fingerprint = ""))]
pub fn plan_sync(
    state: &Bound<SyncState>,
    page: &Bound<PollPage>,
    source_id: &str,
    mode: &str,
    configuration_fingerprint: &str,
) -> PyResult<SyncPlan> {
    let run = Run { source_id, mode: value::parse_mode(mode)?, configuration_fingerprint };
    let (py, state, page) = (state.py(), &state.get().0, &page.get().0);
    py.detach(|| planner::plan_sync(state, page, run)).map(SyncPlan::from).map_err(convert_plan_error)
}

/// Carries state from one page to the next for `stream_sync`.
#[pyclass(module = "truesync._native")]
pub struct SyncStream(planner::SyncStream);

#[pymethods]
impl SyncStream {
    #[new]
    fn new(state: &Bound<SyncState>) -> Self {
        Self(planner::SyncStream::new(state.get().0.clone()))
    }

    fn plan(
        &mut self,
        page: &Bound<PollPage>,
        source_id: &str,
        mode: &str,
        configuration_fingerprint: &str,
    ) -> PyResult<SyncPlan> {
        let run = Run { source_id, mode: value::parse_mode(mode)?, configuration_fingerprint };
        let (py, page) = (page.py(), &page.get().0);
        py.detach(|| self.0.plan(page, run)).map(SyncPlan::from).map_err(convert_plan_error)
    }

    fn finish(&self) -> PyResult<()> {
        self.0.clone().finish().map_err(convert_plan_error)
    }
}

struct Transaction<'a, 'py>(&'a Bound<'py, PyAny>);

impl SyncTransaction for Transaction<'_, '_> {
    type Error = PyErr;

    fn generation(&mut self) -> PyResult<u64> {
        let generation = self.0.getattr("generation")?;
        if generation.is_callable() { generation.call0()?.extract() } else { generation.extract() }
    }

    fn upsert(&mut self, document: &planner::KnowledgeDocument) -> PyResult<()> {
        self.call_method("upsert", KnowledgeDocument(document.clone()))
    }

    fn delete(&mut self, tombstone: &planner::Tombstone) -> PyResult<()> {
        self.call_method("delete", Tombstone(tombstone.clone()))
    }

    fn commit(&mut self, state: &planner::SyncState) -> PyResult<()> {
        self.call_method("commit", SyncState(state.clone()))
    }
}

impl<'py> Transaction<'_, 'py> {
    fn call_method(&self, method: &str, argument: impl IntoPyObject<'py>) -> PyResult<()> {
        let result = self.0.call_method1(method, (argument,))?;
        // A coroutine would be dropped without ever running.
        if !result.is_none() && result.get_type().name()? == "coroutine" {
            result.call_method0("close")?;
            return Err(pyo3::exceptions::PyTypeError::new_err(format!(
                "{method} is async; pass a transaction with synchronous methods"
            )));
        }
        Ok(())
    }
}

/// Checks the generation, then upserts, deletes and commits on a transaction that you own.
///
/// `transaction` needs `generation` (a number, or a method that returns one), `upsert(document)`,
/// `delete(tombstone)` and `commit(state)`. A generation mismatch raises `PlanError` before any write.
#[pyfunction]
pub fn apply_sync_plan(plan: &Bound<SyncPlan>, transaction: &Bound<PyAny>) -> PyResult<()> {
    planner::apply_sync_plan(&plan.get().plan, &mut Transaction(transaction)).map_err(|error| match error {
        ApplyError::Transaction(exception) => exception,
        mismatch => PlanError::new_err((mismatch.to_string(), "generation_mismatch")),
    })
}

/// The fingerprint of `configuration`, a JSON object of the settings that define a source's scope. Omit secrets.
#[pyfunction]
pub fn connector_configuration_fingerprint(configuration: &Bound<PyAny>) -> PyResult<String> {
    let json = configuration.extract::<String>().or_else(|_| to_json(configuration, Strictness::Reject))?;
    planner::connector_configuration_fingerprint(&json).map_err(convert_invalid_value)
}
