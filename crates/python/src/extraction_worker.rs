//! The native side of `truesync._extraction_worker`.

use std::{collections::HashMap, ffi::OsString, path::PathBuf};

use pyo3::prelude::*;
use truesync_extract::WorkerCommand;

/// Sets the command that starts extraction workers. Only the first call has an effect.
#[pyfunction]
pub fn set_worker_command(
    program: PathBuf,
    arguments: Vec<OsString>,
    environment: HashMap<OsString, OsString>,
) {
    let mut command = WorkerCommand::new(program);
    command.arguments = arguments;
    command.environment = environment.into_iter().collect();
    let _ = truesync_extract::set_worker_command(command);
}

/// Runs this process as an extraction worker, and then exits.
#[pyfunction]
pub fn run_worker() {
    truesync_extract::run_worker()
}
