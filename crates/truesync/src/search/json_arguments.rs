//! The arguments of a search as a JSON object, which HTTP, MCP and Python share.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{SearchMode, SearchQuery, parse_since, query::format_filter_value};
use crate::{Caller, Error, Result};

/// A JSON object whose keys are consumed one at a time, so that an error names its key.
pub struct JsonArguments {
    values: Map<String, Value>,
    known_keys: Vec<&'static str>,
}

impl JsonArguments {
    /// Wraps a parsed object.
    pub fn new(values: Map<String, Value>) -> Self {
        Self { values, known_keys: Vec::new() }
    }

    /// Parses `json`, which must be an object.
    pub fn parse(json: &[u8]) -> Result<Self> {
        match serde_json::from_slice(json) {
            Ok(values) => Ok(Self::new(values)),
            Err(error) => Err(Error::Configuration(format!(
                r#"expected a JSON object, such as {{"query": "refund"}}: {error}"#
            ))),
        }
    }

    /// Removes and returns the value of `key`. A `null` is treated as absent.
    pub fn take_value<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.known_keys.push(key);
        serde_json::from_value(self.values.remove(key).unwrap_or_default())
            .map_err(|error| Error::Configuration(format!("invalid `{key}`: {error}")))
    }

    /// Fails if there is a key that [`take_value`](Self::take_value) has not removed.
    pub fn reject_unknown_keys(&self) -> Result<()> {
        match self.values.keys().next() {
            Some(key) => Err(Error::Configuration(format!(
                "unknown key {key:?}; expected one of {}",
                self.known_keys.join(", ")
            ))),
            None => Ok(()),
        }
    }

    /// Builds a query from the keys `query`, `mode`, `sources`, `since`, `where` and `limit`, and rejects any other.
    pub fn into_query(mut self, caller: Caller) -> Result<SearchQuery> {
        let text = self.take_value::<String>("query")?;
        let mode = self.take_value::<SearchMode>("mode")?;
        let sources = self.take_value::<Vec<String>>("sources")?;
        let since = self.take_value::<String>("since")?;
        let metadata = self.take_value::<Map<String, Value>>("where")?;
        let limit = self.take_value::<usize>("limit")?;
        self.reject_unknown_keys()?;
        let Some(text) = text else {
            return Err(Error::Configuration(
                "`query` is missing; set it to the text to search for".to_owned(),
            ));
        };

        let mut query = SearchQuery::new(text, caller);
        query.mode = mode;
        query.sources = sources.unwrap_or_default();
        query.since = since.as_deref().map(parse_since).transpose()?;
        for (key, value) in metadata.unwrap_or_default() {
            query.metadata.push((key, format_filter_value(&value)?));
        }
        query.limit = limit.unwrap_or(query.limit);
        Ok(query)
    }
}
