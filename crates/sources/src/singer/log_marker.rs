//! Records that a tap is reading a database's log.
//!
//! A tap may free the log before its rows are committed. The marker is committed before the tap reads, and removed
//! with the last rows, so a run that finds it knows that changes may be lost.

use crate::{Item, Listing, SourceError};

const KEY: &str = "reading_log";

pub(super) fn is_marker_set(listing: &dyn Listing) -> Result<bool, SourceError> {
    Ok(listing.get_state(KEY)?.is_some())
}

/// Returns false in a dry run, which must not read the log.
pub(super) fn commit_marker(listing: &dyn Listing) -> Result<bool, SourceError> {
    listing.commit_state([(KEY.to_owned(), Some(String::new()))].into())
}

pub(super) fn remove_marker(listing: &dyn Listing) -> Result<(), SourceError> {
    listing.send(vec![Item::from_state_entry(KEY, None)])
}
