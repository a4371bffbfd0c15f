//! The requests to the hub.

use serde::Deserialize;
use truesync_http::{
    CancellationToken, Credential, HttpClient, HttpError, HttpRequest, PageTokens, ResponseClass, Url,
};

use super::{
    manifest::{FileEntry, Manifest},
    settings::HubSettings,
};
use crate::error::EmbedError;

/// A file is downloaded in ranges of this size, which bounds memory and the work that an interruption loses.
const RANGE_BYTES: u64 = 16 << 20;

pub(super) struct HubClient<'a> {
    http: HttpClient,
    model: &'a str,
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

#[derive(Deserialize)]
struct TreeEntry {
    r#type: String,
    path: String,
    oid: String,
    #[serde(default)]
    size: u64,
    lfs: Option<LargeFile>,
}

#[derive(Deserialize)]
struct LargeFile {
    oid: String,
}

/// A part of a file.
pub(super) struct FileRange {
    pub offset: u64,
    pub bytes: Vec<u8>,
}

impl<'a> HubClient<'a> {
    pub fn new(
        settings: &HubSettings,
        model: &'a str,
        cancellation: &CancellationToken,
    ) -> Result<Self, EmbedError> {
        if settings.is_offline {
            return Err(EmbedError::Unavailable(format!(
                "the model {model} is missing or incomplete in {}, and HF_HUB_OFFLINE is set; unset it for one \
                 run, or set `embeddings.model` to a directory",
                settings.cache_directory.display()
            )));
        }
        if cancellation.is_cancelled() {
            return Err(EmbedError::Cancelled);
        }
        let mut http = HttpClient::new(&settings.endpoint)
            .map_err(|error| EmbedError::Configuration(format!("HF_ENDPOINT is invalid: {error}")))?
            .with_cancellation(cancellation.clone());
        if let Some(token) = settings.load_token() {
            http = http.with_authenticator(Credential::bearer(token));
        }
        Ok(Self { http, model })
    }

    /// Resolves `revision` to a commit, and lists that commit's files.
    pub fn fetch_manifest(&self, revision: &str) -> Result<Manifest, EmbedError> {
        self.list_files(revision).map_err(|error| self.convert_error(error, revision))
    }

    fn list_files(&self, revision: &str) -> Result<Manifest, HttpError> {
        let url = self.build_url(&["api", "models"], &["revision", revision], &[]);
        let Revision { sha: commit } = self.http.send(HttpRequest::get(url))?.parse_json()?;
        let mut url = self.build_url(&["api", "models"], &["tree", &commit], &[("recursive", "true")]);
        let (mut manifest, mut page_links) = (Manifest { commit, files: Vec::new() }, PageTokens::default());
        loop {
            let response = self.http.send(HttpRequest::get(url))?;
            for entry in response.parse_json::<Vec<TreeEntry>>()? {
                // The hub hides the checksums of a gated model until access is granted.
                if entry.lfs.as_ref().is_some_and(|file| file.oid.starts_with('*')) {
                    let summary = "the model is gated".to_owned();
                    return Err(HttpError::Status { class: ResponseClass::Forbidden, summary });
                }
                if entry.r#type == "file" {
                    let checksum = entry.lfs.map_or(entry.oid, |file| file.oid);
                    manifest.files.push(FileEntry { path: entry.path, size: entry.size, checksum });
                }
            }
            match response.get_next_link() {
                Some(link) => {
                    page_links.insert(link)?;
                    url = self.http.resolve_link(link)?;
                }
                None if manifest.is_valid() => return Ok(manifest),
                None => return Err(response.reject("a commit or a checksum is not hexadecimal")),
            }
        }
    }

    /// Downloads the part of `file` that starts at `offset`, or all of it if the server ignores ranges.
    pub fn fetch_range(&self, commit: &str, file: &FileEntry, offset: u64) -> Result<FileRange, EmbedError> {
        self.request_range(commit, file, offset).map_err(|error| self.convert_error(error, commit))
    }

    fn request_range(&self, commit: &str, file: &FileEntry, offset: u64) -> Result<FileRange, HttpError> {
        let segments: Vec<_> = ["resolve", commit].into_iter().chain(file.path.split('/')).collect();
        let mut request = HttpRequest::get(self.build_url(&[], &segments, &[]));
        request.max_response_bytes = request.max_response_bytes.max(file.size as usize);
        let end = file.size.min(offset + RANGE_BYTES);
        if end - offset < file.size
            && let Ok(range) = format!("bytes={offset}-{}", end - 1).parse()
        {
            request.headers.insert("range", range);
        }
        let response = self.http.send(request)?;
        response.check_success()?;
        let (offset, expected_bytes) =
            if response.status == 206 { (offset, end - offset) } else { (0, file.size) };
        if response.body.len() as u64 != expected_bytes {
            let cause =
                format!("got {} bytes of {}, expected {expected_bytes}", response.body.len(), file.path);
            return Err(response.reject(cause));
        }
        Ok(FileRange { offset, bytes: response.body })
    }

    fn build_url(&self, before_model: &[&str], after_model: &[&str], query: &[(&str, &str)]) -> Url {
        let model_segments: Vec<_> = self.model.split('/').collect();
        self.http.build_url(&[before_model, &model_segments, after_model].concat(), query)
    }

    fn convert_error(&self, error: HttpError, revision: &str) -> EmbedError {
        use ResponseClass::{Forbidden, NotFound, Unauthorized};
        let model = self.model;
        match error {
            HttpError::Cancelled => EmbedError::Cancelled,
            // The hub answers 401 for a model that does not exist.
            HttpError::Status { class: Unauthorized | Forbidden | NotFound, summary } => {
                EmbedError::Configuration(format!(
                    "cannot find the model {model} at revision {revision:?} on the hub ({summary}); check \
                     `embeddings.model` and `embeddings.revision`, and set HF_TOKEN if the model is private or gated"
                ))
            }
            other => EmbedError::Unavailable(format!(
                "cannot download the model {model}: {other}; to work offline, set `embeddings.model` to a directory"
            )),
        }
    }
}
