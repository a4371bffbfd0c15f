//! Keeps the sources of a config in sync by schedule, file watch and webhook, and serves search, metrics and a status
//! page. [`serve_mcp`] is a separate server, for one MCP client on stdin and stdout.
//!
//! One scheduler starts each run on a worker pool. The watcher and the webhooks store hints through a queue, which
//! wakes the scheduler. The crate prints nothing and handles no signal: it emits `tracing` events, and stops when
//! the future that is passed to [`Server::run`] completes.

mod access;
mod activity;
mod backoff;
mod body;
mod connections;
mod deliverer;
mod deriver;
mod event;
mod html;
mod http;
mod maintenance;
mod mcp;
mod metrics;
mod options;
mod page;
mod queue;
mod scheduler;
mod search_api;
mod server;
mod service;
mod signatures;
mod target_section;
mod watch;
mod worker;

pub use mcp::{McpOptions, serve_mcp};
pub use options::{ServerError, ServerOptions, Wording};
pub use server::Server;
