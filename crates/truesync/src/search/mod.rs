//! Keyword, vector and hybrid search over the chunks, filtered by the documents' current ACLs.
//!
//! A ranking scores candidates without regard to access. They are then checked in descending order until enough have
//! passed, so the filter applies before the limit. All reads of one search share one snapshot of the database.
//!
//! A process that searches often builds an index in memory, which scores only the readable chunks. Its results pass
//! the same check.

mod access_classes;
mod bm25;
mod cache;
mod filter;
mod json_arguments;
mod memory_index;
mod operations;
mod query;
mod ranking;
mod results;
mod selection;
mod similarity;

pub(crate) use cache::SearchCache;
pub use json_arguments::JsonArguments;
pub use query::{MAX_LIMIT, MAX_QUERY_BYTES, SearchMode, SearchQuery, parse_since};
pub use results::{SearchHit, SearchResults, find_matches};
pub use truesync_text::render_passage;
