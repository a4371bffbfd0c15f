mod authentication;
mod backoff;
mod http_client;
mod oauth;
mod rate_limiter;
mod request;
mod response;
mod transport;

pub use authentication::{Authenticator, Credential};
pub use http_client::HttpClient;
pub use oauth::OAuth;
pub use request::{HttpRequest, is_path_segment};
pub use reqwest::{Method, Url, header::HeaderMap};
pub use response::{Classifier, HttpResponse};
