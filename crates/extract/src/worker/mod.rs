//! Worker processes, which parse files under resource limits.
//!
//! A worker is started with exec, so it has none of the host's memory, threads or environment. `command`, `process`
//! and `pool` run in the host; `server` and `isolation` run in the worker.

mod command;
mod constructor;
#[cfg(test)]
mod faults;
mod isolation;
mod pool;
mod process;
mod protocol;
mod server;

pub use command::{WorkerCommand, set_worker_command};
pub(crate) use pool::parse_in_worker;
pub use server::run_worker;
