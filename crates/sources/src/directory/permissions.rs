//! Maps file permissions to ACLs.

use std::{fs, io, os::unix::fs::MetadataExt, path::Path};

use truesync_core::{AclOrigin, DocumentAcl};

use crate::{Item, Problem, Token, files};

const OTHERS_READ: u32 = 0o044;
const OTHERS_SEARCH: u32 = 0o011;
const OWNER_ONLY_REASON: &str = "only its owner can read it, while others can read the source's root, so it is restricted \
    to nobody; make it and its directories readable with chmod, or exclude it";

/// Whether users other than the owner can access the entries of a directory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DirectoryAccess {
    /// The root is owner-only too, as under `umask 077`, so file modes are ignored.
    PrivateRoot,
    Shared,
    OwnerOnly,
}

impl DirectoryAccess {
    pub fn from_root(root: &Path) -> io::Result<Self> {
        let is_shared = fs::metadata(root)?.mode() & (OTHERS_READ | OTHERS_SEARCH) != 0;
        Ok(if is_shared { Self::Shared } else { Self::PrivateRoot })
    }

    pub fn enter_directory(self, path: &Path) -> io::Result<Self> {
        let is_owner_only = self == Self::Shared && fs::metadata(path)?.mode() & OTHERS_SEARCH == 0;
        Ok(if is_owner_only { Self::OwnerOnly } else { self })
    }

    /// Whether a file with `mode` in this directory is owner-only.
    pub fn is_owner_only(self, mode: u32) -> bool {
        self == Self::OwnerOnly || (self == Self::Shared && mode & OTHERS_READ == 0)
    }
}

/// Derives the cache token of an owner-only file, because a file's token does not cover its directory's mode.
pub(super) fn mark_owner_only(token: Token) -> Token {
    token.and("owner-only")
}

/// Restricts the `item` of an owner-only file to nobody. For a document, also appends a failure.
pub(super) fn restrict_item(item: Item) -> Vec<Item> {
    let restrict = |problem: Box<Problem>| {
        let token = problem.token.map(mark_owner_only);
        problem.with_acl(DocumentAcl::nobody()).with_cache_token(token)
    };
    match item {
        Item::Document(document, token) => {
            let problem = Problem::new(document.external_id(), OWNER_ONLY_REASON).with_cache_token(token);
            vec![
                document.with_acl(DocumentAcl::nobody(), AclOrigin::Narrowed).into(),
                Item::Failed(restrict(problem)),
            ]
        }
        Item::Partial(item, _) => restrict_item(*item),
        Item::Failed(problem) => vec![Item::Failed(restrict(problem))],
        Item::Skipped(problem) => vec![Item::Skipped(problem.map(restrict))],
        other => vec![other],
    }
}

/// Builds the problem for an `action` that failed on `subject`. `PermissionDenied` restricts it to nobody.
pub(super) fn describe_error(subject: &str, action: &str, error: &io::Error) -> Box<Problem> {
    if error.kind() == io::ErrorKind::PermissionDenied {
        let reason = format!(
            "cannot {action} it: {error}; it is restricted to nobody until you fix the error or exclude the path"
        );
        return Problem::new(subject, reason).with_acl(DocumentAcl::nobody());
    }
    files::build_problem(
        subject,
        format!(
            "cannot {action} it: {error}; the stored version is kept until you fix the error or exclude the path"
        ),
    )
}
