//! A connector for a [`Tree`] that has a request quota, fails at random and changes while it is listed.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use truesync::{
    CancellationToken, DocumentAcl,
    sources::{
        Description, Grants, Item, Shape, SourceError,
        driver::{
            Connector, Container, Document, Entry, Layout, NextPage, Page, PageRequest, ReadContext, Sharing,
        },
        http::{HttpError, ResponseClass},
    },
};

use crate::tree::{ROOT_ID, Tree};

const PAGE_SIZE: usize = 3;
pub const LAYOUTS: [Layout; 3] = [Layout::Flat, Layout::Enumerated, Layout::Walked];

pub struct Provider {
    pub tree: Tree,
    pub rng: Rng,
    pub remaining_requests: usize,
    /// Whether requests fail and runs are cancelled at random, and the tree changes between them.
    pub is_faulty: bool,
    pub has_changed_during_run: bool,
    /// The token of the current run.
    pub cancellation: CancellationToken,
    pub download_count: usize,
}

/// `LAYOUT_INDEX` is an index into [`LAYOUTS`].
pub struct TreeConnector<const LAYOUT_INDEX: usize>(pub Arc<Mutex<Provider>>);

fn build_error(class: ResponseClass) -> SourceError {
    HttpError::Status { class, summary: format!("{class:?}") }.into()
}

impl<const LAYOUT_INDEX: usize> TreeConnector<LAYOUT_INDEX> {
    fn send_request(&self, name: &str, argument: &str) -> Result<MutexGuard<'_, Provider>, SourceError> {
        let mut guard = self.0.lock();
        let provider = &mut *guard;
        if provider.tree.is_traced {
            println!("  {name} {argument}");
        }
        let rate_limit = HttpError::RateLimited {
            origin: String::new(),
            retry_after: Duration::from_hours(1),
            message: None,
        };
        provider.remaining_requests = provider.remaining_requests.checked_sub(1).ok_or(rate_limit)?;
        if provider.is_faulty && provider.rng.u8(..12) == 0 {
            provider.has_changed_during_run = true;
            provider.tree.apply_random_change(&mut provider.rng);
        }
        if provider.is_faulty && provider.rng.u8(..60) == 0 {
            provider.cancellation.cancel();
        }
        if provider.is_faulty && provider.rng.u8(..30) == 0 {
            return Err(build_error(ResponseClass::Transient));
        }
        Ok(guard)
    }

    fn request_node(&self, name: &str, id: &str) -> Result<MutexGuard<'_, Provider>, SourceError> {
        let provider = self.send_request(name, id)?;
        if provider.tree.is_visible(id) { Ok(provider) } else { Err(build_error(ResponseClass::NotFound)) }
    }

    fn build_entry(tree: &Tree, id: &str, is_sharing_change: bool) -> Entry<(String, String)> {
        let Some(node) = tree.nodes.get(id).filter(|_| tree.is_visible(id)) else {
            return Entry::Removed(id.to_owned());
        };
        let mut parent_id = node.parent_id.clone().filter(|_| Self::LAYOUT != Layout::Flat);
        let inherits_acl = node.reader == 0 && id != ROOT_ID;
        if let Some(body) = &node.body {
            return Entry::Document(Document {
                parent_id,
                inherits_acl: inherits_acl && Self::LAYOUT != Layout::Flat,
                ..Document::new(id, (id.to_owned(), body.clone()))
            });
        }
        if id != ROOT_ID {
            parent_id.get_or_insert_default();
        }
        let sharing = match (Self::LAYOUT, is_sharing_change) {
            (Layout::Walked, _) => Sharing::Unknown,
            // A provider does not flag every change.
            (_, true) if node.reader % 3 > 0 => Sharing::Changed,
            _ if inherits_acl => Sharing::Inherited,
            _ => Sharing::Unknown,
        };
        Entry::Container(Container {
            id: id.to_owned(),
            parent_id,
            sharing,
            version: Some(node.version.to_string()),
        })
    }

    /// Returns the page of `ids` after the id `after_id`, and its last id if more follow.
    fn build_page<'t>(
        tree: &Tree,
        ids: impl Iterator<Item = &'t String>,
        after_id: &str,
    ) -> (Vec<Entry<(String, String)>>, Option<String>) {
        let ids: Vec<_> = ids.filter(|id| id.as_str() > after_id).collect();
        let entries = ids.iter().take(PAGE_SIZE).map(|id| Self::build_entry(tree, id, false)).collect();
        (entries, (ids.len() > PAGE_SIZE).then(|| ids[PAGE_SIZE - 1].clone()))
    }
}

