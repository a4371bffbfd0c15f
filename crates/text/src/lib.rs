//! Splits documents into chunks, and text into search terms. Every function is pure.

mod chunks;
mod front_matter;
mod markdown;
mod passage;
mod terms;

pub use chunks::{ALGORITHM_VERSION, ChunkInput, Splitter, SplitterError, TextChunk, TokenBudget};
pub use front_matter::{FrontMatterKind, split_front_matter};
pub use markdown::find_first_heading;
pub use passage::render_passage;
pub use terms::{ANALYZER_VERSION, MAX_TERM_BYTES, TermCounts, count_terms, find_matches, parse_query};
