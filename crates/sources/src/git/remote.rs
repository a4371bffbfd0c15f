use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use truesync_core::Digest;

use super::command::configure_git;
use crate::{
    Program, Secret, SourceError,
    redact::{redact_url, split_user_info},
};

/// A repository's URL and reference, and a `git` command that is configured to access it.
pub(super) struct Remote {
    /// The URL without credentials.
    pub url: String,
    pub reference: String,
    /// Its repository is the cache, which need not exist.
    pub git: Program,
}

/// The commit that a reference points to.
#[derive(Clone)]
pub(super) struct Head {
    pub commit: String,
    /// The reference's full name, or `commit` if the reference is a commit.
    pub name: String,
}

pub(super) fn get_cache_path(url: &str, reference: &str) -> PathBuf {
    let cache_home = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache_home =
        cache_home.or_else(|| Some(std::env::home_dir()?.join(".cache"))).unwrap_or_else(|| ".cache".into());
    let path =
        cache_home.join("truesync/git").join(&Digest::of(&format!("{url}#{reference}")).to_hex()[..32]);
    std::path::absolute(&path).unwrap_or(path)
}

pub(super) fn is_commit_sha(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Remote {
    pub fn new(
        address: &str,
        directory: &Path,
        token: Option<Secret>,
        timeout: Duration,
    ) -> Result<Self, SourceError> {
        // A password may have a `#`, and a reference an `@`.
        let location = address.split_once("://").map_or(address, |(_, rest)| split_user_info(rest).1);
        let (raw_url, reference) = match location.split_once('#') {
            Some((_, reference)) => (&address[..address.len() - reference.len() - 1], reference),
            None => (address, "HEAD"),
        };
        if [raw_url, reference].iter().any(|part| part.is_empty() || part.starts_with('-'))
            || reference.contains(['*', ':', ' ', '?', '['])
        {
            return Err(SourceError::Configuration(
                "a git source is git+URL or git+URL#REF; correct it".to_owned(),
            ));
        }
        if raw_url.contains("://") && location.split('#').next().is_some_and(|url| url.contains('?')) {
            return Err(SourceError::Configuration(
                "a git URL cannot have a query; remove it, and pass a token with token_env".to_owned(),
            ));
        }
        let url = redact_url(raw_url);
        // Without `--git-dir`, git would use the settings and credentials of a repository that contains `directory`.
        let git = Program::new(["git", "--git-dir"], directory, timeout)
            .with_args([get_cache_path(&url, reference)]);
        Ok(Self { url, reference: reference.to_owned(), git: configure_git(git, raw_url, token) })
    }

    pub fn resolve_reference(&self) -> Result<Head, SourceError> {
        let name = &self.reference;
        if is_commit_sha(name) {
            return Ok(Head { commit: name.to_lowercase(), name: name.to_lowercase() });
        }
        let ref_names = [
            format!("refs/heads/{name}"),
            format!("refs/tags/{name}^{{}}"),
            format!("refs/tags/{name}"),
            format!("{name}^{{}}"),
            name.clone(),
        ];
        let output =
            self.git.with_args(["ls-remote", "--", &self.url]).with_args(&ref_names).output(&[], 16 << 20)?;
        let output = String::from_utf8_lossy(&output);
        let find_head = |ref_name: &String| {
            let commit = output.lines().find_map(|line| line.strip_suffix(ref_name)?.strip_suffix('\t'))?;
            Some(Head { commit: commit.to_owned(), name: ref_name.trim_suffix("^{}").to_owned() })
        };
        ref_names.iter().find_map(find_head).filter(|head| is_commit_sha(&head.commit)).ok_or_else(|| {
            SourceError::BrokeOff(format!(
                "{} has no {name}; specify an existing branch or tag after #",
                self.url
            ))
        })
    }
}
