//! What the error responses of embedding servers mean.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;
use truesync_http::{HttpError, HttpResponse, ResponseClass};

use crate::error::EmbedError;

const MIN_RETRY_DELAY: Duration = Duration::from_secs(1);

pub(super) fn classify_response(response: &HttpResponse) -> Option<ResponseClass> {
    match response.status {
        _ if is_out_of_credit(response) => Some(ResponseClass::Forbidden),
        // Gemini's response to an invalid or expired key.
        400 if response.body_contains("invalid_argument") && response.body_contains("api key") => {
            Some(ResponseClass::Unauthorized)
        }
        429 => Some(ResponseClass::RateLimited(Some(parse_retry_delay(response)?))),
        _ => None,
    }
}

/// OpenAI and Gemini report this with the status of a rate limit, though no wait ends it.
fn is_out_of_credit(response: &HttpResponse) -> bool {
    let has_marker =
        || ["insufficient_quota", "credits are depleted"].iter().any(|text| response.body_contains(text));
    response.status == 402 || (response.status == 429 && has_marker())
}

/// Gemini names the delay in the body, whose error may be the only element of an array.
fn parse_retry_delay(response: &HttpResponse) -> Option<Duration> {
    let body: Value = serde_json::from_slice(&response.body).ok()?;
    let details = body.get(0).unwrap_or(&body)["error"]["details"].as_array()?;
    let seconds = details.iter().find_map(|detail| detail["retryDelay"].as_str())?.strip_suffix('s')?;
    Some(Duration::try_from_secs_f64(seconds.parse().ok()?).ok()?.max(MIN_RETRY_DELAY))
}

/// Parses the body of a response that should have vectors.
pub(super) fn parse_body<T: DeserializeOwned>(response: &HttpResponse) -> Result<T, EmbedError> {
    if is_out_of_credit(response) {
        return Err(EmbedError::Unavailable(format!(
            "{}; add credit to the account, or raise its spending limit",
            response.summarize()
        )));
    }
    // Some servers return status 500 for a text that is too long.
    if matches!(response.status, 400 | 413 | 422 | 500) && response.class != ResponseClass::Unauthorized {
        return Err(EmbedError::Rejected(response.summarize()));
    }
    let is_json = matches!(response.body.trim_ascii_start().first(), Some(b'{' | b'['));
    match response.parse_json() {
        Ok(body) => Ok(body),
        // One vector with NaN or null makes the entire response fail to deserialize.
        Err(_) if response.class == ResponseClass::Success && is_json => Err(EmbedError::Rejected(
            "the response has no vectors, or a vector with a non-finite value".to_owned(),
        )),
        Err(error) => Err(convert_http_error(error)),
    }
}

pub(super) fn convert_http_error(error: HttpError) -> EmbedError {
    match error {
        HttpError::Cancelled => EmbedError::Cancelled,
        other => EmbedError::Unavailable(other.to_string()),
    }
}
