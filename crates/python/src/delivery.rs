//! The native backend of `Mirror.deliver`. Settings and reports are exchanged as JSON.

use pyo3::prelude::*;
use truesync::{
    Config, Mirror, SyncOptions,
    deliver::{DeliveryReport, NamedTarget, TargetConfig},
    derive::Pipeline,
};

use crate::{
    engine::{Engine, parse_settings, to_json_string, with_wait_notice},
    target::{PythonTarget, TargetProperties},
};

#[pyclass(module = "truesync._native", frozen)]
pub struct Deliverer(Py<Engine>);

fn serialize_report(report: &DeliveryReport) -> String {
    to_json_string((report, &report.first_failures, report.to_string()))
}

impl Deliverer {
    /// Calls `operation` with the target. `settings` has the keys of `[targets.NAME]`; with a `callback`, only `sources`.
    fn run_with_target(
        &self,
        name: &str,
        settings: &Bound<PyAny>,
        callback: Option<Bound<PyAny>>,
        options: &SyncOptions,
        operation: impl FnOnce(&mut Mirror, &mut NamedTarget) -> truesync::Result<String> + Send,
    ) -> PyResult<String> {
        let config: TargetConfig = parse_settings(settings)?;
        let callback = match callback {
            Some(object) => Some((object.extract::<TargetProperties>()?, object.unbind())),
            None => None,
        };
        self.0.get().run_cancellable(settings.py(), options, |pool, caller| {
            let mut target = match callback {
                Some((properties, object)) => {
                    let target =
                        NamedTarget::new(name, Box::new(PythonTarget::new(object, properties, caller)))?;
                    if let Some(sources) = config.sources { target.with_sources(sources) } else { target }
                }
                None => NamedTarget::open(name, &config, &options.cancel)?,
            };
            pool.with_writer(options, |mirror| operation(mirror, &mut target))
        })
    }
}

#[pymethods]
impl Deliverer {
    #[new]
    fn new(engine: Py<Engine>) -> Self {
        Self(engine)
    }

    fn deliver(
        &self,
        name: &str,
        settings: &Bound<PyAny>,
        callback: Option<Bound<PyAny>>,
        dry_run: bool,
        allow_deletes: u64,
    ) -> PyResult<String> {
        let options = with_wait_notice(SyncOptions { dry_run, allow_deletes, ..SyncOptions::default() });
        self.run_with_target(name, settings, callback, &options, |mirror, target| {
            Ok(serialize_report(&mirror.deliver(target, &Pipeline::default(), &options)?))
        })
    }

    fn verify(
        &self,
        name: &str,
        settings: &Bound<PyAny>,
        callback: Option<Bound<PyAny>>,
    ) -> PyResult<String> {
        // A dry run opens the database read-only.
        let options = SyncOptions { dry_run: true, ..SyncOptions::default() };
        self.run_with_target(name, settings, callback, &options, |mirror, target| {
            mirror.verify_target(target, &Pipeline::default(), &options).map(to_json_string)
        })
    }

    fn repair(
        &self,
        name: &str,
        settings: &Bound<PyAny>,
        callback: Option<Bound<PyAny>>,
    ) -> PyResult<String> {
        let options = with_wait_notice(SyncOptions::default());
        self.run_with_target(name, settings, callback, &options, |mirror, target| {
            Ok(serialize_report(&mirror.repair_target(target, &Pipeline::default(), &options)?))
        })
    }

    fn forget(&self, py: Python, name: &str) -> PyResult<()> {
        let options = with_wait_notice(SyncOptions::default());
        self.0.get().run_cancellable(py, &options, |pool, _| {
            pool.with_writer(&options, |mirror| mirror.forget_target(name, &options))
        })
    }

    fn list_statuses(&self, py: Python) -> PyResult<String> {
        self.0
            .get()
            .read_without_gil(py, |mirror| mirror.list_target_statuses(&Config::default()))
            .map(to_json_string)
    }

    fn list_failures(&self, py: Python, name: &str) -> PyResult<String> {
        self.0
            .get()
            .read_without_gil(py, |mirror| mirror.list_delivery_failures(Some(name), usize::MAX))
            .map(to_json_string)
    }
}
