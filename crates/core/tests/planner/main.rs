//! The planner's contract, checked through the public API.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod access_rules;
mod access_settings;
mod acl;
mod apply;
mod cost;
mod deletion_guard;
mod dependencies;
mod errors;
mod fingerprints;
mod hints;
mod metadata;
mod modes;
mod plans;
mod properties;
mod readers;
mod replays;
mod state;
mod streams;
mod support;
mod values;
mod warnings;
mod whitespace;
