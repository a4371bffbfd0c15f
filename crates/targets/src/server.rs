//! JSON requests to a target's server.

use std::{sync::Arc, time::Duration};

use serde::Serialize;
use serde_json::Value;
use truesync_connector::target::{TargetError, TargetResult};
use truesync_http::{CancellationToken, Credential, HttpClient, HttpRequest, HttpResponse, Method};

/// A run ends early in an outage, because the next one resumes it.
const MAX_RETRIES: u32 = 3;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);
/// A page of a listing has the text and the ACL of each entry.
const MAX_RESPONSE_BYTES: usize = 1 << 30;

/// Clones share one connection pool.
#[derive(Clone)]
pub(crate) struct Server(Arc<HttpClient>);

impl Server {
    pub fn new(
        base_url: &str,
        credential: Option<Credential>,
        timeout: Option<Duration>,
        cancellation: &CancellationToken,
    ) -> TargetResult<Self> {
        let mut client = HttpClient::new(base_url)?
            .with_cancellation(cancellation.clone())
            .with_retry_limits(MAX_RETRIES, MAX_RETRY_DELAY);
        if let Some(timeout) = timeout {
            client = client.with_read_timeout(timeout);
        }
        if let Some(credential) = credential {
            client = client.with_authenticator(credential);
        }
        Ok(Self(Arc::new(client)))
    }

    pub fn get_host(&self) -> String {
        self.0.build_url(&[], &[]).host_str().unwrap_or_default().to_owned()
    }

    /// Builds a request without a body.
    pub fn build_request(&self, method: Method, segments: &[&str], query: &[(&str, &str)]) -> HttpRequest {
        let request = HttpRequest::get(self.0.build_url(segments, query));
        HttpRequest { method, follows_redirects: false, max_response_bytes: MAX_RESPONSE_BYTES, ..request }
    }

    pub fn build_json_request(
        &self,
        method: Method,
        segments: &[&str],
        query: &[(&str, &str)],
        body: &impl Serialize,
    ) -> HttpRequest {
        let request =
            self.build_request(method, segments, query).with_header("content-type", "application/json");
        HttpRequest { body: serde_json::to_vec(body).unwrap_or_default(), ..request }
    }

    /// Returns the JSON of a successful response.
    pub fn send(&self, request: HttpRequest) -> TargetResult<Value> {
        parse_response(&self.0.send(request)?)
    }

    /// Like [`send`](Self::send), but returns `None` for status 404.
    pub fn send_if_found(&self, request: HttpRequest) -> TargetResult<Option<Value>> {
        let response = self.0.send(request)?;
        // A proxy's error page says nothing about the index, and must not confirm a delete.
        if response.status == 404 && response.body.trim_ascii_start().starts_with(b"{") {
            return Ok(None);
        }
        parse_response(&response).map(Some)
    }
}

fn parse_response(response: &HttpResponse) -> TargetResult<Value> {
    if matches!(response.status, 400 | 413 | 422) {
        return Err(TargetError::Rejected(response.summarize()));
    }
    Ok(response.parse_json()?)
}

pub(crate) fn build_response_error(missing_field: &str) -> TargetError {
    TargetError::Unavailable(format!(
        "the server's response has no valid `{missing_field}`; check the kind and the URL in `to`"
    ))
}

/// A request of a killed run may have switched or dropped it since this run checked.
pub(crate) fn build_missing_staged_error() -> TargetError {
    TargetError::Unavailable("the staged index disappeared before the switch; run again".to_owned())
}

/// Fails if the index has vectors of a length `found` that is not `expected`.
pub(crate) fn check_dimensions(found: &Value, expected: Option<usize>) -> TargetResult<()> {
    match (found.as_u64(), expected) {
        (Some(found), Some(expected)) if found != expected as u64 => {
            Err(TargetError::Incompatible { found: found as usize, expected })
        }
        _ => Ok(()),
    }
}
