//! The ground truth: every version of each of the provider's documents.

use std::ops::Range;

use fastrand::Rng;
use truesync::{DocumentAcl, KnowledgeDocument, Principal, Visibility};

pub const SOURCE_NAME: &str = "wiki";
pub const ID_COUNT: usize = 36;
const DIRECTORY_SIZE: usize = 6;
const USERS: [&str; 3] = ["ann", "bob", "eve"];

/// A set of ids, one bit for each.
pub type IdSet = u64;
/// One bit for each of `USERS`, and one for all other users.
pub type Readers = u8;
pub const NOBODY: Readers = 0;
pub const EVERYONE: Readers = 0b1111;

pub fn make_id_set(ids: impl IntoIterator<Item = usize>) -> IdSet {
    ids.into_iter().fold(0, |set, id| set | 1 << id)
}

pub fn iterate_ids(set: IdSet) -> impl Iterator<Item = usize> {
    (0..ID_COUNT).filter(move |id| set >> id & 1 == 1)
}

pub fn get_prefix(id: usize) -> String {
    format!("{}/", id / DIRECTORY_SIZE)
}

pub fn get_sibling_ids(id: usize) -> Range<usize> {
    let first = id - id % DIRECTORY_SIZE;
    first..first + DIRECTORY_SIZE
}

pub fn format_id(id: usize) -> String {
    format!("{}{id}", get_prefix(id))
}

pub fn parse_id(name: &str) -> usize {
    name.split_once('/').unwrap().1.parse().unwrap()
}

pub fn make_acl(readers: Readers) -> DocumentAcl {
    let users = iterate_ids(readers.into()).map(|user| Principal::new("user", USERS[user]));
    if readers == EVERYONE { DocumentAcl::public() } else { DocumentAcl::restricted(users) }
}

pub fn get_readers(acl: &DocumentAcl) -> Readers {
    let get_user_index =
        |principal: &Principal| USERS.iter().position(|user| *user == principal.identifier).unwrap();
    match acl.visibility {
        Visibility::Restricted => make_id_set(acl.principals.iter().map(get_user_index)) as Readers,
        _ => EVERYONE,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub body: usize,
    pub readers: Readers,
}

impl Version {
    pub fn from_document(document: &KnowledgeDocument) -> Self {
        Self { body: document.body().parse().unwrap(), readers: get_readers(document.acl()) }
    }

    pub fn to_document(self, id: usize) -> KnowledgeDocument {
        let builder = KnowledgeDocument::builder(SOURCE_NAME, format_id(id));
        builder.body(self.body.to_string()).acl(make_acl(self.readers)).build().unwrap()
    }

    /// Whether this has the body of `original` and a subset of its readers.
    pub fn is_safe_copy_of(self, original: Self) -> bool {
        self.body == original.body && self.readers & !original.readers == 0
    }
}

/// A tick is the number of changes so far. Cursors are ticks.
pub struct History {
    pub changes: Vec<(usize, Option<Version>)>,
    pub current: [Option<Version>; ID_COUNT],
}

impl History {
    pub fn new(rng: &mut Rng) -> Self {
        let mut history = Self { changes: Vec::new(), current: [None; ID_COUNT] };
        for _ in 0..[2, 8, 20, 40][rng.usize(..4)] {
            history.write_version(rng.usize(..ID_COUNT), rng);
        }
        history
    }

    pub fn current_tick(&self) -> usize {
        self.changes.len()
    }

    pub fn get_live_ids(&self) -> IdSet {
        make_id_set((0..ID_COUNT).filter(|id| self.current[*id].is_some()))
    }

    /// The tick of the last change to `id` up to `tick`.
    pub fn get_last_change_tick(&self, id: usize, tick: usize) -> usize {
        self.changes[..tick].iter().rposition(|change| change.0 == id).map_or(0, |index| index + 1)
    }

    /// Returns the version of `id` at `tick`, followed by all its later versions.
    pub fn list_versions_since(&self, id: usize, tick: usize) -> impl Iterator<Item = Option<Version>> {
        let version_at_tick =
            self.get_last_change_tick(id, tick).checked_sub(1).and_then(|index| self.changes[index].1);
        let later_changes = self.changes[tick..].iter().filter(move |change| change.0 == id);
        std::iter::once(version_at_tick).chain(later_changes.map(|change| change.1))
    }

    /// Applies a random edit, ACL change, revert, rename or delete. Half of them target a recently changed id.
    pub fn apply_random_change(&mut self, rng: &mut Rng) {
        let recent_id = self.changes[self.current_tick().saturating_sub(rng.usize(1..5))].0;
        let id = if rng.bool() { recent_id } else { rng.usize(..ID_COUNT) };
        match (rng.u8(..40), self.current[id]) {
            (0, _) => {
                for id in iterate_ids(self.get_live_ids() & rng.u64(..)) {
                    self.set_version(id, None);
                }
            }
            (1..10, Some(_)) => self.set_version(id, None),
            (10..18, Some(old)) => {
                self.set_version(id, Some(Version { readers: generate_readers(rng), ..old }))
            }
            (18..21, Some(old)) => {
                self.set_version(id, None);
                self.set_version(rng.usize(..ID_COUNT), Some(old));
            }
            (21..27, _) => {
                let before = self.get_last_change_tick(id, self.current_tick()).saturating_sub(1);
                let earlier = self.list_versions_since(id, before).next().flatten();
                self.set_version(id, earlier);
            }
            _ => self.write_version(id, rng),
        }
    }

    pub fn write_version(&mut self, id: usize, rng: &mut Rng) {
        self.set_version(id, Some(Version { body: self.current_tick(), readers: generate_readers(rng) }));
    }

    pub fn set_version(&mut self, id: usize, version: Option<Version>) {
        self.changes.push((id, version));
        self.current[id] = version;
    }
}

pub fn generate_readers(rng: &mut Rng) -> Readers {
    if rng.u8(..4) == 0 { EVERYONE } else { rng.u8(..8) }
}
