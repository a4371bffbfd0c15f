//! The interface of a target: an outside index that truesync keeps equal to its chunks.
//!
//! A [`Target`] only writes and reads entries. The engine owns the order, batches, retries, failures and reconciliation.

mod entry;
mod error;
mod interface;

pub use entry::{Entry, EntryDigest, EntryFields, EntryId, ListedEntry};
pub use error::{TargetError, TargetResult};
pub use interface::{ListingSupport, RejectedEntry, Target, TargetDescription, VectorUse};
