//! Turns a stream of items into commits: merges them into a batch, stages the planned changes, then commits.

mod deferred_writes;
mod guard_state;
mod inferred_fields;
mod progress;
mod rows;
mod settings;

use std::time::Instant;

use foldhash::HashSet;
use roaring::RoaringTreemap;
use truesync_core::{DocumentAcl, Position, SyncMode};
use truesync_sources::{Item, RowId, StoredVersion, Token};
use truesync_store::{Commit, Ledger, Row, VerificationRow};

use self::inferred_fields::StoredVersions;
use super::{
    batch::{Batch, DUPLICATE_ACL_ERROR, DUPLICATE_ERROR},
    change_tracker::ChangeTracker,
    directory_access::DirectoryAccess,
    options::SyncOptions,
    pass::{DuplicatePolicy, ListingPass},
    report::Report,
    source_ledger::SourceLedger,
    state::SourceState,
    token_index::TokenIndex,
};
use crate::{Error, Hint, Result};

/// With ids in random order each commit rewrites much of the store's index, so the batch limit grows by its base
/// size for each multiple of this document count.
const DOCUMENTS_PER_GROWTH_STEP: u64 = 400_000;
const MAX_GROWTH_STEPS: u64 = 9;

pub(super) struct Writer<'a> {
    ledger: SourceLedger<'a>,
    name: &'a str,
    options: &'a SyncOptions,
    /// The state after the staged changes are committed.
    state: SourceState,
    pass: ListingPass,
    batch: Batch,
    changes: ChangeTracker,
    /// The rows known to exist: all of them, once the manifest has been loaded.
    live_rows: RoaringTreemap,
    /// The rows that the open snapshot has seen.
    seen_rows: RoaringTreemap,
    /// Hashes of all ids, if the source was empty at the start of the run. Other ids need no store lookup.
    all_id_hashes: Option<HashSet<u64>>,
    /// Hashes of the ids that have a recorded failure. Loaded on demand.
    failed_ids: Option<HashSet<u64>>,
    /// Whether the ids that the last batch wrote were mostly unsorted.
    has_unsorted_ids: bool,
    committed_position: Position,
    directory: Option<DirectoryAccess>,
}

fn hash_id(id: &str) -> u64 {
    u128::from_le_bytes(Token::of(id).0) as u64
}

impl<'a> Writer<'a> {
    pub fn load(ledger: &'a mut dyn Ledger, name: &'a str, options: &'a SyncOptions) -> Result<Self> {
        let head = ledger.get_source_state(name)?;
        let mut state = head.state.as_deref().map(SourceState::parse).transpose()?.unwrap_or_default();
        if state.groups.is_some() {
            let cause = format!("{name} is a source of groups, so documents cannot have that name");
            return Err(Error::InvalidArgument { cause, hint: Hint::SetName });
        }
        state.position.generation = head.generation;
        state.run_id = fastrand::u64(..);
        let committed_position = state.position.clone();
        let seen =
            head.seen_rows_bitmap.and_then(|bytes| RoaringTreemap::deserialize_from(bytes.as_slice()).ok());
        // Without its bitmap of seen rows, a snapshot cannot be resumed and must restart.
        if state.position.in_snapshot() && seen.is_none() {
            state.discard_progress()?;
        }
        if state.has_pending_changes {
            state.discard_progress()?;
            state.full_sync_required = true;
        }
        Ok(Self {
            ledger: SourceLedger::new(ledger, name),
            name,
            options,
            pass: ListingPass::new(SyncMode::Stream, DuplicatePolicy::LastWins),
            batch: Batch::default(),
            changes: ChangeTracker::new(Report::new(name, head.generation), head.has_failures),
            live_rows: RoaringTreemap::new(),
            seen_rows: seen.unwrap_or_default(),
            all_id_hashes: (state.document_count == 0).then(HashSet::default),
            failed_ids: None,
            has_unsorted_ids: false,
            committed_position,
            directory: None,
            state,
        })
    }

