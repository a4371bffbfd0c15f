//! Collects the counts for an inferred loss, calls the deletion guard, and applies or holds the loss.

use foldhash::HashMap;
use truesync_core::{
    Digest,
    deletion_guard::{HoldReason, Loss, MAX_SMALL_LOSS_COUNT, check_loss},
};
use truesync_store::{Delete, Row};

use super::{count_history::CountHistory, deferred_versions::DeferralCause, run::SyncRun};
use crate::Result;

/// The number of digests per query, which bounds the memory use of a large move.
const DIGEST_CHUNK_ROWS: usize = 1 << 16;

/// How much of the source was listed when a loss was inferred.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Coverage {
    /// A complete snapshot, which replaces the previous held counts.
    Complete,
    /// A poll, single fetches or an incomplete snapshot. Its losses may overlap with the held ones.
    Partial,
}

/// The absent rows whose content is in no new row, and the new rows that match the other absent rows.
struct MoveMatches {
    lost_rows: Vec<Row>,
    new_rows: Vec<Row>,
}

impl SyncRun<'_> {
    /// Deletes the `absent` documents with `reason` and writes the bodies that this pass emptied, or holds both.
    /// Returns whether they are held.
    pub(super) fn resolve_loss(
        &mut self,
        mut absent: Vec<(Row, String)>,
        reason: &'static str,
        coverage: Coverage,
    ) -> Result<bool> {
        self.writer_mut().release_deferred(DeferralCause::KnownDuplicate)?;
        absent.sort_unstable_by_key(|(row, _)| *row);
        absent.dedup_by_key(|(row, _)| *row);
        let emptied_rows = self.writer().pass().deferred.list_rows(DeferralCause::EmptiedBody);
        let change_count = (absent.len() + emptied_rows.len()) as u64;
        if coverage == Coverage::Complete {
            self.writer_mut().clear_held_changes();
        }
        let is_held = if change_count == 0 {
            false
        } else if self.writer().state().count_held() > 0 {
            true
        } else if change_count <= self.options().allow_deletes {
            self.writer_mut().set_count_history(CountHistory::default());
            false
        } else {
            self.check_unapproved_loss(&absent, &emptied_rows)?
        };

        if is_held {
            self.hold_loss(absent.len() as u64, emptied_rows.len() as u64);
        } else {
            self.writer_mut().release_deferred(DeferralCause::EmptiedBody)?;
            for (row, external_id) in absent {
                if coverage == Coverage::Partial {
                    self.writer_mut().changes_mut().stage_recovery(&external_id);
                }
                self.writer_mut().stage_delete(Delete { row: Some(row), external_id, reason: reason.into() });
            }
        }
        self.writer_mut().clear_absent();
        Ok(is_held)
    }

    /// Returns whether the loss is held. Otherwise records it in the history, so that losses accumulate.
    fn check_unapproved_loss(&mut self, absent: &[(Row, String)], emptied_rows: &[Row]) -> Result<bool> {
        let absent_rows: Vec<_> = absent.iter().map(|(row, _)| *row).collect();
        let mut matches = MoveMatches { lost_rows: absent_rows.clone(), new_rows: Vec::new() };
        let mut hold_reason = self.find_hold_reason(absent, &matches.lost_rows, emptied_rows, None);
        let mut history = self.writer().state().count_history.clone();
        // Move detection reads digests, so it is skipped unless it can prevent a hold or correct a recorded count.
        let first_new_row = self.get_first_new_row();
        if !absent.is_empty() && (hold_reason.is_some() || first_new_row < self.initial_baseline().next_row) {
            matches = self.match_moves(&absent_rows, first_new_row)?;
            history.record_moves(&matches.new_rows);
            hold_reason = self.find_hold_reason(absent, &matches.lost_rows, emptied_rows, Some(&history));
        }
        if let Some(hold_reason) = hold_reason {
            self.writer_mut().set_held_reason(hold_reason.to_string());
            let emptied = self.writer_mut().ledger_mut().get_external_ids(emptied_rows)?;
            for (_, id) in absent.iter().chain(&emptied) {
                self.options().observer.on_change_held(id);
            }
            return Ok(true);
        }
        let (now_second, lost_count) =
            (self.options().now().as_second(), (matches.lost_rows.len() + emptied_rows.len()) as u64);
        if lost_count <= MAX_SMALL_LOSS_COUNT {
            history.record_small_loss(now_second, lost_count);
        }
        for row in emptied_rows {
            history.record_emptied(now_second, *row);
        }
        self.writer_mut().set_count_history(history);
        Ok(false)
    }

    /// `lost_rows` are those of `absent` that have not moved. `history` replaces the stored one.
    fn find_hold_reason(
        &self,
        absent: &[(Row, String)],
        lost_rows: &[Row],
        emptied_rows: &[Row],
        history: Option<&CountHistory>,
    ) -> Option<HoldReason> {
        let (state, pass) = (self.writer().state(), self.writer().pass());
        let (history, baseline) =
            (history.unwrap_or(&state.count_history), state.baseline.unwrap_or(self.initial_baseline()));
        let count_in_baseline = |rows: &[Row]| rows.partition_point(|row| *row < baseline.next_row) as u64;
        let lost_ids =
            absent.iter().filter(|(row, _)| lost_rows.binary_search(row).is_ok()).map(|(_, id)| &**id);
        // A new scope is expected to lack parts of the old one.
        let covered_prefixes = pass.covered_prefixes.as_ref().filter(|_| !self.is_rescoped());
        let uncovered_id = covered_prefixes.and_then(|prefixes| {
            lost_ids.clone().find(|id| !prefixes.iter().any(|prefix| id.starts_with(prefix)))
        });
        // A truncated export ends with a record that the previous one had.
        let ends_with_old_record = pass.order.get_last_row().is_some_and(|row| row < baseline.next_row);
        check_loss(&Loss {
            lost_count: (lost_rows.len() + emptied_rows.len()) as u64,
            stored_count: self.initial_baseline().document_count,
            remaining_count: state.document_count.saturating_sub(absent.len() as u64),
            emptied_count: history.count_emptied(lost_rows) + emptied_rows.len() as u64,
            baseline_count: baseline.document_count,
            baseline_lost_count: count_in_baseline(lost_rows) + count_in_baseline(emptied_rows),
            peak_count: history.get_peak_count(),
            small_loss_total: history.sum_small_losses(),
            empty_directory: find_emptied_directory(&pass.empty_directories, lost_ids),
            uncovered_id,
            is_export_suffix: ends_with_old_record
                && state.export_tail.is_suffix(lost_rows, |row| self.writer().live_rows().contains(row)),
        })
    }

    fn hold_loss(&mut self, absent_count: u64, emptied_count: u64) {
        self.writer_mut().hold_changes(absent_count, emptied_count);
        if absent_count > 0 || self.description().has_cursor {
            let baseline = self.initial_baseline();
            self.writer_mut().require_full_sync();
            self.writer_mut().set_baseline_if_unset(baseline);
        }
    }

    fn get_first_new_row(&self) -> Row {
        let state = self.writer().state();
        let window_row = state.move_window.map_or(Row::MAX, |window| window.first_row);
        state.baseline.unwrap_or(self.initial_baseline()).next_row.min(window_row)
    }

    /// Pairs the sorted `absent_rows`, one to one, with rows from `first_new_row` on that have equal content.
    fn match_moves(&mut self, absent_rows: &[Row], first_new_row: Row) -> Result<MoveMatches> {
        let writer = self.writer_mut();
        let truncate_digest = |digest: Digest| digest.0.first_chunk::<12>().copied().unwrap_or_default();
        let staged = writer.changes().staged().writes.iter().filter(|write| write.is_new);
        let mut candidates: Vec<_> =
            staged.map(|write| (truncate_digest(write.document.content_digest()), write.row)).collect();
        for first_row in (first_new_row..writer.state().next_row).step_by(DIGEST_CHUNK_ROWS) {
            let range = first_row..writer.state().next_row.min(first_row + DIGEST_CHUNK_ROWS as u64);
            let rows: Vec<_> = range.filter(|row| absent_rows.binary_search(row).is_err()).collect();
            let digests = writer.ledger_mut().get_digests(&rows)?;
            candidates.extend(digests.into_iter().map(|(row, digest)| (truncate_digest(digest), row)));
        }
        let mut matches = MoveMatches { lost_rows: Vec::new(), new_rows: Vec::new() };
        if candidates.is_empty() {
            return Ok(MoveMatches { lost_rows: absent_rows.to_vec(), ..matches });
        }
        candidates.sort_unstable();
        // For the first entry of each digest, how many of its entries have been matched.
        let mut matched_counts = vec![0; candidates.len() + 1];
        for rows in absent_rows.chunks(DIGEST_CHUNK_ROWS) {
            let digests: HashMap<_, _> = writer.ledger_mut().get_digests(rows)?.into_iter().collect();
            for row in rows {
                let digest = digests.get(row).map(|digest| truncate_digest(*digest));
                let first_index = candidates.partition_point(|(other, _)| Some(*other) < digest);
                match candidates.get(first_index + matched_counts[first_index]) {
                    Some((other, new_row)) if Some(*other) == digest => {
                        matched_counts[first_index] += 1;
                        matches.new_rows.push(*new_row);
                    }
                    _ => matches.lost_rows.push(*row),
                }
            }
        }
        Ok(matches)
    }
}

/// Returns the directory in `directories` that contains the most `lost_ids`, and that count.
fn find_emptied_directory<'a, 'i>(
    directories: &'a [String],
    lost_ids: impl Iterator<Item = &'i str>,
) -> Option<(&'a str, u64)> {
    if directories.is_empty() {
        return None;
    }
    let mut counts: HashMap<&str, (&'a str, u64)> =
        directories.iter().map(|name| (&**name, (&**name, 0))).collect();
    for id in lost_ids {
        for (end, _) in id.match_indices('/') {
            if let Some((_, count)) = counts.get_mut(&id[..=end]) {
                *count += 1;
            }
        }
    }
    counts.into_values().max_by_key(|(name, count)| (*count, *name))
}
