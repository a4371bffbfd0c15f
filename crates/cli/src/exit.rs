use std::io;

use crate::{output::print_stderr, wording::format_error};

/// The exit status of a command, ordered by severity. Of several statuses, the maximum is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Success,
    AttentionRequired,
    Failure,
    Usage,
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Failure => 1,
            Self::Usage => 2,
            Self::AttentionRequired => 3,
        }
    }

    pub fn attention_required_if(condition: bool) -> Self {
        if condition { Self::AttentionRequired } else { Self::Success }
    }
}

/// An error that aborts a command.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("{}", format_error(.0))]
    Mirror(#[from] truesync::Error),
    #[error("cannot write the output: {0}; check the file or pipe that stdout is redirected to")]
    Output(#[from] io::Error),
    #[error("cannot start: {0}; check the limits on threads and open files")]
    Startup(io::Error),
    #[error("the MCP session failed: {0}; start this command from an MCP client")]
    Mcp(io::Error),
}

impl CommandError {
    pub fn usage(message: impl Into<String>) -> Self {
        Self::Mirror(truesync::Error::Configuration(message.into()))
    }

    pub fn exit_status(&self) -> Exit {
        match self {
            Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => Exit::Success,
            Self::Mirror(error) if error.is_usage_error() => Exit::Usage,
            _ => Exit::Failure,
        }
    }

    /// Prints the error to stderr, unless it is a broken pipe on stdout, and returns the exit status.
    pub fn report(&self) -> Exit {
        if self.exit_status() != Exit::Success {
            print_stderr(format_args!("error: {self}"));
        }
        self.exit_status()
    }
}

/// Installs a Ctrl-C handler that exits the process with code 130.
pub fn install_interrupt_handler() {
    const INTERRUPTED_EXIT_CODE: i32 = 130;
    // Every commit is atomic, so no cleanup is needed.
    let _ = ctrlc::set_handler(|| {
        print_stderr("interrupted; committed changes are kept, so run again to finish");
        std::process::exit(INTERRUPTED_EXIT_CODE);
    });
}
