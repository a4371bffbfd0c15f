//! The interface of a store.

use truesync_core::{Digest, DocumentAcl, Timestamp};

use crate::{
    CachedExtractionResult, Commit, Deletion, FeedBounds, FeedCommit, ManifestEntry, PageSize,
    RecordedFailure, Result, Row, SourceSummary, StoredDocument, StoredHint, StoredMembership,
    StoredProvenance, StoredSourceState, Token, VerificationRow, delivery, derived,
};

/// The storage operations that a sync run uses.
pub trait Ledger: Send {
    /// Returns the generation and saved state of `source`, or the default if it has no commit.
    fn get_source_state(&mut self, source: &str) -> Result<StoredSourceState>;

    /// Calls `visit` with every manifest entry, in row order.
    fn scan_manifest(&mut self, source: &str, visit: &mut dyn FnMut(Row, Option<Token>)) -> Result<()>;

    /// Returns the manifest entry of each of `ids`, in the same order.
    fn get_manifest_entries(&mut self, source: &str, ids: &[&str]) -> Result<Vec<Option<ManifestEntry>>>;

    /// Returns the external id of each of `rows` that exists.
    fn get_external_ids(&mut self, source: &str, rows: &[Row]) -> Result<Vec<(Row, String)>>;

    /// Returns the content digest of each of `rows` that exists.
    fn get_content_digests(&mut self, source: &str, rows: &[Row]) -> Result<Vec<(Row, Digest)>>;

    /// Returns the provenance of each of `rows` that exists. The default implementation also reads the bodies.
    fn get_provenance(&mut self, source: &str, rows: &[Row]) -> Result<Vec<(Row, StoredProvenance)>> {
        let mut values = Vec::with_capacity(rows.len());
        for &row in rows {
            let page =
                self.scan_for_verification(source, row, PageSize { max_rows: 1, ..PageSize::default() })?;
            let stored =
                page.into_iter().find(|record| record.entry.row == row).and_then(|record| record.document);
            if let Some(Ok(document)) = stored.map(StoredDocument::into_document) {
                values.push((row, StoredProvenance::from_document(&document)));
            }
        }
        Ok(values)
    }

    /// Returns the ACL of each of `rows` that exists. A malformed ACL is returned as [`DocumentAcl::nobody`].
    fn get_acls(&mut self, source: &str, rows: &[Row]) -> Result<Vec<(Row, DocumentAcl)>>;

    /// Returns a page of manifest entries that starts at `start_row`, each with its document.
    fn scan_for_verification(
        &mut self,
        source: &str,
        start_row: Row,
        size: PageSize,
    ) -> Result<Vec<VerificationRow>>;

    /// Calls `visit` with each failure of `source`, ordered by kind and subject, in bounded memory.
    fn scan_failures(&mut self, source: &str, visit: &mut dyn FnMut(RecordedFailure)) -> Result<()>;

    /// Collects the results of [`scan_failures`](Self::scan_failures).
    fn list_failures(&mut self, source: &str) -> Result<Vec<RecordedFailure>> {
        let mut failures = Vec::new();
        self.scan_failures(source, &mut |failure| failures.push(failure))?;
        Ok(failures)
    }

    /// Returns the cached extraction results of `source`.
    fn list_cached_extraction_results(&mut self, source: &str) -> Result<Vec<CachedExtractionResult>>;

    /// Returns up to `limit` pending hints, in the order in which their keys were first stored.
    fn list_pending_hints(&mut self, source: &str, limit: usize) -> Result<Vec<StoredHint>>;

    /// Calls `visit` with the key and value of each connector state entry whose key starts with `key_prefix`, in
    /// bytewise key order.
    fn scan_connector_state(
        &mut self,
        source: &str,
        key_prefix: &str,
        visit: &mut dyn FnMut(&str, &str),
    ) -> Result<()>;

    /// Returns the memberships of `source`, expired ones included, ordered by member and group. Returns `None` if
    /// this store does not support memberships.
    fn list_memberships(&mut self, _source: &str) -> Result<Option<Vec<StoredMembership>>> {
        Ok(None)
    }

