//! Durations in settings, such as `30s`, `5m`, `1h30m` or `2d`.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, Deserializer};

/// The text that [`parse_duration`] rejected.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a positive duration; use a value such as 30s, 5m, 1h or 2d")]
pub struct InvalidDuration(String);

/// Parses a positive duration.
pub fn parse_duration(text: &str) -> Result<Duration, InvalidDuration> {
    let span = text.to_lowercase().parse::<Span>();
    let signed_duration = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    match signed_duration.map(Duration::try_from) {
        Ok(Ok(duration)) if !duration.is_zero() => Ok(duration),
        _ => Err(InvalidDuration(text.to_owned())),
    }
}

/// For `#[serde(deserialize_with)]` on an `Option<Duration>`.
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    text.as_deref().map(parse_duration).transpose().map_err(serde::de::Error::custom)
}
