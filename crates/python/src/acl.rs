use pyo3::{prelude::*, types::PyTuple};

use crate::{errors::convert_invalid_value, value};

/// A user, group or other identity that the source grants access to.
#[pyclass(module = "truesync", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub struct Principal(truesync::Principal);

#[pymethods]
impl Principal {
    #[classattr]
    const __match_args__: (&str, &str) = ("kind", "identifier");

    #[new]
    fn new(kind: String, identifier: String) -> Self {
        Self(truesync::Principal { kind, identifier })
    }

    /// Such as "user" or "group".
    #[getter]
    fn kind(&self) -> &str {
        &self.0.kind
    }

    /// The principal's id in the source.
    #[getter]
    fn identifier(&self) -> &str {
        &self.0.identifier
    }

    fn __repr__(this: &Bound<Self>) -> PyResult<String> {
        value::repr(this)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> value::ReduceResult<'py> {
        value::reduce(this)
    }
}

/// The access control list of a document. The default means that the source provides no ACL.
#[pyclass(name = "DocumentACL", module = "truesync", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub struct DocumentAcl(pub truesync::DocumentAcl);

#[pymethods]
impl DocumentAcl {
    #[classattr]
    const __match_args__: (&str, &str) = ("visibility", "principals");

    #[new]
    #[pyo3(signature = (visibility = "connector_scope", principals = None))]
    fn new(visibility: &str, principals: Option<&Bound<PyAny>>) -> PyResult<Self> {
        let principals = value::extract_values(principals, |principal: &Principal| principal.0.clone())?;
        Ok(Self(truesync::DocumentAcl {
            visibility: visibility.parse().map_err(convert_invalid_value)?,
            principals,
        }))
    }

    /// "public", "connector_scope" or "restricted".
    #[getter]
    fn visibility(&self) -> &str {
        self.0.visibility.as_str()
    }

    /// The principals that are granted access, sorted and deduplicated.
    #[getter]
    fn principals<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.principals.iter().cloned().map(Principal))
    }

    fn __repr__(this: &Bound<Self>) -> PyResult<String> {
        value::repr(this)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> value::ReduceResult<'py> {
        value::reduce(this)
    }
}
