//! Turns changes to containers into work on their subtrees.

use super::{
    connector::{Connector, Container, Layout, Sharing},
    container_acls::{ContainerAcl, hash_value},
    hierarchy::{ContainerRecord, ContainerStatus, PendingReason},
    listing_run::ListingRun,
};
use crate::error::SourceError;

/// Applies the `containers` and `removed_ids` of one page.
pub(super) fn apply_container_changes<C: Connector>(
    run: &mut ListingRun<C>,
    containers: Vec<Container>,
    removed_ids: Vec<(String, PendingReason)>,
    is_poll: bool,
) -> Result<(), SourceError> {
    let mut checker = AclChecker::default();
    for container in containers {
        apply_container(run, container, is_poll, &mut checker)?;
    }
    for (id, reason) in removed_ids {
        if run.hierarchy().get_container(&id).is_some() {
            if C::LAYOUT == Layout::Walked {
                detach_subtree(run, &id, "")?;
            } else {
                invalidate_subtree(run, &id, PendingReason::Unconfirmed)?;
                run.hierarchy().set_container(&id, None);
            }
        // The documents of a removed container are left to the deletion guard, even if each is reported too.
        } else if run.hierarchy().get_pending_reason(&id) != Some(PendingReason::Unconfirmed) {
            run.hierarchy().set_pending_reason(&id, Some(reason));
        }
    }
    Ok(())
}

/// Reads the current ACLs of the containers of one page.
#[derive(Default)]
struct AclChecker {
    has_progressed: bool,
}

impl AclChecker {
    /// `None` if the ACL cannot be read, which counts as a change. A page may need more requests than one run has,
    /// so that includes a rate limit after its first request.
    fn fetch_hash<C: Connector>(
        &mut self,
        run: &ListingRun<C>,
        id: &str,
    ) -> Result<Option<u64>, SourceError> {
        run.container_acls().evict(id);
        match run.get_reader().fetch_container_acl(id) {
            Ok(acl) => {
                self.has_progressed = true;
                Ok(acl.compute_hash())
            }
            Err(error) if self.has_progressed && error.get_retry_after().is_some() => Ok(None),
            Err(error) => Err(error),
        }
    }
}

fn apply_container<C: Connector>(
    run: &mut ListingRun<C>,
    Container { id, parent_id, sharing, version }: Container,
    is_poll: bool,
    checker: &mut AclChecker,
) -> Result<(), SourceError> {
    let is_confirmed = |record: &ContainerRecord| record.status != ContainerStatus::Unconfirmed;
    run.record_acl_hashes();
    let stored = run.hierarchy().get_container(&id).cloned();
    let old = stored.clone().filter(is_confirmed);
    match (C::LAYOUT, &parent_id) {
        (Layout::Walked, Some(parent_id))
            if !run.hierarchy().get_container(parent_id).is_some_and(is_confirmed) =>
        {
            // If its new parent is in scope after all, the walk reaches it from there.
            return if stored.is_some() { detach_subtree(run, &id, parent_id) } else { Ok(()) };
        }
        (Layout::Enumerated, Some(parent_id)) => run.hierarchy().insert_placeholder(parent_id),
        _ => {}
    }
    // A repeated entry need not say again that the container has an ACL of its own.
    let listed = old.as_ref().filter(|old| old.status != ContainerStatus::NotEnumerated);
    let inherits_acl = matches!(sharing, Sharing::Inherited) && listed.is_none_or(|old| old.inherits_acl);
    let acl_hash = match (&sharing, &old) {
        (Sharing::Acl(grants), _) => ContainerAcl::Read(grants.clone()).compute_hash(),
        (Sharing::Unknown | Sharing::Inherited, Some(_)) if is_poll && !inherits_acl => {
            checker.fetch_hash(run, &id)?
        }
        _ => stored.as_ref().and_then(|stored| stored.acl_hash),
    };
    let version_hash = version.as_ref().map(hash_value);
    let mut record =
        ContainerRecord { parent_id, acl_hash, inherits_acl, version_hash, ..Default::default() };
    let mut change = old
        .as_ref()
        .and_then(|old| find_change(old, &record, is_poll, run.hierarchy().has_recent_writes(&id)));
    if stored.is_some() && matches!(sharing, Sharing::Changed) {
        change.get_or_insert(PendingReason::Reshared);
    }
    match (change, old) {
        (None, Some(old)) => {
            record.is_unverified = old.is_unverified;
            if old.status != ContainerStatus::NotEnumerated {
                record.status = old.status;
            }
            run.hierarchy().set_container(&id, Some(record));
            return Ok(());
        }
        (Some(reason), _) => {
            tracing::debug!(id, "a container was moved or shared anew");
            // A snapshot counts a document as seen when it is sent, so it must ask the provider.
            let is_lookup_needed = C::LAYOUT == Layout::Walked || !is_poll;
            invalidate_subtree(run, &id, if is_lookup_needed { PendingReason::Unconfirmed } else { reason })?;
        }
        // Its children were listed before it, and it may have moved in between.
        (None, None) => {
            record.is_unverified =
                C::LAYOUT == Layout::Enumerated && stored.is_some() && record.parent_id.is_some();
        }
    }
    if C::LAYOUT == Layout::Walked {
        record.status = ContainerStatus::Queued(None);
    }
    // The hash must be that of the ACL under which the subtree is read next.
    if (change.is_some() || C::LAYOUT == Layout::Walked) && !matches!(sharing, Sharing::Acl(_)) {
        record.acl_hash = None;
    }
    run.hierarchy().set_container(&id, Some(record));
    Ok(())
}

