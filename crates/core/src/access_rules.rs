//! The settings that give a source's documents their ACLs.

use std::{collections::BTreeSet, sync::LazyLock};

use serde::{Deserialize, Serialize};

use crate::{DocumentAcl, PathAcls};

static NOBODY: LazyLock<DocumentAcl> = LazyLock::new(DocumentAcl::nobody);
static UNSPECIFIED: LazyLock<DocumentAcl> = LazyLock::new(DocumentAcl::default);

/// The settings `acl`, `acl_by_path` and `acl_field`. Each is `None` if it is not set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AccessRules {
    /// The ACL of documents that have none of their own.
    pub default_acl: Option<DocumentAcl>,
    /// Replaces `default_acl` for some paths.
    pub acl_by_path: Option<PathAcls>,
    /// The field that holds the ACL of each record.
    pub acl_field: Option<String>,
}

impl AccessRules {
    /// Returns these rules with each setting replaced that `given` sets. An empty `acl_by_path` or `acl_field`
    /// removes that setting.
    #[must_use]
    pub fn merge(&self, given: &Self) -> Self {
        let acl_by_path = given.acl_by_path.as_ref().or(self.acl_by_path.as_ref());
        let acl_field = given.acl_field.as_deref().or(self.acl_field.as_deref()).map(str::trim);
        Self {
            default_acl: given.default_acl.as_ref().or(self.default_acl.as_ref()).cloned(),
            acl_by_path: acl_by_path.filter(|acls| !acls.is_empty()).cloned(),
            acl_field: acl_field.filter(|field| !field.is_empty()).map(str::to_owned),
        }
    }

    /// Whether no setting is set.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Returns the ACL of the document `id` if it has none of its own.
    pub fn get_acl(&self, id: &str) -> &DocumentAcl {
        if self.acl_field.is_some() {
            return &NOBODY;
        }
        let path_acl = self.acl_by_path.as_ref().and_then(|acls| acls.find_acl(id));
        path_acl.or(self.default_acl.as_ref()).unwrap_or(&UNSPECIFIED)
    }

    /// Returns the paths of `acl_by_path`.
    pub fn iter_paths(&self) -> impl Iterator<Item = &str> {
        self.acl_by_path.iter().flat_map(PathAcls::iter_paths)
    }

    /// Whether `other` may allow a reader of some document that these rules do not.
    pub fn is_widened_by(&self, other: &Self) -> bool {
        let paths: BTreeSet<_> = self.iter_paths().chain(other.iter_paths()).chain([""]).collect();
        self.acl_field != other.acl_field
            || paths.into_iter().any(|path| !other.get_acl(path).is_subset(self.get_acl(path)))
    }
}
