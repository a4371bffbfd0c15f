//! Lists the queued containers of a walked layout, round by round.

use std::collections::{BTreeMap, HashSet};

use parking_lot::Mutex;
use truesync_http::PageTokens;

use super::{
    connector::{Connector, Container, Document, Entry, NextPage, Page, Sharing},
    container_acls::{ContainerAcl, hash_value},
    container_changes::remove_containers,
    document_reader::{DocumentReader, ResourceError},
    hierarchy::{ContainerRecord, ContainerStatus, PendingReason},
    listing_run::ListingRun,
    sorted_entries::SortedEntries,
};
use crate::{
    error::SourceError,
    item::{Item, Problem},
    parallel::run_in_parallel,
};

/// One round lists this many containers for each thread, and then reads their documents.
const CONTAINERS_PER_THREAD: usize = 4;

/// One page of a queued container.
struct ChildPage<R> {
    acl_hash: Option<u64>,
    page: Result<Page<R>, ResourceError>,
}

/// Lists the queued containers and all that they lead to, and then forgets those that were not reached.
pub(super) fn walk_containers<C: Connector>(run: &mut ListingRun<C>) -> Result<(), SourceError> {
    let mut walk = Walk::default();
    loop {
        let max_count = run.concurrency() * CONTAINERS_PER_THREAD;
        let queued = run.hierarchy().list_queued_containers(max_count);
        if queued.is_empty() {
            break;
        }
        run.listing().load_tokens()?;
        walk.run_round(run, queued)?;
    }
    if run.is_incomplete() {
        return Ok(());
    }
    let unreached_ids = run.hierarchy().list_container_ids(|status| *status == ContainerStatus::Unconfirmed);
    remove_containers(run, &unreached_ids)
}

#[derive(Default)]
struct Walk {
    /// The containers that this run has begun to list. One that is found again was moved meanwhile.
    visited_ids: HashSet<String>,
    seen_tokens: PageTokens,
}

impl Walk {
    fn run_round<C: Connector>(
        &mut self,
        run: &mut ListingRun<C>,
        queued: Vec<(String, ContainerRecord)>,
    ) -> Result<(), SourceError> {
        let (connector, reader, pages) = (run.connector(), run.get_reader(), Mutex::new(BTreeMap::new()));
        let list_result = run_in_parallel(run.concurrency(), queued.into_iter().map(Ok), |(id, record)| {
            let child_page = self.list_child_page(connector, &reader, &id, &record)?;
            pages.lock().insert(id, (record, child_page));
            Ok(())
        });
        let pages = pages.into_inner();
        if pages.is_empty() {
            return list_result;
        }
        self.visited_ids.extend(pages.keys().cloned());

        let (mut entries, mut updated_records) = (Vec::new(), Vec::new());
        for (id, (record, ChildPage { acl_hash, page })) in pages {
            let is_unverified = record.is_unverified || acl_hash.is_none();
            let status = match page {
                Ok(page) => self.accept_page(&id, page, &mut entries)?,
                Err(error) => {
                    retain_subtree(run, &id, error)?;
                    ContainerStatus::Unlisted
                }
            };
            updated_records.push((id, ContainerRecord { acl_hash, status, is_unverified, ..record }));
        }
        let SortedEntries { documents, containers, items, .. } = SortedEntries::new(entries);
        run.send_items(items)?;
        let read_result = run.read_documents(documents, Vec::new(), None);

        // A container counts as listed only now, when each of its documents is read or pending.
        for Container { id, parent_id, sharing, version } in containers {
            if !self.visited_ids.contains(&id) {
                let acl_hash = match sharing {
                    Sharing::Acl(grants) => ContainerAcl::Read(grants).compute_hash(),
                    _ => None,
                };
                let (status, version_hash) =
                    (ContainerStatus::Queued(None), version.as_ref().map(hash_value));
                let record =
                    ContainerRecord { parent_id, acl_hash, version_hash, status, ..Default::default() };
                run.container_acls().evict(&id);
                updated_records.push((id, record));
            }
        }
        for (id, record) in updated_records {
            run.hierarchy().set_container(&id, Some(record));
        }
        run.save_progress()?;
        list_result.and(read_result)
    }