/// Returns the work that the documents below a container need, if its `new` record shows a change.
fn find_change(
    old: &ContainerRecord,
    new: &ContainerRecord,
    is_poll: bool,
    has_recent_writes: bool,
) -> Option<PendingReason> {
    if old.parent_id != new.parent_id || (is_poll && old.is_unverified) {
        return Some(PendingReason::Moved);
    }
    let is_acl_unknown = is_poll && !new.inherits_acl && new.acl_hash.is_none();
    let has_inheritance_changed =
        old.status != ContainerStatus::NotEnumerated && old.inherits_acl != new.inherits_acl;
    // A change that was undone leaves only a new version, but a document may have been read in between.
    let may_be_undone = is_poll && has_recent_writes && old.version_hash != new.version_hash;
    let is_reshared =
        old.acl_hash != new.acl_hash || is_acl_unknown || has_inheritance_changed || may_be_undone;
    is_reshared.then_some(PendingReason::Reshared)
}

/// Invalidates a subtree and moves it to `parent_id`, which may be unknown, so that its old parent does not keep it.
fn detach_subtree<C: Connector>(
    run: &mut ListingRun<C>,
    container_id: &str,
    parent_id: &str,
) -> Result<(), SourceError> {
    invalidate_subtree(run, container_id, PendingReason::Unconfirmed)?;
    let (parent_id, status) = (Some(parent_id.to_owned()), ContainerStatus::Unconfirmed);
    let record = ContainerRecord { parent_id, status, ..ContainerRecord::default() };
    run.hierarchy().set_container(container_id, Some(record));
    Ok(())
}

/// Makes the documents below `container_id` pending for `reason`, and discards what is known of its subtree's ACLs.
fn invalidate_subtree<C: Connector>(
    run: &mut ListingRun<C>,
    container_id: &str,
    reason: PendingReason,
) -> Result<(), SourceError> {
    run.record_acl_hashes();
    let container_ids = run.hierarchy().list_subtree_containers(&[container_id.to_owned()]);
    let hierarchy = run.hierarchy();
    for id in hierarchy.list_documents_in(&container_ids)? {
        // The other reasons lead to a full read or a delete.
        let is_weaker = matches!(hierarchy.get_pending_reason(&id), None | Some(PendingReason::Reshared));
        if is_weaker || reason == PendingReason::Unconfirmed {
            hierarchy.set_pending_reason(&id, Some(reason));
        }
    }
    for id in container_ids {
        run.container_acls().evict(&id);
        if let Some(mut record) = run.hierarchy().get_container(&id).cloned() {
            match C::LAYOUT {
                Layout::Walked => record.status = ContainerStatus::Unconfirmed,
                _ => record.acl_hash = None,
            }
            run.hierarchy().set_container(&id, Some(record));
        }
    }
    Ok(())
}

/// Handles the containers that a snapshot of an enumerated layout did not list. They may have been removed with an
/// ancestor, and the provider need not report that.
pub(super) fn remove_unlisted_containers<C: Connector>(run: &mut ListingRun<C>) -> Result<(), SourceError> {
    let mut ids = run.hierarchy().list_container_ids(|status| *status == ContainerStatus::NotEnumerated);
    // A parent that has no entry may only be hidden.
    for id in run.hierarchy().list_container_ids(|status| *status == ContainerStatus::Unconfirmed) {
        if let Err(error) = run.connector().get_document(&id) {
            run.get_reader().classify_error(error)?;
            ids.push(id);
        }
    }
    remove_containers(run, &ids)
}

/// Forgets `container_ids`. The documents below them are fetched by id, unless they are already pending.
pub(super) fn remove_containers<C: Connector>(
    run: &mut ListingRun<C>,
    container_ids: &[String],
) -> Result<(), SourceError> {
    if container_ids.is_empty() {
        return Ok(());
    }
    let hierarchy = run.hierarchy();
    let subtree_ids = hierarchy.list_subtree_containers(container_ids);
    for id in hierarchy.list_documents_in(&subtree_ids)? {
        if hierarchy.get_pending_reason(&id).is_none() {
            hierarchy.set_pending_reason(&id, Some(PendingReason::Unconfirmed));
        }
    }
    for id in container_ids {
        hierarchy.set_container(id, None);
    }
    Ok(())
}

/// Queues the containers that an earlier run could not list.
pub(super) fn requeue_unlisted<C: Connector>(run: &mut ListingRun<C>) -> Result<(), SourceError> {
    for id in run.hierarchy().list_container_ids(|status| *status == ContainerStatus::Unlisted) {
        invalidate_subtree(run, &id, PendingReason::Unconfirmed)?;
        run.hierarchy().set_container_status(&id, ContainerStatus::Queued(None));
    }
    Ok(())
}
