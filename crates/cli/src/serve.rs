use std::{ffi::OsString, io, net::SocketAddr};

use tokio::signal::unix::{SignalKind, signal};
use truesync_server::{Server, ServerError, ServerOptions, Wording};

use crate::{
    approval::{Approval, format_failures_command},
    arguments::GlobalOptions,
    context::Context,
    exit::{CommandError, Exit},
    wording,
};

struct CommandWording {
    /// The prefix of a `truesync sync` command that uses the same config and database.
    sync_command: Vec<OsString>,
}

impl Wording for CommandWording {
    fn format_approval(&self, name: &str, held_count: u64, needs_full_mode: bool) -> String {
        Approval { name: Some(name), held_count, needs_full_mode }.format_command(&self.sync_command)
    }

    fn format_failures_command(&self, name: &str) -> String {
        format_failures_command(name)
    }

    fn format_held_entries(&self, held_count: u64) -> String {
        wording::format_held_entries(held_count)
    }

    fn format_error(&self, error: &truesync::Error) -> String {
        wording::format_error(error)
    }

    fn format_reason(&self, reason: &str) -> String {
        wording::format_reason(reason)
    }
}

pub fn run_server(
    context: Context,
    global: &GlobalOptions,
    listen: Option<SocketAddr>,
) -> Result<Exit, CommandError> {
    let mut sync_command = vec!["truesync".into(), "sync".into()];
    if let Some(path) = &global.config {
        sync_command.extend(["--config".into(), path.into()]);
    }
    if let Some(db) = &global.db {
        sync_command.extend(["--db".into(), db.into()]);
    }
    let options = ServerOptions {
        config: context.config,
        pool: context.pool,
        listen,
        wording: Box::new(CommandWording { sync_command }),
    };
    match Server::bind(options).and_then(|server| server.run(wait_for_signal())) {
        Ok(()) => Ok(Exit::Success),
        Err(ServerError::Mirror(error)) => Err(error.into()),
        Err(ServerError::Startup(error)) => Err(CommandError::Startup(error)),
        Err(error @ ServerError::Listen { .. }) => {
            Err(CommandError::usage(format!("{error}; choose another address with --listen")))
        }
    }
}

async fn wait_for_signal() -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}
