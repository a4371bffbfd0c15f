//! The membership of a principal in a group.

use crate::Principal;

/// States that `member` may read whatever is granted to `group`. Both are in the form `KIND:IDENTIFIER`, and
/// [normalized](Principal::normalize).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Membership {
    /// A user, or a nested group.
    pub member: String,
    /// The group.
    pub group: String,
}

impl Membership {
    /// The membership of `member` in `group`.
    pub fn new(member: &Principal, group: &Principal) -> Self {
        Self { member: member.normalize().to_string(), group: group.normalize().to_string() }
    }
}
