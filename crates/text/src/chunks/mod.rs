//! Splits a document into chunks, and builds the texts that are embedded and indexed for each.

mod anchors;
mod builder;
mod cuts;
mod prefix;
mod segments;
mod splitter;
mod values;

pub use splitter::{ALGORITHM_VERSION, Splitter, SplitterError};
pub use values::{ChunkInput, TextChunk, TokenBudget};
