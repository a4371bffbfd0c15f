//! The PostgreSQL store: binary `COPY` and set-based statements, with advisory locks for writers.

mod certificate;
mod chunks;
mod connect;
mod connection;
mod constraints;
mod convert;
mod delivery;
mod derived;
mod failures;
mod feed;
mod format_1;
mod ledger;
mod memberships;
mod read;
mod schema;
mod search;
mod session;
mod store;
mod tls;
mod url;
mod vectors;
mod views;
mod write;

use convert::{get_u64, to_byte_array};
pub use store::PostgresStore;
pub use url::PostgresUrl;
