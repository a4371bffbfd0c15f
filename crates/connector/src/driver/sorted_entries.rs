use std::collections::HashSet;

use super::{
    connector::{Container, Document, Entry, Sharing},
    hierarchy::PendingReason,
};
use crate::item::Item;

/// The entries of one or more pages by kind, with only the last entry of each id.
pub(super) struct SortedEntries<R> {
    pub documents: Vec<Document<R>>,
    pub containers: Vec<Container>,
    /// Each id, with the reason for which it is pending if it is a document.
    pub removed_ids: Vec<(String, PendingReason)>,
    pub items: Vec<Item>,
}

impl<R> SortedEntries<R> {
    pub fn new(entries: Vec<Entry<R>>) -> Self {
        let mut sorted = Self { documents: vec![], containers: vec![], removed_ids: vec![], items: vec![] };
        let (mut seen_ids, mut reshared_ids) = (HashSet::new(), HashSet::new());
        for entry in entries.into_iter().rev() {
            match entry {
                Entry::Item(item) => sorted.items.push(item),
                Entry::Document(document) if seen_ids.insert(document.id.clone()) => {
                    sorted.documents.push(document);
                }
                Entry::Removed(id) if seen_ids.insert(id.clone()) => {
                    sorted.removed_ids.push((id, PendingReason::Removed))
                }
                Entry::Untracked(id) if seen_ids.insert(id.clone()) => {
                    sorted.removed_ids.push((id, PendingReason::Untracked));
                }
                Entry::Container(container) if seen_ids.insert(container.id.clone()) => {
                    sorted.containers.push(container);
                }
                Entry::Container(Container { id, sharing: Sharing::Changed, .. }) => {
                    reshared_ids.insert(id);
                }
                _ => {}
            }
        }
        for container in sorted.containers.iter_mut().filter(|container| reshared_ids.contains(&container.id))
        {
            container.sharing = Sharing::Changed;
        }
        sorted.documents.reverse();
        sorted.containers.reverse();
        sorted.items.reverse();
        sorted
    }
}
