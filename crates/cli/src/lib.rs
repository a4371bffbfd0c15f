//! The `truesync` command line, as a function.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod address_space;
mod approval;
mod arguments;
mod context;
mod deliver;
mod derive;
mod exit;
mod groups;
mod inspect;
mod logging;
mod output;
mod progress;
mod remove;
mod search;
mod search_output;
mod serve;
mod snippet;
mod status;
mod summary;
mod sync;
mod target_status;
mod verify;
mod wording;

use std::{ffi::OsString, io::Write};

use arguments::{Arguments, Command};
use clap::{CommandFactory, Parser};
use context::Context;
use exit::{CommandError, Exit};

/// Runs the command in `arguments`, whose first element is the program name, and returns its exit code.
pub fn run(arguments: Vec<OsString>) -> u8 {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    address_space::limit_malloc_arenas();
    let parsed = match Arguments::try_parse_from(&arguments) {
        Ok(parsed) => parsed,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { Exit::Usage } else { Exit::Success }.code();
        }
    };
    let is_server = matches!(parsed.command, Command::Serve { .. });
    logging::install_subscriber(parsed.global.verbose, parsed.global.json, is_server);
    dispatch_command(parsed, &arguments).unwrap_or_else(|error| error.report()).code()
}

fn dispatch_command(arguments: Arguments, command_line: &[OsString]) -> Result<Exit, CommandError> {
    let load_context = || Context::new(&arguments.global);
    match &arguments.command {
        Command::Sync(options) => sync::run_sync(&load_context()?, options, command_line),
        Command::Search(options) => search::run_search(&load_context()?, options),
        Command::Principals { principal } => {
            load_context()?.run_query(|mirror, json| search::list_principals(mirror, json, principal))
        }
        Command::Status { name, max_age } => {
            status::print_status(&load_context()?, name.as_deref(), *max_age)
        }
        Command::Ls { name } => {
            load_context()?.run_query(|mirror, json| inspect::list_documents(mirror, json, name.as_deref()))
        }
        Command::Show { name, id } => {
            load_context()?.run_query(|mirror, json| inspect::show_document(mirror, json, name, id))
        }
        Command::Failures { name } => {
            load_context()?.run_query(|mirror, json| inspect::list_failures(mirror, json, name.as_deref()))
        }
        Command::Changes { name, since } => {
            load_context()?.run_query(|mirror, _| inspect::print_changes(mirror, name, *since))
        }
        Command::Verify { name, repair } => verify::run_verify(&load_context()?, name.as_deref(), *repair),
        Command::Remove { name, yes, purge } => remove::remove_source(&load_context()?, name, *yes, *purge),
        Command::Derive { dry_run, prune } => derive::run_derive(&load_context()?, *dry_run, *prune),
        Command::Deliver(options) => deliver::run_deliver(&load_context()?, options),
        Command::Serve { listen } => serve::run_server(load_context()?, &arguments.global, *listen),
        Command::Mcp { principals } => search::run_mcp_server(load_context()?, principals),
        Command::Completions { shell } => {
            // The generator panics on a closed pipe, so it writes to a buffer.
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "truesync", &mut script);
            std::io::stdout().write_all(&script)?;
            Ok(Exit::Success)
        }
    }
}
