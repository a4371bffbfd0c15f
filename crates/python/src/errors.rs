use pyo3::{import_exception, prelude::*};
use truesync::{
    Error, Hint,
    planner::{self, InvalidValue, dependencies::DependencyError},
    sources::SourceError,
};

use crate::report::serialize_report;

import_exception!(truesync.errors, PlanError);
import_exception!(truesync.errors, TruesyncError);
import_exception!(truesync.errors, ConfigurationError);
import_exception!(truesync.errors, BrokeOff);
import_exception!(truesync.errors, CursorExpired);

/// Carries an exception from user code through the engine. `Display` shows only `type_name`, because the engine
/// stores that text and the exception message may contain a secret.
#[derive(Debug, thiserror::Error)]
#[error("the source raised {type_name}")]
struct PythonException {
    type_name: String,
    exception: PyErr,
}

pub fn to_source_error(py: Python, exception: PyErr) -> SourceError {
    if exception.is_instance_of::<CursorExpired>(py) {
        return SourceError::Expired;
    }
    let type_name = exception.get_type(py).name().map_or_default(|name| name.to_string());
    SourceError::Other(Box::new(PythonException { type_name, exception }))
}

pub fn convert_invalid_value(error: InvalidValue) -> PyErr {
    PlanError::new_err((error.to_string(), "invalid_value"))
}

pub fn convert_plan_error(error: planner::PlanError) -> PyErr {
    PlanError::new_err((error.to_string(), error.kind()))
}

pub fn convert_dependency_error(error: DependencyError) -> PyErr {
    PlanError::new_err((error.to_string(), error.kind()))
}

pub fn convert_engine_error(error: Error) -> PyErr {
    match error {
        Error::BrokeOff { cause, report } => match *cause {
            Error::Source(SourceError::Other(other)) if other.is::<PythonException>() => {
                match other.downcast::<PythonException>() {
                    Ok(wrapper) => wrapper.exception,
                    Err(other) => TruesyncError::new_err(other.to_string()),
                }
            }
            Error::Plan(error) => convert_plan_error(error),
            cause => {
                let retry_after = cause.get_retry_after().map(|delay| delay.as_secs_f64());
                BrokeOff::new_err((
                    cause.format_with_hint(format_hint),
                    serialize_report(&report),
                    retry_after,
                ))
            }
        },
        _ if error.is_usage_error() => ConfigurationError::new_err(error.format_with_hint(format_hint)),
        _ => TruesyncError::new_err(error.format_with_hint(format_hint)),
    }
}

/// Words `hint` with the keywords and methods of the Python package.
fn format_hint(hint: Hint) -> String {
    let text = match hint {
        Hint::AcceptScope => {
            "pass rescope=True to accept that and reconcile its documents, or use another name"
        }
        Hint::SetName => "pass a valid name with name=",
        Hint::ListSources => "Mirror.status() lists them",
        Hint::SyncFull => "sync with mode=\"full\"",
        Hint::CreateDatabase => "call Mirror.sync() first, or pass another db to Mirror()",
        Hint::ChooseDatabase => "pass another db to Mirror()",
        Hint::CheckDatabaseLocation => {
            "check the location and its permissions, or pass another db to Mirror()"
        }
        Hint::RestartFeed => "clear your copy of the source, and call Mirror.changes() with since=0",
        _ => return hint.to_string(),
    };
    text.to_owned()
}
