//! The ACLs of paths within a source.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, MapAccess, Visitor},
};
use unicode_normalization::UnicodeNormalization;

use crate::{DocumentAcl, InvalidValue, ShortAcl};

/// The setting `acl_by_path`: an ACL for each of some directories and files. The longest matching path applies.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct PathAcls(BTreeMap<String, DocumentAcl>);

impl PathAcls {
    /// Sets the ACL of `path`, which is relative to the source's root and has `/` or `\` as its separator.
    pub fn insert(&mut self, path: &str, acl: DocumentAcl) -> Result<(), InvalidValue> {
        let make_error = |cause| InvalidValue::AclPath { path: path.to_owned(), cause };
        let names: Vec<_> = path.split(['/', '\\']).filter(|name| !matches!(*name, "" | ".")).collect();
        if names.is_empty() {
            return Err(make_error("is the source's root; set `acl` instead"));
        }
        if names.contains(&"..") {
            return Err(make_error("contains `..`; write the path below the source's root"));
        }
        if *self.0.entry(normalize_path(&names.join("/")).into_owned()).or_insert(acl.clone()) != acl {
            return Err(make_error("is listed twice with different ACLs; remove one"));
        }
        Ok(())
    }

    /// Returns the ACL of the longest path that is `id` or one of its directories.
    pub fn find_acl(&self, id: &str) -> Option<&DocumentAcl> {
        if self.0.is_empty() {
            return None;
        }
        iter_path_and_directories(&normalize_path(id)).find_map(|path| self.0.get(path))
    }

    /// Returns the normalized paths, in order.
    pub fn iter_paths(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Whether there are no paths.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Returns `path` in Unicode form NFC, in which paths are compared. macOS may store a name in another form.
pub fn normalize_path(path: &str) -> Cow<'_, str> {
    if path.is_ascii() { Cow::Borrowed(path) } else { Cow::Owned(path.nfc().collect()) }
}

/// Returns `path`, and then each directory that contains it, longest first.
pub fn iter_path_and_directories(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| Some(path.rsplit_once('/')?.0))
}

impl<'de> Deserialize<'de> for PathAcls {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(PathAclsVisitor)
    }
}

struct PathAclsVisitor;

impl<'de> Visitor<'de> for PathAclsVisitor {
    type Value = PathAcls;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a table of paths and their ACLs")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<PathAcls, A::Error> {
        let mut acls = PathAcls::default();
        while let Some(path) = map.next_key::<String>()? {
            let ShortAcl(acl) = map.next_value().map_err(|error| {
                let cause = error.to_string();
                // TOML reads the unquoted key `pay.md` as a table `pay` with the key `md`.
                let advice =
                    if cause.contains("unknown field") { "; quote a path that has a dot" } else { "" };
                A::Error::custom(format!("`acl_by_path` of {path:?}: {}{advice}", cause.trim()))
            })?;
            acls.insert(&path, acl).map_err(A::Error::custom)?;
        }
        Ok(acls)
    }
}
