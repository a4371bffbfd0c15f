//! The distinct pairs of a source and an ACL, indexed by principal so that a search tests few of them.

use foldhash::HashMap;
use truesync_core::{DocumentAcl, Principal, Visibility};
use truesync_store::search::ScannedChunk;

use super::filter::Filter;

/// The approximate memory of an ACL for each byte of its JSON.
const ACL_BYTES_FACTOR: usize = 5;

#[derive(Default)]
pub(super) struct AccessClasses {
    classes: Vec<(String, DocumentAcl)>,
    /// The key is the source and the ACL's JSON.
    indexes_by_key: HashMap<String, u32>,
    /// The restricted classes, by normalized principal.
    indexes_by_principal: HashMap<Principal, Vec<u32>>,
    unrestricted_indexes: Vec<u32>,
    pub size_bytes: usize,
}

impl AccessClasses {
    /// Returns the index of the class of `chunk`.
    pub fn intern_class(&mut self, chunk: &ScannedChunk) -> u32 {
        *self.indexes_by_key.entry([chunk.source_id, chunk.acl].join("\n")).or_insert_with_key(|key| {
            let (index, acl) = (self.classes.len() as u32, chunk.parse_acl());
            if acl.visibility != Visibility::Restricted {
                self.unrestricted_indexes.push(index);
            }
            for principal in &acl.principals {
                self.indexes_by_principal.entry(principal.normalize().into_owned()).or_default().push(index);
            }
            self.size_bytes += key.len() * ACL_BYTES_FACTOR;
            self.classes.push((chunk.source_id.to_owned(), acl));
            index
        })
    }

    /// Returns whether each class passes `Filter::allows_access`.
    pub fn compute_flags(&self, filter: &Filter) -> Vec<bool> {
        let allows_access = |(source, acl): &(String, DocumentAcl)| filter.allows_access(source, acl);
        let Some(principals) = filter.reader.list_principals() else {
            return self.classes.iter().map(allows_access).collect();
        };
        let granted_indexes =
            principals.into_iter().filter_map(|principal| self.indexes_by_principal.get(principal));
        let mut flags = vec![false; self.classes.len()];
        for index in granted_indexes.flatten().chain(&self.unrestricted_indexes).map(|index| *index as usize)
        {
            flags[index] = flags[index] || allows_access(&self.classes[index]);
        }
        flags
    }
}
