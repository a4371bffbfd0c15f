//! Sends the requests of `object_store` through truesync's HTTP client, and validates listing responses.

use std::{borrow::Cow, collections::HashMap, fmt, sync::Arc};

use object_store::{
    ClientOptions, HeaderValue,
    client::{self, HttpConnector, HttpErrorKind, HttpService},
    path::Path,
};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use quick_xml::escape::{escape, unescape};

use crate::{
    RemoteSettings,
    http::{CancellationToken, HttpClient, HttpError, HttpRequest, HttpResponse, ResponseClass, Url},
};

/// Headers that identify a request to the metadata service of AWS, Google or Azure, at any address.
const METADATA_HEADERS: [&str; 3] = ["x-aws-ec2-metadata-token-ttl-seconds", "metadata-flavor", "metadata"];

/// The response headers that are used. `object_store` fails a download if any other one that it knows is not ASCII.
const USED_HEADERS: [&str; 4] = ["content-encoding", "etag", "last-modified", "location"];

/// A request's extension that asks for a compressed object as it is stored.
#[derive(Clone)]
pub(super) struct AcceptGzip;

#[derive(Clone)]
pub(super) struct Transport {
    instance_credentials: bool,
    settings: RemoteSettings,
    cancellation: CancellationToken,
    /// Keys that were listed but that `object_store` cannot address.
    invalid_keys: Arc<Mutex<Vec<String>>>,
    clients_by_origin: Arc<Mutex<HashMap<String, Arc<HttpClient>>>>,
}

impl fmt::Debug for Transport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Transport")
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<client::HttpClient> {
        Ok(client::HttpClient::new(self.clone()))
    }
}

/// `call` blocks: each request runs on its caller's thread, with no async runtime.
#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: client::HttpRequest) -> Result<client::HttpResponse, client::HttpError> {
        self.send(request).map_err(|error| client::HttpError::new(HttpErrorKind::Unknown, error))
    }
}

impl Transport {
    pub fn new(
        instance_credentials: bool,
        settings: &RemoteSettings,
        cancellation: &CancellationToken,
    ) -> Self {
        Self {
            instance_credentials,
            settings: settings.clone(),
            cancellation: cancellation.clone(),
            invalid_keys: Arc::default(),
            clients_by_origin: Arc::default(),
        }
    }

    /// Returns the keys that were removed from listings since the last call.
    pub fn take_invalid_keys(&self) -> Vec<String> {
        std::mem::take(&mut self.invalid_keys.lock())
    }

    fn send(&self, request: client::HttpRequest) -> Result<client::HttpResponse, HttpError> {
        let (mut parts, body) = request.into_parts();
        if parts.extensions.get::<AcceptGzip>().is_some() {
            parts.headers.insert("accept-encoding", HeaderValue::from_static("gzip"));
        }
        if !self.instance_credentials && METADATA_HEADERS.iter().any(|name| parts.headers.contains_key(*name))
        {
            let message = "there are no credentials; set the provider's variables, `anonymous` or `instance_credentials`";
            return Err(HttpError::Authentication(message.to_owned()));
        }
        let url = Url::parse(&parts.uri.to_string()).map_err(|_| HttpError::InvalidBaseUrl)?;
        let is_listing =
            url.query_pairs().any(|(name, value)| name == "list-type" || (name == "comp" && value == "list"));
        let (http, body) = (self.get_client(&url)?, body.as_bytes().map_or_default(|bytes| bytes.to_vec()));
        let response = http.send(HttpRequest {
            method: parts.method,
            headers: parts.headers,
            body,
            follows_redirects: false,
            ..HttpRequest::get(url)
        })?;
        let body = match response.status {
            200 if is_listing => self.sanitize_listing(&response)?.into_bytes(),
            200..300 => response.body,
            // The rest of an error body can contain the key and the signature.
            _ => {
                find_element_text(&String::from_utf8_lossy(&response.body), "Code").unwrap_or_default().into()
            }
        };
        // A chunked response has no `Content-Length`.
        let size = body.len();
        let mut converted = client::HttpResponse::new(body.into());
        *converted.status_mut() = response.status.try_into().unwrap_or_default();
        converted.headers_mut().insert("content-length", size.into());
        for name in USED_HEADERS {
            if let Some(value) = response.headers.get(name).filter(|value| value.to_str().is_ok()) {
                converted.headers_mut().insert(name, value.clone());
            }
        }
        Ok(converted)
    }

    fn get_client(&self, url: &Url) -> Result<Arc<HttpClient>, HttpError> {
        let (origin, mut clients) = (url.origin().ascii_serialization(), self.clients_by_origin.lock());
        if let Some(client) = clients.get(&origin) {
            return Ok(client.clone());
        }
        let client = Arc::new(
            self.settings.build_client(&origin, &self.cancellation)?.with_classifier(classify_response),
        );
        clients.insert(origin, client.clone());
        Ok(client)
    }

    /// Rejects a truncated page, and removes invalid keys and directory markers from it.
    ///
    /// `object_store` treats any XML as a last page, fails a whole page for one invalid key, and reads the
    /// directory marker `a/` as the object `a`.
    fn sanitize_listing(&self, response: &HttpResponse) -> Result<String, HttpError> {
        let page = &*String::from_utf8_lossy(&response.body);
        let is_azure = page.contains("<EnumerationResults");
        let root_end_tag = if is_azure { "</EnumerationResults>" } else { "</ListBucketResult>" };
        let (entry_element, key_element) = if is_azure { ("Blob", "Name") } else { ("Contents", "Key") };
        let is_truncated = find_element_text(page, "IsTruncated") == Some("true")
            && find_element_text(page, "NextContinuationToken").is_none_or(str::is_empty);
        if is_truncated || !page.trim_end().ends_with(root_end_tag) {
            return Err(response.reject("it is truncated or is not a bucket listing"));
        }
        let (start_tag, end_tag) = (format!("<{entry_element}>"), format!("</{entry_element}>"));
        let mut fragments = page.split(&start_tag);
        let mut sanitized = fragments.next().unwrap_or_default().to_owned();
        for fragment in fragments {
            let fragment = &*decode_azure_name(fragment);
            let escaped_name = find_element_text(fragment, key_element).unwrap_or_default();
            let name = unescape(escaped_name);
            let is_valid =
                name.as_ref().is_ok_and(|name| Path::parse(name).is_ok_and(|path| path.as_ref() == name));
            let name = name.unwrap_or(escaped_name.into());
            if is_valid {
                sanitized.extend([&start_tag, fragment]);
                continue;
            }
            if let Some((_, rest)) = fragment.split_once(&end_tag) {
                sanitized.push_str(rest);
            }
            if !name.ends_with('/') {
                self.invalid_keys.lock().push(name.into_owned());
            }
        }
        Ok(sanitized)
    }
}

/// Azure percent-encodes a name that XML cannot carry, which `object_store` would take literally.
fn decode_azure_name(entry: &str) -> Cow<'_, str> {
    let Some((before, rest)) = entry.split_once(r#"<Name Encoded="true">"#) else { return entry.into() };
    let (name, after) = rest.split_once('<').unwrap_or_default();
    format!("{before}<Name>{}<{after}", escape(percent_decode_str(name).decode_utf8_lossy())).into()
}

/// S3 and Azure respond with 503 to a rate limit.
fn classify_response(response: &HttpResponse) -> Option<ResponseClass> {
    let is_throttled = response.status == 503
        && (response.body_contains("<code>slowdown<") || response.body_contains("<code>serverbusy<"));
    is_throttled.then(|| ResponseClass::RateLimited(response.get_retry_after()))
}

fn find_element_text<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}
