//! The SQLite store: WAL with `synchronous=FULL`, so commits are durable and readers are never blocked.

mod checkpoint;
mod chunks;
mod convert;
mod delivery;
mod derived;
mod descriptors;
mod failures;
mod feed;
mod keys;
mod keyword_index;
mod ledger;
mod locks;
mod log_files;
mod maintenance;
mod memberships;
mod monitor;
mod monitor_state;
mod open;
mod paths;
mod process;
mod process_hooks;
mod read;
mod schema;
mod search;
mod store;
mod system_calls;
mod write;

use convert::get_u64;
use keys::{KeyRange, key_to_row};
pub use store::SqliteStore;

use crate::rows::to_sql_integer;
