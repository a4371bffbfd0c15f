//! Values that all stores share.

/// The format version that this release writes.
pub const FORMAT_VERSION: u32 = 2;

/// The `reason` of the deletions that [`Store::remove_source`](crate::Store::remove_source) records.
pub const REMOVED_REASON: &str = "source_removed";

/// The maximum number of [`FeedCommit`](crate::FeedCommit)s that a store keeps per source.
pub const MAX_FEED_COMMITS: u64 = 1_000_000;
