//! What a caller searches for.

use std::fmt;

use jiff::{civil::DateTime, tz::Offset};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Caller, Error, Result, Timestamp};

/// The maximum value of [`SearchQuery::limit`].
pub const MAX_LIMIT: usize = 10_000;
/// The maximum length of [`SearchQuery::text`].
pub const MAX_QUERY_BYTES: usize = 32 << 10;
const DEFAULT_LIMIT: usize = 10;

/// How passages are ranked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SearchMode {
    /// By BM25, among the passages that have any word of the query.
    Keyword,
    /// By the cosine similarity of their vectors to that of the query.
    Vector,
    /// By the reciprocal rank fusion of both.
    Hybrid,
}

impl fmt::Display for SearchMode {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Keyword => "keyword",
            Self::Vector => "vector",
            Self::Hybrid => "hybrid",
        })
    }
}

/// A query, with its caller and its filters.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SearchQuery {
    /// Plain text, in which no character or word is syntax.
    pub text: String,
    /// Only the documents that this caller may read are searched.
    pub caller: Caller,
    /// By default, hybrid if there are vectors and the query can be embedded, and otherwise keyword.
    pub mode: Option<SearchMode>,
    /// The sources to search; all of them if this is empty.
    pub sources: Vec<String>,
    /// The earliest `updated_at`. A document without a date does not match.
    pub since: Option<Timestamp>,
    /// Keys of the metadata, each with the value that it must have or, if it is a list, contain.
    pub metadata: Vec<(String, String)>,
    /// The maximum number of passages.
    pub limit: usize,
    /// The vector of the query, if the caller has embedded it.
    pub vector: Option<Vec<f32>>,
}

impl SearchQuery {
    /// Creates a query for 10 passages, without filters.
    pub fn new(text: impl Into<String>, caller: Caller) -> Self {
        Self {
            text: text.into(),
            caller,
            mode: None,
            sources: Vec::new(),
            since: None,
            metadata: Vec::new(),
            limit: DEFAULT_LIMIT,
            vector: None,
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        if !(1..=MAX_LIMIT).contains(&self.limit) {
            return Err(Error::Configuration(format!("`limit` is {}; use 1 to {MAX_LIMIT}", self.limit)));
        }
        if self.text.len() > MAX_QUERY_BYTES {
            return Err(Error::Configuration(format!(
                "the query has {} bytes, and the limit is {MAX_QUERY_BYTES}; shorten it",
                self.text.len()
            )));
        }
        Ok(())
    }
}

/// Parses a date or a time in ISO 8601. Without an offset, it is in UTC.
pub fn parse_since(text: &str) -> Result<Timestamp> {
    let text = text.trim();
    let timestamp = text.parse().or_else(|_| Offset::UTC.to_timestamp(text.parse::<DateTime>()?));
    timestamp.map_err(|_: jiff::Error| {
        Error::Configuration(format!(
            "`since` is {text:?}, which is not a date; use a format such as 2026-01-31 or 2026-01-31T09:30:00Z"
        ))
    })
}

/// Converts a JSON string, number or boolean to a value of [`SearchQuery::metadata`].
pub(super) fn format_filter_value(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => Err(Error::Configuration(
            "a value of `where` is null, a list or an object; use a string, a number or a boolean".to_owned(),
        )),
    }
}