impl<const LAYOUT_INDEX: usize> Connector for TreeConnector<LAYOUT_INDEX> {
    /// The id and the listed version.
    type Record = (String, String);

    const LAYOUT: Layout = LAYOUTS[LAYOUT_INDEX];

    fn describe(&self) -> Description {
        Description { has_cursor: true, ..Description::new("tree", Shape::Listing) }
    }

    fn probe_root(&self) -> Result<(), SourceError> {
        self.send_request("probe", "").map(drop)
    }

    fn list_page(&self, request: PageRequest, _: ReadContext) -> Result<Page<Self::Record>, SourceError> {
        let tree = &self.send_request("list", &format!("{request:?}"))?.tree;
        let log_end = tree.log.len().to_string();
        if let Some(cursor) = request.cursor {
            let start: usize = request.page_token.unwrap_or(cursor).parse().unwrap();
            let changes = tree.log.iter().skip(start).take(PAGE_SIZE);
            let entries = changes.map(|change| Self::build_entry(tree, &change.id, change.is_sharing_change));
            let next = match start + PAGE_SIZE {
                next_start if next_start < tree.log.len() => NextPage::Token(next_start.to_string()),
                _ => NextPage::End(Some(log_end)),
            };
            return Ok(Page { entries: entries.collect(), next });
        }
        if Self::LAYOUT == Layout::Walked {
            let entries = vec![Self::build_entry(tree, ROOT_ID, false)];
            return Ok(Page { entries, next: NextPage::End(Some(log_end)) });
        }
        let (cursor, after_id) =
            request.page_token.and_then(|token| token.split_once(' ')).unwrap_or((&log_end, ""));
        let ids = tree.nodes.keys().filter(|id| Self::LAYOUT != Layout::Flat || *id != ROOT_ID);
        let (entries, last_id) = Self::build_page(tree, ids, after_id);
        let next = last_id
            .map_or(NextPage::End(Some(cursor.to_owned())), |id| NextPage::Token(format!("{cursor} {id}")));
        Ok(Page { entries, next })
    }

    fn list_children(&self, id: &str, page_token: Option<&str>) -> Result<Page<Self::Record>, SourceError> {
        let tree = &self.request_node("children", id)?.tree;
        if tree.nodes[id].is_denied {
            return Err(build_error(ResponseClass::Forbidden));
        }
        let children = tree.nodes.iter().filter(|(_, node)| node.parent_id.as_deref() == Some(id));
        let (entries, last_id) =
            Self::build_page(tree, children.map(|(id, _)| id), page_token.unwrap_or_default());
        Ok(Page { entries, next: NextPage::from_token(last_id) })
    }

    fn get_container_acl(&self, id: &str) -> Result<Grants, SourceError> {
        let tree = &self.request_node("folder acl", id)?.tree;
        if tree.nodes[id].is_denied {
            Err(build_error(ResponseClass::Forbidden))
        } else {
            Ok(tree.get_acl(id).into())
        }
    }

    fn get_document(&self, id: &str) -> Result<Option<Document<Self::Record>>, SourceError> {
        let tree = &self.request_node("get", id)?.tree;
        match Self::build_entry(tree, id, false) {
            Entry::Document(document) if tree.is_below_root(id) => Ok(Some(document)),
            _ => Ok(None),
        }
    }

    fn get_acl(&self, (id, _): &Self::Record) -> Result<Grants, SourceError> {
        Ok(self.request_node("acl", id)?.tree.get_acl(id).into())
    }

    fn read_document(
        &self,
        (id, version): Self::Record,
        acl: DocumentAcl,
        context: ReadContext,
    ) -> Result<Option<Item>, SourceError> {
        let item = context.read_versioned(&id, &version, acl, |builder| {
            let mut provider = self.request_node("download", &id)?;
            provider.download_count += 1;
            Ok(builder.body(provider.tree.nodes[&id].body.clone().unwrap()))
        })?;
        Ok(Some(item))
    }
}
