use reqwest::{
    Method, Url,
    header::{HeaderMap, HeaderValue},
};

const DEFAULT_MAX_RESPONSE_BYTES: usize = 64 << 20;

/// Whether `id`, which may come from a webhook, is a segment of a URL's path that needs no escaping and is not `..`.
pub fn is_path_segment(id: &str) -> bool {
    !id.trim_matches('.').is_empty()
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_!.".contains(&byte))
}

/// A request that is safe to repeat.
#[derive(Clone)]
#[allow(missing_docs, reason = "the undocumented fields are those of any HTTP request")]
pub struct HttpRequest {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// The limit on the size of the response's body.
    pub max_response_bytes: usize,
    /// Whether redirects are followed. Another origin gets no credentials.
    pub follows_redirects: bool,
}

impl HttpRequest {
    /// A GET request that follows redirects.
    pub fn get(url: Url) -> Self {
        Self {
            method: Method::GET,
            url,
            headers: HeaderMap::new(),
            body: Vec::new(),
            max_response_bytes: DEFAULT_MAX_RESPONSE_BYTES,
            follows_redirects: true,
        }
    }

    /// A POST request, whose `body` goes to `url` only.
    pub fn post(url: Url, media_type: &'static str, body: impl Into<Vec<u8>>) -> Self {
        Self { method: Method::POST, body: body.into(), follows_redirects: false, ..Self::get(url) }
            .with_header("content-type", media_type)
    }

    /// Sets a header.
    #[must_use]
    pub fn with_header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.insert(name, HeaderValue::from_static(value));
        self
    }
}
