//! Decides whether an inferred loss needs approval.
//!
//! A loss is inferred if it is derived from missing data: absence from a listing or a tree, "not found" after a
//! hint, or a body that became empty. A source's explicit tombstones are not inferred.

use std::fmt;

/// The maximum `lost_count` of a small loss.
pub const MAX_SMALL_LOSS_COUNT: u64 = 10;

/// The inputs of [`check_loss`]. All counts exclude renamed documents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Loss<'a> {
    /// The documents that would be deleted or emptied.
    pub lost_count: u64,
    /// The documents that the source had when the run began.
    pub stored_count: u64,
    /// The documents that would remain, including empty ones.
    pub remaining_count: u64,
    /// How many of `remaining_count` were emptied in the last 24 hours, or would be now.
    pub emptied_count: u64,
    /// The documents that the source had before its first unreconciled listing. Additions by later attempts
    /// would otherwise make the loss look small.
    pub baseline_count: u64,
    /// How many of `baseline_count` would be lost.
    pub baseline_lost_count: u64,
    /// The source's highest count in the last 24 hours.
    pub peak_count: u64,
    /// The sum of the small losses in the last 24 hours.
    pub small_loss_total: u64,
    /// The path and lost count of the existing, empty directory with the highest lost count.
    pub empty_directory: Option<(&'a str, u64)>,
    /// The id of a lost document in a part of the source that was not listed completely.
    pub uncovered_id: Option<&'a str>,
    /// Whether the lost documents are exactly the last records of the previous export.
    pub is_export_suffix: bool,
}

/// The condition under which a loss needs approval.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the `Display` text documents each variant")]
pub enum HoldReason {
    EmptyListing,
    LargeShare { lost_count: u64, stored_count: u64 },
    EmptyDirectory { directory: String, lost_count: u64 },
    Uncovered { external_id: String },
    TruncatedExport { lost_count: u64 },
    BelowPeak { remaining_count: u64, peak_count: u64 },
}

impl fmt::Display for HoldReason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::EmptyListing => write!(formatter, "the listing is empty"),
            Self::LargeShare { lost_count, stored_count } => write!(
                formatter,
                "{lost_count} of {stored_count} documents would be lost in one run, which is more than 25%"
            ),
            Self::EmptyDirectory { directory, lost_count } => write!(
                formatter,
                "the directory {directory:?} had {lost_count} documents and is now empty; it may be unmounted"
            ),
            Self::Uncovered { external_id } => write!(
                formatter,
                "{external_id:?} is absent, but its part of the source was not listed completely in one run"
            ),
            Self::TruncatedExport { lost_count } => {
                write!(
                    formatter,
                    "the export lacks exactly its last {lost_count} records; it may be truncated"
                )
            }
            Self::BelowPeak { remaining_count, peak_count } => write!(
                formatter,
                "{remaining_count} documents would remain, below 75% of {peak_count}, the highest count in the last 24 hours"
            ),
        }
    }
}

/// Returns the first condition that `loss` satisfies, or `None` if it needs no approval.
pub fn check_loss(loss: &Loss) -> Option<HoldReason> {
    let Loss { lost_count, stored_count, peak_count, .. } = *loss;
    if lost_count == 0 {
        return None;
    }
    if loss.remaining_count == 0 {
        return Some(HoldReason::EmptyListing);
    }
    if let Some(external_id) = loss.uncovered_id {
        return Some(HoldReason::Uncovered { external_id: external_id.to_owned() });
    }
    if let Some((directory, lost_count)) = loss.empty_directory
        && lost_count > MAX_SMALL_LOSS_COUNT
    {
        return Some(HoldReason::EmptyDirectory { directory: directory.to_owned(), lost_count });
    }
    for (lost_count, stored_count) in
        [(lost_count, stored_count), (loss.baseline_lost_count, loss.baseline_count)]
    {
        if lost_count > MAX_SMALL_LOSS_COUNT && lost_count.saturating_mul(4) > stored_count {
            return Some(HoldReason::LargeShare { lost_count, stored_count });
        }
    }
    // A fixed-size export that is sorted newest first regularly drops its last records, but adds as many new ones.
    let is_replaced = stored_count.saturating_sub(loss.remaining_count).saturating_mul(2) <= lost_count;
    if loss.is_export_suffix && lost_count > MAX_SMALL_LOSS_COUNT && !is_replaced {
        return Some(HoldReason::TruncatedExport { lost_count });
    }
    // Hints report one slow deletion as many small ones, so small losses are summed.
    let remaining_count = loss.remaining_count.saturating_sub(loss.emptied_count);
    if lost_count.saturating_add(loss.small_loss_total) > MAX_SMALL_LOSS_COUNT
        && remaining_count.saturating_mul(4) < peak_count.saturating_mul(3)
    {
        return Some(HoldReason::BelowPeak { remaining_count, peak_count });
    }
    None
}
