//! Python values to JSON text, and back.

use pyo3::{
    exceptions::PyTypeError,
    prelude::*,
    sync::PyOnceLock,
    types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple},
};
use truesync::{
    Metadata,
    planner::{InvalidValue, MAX_NESTING},
};

use crate::{acl::DocumentAcl, errors::convert_invalid_value};

/// How to handle a value that is not JSON-serializable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strictness {
    Reject,
    /// For loaders and data frames: dates, paths and similar values become strings, and NaN becomes null.
    Convert,
}

pub fn to_json(value: &Bound<PyAny>, strictness: Strictness) -> PyResult<String> {
    let mut writer = JsonWriter { buffer: Vec::new(), strictness };
    writer.write_value(value, 0)?;
    Ok(String::from_utf8(writer.buffer)?)
}

pub fn to_metadata(value: Option<&Bound<PyAny>>) -> PyResult<Metadata> {
    value.map_or(Ok(Metadata::default()), |value| {
        Metadata::parse(&to_json(value, Strictness::Reject)?).map_err(convert_invalid_value)
    })
}

/// Converts `metadata` to a new read-only dict.
pub fn from_metadata<'py>(py: Python<'py>, metadata: &Metadata) -> PyResult<Bound<'py, PyAny>> {
    static LOAD_METADATA: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    LOAD_METADATA.import(py, "truesync._values", "load_metadata")?.call1((metadata.as_json(),))
}

struct JsonWriter {
    buffer: Vec<u8>,
    strictness: Strictness,
}

impl JsonWriter {
    fn write_serializable(&mut self, value: impl serde::Serialize) -> PyResult<()> {
        serde_json::to_writer(&mut self.buffer, &value)
            .map_err(|error| convert_invalid_value(InvalidValue::Json(error.to_string())))
    }

    fn write_value(&mut self, value: &Bound<PyAny>, depth: usize) -> PyResult<()> {
        static TO_PLAIN: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        if depth > MAX_NESTING {
            Err(convert_invalid_value(InvalidValue::TooDeep))
        } else if let Ok(text) = value.cast::<PyString>() {
            self.write_serializable(text.to_str()?)
        } else if value.is_none() {
            self.write_serializable(())
        } else if let Ok(boolean) = value.cast::<PyBool>() {
            self.write_serializable(boolean.is_true())
        } else if value.is_instance_of::<PyInt>() {
            self.write_integer(value)
        } else if let Ok(number) = value.cast::<PyFloat>().map(|number| number.value()) {
            if !number.is_finite() && self.strictness == Strictness::Reject {
                return Err(convert_invalid_value(InvalidValue::Json(format!(
                    "{number} has no JSON form; use None or text"
                ))));
            }
            self.write_serializable(number)
        } else if let Ok(members) = value.cast::<PyDict>() {
            // Converting a member runs user code, which could resize the dict under its iterator.
            self.write_object(members.iter().collect(), depth)
        } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
            self.write_array(value, depth)
        } else if let Ok(acl) = value.cast::<DocumentAcl>() {
            self.write_serializable(&acl.get().0)
        } else if let Ok(members) = value.cast::<PyMapping>() {
            self.write_object(members.items()?.extract()?, depth)
        } else if self.strictness == Strictness::Convert {
            self.write_value(
                &TO_PLAIN.import(value.py(), "truesync._records", "to_plain")?.call1((value,))?,
                depth + 1,
            )
        } else {
            let name = value.get_type().name()?;
            Err(PyTypeError::new_err(format!("a value of type {name} has no JSON form; convert it to text")))
        }
    }

    fn write_integer(&mut self, value: &Bound<PyAny>) -> PyResult<()> {
        if let Ok(integer) = value.extract::<i64>() {
            return self.write_serializable(integer);
        }
        let digits = value.py().get_type::<PyInt>().call_method1("__repr__", (value,))?;
        self.buffer.extend(digits.to_string().bytes());
        Ok(())
    }

    fn write_array(&mut self, elements: &Bound<PyAny>, depth: usize) -> PyResult<()> {
        self.buffer.push(b'[');
        for (index, element) in elements.try_iter()?.enumerate() {
            if index > 0 {
                self.buffer.push(b',');
            }
            self.write_value(&element?, depth + 1)?;
        }
        self.buffer.push(b']');
        Ok(())
    }

    fn write_object(&mut self, members: Vec<(Bound<PyAny>, Bound<PyAny>)>, depth: usize) -> PyResult<()> {
        self.buffer.push(b'{');
        for (index, (key, member)) in members.iter().enumerate() {
            if index > 0 {
                self.buffer.push(b',');
            }
            match (key.cast::<PyString>(), self.strictness) {
                (Ok(key), _) => self.write_serializable(key.to_str()?)?,
                (Err(_), Strictness::Convert) => self.write_serializable(key.str()?.to_str()?)?,
                (Err(_), Strictness::Reject) => {
                    return Err(PyTypeError::new_err(format!(
                        "the key {key:?} is not a string; convert it to str"
                    )));
                }
            }
            self.buffer.push(b':');
            self.write_value(member, depth + 1)?;
        }
        self.buffer.push(b'}');
        Ok(())
    }
}
