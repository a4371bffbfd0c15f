//! Which files below the root belong to the source.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::ignore_rules::{self, IgnoreRules};
use crate::{FileRules, SourceError, url_template::format_file_url};

/// A directory. A document's id is its path below the root.
///
/// Hidden files, symlinks, special files and paths excluded by a `.gitignore` or `.ignore` file at or below the
/// root are out of scope.
#[derive(Clone, Debug)]
pub struct DirectorySource {
    pub(super) root: PathBuf,
    pub(super) rules: FileRules,
    excluded_ids: Vec<String>,
    config_file_ids: Vec<String>,
}

impl DirectorySource {
    /// Opens the directory at `root`, which must exist.
    pub fn open(root: &Path) -> Result<Self, SourceError> {
        let root =
            fs::canonicalize(root).and_then(|root| fs::read_dir(&root).map(|_| root)).map_err(|error| {
                SourceError::Configuration(format!("cannot list {}: {error}; check the path", root.display()))
            })?;
        let source =
            Self { root, rules: FileRules::default(), excluded_ids: Vec::new(), config_file_ids: Vec::new() };
        Ok(source.rules(FileRules::default()))
    }

    /// Sets the path filter, the text encoding and the URL template.
    #[must_use]
    pub fn rules(self, rules: FileRules) -> Self {
        Self { rules: rules.with_default_url_prefix(format_file_url(&self.root) + "/"), ..self }
    }

    /// Excludes the canonical `paths`, such as the database's files. They are not part of
    /// [`Description::scope`](crate::Description::scope).
    #[must_use]
    pub fn with_excluded_paths(self, paths: &[PathBuf]) -> Self {
        Self { excluded_ids: self.find_ids(paths), ..self }
    }

    /// Treats the files at these canonical paths as credentials.
    #[must_use]
    pub fn with_config_files(self, paths: &[PathBuf]) -> Self {
        Self { config_file_ids: self.find_ids(paths), ..self }
    }

    fn find_ids(&self, paths: &[PathBuf]) -> Vec<String> {
        paths
            .iter()
            .filter_map(|path| path.strip_prefix(&self.root).ok()?.to_str())
            .map(str::to_owned)
            .collect()
    }

    pub(super) fn is_credential(&self, id: &str) -> bool {
        self.rules.is_credential(id)
            || (self.config_file_ids.iter().any(|config_id| config_id == id)
                && !self.rules.filter.includes_exactly(id))
    }

    /// Whether `name` is the name of an ignore file.
    pub fn is_ignore_file(name: &str) -> bool {
        ignore_rules::FILE_NAMES.contains(&name)
    }

    /// The canonical path of the directory.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether the entry `id` with file name `name` is in scope, assuming that its parent directory is.
    pub(super) fn is_included(
        &self,
        id: &str,
        name: &str,
        is_directory: bool,
        ignore_rules: &IgnoreRules,
    ) -> bool {
        !name.starts_with('.')
            && !self.excluded_ids.iter().any(|excluded_id| excluded_id == id)
            && !ignore_rules.is_ignored(id, is_directory)
            && if is_directory {
                self.rules.filter.is_directory_included(id)
            } else {
                self.rules.filter.is_file_included(id)
            }
    }

    /// Whether a walk would visit the file or directory `id`, based only on names and ignore files.
    pub fn is_reachable_by_walk(&self, id: &str, is_directory: bool) -> io::Result<bool> {
        let (mut ignore_rules, mut start) = (IgnoreRules::default(), 0);
        for name in id.split('/') {
            ignore_rules = ignore_rules.enter_directory(&self.root.join(&id[..start]), start)?;
            let end = start + name.len();
            if !self.is_included(&id[..end], name, is_directory || end < id.len(), &ignore_rules) {
                return Ok(false);
            }
            start = end + 1;
        }
        Ok(true)
    }

    pub(super) fn build_root_error(&self, error: &io::Error) -> SourceError {
        let root = self.root.display();
        SourceError::BrokeOff(format!("cannot list {root}: {error}; check that it is mounted and readable"))
    }
}