    fn list_child_page<C: Connector>(
        &self,
        connector: &C,
        reader: &DocumentReader<C>,
        id: &str,
        record: &ContainerRecord,
    ) -> Result<ChildPage<C::Record>, SourceError> {
        // The ACL is read first, so that a change during the listing is detected later.
        let acl_hash = match record.acl_hash {
            Some(hash) => Some(hash),
            None => reader.fetch_container_acl(id)?.compute_hash(),
        };
        let page_token =
            if let ContainerStatus::Queued(token) = &record.status { token.as_deref() } else { None };
        let mut listed = connector.list_children(id, page_token);
        // A token of an earlier run may have expired.
        if page_token.is_some()
            && !self.visited_ids.contains(id)
            && matches!(&listed, Err(SourceError::Http(error)) if !error.affects_all_requests())
        {
            listed = connector.list_children(id, None);
        }
        let page = match listed {
            Ok(page) => Ok(page),
            Err(error) if record.parent_id.is_none() => return Err(error),
            Err(error) => Err(reader.classify_error(error)?),
        };
        Ok(ChildPage { acl_hash, page })
    }

    /// Moves the entries of `page` to `entries`, and returns the new status of its container.
    fn accept_page<R>(
        &mut self,
        container_id: &str,
        page: Page<R>,
        entries: &mut Vec<Entry<R>>,
    ) -> Result<ContainerStatus, SourceError> {
        for mut entry in page.entries {
            if let Entry::Document(Document { parent_id, .. })
            | Entry::Container(Container { parent_id, .. }) = &mut entry
            {
                *parent_id = Some(container_id.to_owned());
            }
            entries.push(entry);
        }
        let NextPage::Token(token) = page.next else { return Ok(ContainerStatus::Listed) };
        self.seen_tokens.insert(&format!("{container_id} {token}"))?;
        Ok(ContainerStatus::Queued(Some(token)))
    }
}

/// Reports that `container_id` cannot be listed, and keeps the stored documents below it.
fn retain_subtree<C: Connector>(
    run: &mut ListingRun<C>,
    container_id: &str,
    error: ResourceError,
) -> Result<(), SourceError> {
    let problem = error.into_problem(&format!("folder {container_id}"), None);
    let hierarchy = run.hierarchy();
    let mut container_ids = hierarchy.list_subtree_containers(&[container_id.to_owned()]);
    // The walk has already reached the others.
    container_ids.retain(|id| {
        id == container_id
            || hierarchy.get_container(id).is_some_and(|record| record.status == ContainerStatus::Unconfirmed)
    });
    let mut document_ids = hierarchy.list_documents_in(&container_ids)?;
    document_ids.retain(|id| {
        matches!(
            hierarchy.get_pending_reason(id),
            None | Some(PendingReason::Unconfirmed | PendingReason::Unread)
        )
    });
    // A snapshot counts a retained document as seen, so after a crash here it must be checked again.
    for id in &document_ids {
        hierarchy.set_pending_reason(id, Some(PendingReason::Unconfirmed));
    }
    let mut items: Vec<_> = hierarchy.take_changes().into_iter().collect();
    for id in document_ids {
        hierarchy.set_pending_reason(&id, None);
        items.push(Item::Retained(Box::new(Problem { acl: problem.acl.clone(), ..*Problem::new(id, "") })));
    }
    for id in container_ids {
        hierarchy.set_container_status(&id, ContainerStatus::Listed);
    }
    hierarchy.set_container_status(container_id, ContainerStatus::Unlisted);
    items.push(Item::UnlistedContainer(problem));
    run.send_items(items)
}
