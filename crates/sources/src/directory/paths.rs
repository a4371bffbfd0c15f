//! The questions about paths that access settings depend on.

use std::{fs, io, path::Path};

use truesync_core::normalize_path;

use super::{entries::is_not_found, scope::DirectorySource};

impl DirectorySource {
    /// Whether the normalized `path` is a file or directory below the root, with that letter case and through no
    /// symlink.
    pub fn has_path(&self, path: &str) -> io::Result<bool> {
        let joined = self.root.join(path);
        if fs::canonicalize(&joined).is_ok_and(|canonical| canonical == joined) {
            return Ok(true);
        }
        match has_normalized_path(&self.root, path) {
            Err(error) if is_not_found(&error) => Ok(false),
            result => result,
        }
    }

    /// Returns the id that `inner` gives to a file that is in the scope of both sources and satisfies `is_match`.
    /// `inner` is at `prefix` below this source's root; `prefix` is empty or ends with `/`.
    pub fn find_shared_file(
        &self,
        inner: &Self,
        prefix: &str,
        is_match: impl Fn(&str) -> bool,
    ) -> Option<String> {
        // A directory whose ignore files are unreadable is not listed by a sync either.
        let is_shared = |id: &str, is_directory| {
            let outer_id = format!("{prefix}{id}");
            (is_directory
                || (is_match(id) && self.rules.is_included(&outer_id) && inner.rules.is_included(id)))
                && self.is_reachable_by_walk(&outer_id, is_directory).unwrap_or(false)
                && inner.is_reachable_by_walk(id, is_directory).unwrap_or(false)
        };
        if !prefix.is_empty() && !self.is_reachable_by_walk(prefix.trim_suffix('/'), true).unwrap_or(false) {
            return None;
        }
        let mut directories = vec![String::new()];
        while let Some(directory) = directories.pop() {
            for entry in fs::read_dir(inner.root.join(&directory)).into_iter().flatten().flatten() {
                let (Ok(name), Ok(file_type)) = (entry.file_name().into_string(), entry.file_type()) else {
                    continue;
                };
                let id = format!("{directory}{name}");
                if file_type.is_file() && is_shared(&id, false) {
                    return Some(id);
                }
                if file_type.is_dir() && is_shared(&id, true) {
                    directories.push(id + "/");
                }
            }
        }
        None
    }
}

fn has_normalized_path(root: &Path, path: &str) -> io::Result<bool> {
    let mut current = root.to_owned();
    for name in path.split('/') {
        let mut found = None;
        for entry in fs::read_dir(&current)? {
            let entry = entry?;
            if entry.file_name().to_str().is_some_and(|actual| normalize_path(actual) == name)
                && !entry.file_type()?.is_symlink()
            {
                found = Some(entry.path());
            }
        }
        let Some(found) = found else { return Ok(false) };
        current = found;
    }
    Ok(true)
}
