//! The list and download operations of S3, Google Cloud Storage's XML API and Azure Blob Storage.

use std::collections::BTreeMap;

use truesync_testkit::{
    harness::Sandbox,
    mock_provider::{MockProvider, PAGE_SIZE},
    mock_server::{Request, Response},
    suite::{HttpProvider, Provider, SECRET},
};

const LAST_MODIFIED: &str = "Thu, 01 Jan 2026 00:00:00 GMT";
const XML_DECLARATION: &str = r#"<?xml version="1.0" encoding="UTF-8"?>"#;
/// The parameters that both S3 and Google document for the second version of a listing.
const LIST_PARAMETERS: [&str; 8] = [
    "continuation-token",
    "delimiter",
    "encoding-type",
    "fetch-owner",
    "list-type",
    "max-keys",
    "prefix",
    "start-after",
];

/// A mock of S3 (`s`), Google Cloud Storage (`g`) or Azure (`a`).
pub struct Bucket<const KIND: char>(pub MockProvider<Objects>);
pub type S3 = Bucket<'s'>;
type Objects = BTreeMap<String, Object>;

#[derive(Default)]
pub struct Object {
    pub content: Vec<u8>,
    /// The headers that were set at its upload.
    pub headers: Vec<(&'static str, &'static str)>,
}

impl Object {
    fn compute_etag(&self) -> String {
        truesync::planner::Digest::of(&hex::encode(&self.content)).to_hex()[..32].to_owned()
    }
}

/// A response whose parts can be inspected.
pub struct Reply {
    pub status: u16,
    pub headers: BTreeMap<&'static str, String>,
    pub body: Vec<u8>,
}

impl Reply {
    fn from_xml(status: u16, xml: &str) -> Self {
        let headers = [("Content-Type", "application/xml".to_owned())].into();
        Self { status, headers, body: format!("{XML_DECLARATION}{xml}").into() }
    }

    fn from_error(status: u16, code: &str) -> Self {
        Self::from_xml(status, &format!("<Error><Code>{code}</Code><Message>Mock error.</Message></Error>"))
    }

    fn into_response(self) -> Response {
        let mut response = Response::new(self.status, self.body);
        // Google sends a decompressed object without a length.
        if self.headers.contains_key("Warning") {
            response = response.with_chunked_encoding();
        }
        self.headers.iter().fold(response, |response, (name, value)| response.with_header(name, value))
    }
}

fn escape_xml(text: &str) -> String {
    let escape = |character: char| match character {
        '&' => "&amp;".to_owned(),
        '<' => "&lt;".to_owned(),
        _ if character.is_control() => format!("&#x{:x};", u32::from(character)),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}

pub fn build_reply(kind: char, objects: &Objects, request: &Request) -> Reply {
    match request.decode_path().strip_prefix("/bucket/").filter(|key| !key.is_empty()) {
        Some(key) => match objects.get(key) {
            Some(object) => download_object(kind, object, request),
            None => Reply::from_error(404, if kind == 'a' { "BlobNotFound" } else { "NoSuchKey" }),
        },
        None if kind == 'a' => list_blobs(objects, request),
        None if request.query.keys().all(|name| LIST_PARAMETERS.contains(&name.as_str())) => {
            list_objects(kind, objects, request)
        }
        None => Reply::from_error(400, "InvalidArgument"),
    }
}

fn download_object(kind: char, object: &Object, request: &Request) -> Reply {
    let mut headers: BTreeMap<_, _> =
        object.headers.iter().map(|(name, value)| (*name, (*value).to_owned())).collect();
    headers.insert("ETag", format!("\"{}\"", object.compute_etag()));
    headers.insert("Last-Modified", LAST_MODIFIED.to_owned());
    let mut body = object.content.clone();
    if kind == 'g' {
        headers.insert("x-goog-stored-content-length", body.len().to_string());
        if object.headers.contains(&("Content-Encoding", "gzip"))
            && !request.get_header("accept-encoding").contains("gzip")
        {
            body = std::io::read_to_string(flate2::read::GzDecoder::new(&*object.content)).unwrap().into();
            headers.remove("Content-Encoding");
            headers.insert("Warning", "214 UploadServer gunzipped".to_owned());
            headers.insert("ETag", format!("W/{}", headers["ETag"]));
        }
    }
    Reply { status: 200, headers, body }
}

/// A token names a key, so a page does not shift when an earlier object is deleted.
fn select_page<'a>(
    objects: &'a Objects,
    request: &Request,
    token_parameter: &str,
) -> (Vec<(&'a String, &'a Object)>, Option<String>) {
    let limit = request.query.get("max-keys").or(request.query.get("maxresults"));
    let page_size = limit.map_or(PAGE_SIZE, |limit| PAGE_SIZE.min(limit.parse().unwrap()));
    let first_key = hex::decode(request.get_query_parameter(token_parameter)).unwrap_or_default();
    let mut matching = objects
        .range(String::from_utf8_lossy(&first_key).into_owned()..)
        .filter(|(key, _)| key.starts_with(request.get_query_parameter("prefix")));
    let entries = matching.by_ref().take(page_size).collect();
    (entries, matching.next().map(|(key, _)| hex::encode(key)))
}

