//! Keeps outside indexes equal to the view `chunks`.
//!
//! Each target has its own cursors in the change feed, and a *delivery manifest* of the entries that it may hold. A write is added
//! to the manifest before it is sent, so that a crash loses track of no entry.

mod comparison;
mod context;
mod continuous;
mod entries;
mod index_run;
mod listing;
mod marker;
mod named_target;
mod operations;
mod page_writer;
mod phase;
mod plan;
mod priority;
mod reconciliation;
mod report;
mod run;
mod sender;
mod state;
mod status;

pub use comparison::{TargetDifference, TargetVerification};
pub use named_target::NamedTarget;
pub use report::{DeliveryFailure, DeliveryReport};
pub use status::TargetStatus;
pub use truesync_targets::*;
