//! The planner's rules, over any [`Manifest`].
//!
//! Call [`plan_page`], then commit the [`Decision`]: write the added and updated documents, delete the
//! tombstoned and absent entries, and save the position. If that position is
//! [`in_snapshot`](Position::in_snapshot), add the page's upserts and unchanged documents to the seen set;
//! otherwise clear the set.

use std::{fmt, hash::Hash};

use foldhash::{HashMap, HashMapExt, HashSet};

use crate::{
    Fingerprint, PlanError, PollPage, Position, Run, SyncMode,
    deletion_guard::{Loss, check_loss},
    page::fingerprint_page,
};

/// The stored entries of one source, and the seen set of its open snapshot.
pub trait Manifest {
    /// An identifier for an entry that is cheap to clone, such as a row id.
    type Key: Clone + Eq + Hash + fmt::Debug;

    /// Returns the key and fingerprint for `external_id`. If the fingerprint is `None`, any upsert is an update.
    fn find(&self, external_id: &str) -> Option<(Self::Key, Option<Fingerprint>)>;

    /// Whether an entry with `key` exists.
    fn contains(&self, key: &Self::Key) -> bool;

    /// The number of entries.
    fn count(&self) -> u64;

    /// The entries outside the seen set. Called only for the terminal page of a full run.
    fn unseen(&self) -> Vec<Self::Key>;

    /// The saved [`Decision::terminal_page`]. If `None`, a replay of that page is treated as a complete snapshot.
    fn terminal_page(&self) -> Option<Fingerprint> {
        None
    }
}

/// The effect of an upsert on the manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UpsertAction<Key> {
    /// The id is not in the manifest.
    Added,
    /// The fingerprint differs from this entry's.
    Updated(Key),
    /// The fingerprint equals this entry's.
    Unchanged(Key),
}

/// The changes for one page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision<Key> {
    /// One action per upsert, in page order.
    pub upsert_actions: Vec<UpsertAction<Key>>,
    /// For each of the page's tombstones, the entry that it removes, if any.
    pub tombstoned: Vec<Option<Key>>,
    /// The entries that a complete snapshot did not list.
    pub absent: Vec<Key>,
    /// The position to save.
    pub position: Position,
    /// The fingerprint of the terminal page of the last snapshot, if that snapshot had several pages. Must be saved.
    pub terminal_page: Option<Fingerprint>,
    /// Whether the page ended its run.
    pub terminal: bool,
    /// Conditions to review before committing.
    pub warnings: Vec<Warning>,
}

/// A condition of a valid plan that the caller should review.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Warning {
    /// The page is not terminal, so the cursor is not advanced.
    CursorHeld,
    /// The page repeats the terminal page of the last snapshot, so absent documents are not deleted.
    ReplayedTerminalPage,
    /// The deletes of absent documents need approval according to [`check_loss`].
    MassDeletion {
        /// The number of absent documents.
        absent: u64,
        /// The number of manifest entries before the page.
        of: u64,
    },
}

impl fmt::Display for Warning {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::CursorHeld => formatter.write_str("the page is not terminal, so the cursor is not advanced"),
            Self::ReplayedTerminalPage => formatter.write_str(
                "the page repeats the terminal page of the last snapshot, so absent documents are not deleted; if it is a complete snapshot, call abandon() on the state and plan it again",
            ),
            Self::MassDeletion { absent, of } => write!(
                formatter,
                "the snapshot deletes {absent} of {of} documents because they are absent; check that the listing is complete"
            ),
        }
    }
}

