//! A directory source and its access settings.

use std::{collections::BTreeMap, path::PathBuf};

use serde_json::Value;
use truesync_core::AccessRules;
use truesync_sources::{DirectorySource, FileRules, PathFilter};

use crate::{Error, Result};

/// The scope and the access settings of a directory source. See
/// [`SyncOptions::configured_directories`](crate::SyncOptions::configured_directories).
#[derive(Clone, Debug)]
pub struct DirectoryAccess {
    pub(crate) name: String,
    pub(crate) path: PathBuf,
    include: Vec<String>,
    exclude: Vec<String>,
    pub(crate) rules: AccessRules,
}

impl DirectoryAccess {
    /// `get_setting` returns the value of `include` or `exclude`.
    pub(crate) fn new<'a>(
        name: &str,
        path: PathBuf,
        rules: AccessRules,
        get_setting: impl Fn(&str) -> Option<&'a Value>,
    ) -> Self {
        let get_patterns = |key| {
            let patterns = get_setting(key).and_then(Value::as_array).into_iter().flatten();
            patterns.filter_map(Value::as_str).map(str::to_owned).collect()
        };
        let (include, exclude) = (get_patterns("include"), get_patterns("exclude"));
        Self { name: name.to_owned(), path, include, exclude, rules }
    }

    /// Returns `None` unless `scope` is that of a directory.
    pub(crate) fn from_scope(
        name: &str,
        scope: &BTreeMap<String, Value>,
        rules: AccessRules,
    ) -> Option<Self> {
        let root = scope.get("root")?.as_str().filter(|_| is_directory_scope(scope))?;
        Some(Self::new(name, root.into(), rules, |key| scope.get(key)))
    }

    pub(super) fn open(&self) -> Result<DirectorySource> {
        let rules =
            FileRules { filter: PathFilter::new(&self.include, &self.exclude)?, ..FileRules::default() };
        Ok(DirectorySource::open(&self.path)?.rules(rules))
    }

    /// Fails unless each path of `acl_by_path` exists. Otherwise its files may have moved to a path with a wider ACL.
    pub(super) fn check_paths(&self) -> Result<()> {
        if self.rules.acl_by_path.is_none() {
            return Ok(());
        }
        let directory = self.open()?;
        for path in self.rules.iter_paths() {
            let cause = match directory.has_path(path) {
                Ok(true) => continue,
                Ok(false) => "does not exist".to_owned(),
                Err(error) => format!("cannot be checked ({error})"),
            };
            return Err(Error::Configuration(format!(
                "the path {path:?} of `acl_by_path` {cause} in {}, so no document is added; if it was renamed, write \
                its new name, and if it was deleted, remove it (`acl_by_path = {{}}` removes the last one)",
                directory.root().display()
            )));
        }
        Ok(())
    }
}

pub(crate) fn is_directory_scope(scope: &BTreeMap<String, Value>) -> bool {
    scope.get("kind").is_some_and(|kind| kind == "folder")
}
