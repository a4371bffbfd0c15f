//! The program, arguments and environment of a worker.

use std::{
    ffi::OsString, io, os::unix::process::CommandExt, path::PathBuf, process::Command, sync::OnceLock,
};

use super::constructor::{WORKER_MARKER, is_executable_a_worker};

/// The only variables that a worker inherits. The dynamic loader may need them to find shared libraries.
const LOADER_VARIABLES: [&str; 4] =
    ["LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH", "DYLD_FRAMEWORK_PATH"];

static WORKER_COMMAND: OnceLock<WorkerCommand> = OnceLock::new();

/// The command that starts an extraction worker.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WorkerCommand {
    /// The path of the executable. `PATH` is not searched.
    pub program: PathBuf,
    /// The arguments after the program name.
    pub arguments: Vec<OsString>,
    /// The variables to add to the worker's otherwise empty environment.
    pub environment: Vec<(OsString, OsString)>,
}

impl WorkerCommand {
    /// `program` is any executable that links this version of truesync with the feature `formats`, such as the
    /// `truesync` binary. Its `main` does not run.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), arguments: Vec::new(), environment: Vec::new() }
    }
}

/// Sets the command that starts extraction workers. The default is the current executable, so this is required only
/// when truesync is linked into a shared library.
///
/// Returns `command` as the error if a command is already set.
pub fn set_worker_command(command: WorkerCommand) -> Result<(), WorkerCommand> {
    WORKER_COMMAND.set(command)
}

pub(super) fn build_worker_command() -> io::Result<Command> {
    match WORKER_COMMAND.get() {
        Some(command) => build_command(command),
        None if is_executable_a_worker() => {
            let mut command = build_command(&WorkerCommand::new(get_executable_path()?))?;
            command.arg0("truesync-extract-worker");
            Ok(command)
        }
        None => Err(io::Error::other(
            "truesync is loaded as a shared library and has no worker program; in Rust, call \
             `set_worker_command` with the path of the truesync binary; in Python, set `sys.executable` to a \
             Python interpreter before importing truesync",
        )),
    }
}

pub(super) fn build_command(worker_command: &WorkerCommand) -> io::Result<Command> {
    // With a bare program name or a `pre_exec` closure, the standard library uses `fork` instead of `posix_spawn`.
    let mut command = Command::new(std::path::absolute(&worker_command.program)?);
    command.args(&worker_command.arguments).env_clear().env(WORKER_MARKER, "1");
    for name in LOADER_VARIABLES {
        if let Some(value) = std::env::var_os(name) {
            command.env(name, value);
        }
    }
    command.envs(worker_command.environment.iter().cloned());
    Ok(command)
}

fn get_executable_path() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") {
        // This link refers to the running executable even after its file is replaced or deleted.
        Ok("/proc/self/exe".into())
    } else {
        std::env::current_exe()
    }
}
