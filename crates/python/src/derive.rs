//! Bindings for derive steps and the dependency planner.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use truesync::{
    derive::{Step, StepError},
    planner::dependencies::{self, Derivation, Receipt},
};

use crate::{caller::Caller, errors};

type Fingerprints = BTreeMap<String, String>;
/// The output, its action, its reasons and its inputs.
type Update = (String, &'static str, Vec<(&'static str, Option<String>)>, Fingerprints);

/// Returns the updates and the retired outputs.
#[pyfunction]
pub fn plan_dependencies(
    py: Python,
    sources: Fingerprints,
    derivations: Vec<(String, Vec<String>, String)>,
    receipts: Vec<(String, Fingerprints, String, String)>,
) -> PyResult<(Vec<Update>, Vec<String>)> {
    let derivations: Vec<_> = derivations
        .into_iter()
        .map(|(output, inputs, version)| Derivation { output, inputs, version })
        .collect();
    let receipts: Vec<_> = receipts
        .into_iter()
        .map(|(output, inputs, version, fingerprint)| Receipt { output, inputs, version, fingerprint })
        .collect();
    let plan = py
        .detach(|| dependencies::plan_dependency_updates(&sources, &derivations, &receipts))
        .map_err(errors::convert_dependency_error)?;
    let updates = plan.updates.into_iter().map(|update| {
        let reasons =
            update.reasons.iter().map(|reason| (reason.parts().0, reason.parts().1.cloned())).collect();
        (update.output, update.action.as_str(), reasons, update.inputs)
    });
    Ok((updates.collect(), plan.retired))
}

/// Builds a step that calls `function(source_id, external_id, title, body)`, which returns `(succeeded, text)`.
pub fn build_step(name: &str, version: &str, function: Py<PyAny>, caller: Caller) -> Step {
    let function = std::sync::Arc::new(function);
    Step::new(name, version, move |input| {
        let (function, arguments) = (
            function.clone(),
            [input.source_id, input.external_id, input.title, input.body].map(str::to_owned),
        );
        let result = caller.call_on_caller_thread(move |py| {
            function
                .call1(py, <(_, _, _, _)>::from(arguments))
                .and_then(|result| result.extract::<(bool, String)>(py))
        });
        match result.wait() {
            Ok(Ok((true, text))) => Ok(text),
            Ok(Ok((false, cause))) => Err(StepError::Document(cause)),
            _ => Err(StepError::Unavailable("the run was interrupted; derive again".to_owned())),
        }
    })
}
