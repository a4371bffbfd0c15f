//! Tests of derived work, through the library API and SQL queries.

#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod embeddings;
mod fixture;
mod rebuild;
mod search;
mod search_fixture;
mod search_index;
mod steps;
mod views;

use truesync_testkit::mock_server;
