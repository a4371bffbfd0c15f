//! An index of OpenSearch or Elasticsearch.
//!
//! The configured name is an alias of an index that truesync creates, unless it already exists. The marker is a
//! document without text or ACL, which that alias hides.

mod bulk;
mod mapping;
mod target;

pub(crate) use mapping::Engine;
pub(crate) use target::ElasticTarget;
