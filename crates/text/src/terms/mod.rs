//! Term analysis: the same text gives the same terms in documents, queries and snippets, in every store.

mod counts;
mod folding;
mod query;
mod scripts;
mod stemming;
mod tokenizer;

pub use counts::{TermCounts, count_terms};
pub use query::{find_matches, parse_query};
pub use tokenizer::{ANALYZER_VERSION, MAX_TERM_BYTES};
