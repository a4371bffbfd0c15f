//! Paginated reads of documents and the change feed, with bounded memory use.

use std::collections::VecDeque;

use serde::Serialize;
use truesync_store::{Deletion, FeedCommit, PageSize, Row, StoredDocument};

use crate::{Error, FeedPosition, Mirror, Result};

/// The latest change to a document.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Change {
    /// The document was added or updated. Contains its current version.
    Upsert(Box<StoredDocument>),
    /// The document was deleted.
    Delete(Deletion),
}

/// A cursor over the documents of one source, ordered by id.
#[derive(Clone, Debug)]
pub struct DocumentPages {
    source: String,
    include_bodies: bool,
    after_id: String,
    page: VecDeque<StoredDocument>,
}

impl DocumentPages {
    /// Starts at the first document. If `include_bodies` is false, each `body` is empty.
    pub fn open(mirror: &mut Mirror, name: &str, include_bodies: bool) -> Result<Self> {
        mirror.load_state(name)?;
        Ok(Self { source: name.to_owned(), include_bodies, after_id: String::new(), page: VecDeque::new() })
    }

    /// Returns the next document, or `None` at the end.
    pub fn next(&mut self, mirror: &mut Mirror) -> Result<Option<StoredDocument>> {
        if self.page.is_empty() {
            self.page = mirror
                .store
                .list_documents(&self.source, &self.after_id, self.include_bodies, PageSize::default())?
                .into();
            if let Some(last) = self.page.back() {
                self.after_id.clone_from(&last.external_id);
            }
        }
        Ok(self.page.pop_front())
    }
}

/// A cursor over the changes of one source, ordered by generation.
///
/// The feed ends at the source's generation at the time of `open`. A document that changes during the read gets
/// a later generation, so it appears in the next feed.
#[derive(Clone, Debug)]
pub struct ChangeFeed {
    source: String,
    end_generation: u64,
    last_commit: FeedCommit,
    /// The pagination key. `None` after the last page.
    upserts_after: Option<(u64, Row)>,
    deletes_after: Option<(u64, String)>,
    upserts: VecDeque<StoredDocument>,
    deletes: VecDeque<Deletion>,
}

impl ChangeFeed {
    /// Starts after `since`, which is 0 or a position from an earlier feed. The source may have been removed.
    pub fn open(mirror: &mut Mirror, name: &str, since: impl Into<FeedPosition>) -> Result<Self> {
        let position = since.into();
        let FeedPosition { generation: since, commit } = position;
        // Read the generation first, so that `last_commit` is no older than any change up to `end_generation`.
        let end_generation = mirror.get_generation(name)?;
        let bounds = mirror.store.get_feed_bounds(name)?;
        let is_valid_position = since <= end_generation
            && (since == 0 || since >= bounds.purged_generation)
            && (commit.sequence == 0 || mirror.store.has_feed_commit(name, commit)?);
        if !is_valid_position {
            return Err(Error::UnknownPosition { name: name.to_owned(), position });
        }
        let mut feed = Self {
            source: name.to_owned(),
            end_generation,
            last_commit: bounds.last_commit,
            upserts_after: Some((since, Row::MAX)),
            deletes_after: Some((since.saturating_add(1), String::new())),
            upserts: VecDeque::new(),
            deletes: VecDeque::new(),
        };
        feed.read_pages(mirror)?;
        Ok(feed)
    }

    /// The generation at which the feed ends.
    pub fn generation(&self) -> u64 {
        self.end_generation
    }

    /// Returns the `since` value for the next feed. Valid once this feed has been read to its end.
    pub fn get_end_position(&self) -> FeedPosition {
        FeedPosition { generation: self.end_generation, commit: self.last_commit }
    }

    /// Returns a position from which a new feed includes every change that [`next`](Self::next) has not returned.
    pub fn get_position(&self) -> FeedPosition {
        let next_upsert = self.upserts.front().map(|document| document.generation);
        let next_delete = self.deletes.front().map(|deletion| deletion.generation);
        match next_upsert.into_iter().chain(next_delete).min() {
            Some(generation) => {
                FeedPosition { generation: generation.saturating_sub(1), commit: self.last_commit }
            }
            None => self.get_end_position(),
        }
    }

    /// Returns the next change, or `None` at the end.
    pub fn next(&mut self, mirror: &mut Mirror) -> Result<Option<Change>> {
        self.read_pages(mirror)?;
        let next_upsert = self.upserts.front().map_or(u64::MAX, |document| document.generation);
        Ok(match self.deletes.pop_front_if(|deletion| deletion.generation <= next_upsert) {
            Some(deletion) => Some(Change::Delete(deletion)),
            None => self.upserts.pop_front().map(|document| Change::Upsert(Box::new(document))),
        })
    }

    /// Buffers at least two entries per queue, so that a queue is empty after a pop only if it has no more pages.
    fn read_pages(&mut self, mirror: &mut Mirror) -> Result<()> {
        let (store, page_size) = (&mut mirror.store, PageSize::default());
        while let Some(after) = self.upserts_after.filter(|_| self.upserts.len() < 2) {
            let page = store.list_changed(&self.source, after, self.end_generation, page_size)?;
            self.upserts_after = page.last().map(|last| (last.generation, last.row));
            self.upserts.extend(page);
        }
        while let Some((generation, id)) = self.deletes_after.as_ref().filter(|_| self.deletes.len() < 2) {
            let page = store.list_deleted(&self.source, (*generation, id), self.end_generation, page_size)?;
            self.deletes_after = page.last().map(|last| (last.generation, last.external_id.clone()));
            self.deletes.extend(page);
        }
        Ok(())
    }
}

impl Mirror {
    /// Returns the document with external id `id`, or its deletion record.
    pub fn get(&mut self, name: &str, id: &str) -> Result<Option<Change>> {
        self.get_generation(name)?;
        if id.contains('\0') {
            return Ok(None);
        }
        Ok(match self.store.get_document(name, id)? {
            Some(document) => Some(Change::Upsert(Box::new(document))),
            None => self.store.get_deletion(name, id)?.map(Change::Delete),
        })
    }

    /// Iterates over the documents of the source `name`, ordered by id.
    pub fn documents(
        &mut self,
        name: &str,
    ) -> Result<impl Iterator<Item = Result<StoredDocument>> + use<'_>> {
        let mut pages = DocumentPages::open(self, name, true)?;
        Ok(std::iter::from_fn(move || pages.next(self).transpose()))
    }

    /// Iterates over the documents changed or deleted after the position `since`. See [`ChangeFeed`].
    pub fn changes<Since: Into<FeedPosition>>(
        &mut self,
        name: &str,
        since: Since,
    ) -> Result<impl Iterator<Item = Result<Change>> + use<'_, Since>> {
        let mut feed = ChangeFeed::open(self, name, since)?;
        Ok(std::iter::from_fn(move || feed.next(self).transpose()))
    }
}
