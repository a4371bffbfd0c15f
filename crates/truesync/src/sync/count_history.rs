//! A source's document counts over the last 24 hours, for the deletion guard.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use truesync_store::Row;

const WINDOW_SECONDS: i64 = 24 * 60 * 60;
const SAMPLE_SECONDS: i64 = 60 * 60;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CountHistory {
    /// At most one for each hour.
    samples: Vec<Sample>,
    /// The documents whose bodies were emptied without approval, and are still empty. They count as lost.
    emptied_rows: BTreeSet<Row>,
    last_emptied_second: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Sample {
    /// When it was last updated.
    second: i64,
    peak_count: u64,
    /// The source's next row when it had `peak_count`.
    next_row: Row,
    small_loss_count: u64,
}

impl CountHistory {
    pub fn drop_expired(&mut self, now_second: i64) {
        // A future timestamp results from an incorrect clock, and would otherwise not expire.
        for second in
            self.samples.iter_mut().map(|sample| &mut sample.second).chain([&mut self.last_emptied_second])
        {
            *second = now_second.min(*second);
        }
        self.samples.retain(|sample| now_second - sample.second < WINDOW_SECONDS);
        if now_second - self.last_emptied_second >= WINDOW_SECONDS {
            self.emptied_rows.clear();
        }
    }

    pub fn record_document_count(&mut self, now_second: i64, document_count: u64, next_row: Row) {
        let count = document_count.saturating_sub(self.emptied_rows.len() as u64);
        if count >= self.get_peak_count() {
            // The earlier samples would expire first, and the count has recovered from their losses.
            self.samples.clear();
        }
        let sample = self.get_current_sample(now_second);
        if count >= sample.peak_count {
            (sample.peak_count, sample.next_row) = (count, next_row);
        }
    }

    pub fn record_small_loss(&mut self, now_second: i64, lost_count: u64) {
        self.get_current_sample(now_second).small_loss_count += lost_count;
    }

    /// A sample taken between the add and the delete of a move counted that document twice.
    pub fn record_moves(&mut self, new_rows: &[Row]) {
        for sample in &mut self.samples {
            let duplicate_count = new_rows.iter().filter(|row| **row < sample.next_row).count();
            sample.peak_count = sample.peak_count.saturating_sub(duplicate_count as u64);
        }
    }

    pub fn record_emptied(&mut self, now_second: i64, row: Row) {
        self.emptied_rows.insert(row);
        self.last_emptied_second = now_second;
    }

    /// Call when the document has text again, or is deleted.
    pub fn remove_emptied(&mut self, row: Row) {
        self.emptied_rows.remove(&row);
    }

    /// Counts the emptied rows that are not in `deleted_rows`, which must be sorted.
    pub fn count_emptied(&self, deleted_rows: &[Row]) -> u64 {
        self.emptied_rows.iter().filter(|row| deleted_rows.binary_search(row).is_err()).count() as u64
    }

    pub fn get_peak_count(&self) -> u64 {
        self.samples.iter().map(|sample| sample.peak_count).max().unwrap_or(0)
    }

    pub fn sum_small_losses(&self) -> u64 {
        self.samples.iter().map(|sample| sample.small_loss_count).sum()
    }

    fn get_current_sample(&mut self, now_second: i64) -> &mut Sample {
        let current = self.samples.pop_if(|last| last.second / SAMPLE_SECONDS == now_second / SAMPLE_SECONDS);
        let sample = current.unwrap_or(Sample { second: 0, peak_count: 0, next_row: 0, small_loss_count: 0 });
        self.samples.push_mut(Sample { second: now_second, ..sample })
    }
}
