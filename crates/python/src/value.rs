//! Helpers shared by the immutable value classes. Each class lists its fields in `__match_args__`.

use pyo3::{
    intern,
    prelude::*,
    sync::PyOnceLock,
    types::{PyDict, PyString, PyTuple},
};
use truesync::SyncMode;

use crate::errors::convert_invalid_value;

const MAX_REPR_CHARS: usize = 100;

pub type ReduceResult<'py> = PyResult<(Bound<'py, PyAny>, Bound<'py, PyTuple>)>;

fn get_fields<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
    let fields = PyDict::new(value.py());
    for name in value.getattr(intern!(value.py(), "__match_args__"))?.try_iter()? {
        let name = name?.cast_into::<PyString>()?;
        fields.set_item(&name, value.getattr(&name)?)?;
    }
    Ok(fields)
}

/// Implements `__reduce__` for pickle and copy: the class, with the fields bound as keyword arguments.
pub fn reduce<'py>(value: &Bound<'py, PyAny>) -> ReduceResult<'py> {
    let py = value.py();
    let constructor =
        py.import("functools")?.call_method("partial", (value.get_type(),), Some(&get_fields(value)?))?;
    Ok((constructor, PyTuple::empty(py)))
}

/// Implements `__repr__` from the truthy fields. Long strings are truncated; long sequences show their length.
pub fn repr(value: &Bound<PyAny>) -> PyResult<String> {
    let mut formatted_fields = Vec::new();
    for (name, field) in get_fields(value)? {
        if !field.is_truthy()? {
            continue;
        }
        let text = match field.cast::<PyString>().map(|text| text.to_string_lossy()) {
            Ok(text) if text.chars().nth(MAX_REPR_CHARS).is_some() => {
                PyString::new(value.py(), &format!("{text:.MAX_REPR_CHARS$}...")).repr()?.to_string()
            }
            Err(_) if field.len().is_ok_and(|length| length > 5) => format!("<{} items>", field.len()?),
            _ => field.repr()?.to_string(),
        };
        formatted_fields.push(format!("{name}={text}"));
    }
    Ok(format!("{}({})", value.get_type().name()?, formatted_fields.join(", ")))
}

/// Applies `unwrap_value` to each element of `items`, an iterable of `Class`, and collects the results.
pub fn extract_values<Class, T, Collection>(
    items: Option<&Bound<PyAny>>,
    unwrap_value: impl Fn(&Class) -> T,
) -> PyResult<Collection>
where
    Class: pyo3::PyClass<Frozen = pyo3::pyclass::boolean_struct::True> + Sync,
    Collection: FromIterator<T> + Default,
{
    let Some(items) = items else { return Ok(Collection::default()) };
    items.try_iter()?.map(|item| Ok(unwrap_value(item?.cast::<Class>()?.get()))).collect()
}

/// Collects the strings in `items`. A single `str` is rejected, since it would be iterated by character.
pub fn extract_strings(items: Option<&Bound<PyAny>>) -> PyResult<Vec<String>> {
    let Some(items) = items else { return Ok(Vec::new()) };
    if items.is_instance_of::<PyString>() {
        return Err(pyo3::exceptions::PyTypeError::new_err(
            "expected a sequence of ids, not one string; wrap it in a list",
        ));
    }
    items.try_iter()?.map(|item| item?.extract()).collect()
}

pub fn parse_mode(mode: &str) -> PyResult<SyncMode> {
    mode.parse().map_err(convert_invalid_value)
}

pub fn to_python_mode(py: Python<'_>, mode: SyncMode) -> PyResult<Bound<'_, PyAny>> {
    static SYNC_MODE_CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    SYNC_MODE_CLASS.import(py, "truesync._values", "SyncMode")?.call1((mode.as_str(),))
}