    /// Applies `commit` atomically and durably. Returns [`StoreError::Conflict`](crate::StoreError::Conflict), and writes nothing, unless
    /// `source` is at `commit.expected_generation`.
    fn apply_commit(&mut self, source: &str, commit: &Commit) -> Result<()>;
}

/// One connection to a database of mirrored sources.
pub trait Store: Ledger {
    /// Acquires the writer lock of `source`, or returns false if another connection holds it. Closing this
    /// connection releases the lock.
    fn try_lock_source(&mut self, source: &str) -> Result<bool>;

    /// Releases the writer lock of `source`.
    fn unlock_source(&mut self, source: &str) -> Result<()>;

    /// Returns, in bytewise order, each group that one of `members` belongs to, directly or through other groups. It
    /// reads one snapshot of the unexpired memberships of all sources.
    fn list_groups(&mut self, _members: &[String]) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Returns every source that has not been removed, group sources included, ordered by name.
    fn list_sources(&mut self) -> Result<Vec<SourceSummary>>;

    /// Returns the document with external id `id`.
    fn get_document(&mut self, source: &str, id: &str) -> Result<Option<StoredDocument>>;

    /// Returns the deletion record of the document with external id `id`.
    fn get_deletion(&mut self, source: &str, id: &str) -> Result<Option<Deletion>>;

    /// Returns a page of documents whose ids sort bytewise after `after`. Bodies are empty unless
    /// `include_bodies` is true.
    fn list_documents(
        &mut self,
        source: &str,
        after: &str,
        include_bodies: bool,
        size: PageSize,
    ) -> Result<Vec<StoredDocument>>;

    /// Returns a page of documents in (generation, row) order, after `after` and through generation `until`.
    fn list_changed(
        &mut self,
        source: &str,
        after: (u64, Row),
        until: u64,
        size: PageSize,
    ) -> Result<Vec<StoredDocument>>;

    /// Returns a page of deletions in (generation, id) order, after `after` and through generation `until`.
    fn list_deleted(
        &mut self,
        source: &str,
        after: (u64, &str),
        until: u64,
        size: PageSize,
    ) -> Result<Vec<Deletion>>;

    /// Returns the ids of documents that have no manifest entry.
    fn list_orphan_ids(&mut self, source: &str) -> Result<Vec<String>>;

    /// Durably stores `hints` as (key, content) pairs. Each replaces a pending hint with the same key.
    fn put_hints(&mut self, source: &str, hints: &[(String, String)]) -> Result<()>;

    /// Returns the number of pending hints.
    fn count_pending_hints(&mut self, source: &str) -> Result<u64>;

    /// Deletes the data of `source` and increments its generation. Existing deletions are kept, and each document
    /// gets a deletion with [`REMOVED_REASON`](crate::REMOVED_REASON) and the time `deleted_at`, in a new [`FeedCommit`].
    fn remove_source(&mut self, source: &str, deleted_at: Timestamp) -> Result<()>;

    /// Drops the deletions and feed commits of `source`, and records its generation as purged.
    fn purge_source(&mut self, source: &str) -> Result<()>;

    /// Returns the range that the change feed of `source` covers.
    fn get_feed_bounds(&mut self, source: &str) -> Result<FeedBounds>;

    /// Whether `commit` is among the last [`MAX_FEED_COMMITS`](crate::MAX_FEED_COMMITS) of `source`.
    fn has_feed_commit(&mut self, source: &str, commit: FeedCommit) -> Result<bool>;

    /// Runs the database's integrity check, if it has one. Returns [`StoreError::Corrupt`](crate::StoreError::Corrupt) if the check fails.
    fn check_integrity(&mut self) -> Result<()> {
        Ok(())
    }

    /// Truncates the write-ahead log, which may contain deleted text, unless a reader still uses it.
    fn truncate_log(&mut self) -> Result<()> {
        Ok(())
    }

    /// Returns this store as a [`DerivedStore`](derived::DerivedStore), if it supports derived data.
    fn as_derived_store(&mut self) -> Option<&mut dyn derived::DerivedStore> {
        None
    }

    /// Returns this store as a [`DeliveryStore`](delivery::DeliveryStore), if it supports targets.
    fn as_delivery_store(&mut self) -> Option<&mut dyn delivery::DeliveryStore> {
        None
    }
}
