//! The files of a git commit, and the diff between two commits.

use std::collections::BTreeMap;

use truesync_core::Timestamp;

use crate::{FileRules, Item, Listing, files::File};

#[derive(Default)]
pub(crate) struct Tree {
    /// Blobs by path. A symlink or submodule has no blob.
    blobs: BTreeMap<String, Option<Blob>>,
    /// The time of the commit, which is the mtime of its files.
    pub committed_at: Option<Timestamp>,
}

#[derive(PartialEq, Eq)]
struct Blob {
    sha: String,
    size: u64,
}

/// A file and the SHA of its blob.
pub(crate) type BlobFile<'a> = (File, &'a str);

/// Maps a path to a document id and a URL.
#[derive(Clone, Copy, Default)]
pub(crate) struct PathMapping<'a> {
    pub id_prefix: &'a str,
    pub url: Option<&'a (dyn Fn(&str) -> String + Sync)>,
}

impl Tree {
    pub fn add_entry(&mut self, rules: &FileRules, path: String, mode: &str, sha: &str, size: u64) {
        if rules.is_included(&path) {
            self.blobs.insert(path, mode.starts_with("100").then(|| Blob { sha: sha.to_owned(), size }));
        }
    }

    pub fn get_file(&self, path: &str, mapping: PathMapping) -> Option<BlobFile<'_>> {
        let Blob { sha, size } = self.blobs.get(path)?.as_ref()?;
        let (id, url) = (format!("{}{path}", mapping.id_prefix), mapping.url.map_or_default(|url| url(path)));
        let file = File { id, name: Some(path.to_owned()), size: *size, url, ..File::default() };
        // The token must not cover the time, which changes with every commit.
        Some((File { updated_at: self.committed_at, ..file.with_version(Some(sha)) }, sha))
    }

    /// Returns the items for the changes since `old` that need no download, and the changed files that need one.
    pub fn list_changes_since(
        &self,
        old: &Self,
        mapping: PathMapping,
        rules: &FileRules,
        cache: Option<&dyn Listing>,
    ) -> (Vec<Item>, Vec<BlobFile<'_>>) {
        let (mut items, mut changed_files) = (Vec::new(), Vec::new());
        for (path, blob) in &self.blobs {
            if old.blobs.get(path) == Some(blob) {
                continue;
            }
            let Some((file, sha)) = self.get_file(path, mapping) else {
                items.push(Item::Skipped(None));
                continue;
            };
            match file.resolve_without_download(cache, rules) {
                Some(item) => items.push(item),
                None => changed_files.push((file, sha)),
            }
        }
        for (path, old_blob) in &old.blobs {
            if old_blob.is_some() && !matches!(self.blobs.get(path), Some(Some(_))) {
                items.push(Item::Absent(format!("{}{path}", mapping.id_prefix)));
            }
        }
        (items, changed_files)
    }
}
