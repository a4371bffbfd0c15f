use parking_lot::Mutex;
use truesync_core::SyncMode;

use super::{
    cache::Cache,
    remote::{Head, Remote},
};
use crate::{
    Description, Fetch, Fetched, FileRules, Item, Listing, Request, Shape, Source, SourceError,
    parallel::{ByteBudget, get_worker_count, run_in_parallel},
    tree::{PathMapping, Tree},
};

/// The key of the commit whose changes a run has begun to store, until it has stored all of them.
const PENDING_COMMIT_KEY: &str = "pending_commit";

/// A branch, tag or commit of a repository. A document's id is its path.
pub(super) struct Git {
    remote: Remote,
    rules: FileRules,
    /// The commit that the reference resolved to in this run.
    head: Option<Head>,
    /// The cache and the tree of `head`, loaded on the first fetch.
    loaded: Mutex<Option<(Cache, Tree)>>,
}

impl Git {
    pub fn new(remote: Remote, rules: FileRules) -> Self {
        Self { remote, rules, head: None, loaded: Mutex::default() }
    }

    fn load_commit(&self, head: &Head) -> Result<(Cache, Tree), SourceError> {
        let cache = Cache::open(&self.remote)?;
        cache.fetch_commit(&self.remote.url, head)?;
        let mut tree = cache.read_tree(&head.commit, &self.rules)?;
        tree.committed_at = cache.read_commit_time(&head.commit)?;
        Ok((cache, tree))
    }
}

impl Source for Git {
    fn describe(&self) -> Description {
        let description = Description::new("git", Shape::Listing)
            .scoped_by("url", &*self.remote.url)
            .scoped_by("ref", &*self.remote.reference);
        Description { has_cursor: true, polls_by_diff: true, ..self.rules.describe(description) }
    }

    fn list(&mut self, request: &Request, listing: &dyn Listing) -> Result<(), SourceError> {
        *self.loaded.get_mut() = None;
        let head = self.head.insert(self.remote.resolve_reference()?).clone();
        let is_poll = request.mode == SyncMode::Incremental;
        let pending_commit = if is_poll { listing.get_state(PENDING_COMMIT_KEY)? } else { None };
        match pending_commit {
            // The stored files are from two commits, so no diff describes them.
            Some(commit) if commit != head.commit => return Err(SourceError::Expired),
            Some(_) => listing.load_tokens()?,
            None if request.cursor.as_ref() == Some(&head.commit) => return Ok(()),
            None => {}
        }
        let (cache, tree) = self.load_commit(&head)?;
        let old_tree = match &request.cursor {
            Some(commit) if cache.has_commit(commit) => cache.read_tree(commit, &self.rules)?,
            Some(_) => return Err(SourceError::Expired),
            None => Tree::default(),
        };
        let (items, pending) =
            tree.list_changes_since(&old_tree, PathMapping::default(), &self.rules, Some(listing));
        listing.send(vec![Item::from_state_entry(PENDING_COMMIT_KEY, Some(head.commit.clone()))])?;
        listing.send(items)?;
        let budget = ByteBudget::default();
        cache.read_blobs(&pending, |blobs| {
            let reservations = pending.iter().map(|(file, _)| budget.reserve(file.size));
            let jobs = reservations.zip(blobs).map(|(reservation, blob)| Ok((reservation, blob?)));
            run_in_parallel(get_worker_count(), jobs, |(_reservation, (file, bytes))| {
                listing.send(vec![file.extract_item(listing.source_id(), bytes, &self.rules)])
            })
        })?;
        listing.send(vec![Item::from_state_entry(PENDING_COMMIT_KEY, None), Item::Cursor(Some(head.commit))])
    }

    fn fetcher(&self) -> Option<&dyn Fetch> {
        Some(self)
    }

    fn prune_cache(&mut self) -> Result<(), SourceError> {
        *self.loaded.get_mut() = None;
        Cache::open(&self.remote)?.prune()
    }
}

impl Fetch for Git {
    fn fetch(&self, source_id: &str, path: &str) -> Result<Fetched, SourceError> {
        let mut loaded = self.loaded.lock();
        let (cache, tree) = match &mut *loaded {
            Some(loaded) => loaded,
            unloaded => unloaded.insert(
                self.load_commit(&self.head.clone().map_or_else(|| self.remote.resolve_reference(), Ok)?)?,
            ),
        };
        let Some(pending) = tree.get_file(path, PathMapping::default()) else { return Ok(Fetched::Gone) };
        if let Some(item) = pending.0.resolve_without_download(None, &self.rules) {
            return Ok(Fetched::from_item(Some(item)));
        }
        let blob = cache.read_blobs(std::slice::from_ref(&pending), |blobs| blobs.next().transpose())?;
        Ok(Fetched::from_item(blob.map(|(file, bytes)| file.extract_item(source_id, bytes, &self.rules))))
    }

    fn can_fetch_hinted_id(&self, _: &str) -> bool {
        false
    }
}
