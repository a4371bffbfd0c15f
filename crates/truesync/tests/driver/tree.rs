//! A provider's tree of folders and files. Access is inherited, and a change to a folder is logged for it alone.
//!
//! A feed shows only the latest state, so a change that is undone leaves nothing but a new version.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use truesync::{DocumentAcl, Principal, sources::driver::Layout};

pub const ROOT_ID: &str = "root";
/// A folder beside the root. Only `Layout::Walked` has it.
const OUTSIDE_ID: &str = "outside";

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub parent_id: Option<String>,
    /// `None` for a folder.
    pub body: Option<String>,
    /// 0 if it only inherits.
    pub reader: usize,
    pub version: usize,
    /// Whether the folder's children are hidden.
    pub is_denied: bool,
}

pub struct LogEntry {
    pub id: String,
    pub is_sharing_change: bool,
}

pub struct Tree {
    layout: Layout,
    pub is_traced: bool,
    pub nodes: BTreeMap<String, Node>,
    pub log: Vec<LogEntry>,
    /// The files that were readable at some time, and those that were not at some later time.
    pub ever_readable_ids: BTreeSet<String>,
    pub ever_lost_ids: BTreeSet<String>,
}

impl Tree {
    pub fn new(layout: Layout, is_traced: bool) -> Self {
        let mut nodes = BTreeMap::from([(ROOT_ID.to_owned(), Node::default())]);
        if layout == Layout::Walked {
            nodes.insert(OUTSIDE_ID.to_owned(), Node::default());
        }
        Self {
            layout,
            is_traced,
            nodes,
            log: Vec::new(),
            ever_readable_ids: BTreeSet::new(),
            ever_lost_ids: BTreeSet::new(),
        }
    }

    /// Returns `id` and its ancestors.
    fn list_lineage(&self, id: &str) -> Vec<(&String, &Node)> {
        let get_parent = |(_, node): &(_, &Node)| self.nodes.get_key_value(node.parent_id.as_ref()?);
        std::iter::successors(self.nodes.get_key_value(id), get_parent).collect()
    }

    pub fn is_visible(&self, id: &str) -> bool {
        self.nodes.contains_key(id) && self.list_lineage(id).iter().skip(1).all(|(_, node)| !node.is_denied)
    }

    pub fn is_below_root(&self, id: &str) -> bool {
        self.list_lineage(id).last().is_some_and(|(top_id, _)| *top_id == ROOT_ID)
    }

    pub fn get_acl(&self, id: &str) -> DocumentAcl {
        let readers = self
            .list_lineage(id)
            .into_iter()
            .filter(|(_, node)| node.reader > 0)
            .map(|(_, node)| node.reader.to_string());
        DocumentAcl::restricted(readers.map(|reader| Principal::new("group", reader)))
    }

    /// Returns the body and ACL of each file that a sync can read.
    pub fn list_readable_files(&self) -> BTreeMap<String, (String, DocumentAcl)> {
        let readable = self.nodes.iter().filter(|(id, _)| self.is_below_root(id) && self.is_visible(id));
        readable.filter_map(|(id, node)| Some((id.clone(), (node.body.clone()?, self.get_acl(id))))).collect()
    }

    pub fn add_node(&mut self, rng: &mut Rng) {
        let is_folder = self.layout != Layout::Flat && rng.u8(..3) == 0;
        let id = format!("{}{}", rng.lowercase(), self.log.len());
        let body = (!is_folder).then(|| id.clone());
        let node = Node { parent_id: Some(self.choose_folder(rng)), body, ..Node::default() };
        self.nodes.insert(id.clone(), node);
        self.record_change(id, false);
    }

    pub fn apply_random_change(&mut self, rng: &mut Rng) {
        let id = rng.choice(self.nodes.keys()).unwrap().clone();
        let (new_parent_id, node) = (self.choose_folder(rng), self.nodes[&id].clone());
        let is_movable = node.parent_id.is_some();
        let changed_node = match rng.u8(..8) {
            0 if node.body.is_some() => Node { body: Some(format!("edit {}", self.log.len())), ..node },
            1 | 2
                if is_movable && self.list_lineage(&new_parent_id).iter().all(|(other, _)| **other != id) =>
            {
                Node { parent_id: Some(new_parent_id), ..node }
            }
            3 if is_movable => return self.delete_subtree(id, rng.bool()),
            4 | 5 if self.layout != Layout::Flat || is_movable => {
                self.nodes.insert(id.clone(), Node { reader: rng.usize(..5), ..node });
                return self.record_change(id, true);
            }
            6 if self.layout == Layout::Walked && is_movable && node.body.is_none() => {
                Node { is_denied: !node.is_denied, reader: self.log.len() + 1, ..node }
            }
            _ => return self.add_node(rng),
        };
        self.nodes.insert(id.clone(), changed_node);
        self.record_change(id, false);
    }

    fn delete_subtree(&mut self, id: String, logs_descendants: bool) {
        let is_descendant =
            |other: &&String| self.list_lineage(other).iter().skip(1).any(|(above, _)| **above == id);
        let descendant_ids: Vec<_> = self.nodes.keys().filter(is_descendant).cloned().collect();
        for descendant_id in descendant_ids {
            self.nodes.remove(&descendant_id);
            if logs_descendants {
                self.log.push(LogEntry { id: descendant_id, is_sharing_change: false });
            }
        }
        self.nodes.remove(&id);
        self.record_change(id, false);
    }

    fn choose_folder(&self, rng: &mut Rng) -> String {
        let folder_ids: Vec<_> =
            self.nodes.iter().filter(|(_, node)| node.body.is_none()).map(|(id, _)| id).collect();
        rng.choice(folder_ids).unwrap().clone()
    }

    fn record_change(&mut self, id: String, is_sharing_change: bool) {
        if self.is_traced {
            println!("change {}: {id} {:?}", self.log.len(), self.nodes.get(&id));
        }
        if let Some(node) = self.nodes.get_mut(&id) {
            node.version += 1;
        }
        self.log.push(LogEntry { id, is_sharing_change });
        let readable_ids: BTreeSet<_> = self.list_readable_files().into_keys().collect();
        self.ever_lost_ids.extend(self.ever_readable_ids.difference(&readable_ids).cloned());
        self.ever_readable_ids.extend(readable_ids);
    }
}
