use std::time::Duration;

/// What a response means, whatever status code the provider uses for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResponseClass {
    /// The request succeeded.
    Success,
    /// The credentials are missing, invalid or expired.
    Unauthorized,
    /// The credentials may not read the resource.
    Forbidden,
    /// The resource does not exist, or is hidden from the credentials.
    NotFound,
    /// The provider will not send a resource of this size.
    TooLarge,
    /// All requests must pause, for the given time if the provider names one.
    RateLimited(Option<Duration>),
    /// The same request may succeed later.
    Transient,
    /// Any other failure. Repeating the request does not help.
    Rejected,
}

/// Why a request got no usable response. No message has a URL's path or query, which may be secret.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum HttpError {
    #[error("a server's URL must start with http:// or https:// and have no password; correct it")]
    InvalidBaseUrl,
    #[error("no response from {origin} ({cause}); check the address and the network, and run again")]
    Unreachable { origin: String, cause: String },
    #[error("every request to {origin} fails with {status}; run again later")]
    Unavailable { origin: String, status: u16 },
    #[error(
        "{origin} limits the rate of requests for another {} s{}; run again later",
        retry_after.as_secs(),
        quote_message(message.as_deref())
    )]
    RateLimited { origin: String, retry_after: Duration, message: Option<String> },
    #[error("{summary}; {}", suggest_next_step(*class))]
    Status { class: ResponseClass, summary: String },
    #[error("the response is past the limit of {} MiB; split the document or exclude it", max_bytes >> 20)]
    TooLarge { max_bytes: usize },
    #[error("invalid response from {origin}: {cause}; check the address")]
    InvalidResponse { origin: String, cause: String },
    #[error("more than {max_count} redirects from {origin}; check the address")]
    TooManyRedirects { origin: String, max_count: usize },
    #[error("refused a redirect from {origin} to a URL that is not https; check the address")]
    InsecureRedirect { origin: String },
    #[error("next-page URL has origin {actual}, expected {expected}; check the address")]
    CrossOriginLink { actual: String, expected: String },
    #[error("the server repeated a page token; sync again")]
    RepeatedPageToken,
    /// No credential could be made or obtained. The text names the cause and the next step.
    #[error("{0}")]
    Authentication(String),
    #[error("the request was cancelled")]
    Cancelled,
}

impl HttpError {
    /// The class of the response, if the error is an unsuccessful response.
    pub fn get_class(&self) -> Option<ResponseClass> {
        if let Self::Status { class, .. } = self { Some(*class) } else { None }
    }

    /// The delay that the server requires, if the error is a rate limit.
    pub fn get_retry_after(&self) -> Option<Duration> {
        if let Self::RateLimited { retry_after, .. } = self { Some(*retry_after) } else { None }
    }

    /// Whether requests for other resources would fail in the same way.
    pub fn affects_all_requests(&self) -> bool {
        matches!(
            self,
            Self::InvalidBaseUrl
                | Self::Unreachable { .. }
                | Self::Unavailable { .. }
                | Self::RateLimited { .. }
                | Self::Status { class: ResponseClass::Unauthorized, .. }
                | Self::Authentication(_)
                | Self::Cancelled
        )
    }
}

/// Formats the server's own error message as a suffix.
pub(crate) fn quote_message(message: Option<&str>) -> String {
    message.map_or_default(|message| format!(" ({message:.200})"))
}

fn suggest_next_step(class: ResponseClass) -> &'static str {
    match class {
        ResponseClass::Unauthorized => "check the token or key",
        ResponseClass::Forbidden | ResponseClass::NotFound => {
            "check the name, and that the token or key may read it"
        }
        ResponseClass::TooLarge => "the document is too large to export, so split it",
        _ => "run again later",
    }
}
