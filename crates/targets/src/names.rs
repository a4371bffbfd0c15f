//! The names of a target's indexes.

use truesync_connector::target::{TargetError, TargetResult};
use truesync_http::Url;

/// Leaves room for a suffix within the 255 bytes that the servers allow.
const MAX_NAME_BYTES: usize = 200;

/// The name that users query, or the name of its staged index.
#[derive(Clone)]
pub(crate) struct IndexName {
    live_name: String,
    is_staged: bool,
}

impl IndexName {
    pub fn new(live_name: String) -> Self {
        Self { live_name, is_staged: false }
    }

    pub fn to_staged(&self) -> Self {
        Self { is_staged: true, ..self.clone() }
    }

    /// Returns the name that the server knows.
    pub fn format_name(&self) -> String {
        if self.is_staged { self.format_own_name("staged") } else { self.live_name.clone() }
    }

    /// Returns a name that marks an index as created by truesync.
    pub fn format_own_name(&self, suffix: &str) -> String {
        format!("{}-truesync-{suffix}", self.live_name)
    }

    pub fn is_own_name(&self, name: &str) -> bool {
        name.starts_with(&self.format_own_name(""))
    }
}

/// Splits `url` into the server's base URL and the name in its last segment.
pub(crate) fn split_index_url(url: &str) -> TargetResult<(String, String)> {
    let build_error = |cause: &str| TargetError::Configuration(format!("`to` {cause}"));
    let url = Url::parse(url).map_err(|_| {
        build_error("has no valid URL after the +; use one such as http://127.0.0.1:8000/docs")
    })?;
    if !url.username().is_empty()
        || url.password().is_some()
        || url.query().is_some()
        || url.fragment().is_some()
    {
        return Err(build_error(
            "must have no user, password or query; use `api_key_env`, or `username` and `password_env`",
        ));
    }
    let (base_path, name) = url.path().trim_end_matches('/').rsplit_once('/').unwrap_or_default();
    let is_valid_name = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.len() <= MAX_NAME_BYTES
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if !is_valid_name {
        return Err(build_error(&format!(
            "must end with the name of the collection or index, such as /docs: a letter or digit, and up to {MAX_NAME_BYTES} of A-Z, a-z, 0-9, ., _ and -"
        )));
    }
    Ok((format!("{}{base_path}", url.origin().ascii_serialization()), name.to_owned()))
}
