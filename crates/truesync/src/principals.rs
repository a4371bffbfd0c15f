//! Expands a caller's principals with the groups that they belong to.

use std::collections::HashSet;

use truesync_core::{Caller, Principal, Reader};

use crate::{Mirror, Result};

impl Mirror {
    /// Returns the reader for `caller`, with its current groups. Resolve it again for each query, since memberships
    /// change and expire.
    pub fn resolve_caller(&mut self, caller: &Caller) -> Result<Reader> {
        match caller {
            Caller::Named(principals) => Ok(Reader::new(&Caller::Named(self.list_principals(principals)?))),
            Caller::Operator | Caller::Unrestricted => Ok(Reader::new(caller)),
        }
    }

    /// Returns `principals`, followed by every group that one of them belongs to, directly or through other groups.
    /// Each principal appears once, [normalized](Principal::normalize) as in the ACL of a target's entry.
    pub fn list_principals(&mut self, principals: &[Principal]) -> Result<Vec<Principal>> {
        let mut seen = HashSet::new();
        let mut all_principals: Vec<_> = principals
            .iter()
            .map(|given| given.normalize().into_owned())
            .filter(|given| seen.insert(given.clone()))
            .collect();
        // No stored member contains NUL, and PostgreSQL rejects it in a parameter.
        let members: Vec<_> =
            seen.iter().map(Principal::to_string).filter(|text| !text.contains('\0')).collect();
        if members.is_empty() {
            return Ok(all_principals);
        }
        for text in self.store.list_groups(&members)? {
            if let Ok(group) = text.parse::<Principal>()
                && !seen.contains(&group)
            {
                all_principals.push(group);
            }
        }
        Ok(all_principals)
    }
}
