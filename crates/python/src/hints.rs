use std::borrow::Borrow;

use pyo3::prelude::*;
use truesync::planner;

use crate::{json, page::PollPage, value};

/// A notification that a document may have changed. It triggers a fetch and is never applied directly.
#[pyclass(module = "truesync", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub struct ChangeHint(planner::ChangeHint);

#[pymethods]
impl ChangeHint {
    #[classattr]
    const __match_args__: (&str, &str, &str, &str, &str, &str, &str) =
        ("provider", "aggregate_key", "event_type", "external_id", "revision", "deleted", "metadata");

    #[new]
    #[pyo3(signature = (
        *, provider, aggregate_key, event_type, external_id = None, revision = None, deleted = false, metadata = None
    ))]
    fn new(
        provider: String,
        aggregate_key: String,
        event_type: String,
        external_id: Option<String>,
        revision: Option<String>,
        deleted: bool,
        metadata: Option<&Bound<PyAny>>,
    ) -> PyResult<Self> {
        let metadata = json::to_metadata(metadata)?;
        Ok(Self(planner::ChangeHint {
            provider,
            aggregate_key,
            event_type,
            external_id,
            revision,
            deleted,
            metadata,
        }))
    }

    #[getter]
    fn provider(&self) -> &str {
        &self.0.provider
    }

    /// The coalescing key. Of hints with the same `provider` and `aggregate_key`, only the last is kept.
    #[getter]
    fn aggregate_key(&self) -> &str {
        &self.0.aggregate_key
    }

    #[getter]
    fn event_type(&self) -> &str {
        &self.0.event_type
    }

    #[getter]
    fn external_id(&self) -> Option<&str> {
        self.0.external_id.as_deref()
    }

    #[getter]
    fn revision(&self) -> Option<&str> {
        self.0.revision.as_deref()
    }

    #[getter]
    fn deleted(&self) -> bool {
        self.0.deleted
    }

    #[getter]
    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        json::from_metadata(py, &self.0.metadata)
    }

    fn __repr__(this: &Bound<Self>) -> PyResult<String> {
        value::repr(this)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> value::ReduceResult<'py> {
        value::reduce(this)
    }
}

struct HintRef(Py<ChangeHint>);

impl Borrow<planner::ChangeHint> for HintRef {
    fn borrow(&self) -> &planner::ChangeHint {
        &self.0.get().0
    }
}

/// The last hint of each provider and aggregate key, in order of first arrival.
#[pyfunction]
pub fn coalesce_hints(hints: Vec<Py<ChangeHint>>) -> Vec<Py<ChangeHint>> {
    planner::coalesce_hints(hints.into_iter().map(HintRef)).into_iter().map(|hint_ref| hint_ref.0).collect()
}

/// Returns the kind and external id of each mismatch between `pages` and `hint`.
#[pyfunction]
pub fn hint_issues(
    hint: &Bound<ChangeHint>,
    pages: Vec<Py<PollPage>>,
    revision_matches: &Bound<PyAny>,
    external_id_matches: &Bound<PyAny>,
) -> PyResult<Vec<(&'static str, Option<String>)>> {
    let pages: Vec<_> = pages.iter().map(|page| &page.get().0).collect();
    let issues = planner::validate_hint_hydration_with(
        &hint.get().0,
        &pages,
        |hinted, fetched| revision_matches.call1((hinted, fetched))?.is_truthy(),
        |hinted, fetched| external_id_matches.call1((hinted, fetched))?.is_truthy(),
    );
    Ok(issues?.into_iter().map(|issue| (issue.kind.as_str(), issue.external_id)).collect())
}
