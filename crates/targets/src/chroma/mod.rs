//! A Chroma collection.
//!
//! The marker is in the metadata of one entry, so that one request detects a collection that was dropped or emptied.

mod payloads;
mod target;

pub(crate) use target::ChromaTarget;
