//! What a search returns.

use std::ops::Range;

use serde::Serialize;

use super::SearchMode;
use crate::Timestamp;

/// A passage that matches a query, with its citation.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SearchHit {
    /// The document's source.
    pub source_id: String,
    /// The document's id.
    pub external_id: String,
    /// The chunk's position in the document, from 0.
    pub position: u64,
    /// The document's title.
    pub title: String,
    /// The headings above the passage, outermost first.
    pub headings: Vec<String>,
    /// The page or slide, from 1.
    pub page: Option<u32>,
    /// The document's link.
    pub source_url: Option<String>,
    /// When the document last changed.
    pub updated_at: Option<Timestamp>,
    /// An exact part of the document's body.
    pub text: String,
    /// Higher is better. The scale depends on the mode.
    pub score: f32,
}

/// The result of a search.
#[derive(Clone, Debug, PartialEq)]
pub struct SearchResults {
    /// The passages, best first.
    pub hits: Vec<SearchHit>,
    /// The mode that was used.
    pub mode: SearchMode,
    /// Why the results may be incomplete. A warning names no document.
    pub warnings: Vec<String>,
}

/// Returns the byte ranges of the words in `text` that match a word of `query_text`.
pub fn find_matches(text: &str, query_text: &str) -> Vec<Range<usize>> {
    truesync_text::find_matches(text, &truesync_text::parse_query(query_text))
}
