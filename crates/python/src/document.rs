use pyo3::{
    exceptions::PyTypeError,
    intern,
    prelude::*,
    types::{PyString, PyTuple},
};

use crate::{acl::DocumentAcl, errors::convert_invalid_value, json, value};

/// One version of a document.
///
/// The ids and the revision must not be blank; the revision defaults to the digest of the body. `updated_at`
/// is a datetime or ISO 8601 text, with an offset. `metadata` is a JSON object.
#[pyclass(module = "truesync", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub struct KnowledgeDocument(pub truesync::KnowledgeDocument);

#[pymethods]
impl KnowledgeDocument {
    #[classattr]
    fn __match_args__(py: Python<'_>) -> PyResult<Bound<'_, PyTuple>> {
        let names =
            "source_id external_id title body revision provider_revision updated_at source_url acl metadata";
        PyTuple::new(py, names.split(' ').collect::<Vec<_>>())
    }

    #[new]
    #[pyo3(signature = (
        *, source_id, external_id, title = "", body, revision = None, provider_revision = None, updated_at = None,
        source_url = None, acl = None, metadata = None
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn new(
        source_id: &str,
        external_id: &str,
        title: &str,
        body: &str,
        revision: Option<&str>,
        provider_revision: Option<&str>,
        updated_at: Option<&Bound<PyAny>>,
        source_url: Option<&str>,
        acl: Option<&Bound<DocumentAcl>>,
        metadata: Option<&Bound<PyAny>>,
    ) -> PyResult<Self> {
        let mut builder = truesync::KnowledgeDocument::builder(source_id, external_id)
            .title(title)
            .body(body)
            .provider_revision(provider_revision.unwrap_or_default())
            .source_url(source_url.unwrap_or_default())
            .acl(acl.map_or_default(|acl| acl.get().0.clone()))
            .metadata(json::to_metadata(metadata)?);
        if let Some(revision) = revision {
            builder = builder.revision(revision);
        }
        if let Some(instant) = updated_at {
            builder =
                builder.updated_at_text(to_iso_text(instant)?.to_str()?).map_err(convert_invalid_value)?;
        }
        builder.build().map(Self).map_err(convert_invalid_value)
    }

    /// The id of the document's source.
    #[getter]
    fn source_id(&self) -> &str {
        self.0.source_id()
    }

    /// Its id within the source.
    #[getter]
    fn external_id(&self) -> &str {
        self.0.external_id()
    }

    /// Both ids, percent-encoded and joined by a slash.
    #[getter]
    fn document_id(&self) -> String {
        self.0.document_id()
    }

    #[getter]
    fn title(&self) -> &str {
        self.0.title()
    }

    #[getter]
    fn body(&self) -> &str {
        self.0.body()
    }

    #[getter]
    fn revision(&self) -> &str {
        self.0.revision()
    }

    /// The provider's identifier for this version. Defaults to `revision`.
    #[getter]
    fn provider_revision(&self) -> &str {
        self.0.provider_revision()
    }

    /// ISO 8601 text in UTC, or None.
    #[getter]
    fn updated_at(&self) -> Option<String> {
        self.0.updated_at().map(|instant| instant.to_string())
    }

    #[getter]
    fn source_url(&self) -> &str {
        self.0.source_url()
    }

    #[getter]
    fn acl(&self) -> DocumentAcl {
        DocumentAcl(self.0.acl().clone())
    }

    /// A read-only dict.
    #[getter]
    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        json::from_metadata(py, self.0.metadata())
    }

    /// The BLAKE3 hash of the body, in hex.
    #[getter]
    fn content_digest(&self) -> String {
        self.0.content_digest().to_string()
    }

    fn __repr__(this: &Bound<Self>) -> PyResult<String> {
        value::repr(this)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> value::ReduceResult<'py> {
        value::reduce(this)
    }
}

fn to_iso_text<'py>(instant: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyString>> {
    if let Ok(text) = instant.cast::<PyString>() {
        return Ok(text.clone());
    }
    let isoformat = instant.getattr_opt(intern!(instant.py(), "isoformat"))?;
    Ok(isoformat
        .ok_or_else(|| PyTypeError::new_err("updated_at must be a datetime or text"))?
        .call0()?
        .cast_into()?)
}

/// A stable, versioned hash of all fields of `document` except its ids.
#[pyfunction]
pub fn document_fingerprint(document: &Bound<KnowledgeDocument>) -> String {
    document.get().0.fingerprint().to_string()
}

/// Both ids, percent-encoded and joined by a slash.
#[pyfunction]
pub fn canonical_document_id(source_id: &str, external_id: &str) -> String {
    truesync::planner::canonical_document_id(source_id, external_id)
}
