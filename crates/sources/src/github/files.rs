//! The commit of a branch, and the content of its files.

use jiff::Timestamp;

use super::api::{JSON_MEDIA_TYPE, RepositoryApi};
use crate::http::{HttpError, ResponseClass};

/// Returns the commit at the tip of `branch`, or `None` if the repository is empty or not ready.
pub(super) fn fetch_head(api: &RepositoryApi, branch: &str) -> Result<Option<String>, HttpError> {
    let path: Vec<_> = ["commits"].into_iter().chain(branch.split('/')).collect();
    let response = api.send_get(api.build_url(&path, &[]), "application/vnd.github.sha")?;
    if response.status == 409 {
        return Ok(None);
    }
    response.check_success()?;
    let sha = String::from_utf8_lossy(response.body.trim_ascii());
    if sha.is_empty() || !sha.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(response.reject("the body is not a commit's SHA"));
    }
    Ok(Some(sha.into_owned()))
}

/// Returns `None` if the server does not report the committer's time.
pub(super) fn fetch_commit_time(api: &RepositoryApi, commit: &str) -> Result<Option<Timestamp>, HttpError> {
    let response = api.send_get(api.build_url(&["git", "commits", commit], &[]), JSON_MEDIA_TYPE)?;
    let commit: serde_json::Value = match response.parse_json() {
        Err(error)
            if matches!(error.get_class(), Some(ResponseClass::NotFound | ResponseClass::Rejected)) =>
        {
            return Ok(None);
        }
        other => other?,
    };
    Ok(commit["committer"]["date"].as_str().and_then(|text| text.parse().ok()))
}

pub(super) fn download_blob(api: &RepositoryApi, sha: &str) -> Result<Vec<u8>, HttpError> {
    api.send_get(api.build_url(&["git", "blobs", sha], &[]), "application/vnd.github.raw+json")?
        .into_content()
}
