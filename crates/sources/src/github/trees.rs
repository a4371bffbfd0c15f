//! The trees of commits. All files are read at one commit, and only its tree proves an absence.
//!
//! A tree that is too large for one response is read a directory at a time. Each directory is then one page of the
//! listing, so that a later run can continue from it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;
use serde::Deserialize;

use super::api::{JSON_MEDIA_TYPE, RepositoryApi};
use crate::{SourceError, file_rules::FileRules, http::ResponseClass, tree::Tree};

const MAX_DEPTH: usize = 256;

#[derive(Deserialize)]
struct TreeResponse {
    truncated: bool,
    tree: Vec<TreeEntry>,
}

#[derive(Deserialize)]
struct TreeEntry {
    path: String,
    mode: String,
    #[serde(rename = "type")]
    kind: String,
    sha: String,
    #[serde(default)]
    size: u64,
}

/// What one response says about a directory.
#[derive(Default)]
pub(super) struct Directory {
    pub files: Tree,
    /// The SHA of each subdirectory whose files are not in `files`, by its path with a trailing `/`.
    subdirectories: BTreeMap<String, String>,
}

/// One directory in two commits, listed to the same depth.
pub(super) struct DirectoryChange {
    pub old: Arc<Directory>,
    pub new: Arc<Directory>,
}

impl DirectoryChange {
    fn list_changed_subdirectories(&self) -> BTreeSet<&String> {
        let (old, new) = (&self.old.subdirectories, &self.new.subdirectories);
        old.keys().chain(new.keys()).filter(|prefix| old.get(*prefix) != new.get(*prefix)).collect()
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct TreeRequest {
    prefix: String,
    sha: String,
    is_recursive: bool,
}

/// The responses of one listing. `None` stands for a truncated one.
#[derive(Default)]
pub(super) struct TreeCache(Mutex<HashMap<TreeRequest, Option<Arc<Directory>>>>);

pub(super) struct TreeReader<'a> {
    pub api: &'a RepositoryApi,
    pub rules: &'a FileRules,
    pub cache: &'a TreeCache,
}

impl TreeReader<'_> {
    /// Compares the directory `prefix`, which is empty for the root. Also returns the next directory that differs,
    /// in depth-first order.
    pub fn compare_directory(
        &self,
        old_commit: Option<&str>,
        commit: &str,
        prefix: &str,
    ) -> Result<(DirectoryChange, Option<String>), SourceError> {
        let mut change = self.fetch_change("", old_commit, Some(commit))?;
        let mut next_prefix = None;
        for (index, _) in prefix.match_indices('/') {
            let ancestor = &prefix[..=index];
            if let Some(sibling) =
                change.list_changed_subdirectories().into_iter().find(|other| other.as_str() > ancestor)
            {
                next_prefix = Some(sibling.clone());
            }
            let [old_sha, sha] =
                [&change.old, &change.new].map(|parent| parent.subdirectories.get(ancestor).cloned());
            change = self.fetch_change(ancestor, old_sha.as_deref(), sha.as_deref())?;
        }
        let first_child = change.list_changed_subdirectories().pop_first().cloned();
        Ok((change, first_child.or(next_prefix)))
    }

    /// Returns the directory whose `files` have `path`, if `commit` has that file.
    pub fn find_directory(&self, commit: &str, path: &str) -> Result<Arc<Directory>, SourceError> {
        // A 404 for a tree is not one for the file.
        let fetch = |prefix, sha: &str| {
            Ok::<_, SourceError>(self.fetch_change(prefix, None, Some(sha)).map_err(to_expired)?.new)
        };
        let mut directory = fetch("", commit)?;
        for (index, _) in path.match_indices('/') {
            let Some(sha) = directory.subdirectories.get(&path[..=index]) else { break };
            directory = fetch(&path[..=index], sha)?;
        }
        Ok(directory)
    }

    fn fetch_change(
        &self,
        prefix: &str,
        old_sha: Option<&str>,
        sha: Option<&str>,
    ) -> Result<DirectoryChange, SourceError> {
        for is_recursive in [true, false] {
            // A force-push may have removed the old commit.
            if prefix.matches('/').count() <= MAX_DEPTH
                && let Some(new) = self.fetch_directory(prefix, sha, is_recursive)?
                && let Some(old) = self.fetch_directory(prefix, old_sha, is_recursive).map_err(to_expired)?
            {
                return Ok(DirectoryChange { old, new });
            }
        }
        Err(SourceError::BrokeOff(format!(
            "GitHub cannot list all of /{prefix}; sync the repository as a git+ source"
        )))
    }

    /// Returns `None` if the response is truncated. Without a `sha`, the directory is empty.
    fn fetch_directory(
        &self,
        prefix: &str,
        sha: Option<&str>,
        is_recursive: bool,
    ) -> Result<Option<Arc<Directory>>, SourceError> {
        let Some(sha) = sha else { return Ok(Some(Arc::default())) };
        let request = TreeRequest { prefix: prefix.to_owned(), sha: sha.to_owned(), is_recursive };
        // The lock is held during the request, so that threads do not repeat it.
        let mut cache = self.cache.0.lock();
        if let Some(directory) = cache.get(&request) {
            return Ok(directory.clone());
        }
        let url =
            self.api.build_url(&["git", "trees", sha], is_recursive.then_some(("recursive", "1")).as_slice());
        let response: TreeResponse = self.api.send_get(url, JSON_MEDIA_TYPE)?.parse_json()?;
        let mut directory = Directory::default();
        for TreeEntry { path, mode, kind, sha, size } in response.tree {
            if kind != "tree" {
                directory.files.add_entry(self.rules, format!("{prefix}{path}"), &mode, &sha, size);
            } else if !is_recursive {
                directory.subdirectories.insert(format!("{prefix}{path}/"), sha);
            }
        }
        let directory = (!response.truncated).then(|| Arc::new(directory));
        cache.insert(request, directory.clone());
        Ok(directory)
    }
}

/// A tree that is gone means that the cursor or the checkpoint has expired.
fn to_expired(error: SourceError) -> SourceError {
    match error {
        SourceError::Http(error)
            if matches!(error.get_class(), Some(ResponseClass::NotFound | ResponseClass::Rejected)) =>
        {
            SourceError::Expired
        }
        other => other,
    }
}
