//! The HTTP client of every source and embedder.
//!
//! `HttpClient` applies one policy: timeouts, bounded retries, a rate limiter, a limit on response size, and
//! credentials that go to one origin only. A provider adds a classifier for the responses that it spells
//! differently. Every wait ends when the client's [`CancellationToken`] is cancelled.
//!
//! The client needs the feature `client`. [`Secret`] and [`redact`] do not, since child processes need them too.

mod cancellation;
#[cfg(feature = "client")]
mod client;
mod error;
mod paging;
pub mod redact;
mod secret;

pub use cancellation::CancellationToken;
#[cfg(feature = "client")]
pub use client::{
    Authenticator, Classifier, Credential, HeaderMap, HttpClient, HttpRequest, HttpResponse, Method, OAuth,
    Url, is_path_segment,
};
pub use error::{HttpError, ResponseClass};
pub use paging::{PageTokens, collect_pages};
pub use secret::{MissingSecret, Secret};