fn list_objects(kind: char, objects: &Objects, request: &Request) -> Reply {
    let (entries, next_token) = select_page(objects, request, "continuation-token");
    let (namespace, own_elements) = match kind {
        's' => ("http://s3.amazonaws.com/doc/2006-03-01/", "<StorageClass>STANDARD</StorageClass>"),
        _ => (
            "http://doc.s3.amazonaws.com/2006-03-01",
            "<Generation>1</Generation><MetaGeneration>1</MetaGeneration>",
        ),
    };
    let mut xml = format!(
        "<ListBucketResult xmlns='{namespace}'><Name>bucket</Name><Prefix>{}</Prefix><KeyCount>{}</KeyCount>\
        <MaxKeys>{}</MaxKeys><IsTruncated>{}</IsTruncated>",
        request.get_query_parameter("prefix"),
        entries.len(),
        request.get_query_parameter("max-keys"),
        next_token.is_some(),
    );
    if let Some(token) = next_token {
        xml += &format!("<NextContinuationToken>{token}</NextContinuationToken>");
    }
    for (key, object) in entries {
        xml += &format!(
            "<Contents><Key>{}</Key><LastModified>2026-01-01T00:00:00.000Z</LastModified>\
            <ETag>&quot;{}&quot;</ETag><Size>{}</Size>{own_elements}</Contents>",
            escape_xml(key),
            object.compute_etag(),
            object.content.len(),
        );
    }
    Reply::from_xml(200, &(xml + "</ListBucketResult>"))
}

/// Azure percent-encodes a name that XML cannot carry.
fn list_blobs(objects: &Objects, request: &Request) -> Reply {
    let (entries, next_token) = select_page(objects, request, "marker");
    let mut xml = "<EnumerationResults ContainerName='bucket'><Blobs>".to_owned();
    for (key, object) in entries {
        xml += &format!(
            "<Blob><Name{}>{}</Name><Properties><Last-Modified>{LAST_MODIFIED}</Last-Modified><Etag>{}</Etag>\
            <Content-Length>{}</Content-Length><Content-Type>text/plain</Content-Type></Properties></Blob>",
            if key.contains('\u{ffff}') { " Encoded=\"true\"" } else { "" },
            escape_xml(&key.replace('\u{ffff}', "%EF%BF%BF")),
            object.compute_etag(),
            object.content.len(),
        );
    }
    Reply::from_xml(
        200,
        &format!(
            "{xml}</Blobs><NextMarker>{}</NextMarker></EnumerationResults>",
            next_token.unwrap_or_default()
        ),
    )
}

impl<const KIND: char> Provider for Bucket<KIND> {
    const FOREIGN_SETTING: &str = "client_id = 'app'";

    fn new(_: &Sandbox) -> Self {
        let objects = [("docs-old/outside.md".to_owned(), Object::default())].into();
        Self(MockProvider::new(objects, |objects, request| {
            build_reply(KIND, objects, request).into_response()
        }))
    }

    fn format_config(&self) -> String {
        let (scheme, auth_config) = match KIND {
            's' => ("s3", "options_env = { aws_access_key_id = 'SECRET', aws_secret_access_key = 'SECRET' }"),
            'g' => ("gs", "anonymous = true"),
            _ => ("az", "options_env = { account_name = 'TRUESYNC_DB', bearer_token = 'SECRET' }"),
        };
        format!("from = '{scheme}://bucket/docs'\nbase_url = '{}'\n{auth_config}", self.0.url)
    }

    fn set_document(&self, _: &Sandbox, name: &str, body: Option<&str>) {
        let (mut objects, key) = (self.0.lock_state(), format!("docs/{name}"));
        match body {
            Some(body) => objects.insert(key, Object { content: body.into(), ..Object::default() }),
            None => objects.remove(&key),
        };
    }

    fn set_truncated_listing(&self, _: &Sandbox, is_truncated: bool) {
        self.0.override_response(
            is_truncated,
            if KIND == 'a' { "marker" } else { "continuation-token" },
            200,
            "<ListBucketResult><Conte",
        );
    }

    fn set_access_denied(&self, _: &Sandbox, is_denied: bool) {
        self.0.override_response(
            is_denied,
            "",
            403,
            &format!(
                "<Error><Code>InvalidAccessKeyId</Code><AWSAccessKeyId>{SECRET}</AWSAccessKeyId></Error>"
            ),
        );
    }

    fn take_download_count(&self) -> Option<usize> {
        Some(self.drain_downloads())
    }
}

impl<const KIND: char> HttpProvider for Bucket<KIND> {
    type State = Objects;

    fn mock(&self) -> &MockProvider<Self::State> {
        &self.0
    }

    fn is_download(request: &Request) -> bool {
        request.decode_path().starts_with("/bucket/docs/")
    }

    /// The providers often omit `Retry-After`, and the client then waits for longer than a test should.
    fn list_rate_limit_responses(delay_seconds: u64) -> Vec<Response> {
        let (status, code) = match KIND {
            's' => (503, "SlowDown"),
            'g' => (429, "TooManyRequests"),
            _ => (503, "ServerBusy"),
        };
        vec![
            Reply::from_error(status, code)
                .into_response()
                .with_header("Retry-After", &delay_seconds.to_string()),
        ]
    }
}
