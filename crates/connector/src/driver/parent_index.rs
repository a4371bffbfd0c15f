use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

/// Maps each id to its parent, and each parent to its children. Every id is allocated once.
#[derive(Default)]
pub(super) struct ParentIndex {
    parents: HashMap<Arc<str>, Arc<str>>,
    children: HashMap<Arc<str>, HashSet<Arc<str>>>,
}

impl ParentIndex {
    pub fn get_parent(&self, id: &str) -> Option<&str> {
        self.parents.get(id).map(Arc::as_ref)
    }

    pub fn iter_ids(&self) -> impl Iterator<Item = &str> {
        self.parents.keys().map(Arc::as_ref)
    }

    pub fn iter_children(&self, parent_id: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.children.get(parent_id).into_iter().flatten().map(Arc::as_ref)
    }

    /// `None` removes `id`, but not its children.
    pub fn set_parent(&mut self, id: &str, parent_id: Option<&str>) {
        if let Some(old_parent_id) = self.parents.remove(id)
            && let Some(siblings) = self.children.get_mut(&old_parent_id)
        {
            siblings.remove(id);
        }
        let Some(parent_id) = parent_id else { return };
        let parent_id =
            self.children.get_key_value(parent_id).map_or_else(|| parent_id.into(), |(key, _)| key.clone());
        let id = Arc::<str>::from(id);
        self.children.entry(parent_id.clone()).or_default().insert(id.clone());
        self.parents.insert(id, parent_id);
    }

    /// Returns `root_ids` and then their descendants, each once. Stale entries may form a cycle.
    pub fn list_subtrees(&self, root_ids: &[String]) -> Vec<String> {
        let roots: HashSet<_> = root_ids.iter().map(String::as_str).collect();
        let (mut ids, mut next_index) = (root_ids.to_vec(), 0);
        while let Some(parent_id) = ids.get(next_index) {
            // An id has one parent, so only a root can be reached twice.
            let children = self.iter_children(parent_id).filter(|id| !roots.contains(id));
            ids.extend(children.map(str::to_owned));
            next_index += 1;
        }
        ids
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subtree_follows_moves_and_ends_on_a_cycle() {
        let mut index = ParentIndex::default();
        for (id, parent_id) in [("b", "a"), ("c", "a"), ("c", "b"), ("a", "c")] {
            index.set_parent(id, Some(parent_id));
        }
        assert_eq!(index.list_subtrees(&["a".to_owned()]), ["a", "b", "c"]);
        index.set_parent("c", None);
        assert_eq!(index.list_subtrees(&["a".to_owned()]), ["a", "b"]);
    }
}
