//! Tests of delivery, through the library API and an index in memory.

#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod failures;
mod fixture;
mod memory_target;
mod models;
mod order;
mod recovery;
mod simulation;
