//! `POST /search`: its authentication, its limits and its JSON.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    http::{HeaderValue, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use tokio::{sync::Semaphore, time::timeout};
use truesync::{
    Caller, Error, ErrorKind, Principal, SyncOptions,
    derive::Pipeline,
    search::{JsonArguments, SearchHit, SearchQuery, SearchResults},
};

use super::{
    access::Access,
    body::{BodyReader, discard_body},
    connections::READ_TIMEOUT,
    service::Service,
};

/// Each search holds a thread of the worker pool and a connection to the database.
pub const MAX_CONCURRENT_SEARCHES: usize = 4;
const MAX_BODY_BYTES: usize = 256 << 10;
/// How long a request waits while [`MAX_CONCURRENT_SEARCHES`] others run.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct SearchApi {
    service: Arc<Service>,
    pipeline: Arc<Pipeline>,
    /// Separate from that of the webhooks, so that searches cannot use up their memory budget.
    body_reader: BodyReader,
    permits: Arc<Semaphore>,
}

#[derive(Serialize)]
struct ResponseBody {
    results: Vec<SearchHit>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Rejection {
    #[serde(skip)]
    status: StatusCode,
    error: String,
}

impl Rejection {
    fn new(status: StatusCode, error: impl Into<String>) -> Self {
        Self { status, error: error.into() }
    }
}

impl SearchApi {
    pub fn new(service: Arc<Service>, pipeline: Arc<Pipeline>) -> Self {
        let permits = Arc::new(Semaphore::new(MAX_CONCURRENT_SEARCHES));
        Self { service, pipeline, body_reader: BodyReader::new(), permits }
    }

    /// `body` is an unread stream, so that the token is checked first.
    pub async fn handle_request(&self, access: &Access, request: &Parts, body: Body) -> Response {
        let outcome = match check_token(access, request) {
            Ok(()) => self.search_request_body(body).await,
            Err(rejection) => {
                let _ = timeout(READ_TIMEOUT, discard_body(body)).await;
                Err(rejection)
            }
        };
        match outcome {
            Ok(SearchResults { hits, warnings, .. }) => {
                build_json_response(StatusCode::OK, &ResponseBody { results: hits, warnings })
            }
            Err(rejection) => build_json_response(rejection.status, &rejection),
        }
    }

    async fn search_request_body(&self, body: Body) -> Result<SearchResults, Rejection> {
        let query = self.read_query(body).await?;
        let Ok(permit) = timeout(QUEUE_TIMEOUT, self.permits.clone().acquire_owned()).await else {
            let message = format!("{MAX_CONCURRENT_SEARCHES} other searches are still running; retry later");
            return Err(Rejection::new(StatusCode::SERVICE_UNAVAILABLE, message));
        };
        let (service, pipeline) = (self.service.clone(), self.pipeline.clone());
        // The job owns the permit, because it outlives a request whose client disconnects.
        let job = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            let options = SyncOptions { cancel: service.cancel.clone(), ..SyncOptions::default() };
            service.with_pool(|pool| pool.search(&query, &pipeline, &options))
        });
        match job.await {
            Ok(outcome) => outcome.map_err(|error| self.convert_error(&error)),
            Err(_) => {
                Err(Rejection::new(StatusCode::SERVICE_UNAVAILABLE, "the search was aborted; retry later"))
            }
        }
    }

    async fn read_query(&self, body: Body) -> Result<SearchQuery, Rejection> {
        match timeout(READ_TIMEOUT, self.body_reader.read_body(body, MAX_BODY_BYTES)).await {
            Ok(Ok(body)) => parse_query(&body.bytes).map_err(|error| self.convert_error(&error)),
            Ok(Err(status)) => Err(Rejection::new(
                status,
                format!("the body is truncated or exceeds {MAX_BODY_BYTES} bytes"),
            )),
            Err(_) => Err(Rejection::new(
                StatusCode::REQUEST_TIMEOUT,
                format!("the body was not received within {READ_TIMEOUT:?}"),
            )),
        }
    }

    fn convert_error(&self, error: &Error) -> Rejection {
        if error.get_kind() == ErrorKind::Configuration || matches!(error, Error::UnknownSource(_)) {
            return Rejection::new(StatusCode::BAD_REQUEST, error.to_string());
        }
        let message = self.service.wording.format_error(error);
        tracing::error!("search: {message}");
        Rejection::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }
}

/// A client chooses its own principals, so a loopback address alone is not sufficient.
fn check_token(access: &Access, request: &Parts) -> Result<(), Rejection> {
    let message = match access {
        Access::Token(_) if access.allows(request) => return Ok(()),
        Access::Token(_) => "send the token that token_env under [serve] names, as a bearer token",
        Access::Loopback | Access::DenyAll => {
            "search is disabled, because no token is configured; set token_env under [serve] and restart the server"
        }
    };
    Err(Rejection::new(StatusCode::UNAUTHORIZED, message))
}

fn parse_query(body: &[u8]) -> truesync::Result<SearchQuery> {
    let mut arguments = JsonArguments::parse(body)?;
    let mut principals = Vec::new();
    for text in arguments.take_value::<Vec<String>>("principals")?.unwrap_or_default() {
        let principal = text.parse::<Principal>();
        principals
            .push(principal.map_err(|error| Error::Configuration(format!("invalid `principals`: {error}")))?);
    }
    arguments.into_query(Caller::Named(principals))
}

fn build_json_response(status: StatusCode, body: &impl Serialize) -> Response {
    let Ok(json) = serde_json::to_vec(body) else { return StatusCode::INTERNAL_SERVER_ERROR.into_response() };
    let headers = [(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")];
    let mut response = (status, headers, json).into_response();
    if status == StatusCode::UNAUTHORIZED {
        let challenge = HeaderValue::from_static(r#"Bearer realm="truesync""#);
        response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
    }
    response
}
