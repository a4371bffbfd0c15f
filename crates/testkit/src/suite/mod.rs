//! The tests that a source passes through the binary, grouped by capability. See [`source_suite`](crate::source_suite).

pub mod acl;
pub mod base;
mod capabilities;
pub mod change_feed;
pub mod changed_subtree;
pub mod denied_subtree;
pub mod document_errors;
mod fixture;
mod macros;
pub mod provenance;
pub mod rate_limit;
pub mod resume;

pub use capabilities::{
    AclProvider, ChangeFeedProvider, ChangedSubtreeProvider, ChildEntries, DeniedSubtreeProvider,
    HttpProvider, Provider, get_file_name,
};
pub use fixture::{SECRET, SourceFixture};