    pub fn name(&self) -> &'a str {
        self.name
    }

    pub fn options(&self) -> &'a SyncOptions {
        self.options
    }

    pub fn state(&self) -> &SourceState {
        &self.state
    }

    pub fn pass(&self) -> &ListingPass {
        &self.pass
    }

    pub fn live_rows(&self) -> &RoaringTreemap {
        &self.live_rows
    }

    pub fn seen_rows(&self) -> &RoaringTreemap {
        &self.seen_rows
    }

    pub fn changes(&self) -> &ChangeTracker {
        &self.changes
    }

    pub fn changes_mut(&mut self) -> &mut ChangeTracker {
        &mut self.changes
    }

    pub fn ledger_mut(&mut self) -> &mut SourceLedger<'a> {
        &mut self.ledger
    }

    pub fn into_report(self) -> Report {
        self.changes.into_report()
    }

    /// Scans the manifest to build `live_rows` and the returned token index.
    pub fn load_manifest(&mut self) -> Result<TokenIndex> {
        self.commit_if_needed()?;
        let mut tokens = Vec::with_capacity(self.state.document_count.min(1 << 26) as usize);
        let mut live_rows = RoaringTreemap::new();
        self.ledger.scan_manifest(&mut |row, token| {
            if live_rows.try_push(row).is_err() {
                live_rows.insert(row);
            }
            if let Some(token) = token {
                tokens.push((token, row));
            }
        })?;
        self.live_rows = live_rows;
        Ok(TokenIndex::new(tokens))
    }

    /// Returns the committed version of `id`, with its salted token.
    pub fn load_stored_version(&mut self, id: &str) -> Result<Option<(Row, StoredVersion)>> {
        if self.all_id_hashes.as_ref().is_some_and(|hashes| !hashes.contains(&hash_id(id))) {
            return Ok(None);
        }
        let Some(VerificationRow { entry, document: Some(stored), .. }) = self.ledger.get_document(id)?
        else {
            return Ok(None);
        };
        let Ok(document) = stored.into_document() else { return Ok(None) };
        if self.failed_ids.is_none() && self.changes.had_failures() {
            let failed_ids = self.failed_ids.insert(HashSet::default());
            self.ledger.scan_failures(&mut |recorded| {
                failed_ids.insert(hash_id(&recorded.failure.subject));
            })?;
        }
        let has_failure = self.failed_ids.as_ref().is_some_and(|hashes| hashes.contains(&hash_id(id)));
        let token = entry.token.filter(|_| entry.fingerprint == Some(document.fingerprint())).map(Token);
        Ok(Some((entry.row, StoredVersion { document, token, has_failure })))
    }

    pub fn begin_pass(&mut self, mode: SyncMode, duplicate_policy: DuplicatePolicy) -> Result<()> {
        self.abandon_pending_changes()?;
        self.pass = ListingPass::new(mode, duplicate_policy);
        if mode == SyncMode::Full && self.changes.had_failures() {
            self.ledger.scan_failures(&mut |recorded| {
                if [DUPLICATE_ERROR, DUPLICATE_ACL_ERROR].contains(&&*recorded.failure.reason) {
                    self.pass.known_duplicates.insert(Token::of(recorded.failure.subject));
                }
            })?;
        }
        Ok(())
    }

    /// Returns how many bytes can be added to the open batch before it is committed.
    pub fn get_remaining_bytes(&self) -> usize {
        let growth_steps = if self.has_unsorted_ids {
            (self.state.document_count / DOCUMENTS_PER_GROWTH_STEP).min(MAX_GROWTH_STEPS)
        } else {
            0
        };
        self.options
            .batching
            .max_bytes
            .saturating_mul(1 + growth_steps as usize)
            .saturating_sub(self.batch.size_bytes)
    }

    pub fn add_items(&mut self, items: Vec<Item>, bytes: usize) -> Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        // Lookups must see all earlier batches.
        if self.batch.opened_at.is_none() {
            self.commit_if_needed()?;
            self.batch.opened_at = Some(Instant::now());
        }
        self.batch.size_bytes += bytes;
        self.merge_items(items)?;
        if self.get_remaining_bytes() == 0 { self.commit_if_needed() } else { Ok(()) }
    }

    fn merge_items(&mut self, items: Vec<Item>) -> Result<()> {
        let first_new_index = self.batch.slots.len();
        let slot_indexes: Vec<_> = items.iter().map(|item| self.batch.get_or_insert_slot(item)).collect();
        self.look_up_slots(first_new_index)?;
        let stored_versions =
            StoredVersions::load(&mut self.ledger, &self.batch.slots, &items, &slot_indexes)?;
        for (mut item, slot_index) in items.into_iter().zip(slot_indexes) {
            if let Some(index) = slot_index {
                item = stored_versions.keep_inferred_fields(item, &mut self.batch.slots[index]);
            }
            match item {
                Item::Unchanged(RowId(row)) if self.pass.modified_rows.contains(row) => {
                    self.merge_stale_token(row)?
                }
                item => self.batch.merge_item(
                    self.name,
                    item,
                    slot_index,
                    &mut self.pass,
                    self.changes.failure_set_mut(),
                ),
            }
        }
        Ok(())
    }

    /// Loads the manifest entries, and any deferred versions, of the slots from `first_index` on.
    fn look_up_slots(&mut self, first_index: usize) -> Result<()> {
        let may_be_stored =
            |id: &str| self.all_id_hashes.as_ref().is_none_or(|hashes| hashes.contains(&hash_id(id)));
        let mut slots: Vec<_> =
            self.batch.slots[first_index..].iter_mut().filter(|slot| may_be_stored(slot.id())).collect();
        if slots.is_empty() {
            return Ok(());
        }
        slots.sort_by(|left, right| left.id().cmp(right.id()));
        let entries =
            self.ledger.get_manifest_entries(&slots.iter().map(|slot| slot.id()).collect::<Vec<_>>())?;
        for (slot, stored) in slots.into_iter().zip(entries) {
            let Some(entry) = stored else { continue };
            slot.stored = stored;
            self.live_rows.insert(entry.row);
            if let Some((document, token)) = self.pass.deferred.take(self.name, entry.row)? {
                slot.resume(document, token);
            }
        }
        Ok(())
    }

    fn merge_stale_token(&mut self, row: Row) -> Result<()> {
        let id = match self.pass.deleted_rows.get(&row) {
            Some(id) => Some(id.clone()),
            None => self.ledger.get_external_ids(&[row])?.pop().map(|(_, id)| id),
        };
        let old_acl = match self.pass.get_replaced_acl(row) {
            Some(acl) => acl,
            // Unless it was widened, the stored ACL is the old one or a narrower one.
            None => self.ledger.get_acls(&[row])?.pop().map_or_else(DocumentAcl::nobody, |(_, acl)| acl),
        };
        let Some(id) = id else { return Ok(()) };
        self.merge_items(vec![Batch::build_stale_token_failure(id, old_acl, &self.pass)])
    }

    pub fn commit_if_expired(&mut self) -> Result<()> {
        let is_expired = self
            .batch
            .opened_at
            .is_some_and(|opened_at| opened_at.elapsed() >= self.options.batching.max_delay);
        if is_expired { self.commit_if_needed() } else { Ok(()) }
    }

    /// Commits if rows, the cursor or the checkpoint changed.
    pub fn commit_if_needed(&mut self) -> Result<()> {
        self.stage_batch()?;
        let (current, committed) = (&self.state.position, &self.committed_position);
        if self.changes.staged().changes_rows()
            || (&current.cursor, &current.checkpoint) != (&committed.cursor, &committed.checkpoint)
        {
            return self.commit_always();
        }
        self.changes.record_commit(&Commit::default(), &*self.options.observer);
        Ok(())
    }

    pub fn commit_always(&mut self) -> Result<()> {
        self.stage_batch()?;
        let mut commit = self.changes.take_staged();
        // A directory that was renamed during the listing may have been listed under its new name.
        if let Some(directory) = self.directory.as_ref().filter(|_| !commit.writes.is_empty()) {
            directory.check_paths()?;
        }
        commit.expected_generation = self.committed_position.generation;
        commit.timestamp = self.options.now();
        // A commit advances the generation by one, regardless of the number of planned pages.
        self.state.position.generation = commit.generation();
        self.state.has_pending_changes = !self.pass.deferred.is_empty() || !self.pass.absent.is_empty();
        commit.state = self.state.to_json();
        if self.state.position.in_snapshot() && self.state.position.checkpoint.is_some() {
            self.seen_rows.optimize();
            let mut bytes = Vec::new();
            if self.seen_rows.serialize_into(&mut bytes).is_ok() {
                commit.seen_rows_bitmap = Some(bytes);
            }
        }
        self.ledger.commit_with_retry(&commit)?;
        self.committed_position = self.state.position.clone();
        if !self.options.dry_run {
            self.changes.set_generation(commit.generation());
        }
        self.changes.record_commit(&commit, &*self.options.observer);
        Ok(())
    }
}
