//! Decides whether a caller may read a document.

use std::collections::HashSet;

use crate::{DocumentAcl, Principal, Visibility};

/// The identity on whose behalf documents are read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caller {
    /// Reads public documents, and restricted ones that are granted to one of these principals or to their groups.
    /// With no principals, it reads only public documents.
    Named(Vec<Principal>),
    /// Reads `public` and `connector_scope` documents.
    Operator,
    /// Reads every document, whatever its ACL.
    Unrestricted,
}

/// A [`Caller`] whose groups are resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reader(Grant);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Grant {
    /// The principals are normalized.
    Principals(HashSet<Principal>),
    Operator,
    Unrestricted,
}

impl Reader {
    /// Creates the reader for `caller`. The principals of a named caller must already include its groups.
    pub fn new(caller: &Caller) -> Self {
        Self(match caller {
            Caller::Named(principals) => {
                Grant::Principals(principals.iter().map(|given| given.normalize().into_owned()).collect())
            }
            Caller::Operator => Grant::Operator,
            Caller::Unrestricted => Grant::Unrestricted,
        })
    }

    /// Returns the normalized principals, of which a restricted ACL must name one. Returns `None` if this reader
    /// ignores ACLs.
    pub fn list_principals(&self) -> Option<Vec<&Principal>> {
        match &self.0 {
            Grant::Principals(principals) => Some(principals.iter().collect()),
            Grant::Operator => Some(Vec::new()),
            Grant::Unrestricted => None,
        }
    }

    /// Whether this reader may read a document with `acl`. Principals are compared as [`Principal::normalize`]
    /// describes.
    pub fn can_read(&self, acl: &DocumentAcl) -> bool {
        match (&self.0, acl.visibility) {
            (Grant::Unrestricted, _)
            | (_, Visibility::Public)
            | (Grant::Operator, Visibility::ConnectorScope) => true,
            (Grant::Principals(principals), Visibility::Restricted) => {
                acl.principals.iter().any(|granted| principals.contains(granted.normalize().as_ref()))
            }
            (Grant::Principals(_), Visibility::ConnectorScope)
            | (Grant::Operator, Visibility::Restricted) => false,
        }
    }
}
