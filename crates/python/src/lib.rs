//! The native module of the Python package. It converts values and contains no sync logic.

#![expect(non_upper_case_globals, reason = "Python defines the names of the class attributes")]

mod acl;
mod caller;
mod delivery;
mod derive;
mod document;
mod embedder;
mod engine;
mod errors;
mod extraction_worker;
mod hints;
mod json;
mod logging;
mod page;
mod plan;
mod report;
mod search;
mod source;
mod state;
mod target;
mod value;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the command line and returns its exit code.
#[pyfunction]
fn run_cli(py: Python, arguments: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| truesync_cli::run(arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        acl::{DocumentAcl, Principal},
        delivery::Deliverer,
        derive::plan_dependencies,
        document::{KnowledgeDocument, canonical_document_id, document_fingerprint},
        engine::{Changes, Documents, Engine},
        extraction_worker::{run_worker, set_worker_command},
        hints::{ChangeHint, coalesce_hints, hint_issues},
        page::{PollPage, Tombstone},
        plan::{SyncPlan, SyncStream, apply_sync_plan, connector_configuration_fingerprint, plan_sync},
        run_cli,
        search::Searcher,
        state::{ManifestEntry, SyncState},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
