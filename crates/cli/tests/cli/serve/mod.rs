//! `truesync serve`, on an ephemeral loopback port.

mod bucket_hooks;
mod faults;
mod hooks;
mod pages;
mod safety;
mod schedule;
mod search;
pub mod server;
mod targets;
mod watch;
