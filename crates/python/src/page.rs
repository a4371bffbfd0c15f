use pyo3::{prelude::*, sync::PyOnceLock, types::PyTuple};

use crate::{document::KnowledgeDocument, errors::convert_invalid_value, value};

/// A record that a document was deleted.
#[pyclass(module = "truesync", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub struct Tombstone(pub truesync::Tombstone);

#[pymethods]
impl Tombstone {
    #[classattr]
    const __match_args__: (&str, &str, &str) = ("source_id", "external_id", "reason");

    #[new]
    #[pyo3(signature = (*, source_id, external_id, reason = "provider_deleted"))]
    fn new(source_id: &str, external_id: &str, reason: &str) -> PyResult<Self> {
        let tombstone = truesync::Tombstone::new(source_id, external_id).map_err(convert_invalid_value)?;
        Ok(Self(truesync::Tombstone { reason: reason.to_owned(), ..tombstone }))
    }

    #[getter]
    fn source_id(&self) -> &str {
        &self.0.source_id
    }

    #[getter]
    fn external_id(&self) -> &str {
        &self.0.external_id
    }

    /// Both ids, percent-encoded and joined by a slash.
    #[getter]
    fn document_id(&self) -> String {
        self.0.document_id()
    }

    #[getter]
    fn reason(&self) -> &str {
        &self.0.reason
    }

    fn __repr__(this: &Bound<Self>) -> PyResult<String> {
        value::repr(this)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> value::ReduceResult<'py> {
        value::reduce(this)
    }
}

/// Lazily created tuples of a page or plan, cached so that indexing in a loop does not rebuild them.
pub struct TupleCache([PyOnceLock<Py<PyTuple>>; 3]);

pub type TupleResult<'a> = PyResult<&'a Py<PyTuple>>;

impl TupleCache {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| PyOnceLock::new()))
    }

    pub fn get_documents(&self, py: Python, documents: &[truesync::KnowledgeDocument]) -> TupleResult<'_> {
        self.0[0].get_or_try_init(py, || {
            PyTuple::new(py, documents.iter().cloned().map(KnowledgeDocument)).map(Bound::unbind)
        })
    }

    pub fn get_tombstones(&self, py: Python, tombstones: &[truesync::Tombstone]) -> TupleResult<'_> {
        self.0[1].get_or_try_init(py, || {
            PyTuple::new(py, tombstones.iter().cloned().map(Tombstone)).map(Bound::unbind)
        })
    }

    pub fn get_ids(&self, py: Python, ids: &[String]) -> TupleResult<'_> {
        self.0[2].get_or_try_init(py, || PyTuple::new(py, ids).map(Bound::unbind))
    }
}

impl PartialEq for TupleCache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl std::hash::Hash for TupleCache {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
}

/// One page of a listing or a change feed.
///
/// `unchanged` holds the external ids of documents that are present but were not fetched. Set
/// `snapshot_complete` on the terminal page only.
#[pyclass(module = "truesync", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub struct PollPage(pub truesync::planner::PollPage, TupleCache);

#[pymethods]
impl PollPage {
    #[classattr]
    const __match_args__: (&str, &str, &str, &str, &str, &str) =
        ("upserts", "tombstones", "unchanged", "next_cursor", "next_checkpoint", "snapshot_complete");

    #[new]
    #[pyo3(signature = (
        *, upserts = None, tombstones = None, unchanged = None, next_cursor = None, next_checkpoint = None,
        snapshot_complete = false
    ))]
    fn new(
        upserts: Option<&Bound<PyAny>>,
        tombstones: Option<&Bound<PyAny>>,
        unchanged: Option<&Bound<PyAny>>,
        next_cursor: Option<String>,
        next_checkpoint: Option<String>,
        snapshot_complete: bool,
    ) -> PyResult<Self> {
        let page = truesync::planner::PollPage {
            upserts: value::extract_values(upserts, |document: &KnowledgeDocument| document.0.clone())?,
            tombstones: value::extract_values(tombstones, |tombstone: &Tombstone| tombstone.0.clone())?,
            unchanged: value::extract_strings(unchanged)?,
            next_cursor,
            next_checkpoint,
            snapshot_complete,
        };
        Ok(Self(page, TupleCache::new()))
    }

    #[getter]
    fn upserts(&self, py: Python) -> TupleResult<'_> {
        self.1.get_documents(py, &self.0.upserts)
    }

    #[getter]
    fn tombstones(&self, py: Python) -> TupleResult<'_> {
        self.1.get_tombstones(py, &self.0.tombstones)
    }

    #[getter]
    fn unchanged(&self, py: Python) -> TupleResult<'_> {
        self.1.get_ids(py, &self.0.unchanged)
    }

    /// The cursor for the next incremental sync. Used when `snapshot_complete` is set.
    #[getter]
    fn next_cursor(&self) -> Option<&str> {
        self.0.next_cursor.as_deref()
    }

    /// The checkpoint from which this run resumes. Used when `snapshot_complete` is not set.
    #[getter]
    fn next_checkpoint(&self) -> Option<&str> {
        self.0.next_checkpoint.as_deref()
    }

    #[getter]
    fn snapshot_complete(&self) -> bool {
        self.0.snapshot_complete
    }

    fn __repr__(this: &Bound<Self>) -> PyResult<String> {
        value::repr(this)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> value::ReduceResult<'py> {
        value::reduce(this)
    }
}
