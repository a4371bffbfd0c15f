//! What the tests of several crates share. A function here reports a failure by panicking.

#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::new_without_default)]

pub mod fault_injection;
pub mod harness;
pub mod mock_provider;
pub mod mock_server;
pub mod scratch;
pub mod sql;
pub mod suite;
mod traffic_log;
