use std::{io, net::SocketAddr};

use truesync::{Config, Error, MirrorPool};

/// The settings of a server.
pub struct ServerOptions {
    /// The sources, the derive steps, the targets and the `[serve]` table.
    pub config: Config,
    /// The database to sync into.
    pub pool: MirrorPool,
    /// Overrides `listen` of `config`.
    pub listen: Option<SocketAddr>,
    /// Words the next steps that the log and the status page suggest.
    pub wording: Box<dyn Wording>,
}

/// The front end's wording of the next steps that the server suggests.
pub trait Wording: Send + Sync {
    /// Returns the command that approves `held_count` deletes of the source `name`.
    fn format_approval(&self, name: &str, held_count: u64, needs_full_mode: bool) -> String;

    /// Returns the command that lists the failures of the source `name`.
    fn format_failures_command(&self, name: &str) -> String;

    /// Returns how to proceed with `held_count` documents in a target that another database delivered.
    fn format_held_entries(&self, held_count: u64) -> String {
        format!(
            "the removal of {held_count} documents that another database delivered is held; sync their sources, or approve it"
        )
    }

    /// Returns the cause of `error` and the next step.
    fn format_error(&self, error: &Error) -> String {
        error.format_with_hint(|hint| hint.to_string())
    }

    /// Returns the text to show for the stored `reason` of a failure.
    fn format_reason(&self, reason: &str) -> String {
        reason.to_owned()
    }
}

/// Why a server did not start.
#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    /// The config or the database is unusable.
    #[error(transparent)]
    Mirror(#[from] Error),
    /// The socket could not be bound.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// The requested address.
        address: SocketAddr,
        /// The operating system's error.
        #[source]
        cause: io::Error,
    },
    /// A thread, the runtime or the shutdown signal could not be created.
    #[error("cannot start: {0}")]
    Startup(#[from] io::Error),
}
