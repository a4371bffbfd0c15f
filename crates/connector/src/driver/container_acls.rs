//! The ACLs of containers, each of which is read once for all the documents that inherit it.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use super::connector::format_cursor;
use crate::{error::SourceError, grants::Grants, item::Token};

/// The result of reading the ACL of a container.
#[derive(Clone)]
pub(super) enum ContainerAcl {
    Read(Grants),
    Denied,
    Failed,
}

impl ContainerAcl {
    /// A denied ACL has a hash too, since some accounts may never read one.
    pub fn compute_hash(&self) -> Option<u64> {
        match self {
            Self::Read(grants) => Some(hash_value(&Some(grants))),
            Self::Denied => Some(hash_value(&None::<Grants>)),
            Self::Failed => None,
        }
    }
}

pub(super) fn hash_value(value: &impl serde::Serialize) -> u64 {
    u128::from_le_bytes(Token::of(format_cursor(value)).0) as u64
}

/// Each entry has a lock of its own, so that the threads that need one ACL wait for a single request.
#[derive(Default)]
pub(super) struct ContainerAcls {
    entries: Mutex<HashMap<String, Arc<Mutex<Option<ContainerAcl>>>>>,
    /// The hashes of the ACLs that were read since the last call of `take_new_hashes`.
    new_hashes: Mutex<Vec<(String, u64)>>,
}

impl ContainerAcls {
    pub fn from_saved(saved: HashMap<String, Grants>) -> Self {
        let to_entry = |(id, grants)| (id, Arc::new(Mutex::new(Some(ContainerAcl::Read(grants)))));
        Self { entries: Mutex::new(saved.into_iter().map(to_entry).collect()), ..Self::default() }
    }

    /// Returns the ACLs that were read, for the run that resumes this one.
    pub fn to_saved(&self) -> HashMap<String, Grants> {
        let mut saved = HashMap::new();
        for (id, entry) in &*self.entries.lock() {
            if let Some(ContainerAcl::Read(grants)) = &*entry.lock() {
                saved.insert(id.clone(), grants.clone());
            }
        }
        saved
    }

    pub fn get_or_fetch(
        &self,
        id: &str,
        fetch_acl: impl FnOnce() -> Result<ContainerAcl, SourceError>,
    ) -> Result<ContainerAcl, SourceError> {
        let entry = self.entries.lock().entry(id.to_owned()).or_default().clone();
        let mut entry = entry.lock();
        if let Some(acl) = &*entry {
            return Ok(acl.clone());
        }
        let acl = entry.insert(fetch_acl()?);
        if let Some(hash) = acl.compute_hash() {
            self.new_hashes.lock().push((id.to_owned(), hash));
        }
        Ok(acl.clone())
    }

    /// Makes the next use of the ACL of `id` read it again.
    pub fn evict(&self, id: &str) {
        self.entries.lock().remove(id);
    }

    pub fn take_new_hashes(&self) -> Vec<(String, u64)> {
        std::mem::take(&mut self.new_hashes.lock())
    }
}