/// Computes the changes for `page`. The cost is linear in the page size, except on the terminal page of a full run.
pub fn plan_page<M: Manifest>(
    position: &Position,
    manifest: &M,
    page: &PollPage<M::Key>,
    run: Run,
) -> Result<Decision<M::Key>, PlanError> {
    let next_position = position.advance(page, run)?;
    validate_ids(page, run.source_id)?;

    let mut listed_keys = HashSet::default();
    let mut actions = Vec::with_capacity(page.upserts.len());
    for document in &page.upserts {
        let Some((key, stored_fingerprint)) = manifest.find(document.external_id()) else {
            actions.push(UpsertAction::Added);
            continue;
        };
        listed_keys.insert(key.clone());
        let is_unchanged = stored_fingerprint == Some(document.fingerprint());
        actions.push(if is_unchanged { UpsertAction::Unchanged(key) } else { UpsertAction::Updated(key) });
    }
    let tombstoned: Vec<_> = page
        .tombstones
        .iter()
        .map(|tombstone| manifest.find(&tombstone.external_id).map(|(key, _)| key))
        .collect();
    listed_keys.extend(tombstoned.iter().flatten().cloned());
    if let Some(key) = page.unchanged.iter().find(|key| !manifest.contains(key) || listed_keys.contains(*key))
    {
        return Err(PlanError::InvalidUnchanged(format!("{key:?}")));
    }

    let terminal = page.snapshot_complete && run.mode != SyncMode::Stream;
    let mut absent = Vec::new();
    let mut warnings = Vec::new();
    let mut terminal_page = manifest.terminal_page();
    let is_replay = terminal
        && run.mode == SyncMode::Full
        && !position.in_snapshot()
        && terminal_page.is_some_and(|saved| saved == fingerprint_page(page));
    if run.mode == SyncMode::Full && !is_replay {
        terminal_page = (terminal && position.in_snapshot()).then(|| fingerprint_page(page));
    }
    if is_replay {
        warnings.push(Warning::ReplayedTerminalPage);
    } else if terminal && run.mode == SyncMode::Full {
        listed_keys.extend(page.unchanged.iter().cloned());
        absent = manifest.unseen();
        absent.retain(|key| !listed_keys.contains(key));
        let (lost_count, stored_count) = (absent.len() as u64, manifest.count());
        let added_count = actions.iter().filter(|action| **action == UpsertAction::Added).count() as u64;
        let removed_count = lost_count + tombstoned.iter().flatten().count() as u64;
        let remaining_count = (stored_count + added_count).saturating_sub(removed_count);
        if check_loss(&Loss { lost_count, stored_count, remaining_count, ..Loss::default() }).is_some() {
            warnings.push(Warning::MassDeletion { absent: lost_count, of: stored_count });
        }
    } else if !terminal && run.mode != SyncMode::Stream {
        warnings.push(Warning::CursorHeld);
    }
    Ok(Decision {
        upsert_actions: actions,
        tombstoned,
        absent,
        position: next_position,
        terminal_page,
        terminal,
        warnings,
    })
}

fn validate_ids<Key>(page: &PollPage<Key>, source_id: &str) -> Result<(), PlanError> {
    let upserts = page.upserts.iter().map(|document| (document.source_id(), document.external_id(), false));
    let tombstones = page
        .tombstones
        .iter()
        .map(|tombstone| (tombstone.source_id.as_str(), tombstone.external_id.as_str(), true));
    let mut is_tombstone_by_id = HashMap::with_capacity(page.upserts.len() + page.tombstones.len());
    for (item_source_id, id, is_tombstone) in upserts.chain(tombstones) {
        if item_source_id.trim() != source_id.trim() {
            return Err(PlanError::ForeignSource {
                source_id: item_source_id.to_owned(),
                external_id: id.to_owned(),
            });
        }
        match (is_tombstone_by_id.insert(id, is_tombstone), is_tombstone) {
            (None, _) => {}
            (Some(false), false) => return Err(PlanError::DuplicateUpsert(id.to_owned())),
            (Some(true), _) => return Err(PlanError::DuplicateTombstone(id.to_owned())),
            (Some(false), true) => return Err(PlanError::UpsertDeleteOverlap(id.to_owned())),
        }
    }
    Ok(())
}
