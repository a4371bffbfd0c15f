//! Black-box tests of the `truesync` binary.

#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod access;
mod acl_by_path;
mod acl_field;
mod children;
mod commands;
mod config;
mod crashes;
mod deletes;
mod deliver;
mod derive;
mod directory;
mod exports;
mod feed;
mod format_1;
mod formats;
mod groups;
mod limits;
mod logging;
mod mcp;
#[cfg(target_os = "linux")]
mod memory;
mod ocr;
mod postgres;
mod process;
mod provenance;
mod records;
mod search;
mod search_safety;
mod secrets;
mod serve;
mod sqlite;
mod staleness;
mod tables;
mod target_servers;

use truesync_testkit::{harness, mock_server};
