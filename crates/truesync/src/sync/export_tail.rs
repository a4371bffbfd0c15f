//! The last records of an export, by which the deletion guard recognizes a truncated one.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use truesync_store::Row;

/// The gap between samples is their distance from the end divided by this, so a million records need about 600
/// samples.
const SAMPLE_DENSITY: usize = 64;
const MIN_RETAINED_ROWS: usize = 16;

/// The rows of the last third of a listing, in order. A larger loss is held because of its size.
#[derive(Default)]
pub(super) struct ListingOrder {
    rows: VecDeque<Row>,
    listed_count: usize,
}

/// Samples of a [`ListingOrder`]: pairs of a 1-based distance from the end and the row at that distance.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ExportTail(Vec<(usize, Row)>);

impl ListingOrder {
    pub fn push(&mut self, row: Row) {
        self.listed_count += 1;
        self.rows.push_back(row);
        if self.rows.len() > self.listed_count / 3 + MIN_RETAINED_ROWS {
            self.rows.pop_front();
        }
    }

    pub fn get_last_row(&self) -> Option<Row> {
        self.rows.back().copied()
    }

    pub fn sample_tail(&self) -> ExportTail {
        let (mut samples, mut distance) = (Vec::new(), 1);
        while distance <= self.rows.len() {
            samples.push((distance, self.rows[self.rows.len() - distance]));
            distance += (distance / SAMPLE_DENSITY).max(1);
        }
        ExportTail(samples)
    }
}

impl ExportTail {
    /// Whether the sorted `lost_rows` are the export's last records, apart from any that were deleted since.
    pub fn is_suffix(&self, lost_rows: &[Row], is_stored: impl Fn(Row) -> bool) -> bool {
        let samples = self.0.iter().take_while(|(distance, _)| *distance <= lost_rows.len());
        let mut stored_rows = samples.map(|(_, row)| row).filter(|row| is_stored(**row)).peekable();
        stored_rows.peek().is_some() && stored_rows.all(|row| lost_rows.binary_search(row).is_ok())
    }
}
