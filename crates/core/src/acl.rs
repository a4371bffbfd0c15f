use std::{collections::BTreeSet, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{InvalidValue, Principal};

/// The visibility of a document, ordered from least to most restrictive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Visibility {
    /// Anyone.
    Public,
    /// Unspecified by the source: visible to any reader with access to the source.
    #[default]
    ConnectorScope,
    /// Only the listed principals.
    Restricted,
}

impl Visibility {
    /// The name used in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Public => "public",
            Self::ConnectorScope => "connector_scope",
            Self::Restricted => "restricted",
        }
    }
}

impl FromStr for Visibility {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        [Self::Public, Self::ConnectorScope, Self::Restricted]
            .into_iter()
            .find(|visibility| visibility.as_str() == text)
            .ok_or_else(|| InvalidValue::Unknown {
                field: "visibility",
                allowed: "public, connector_scope or restricted",
                found: text.to_owned(),
            })
    }
}

/// The access control list of a document. The default means that the source specifies none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DocumentAcl {
    /// How widely the document is shared.
    pub visibility: Visibility,
    /// The principals that are granted access.
    #[serde(default)]
    pub principals: BTreeSet<Principal>,
}

impl DocumentAcl {
    /// Visible to anyone.
    pub fn public() -> Self {
        Self { visibility: Visibility::Public, principals: BTreeSet::new() }
    }

    /// Visible to `principals` only.
    pub fn restricted(principals: impl IntoIterator<Item = Principal>) -> Self {
        Self { visibility: Visibility::Restricted, principals: principals.into_iter().collect() }
    }

    /// Restricted, with no principals.
    pub fn nobody() -> Self {
        Self::restricted([])
    }

    /// Whether this is the default ACL, which means that the source specifies none.
    pub fn is_unspecified(&self) -> bool {
        self.visibility == Visibility::ConnectorScope && self.principals.is_empty()
    }

    /// Whether `other` allows every reader that this ACL allows.
    pub fn is_subset(&self, other: &Self) -> bool {
        match self.visibility.cmp(&other.visibility) {
            std::cmp::Ordering::Less => false,
            std::cmp::Ordering::Greater => true,
            std::cmp::Ordering::Equal => self.principals.is_subset(&other.principals),
        }
    }

    /// Estimates the memory usage in bytes.
    pub fn estimate_size_bytes(&self) -> usize {
        self.principals.iter().map(|principal| 96 + principal.kind.len() + principal.identifier.len()).sum()
    }

    /// Returns an ACL for the readers that both `self` and `other` allow.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        match self.visibility.cmp(&other.visibility) {
            std::cmp::Ordering::Less => other.clone(),
            std::cmp::Ordering::Greater => self.clone(),
            std::cmp::Ordering::Equal => {
                Self { visibility: self.visibility, principals: &self.principals & &other.principals }
            }
        }
    }
}

/// The origin of a stored document's ACL. It determines how new access settings apply to the document.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AclOrigin {
    /// The source's default ACL. New settings replace it.
    #[default]
    Source,
    /// The source's default ACL, narrowed after a failure. New settings can only narrow it further.
    Narrowed,
    /// The document's own ACL. The source's settings do not apply, and later versions must also have an ACL.
    Document,
}

impl AclOrigin {
    /// The origin after the ACL was intersected with another.
    #[must_use]
    pub fn narrow(self) -> Self {
        if self == Self::Source { Self::Narrowed } else { self }
    }

    /// The ACL that a document with `stored_acl` gets when the source's default becomes `default_acl`.
    pub fn apply_default(self, stored_acl: &DocumentAcl, default_acl: &DocumentAcl) -> DocumentAcl {
        match self {
            Self::Source => default_acl.clone(),
            Self::Narrowed => stored_acl.intersection(default_acl),
            Self::Document => stored_acl.clone(),
        }
    }
}
