//! The built-in targets of truesync. [`TargetConfig::open`] selects one.
//!
//! The trait and the types of `truesync-connector` are re-exported here, for targets of your own.

mod chroma;
mod command;
mod config;
mod elastic;
mod factory;
mod names;
mod qdrant;
mod server;

pub use config::TargetConfig;
pub use truesync_connector::target::*;
