use super::{
    entry::{Entry, EntryId, ListedEntry},
    error::{TargetError, TargetResult},
};

const DEFAULT_BATCH_SIZE: usize = 1000;

/// Whether a target stores vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VectorUse {
    /// It gets no entry without a vector.
    Required,
    /// It gets vectors if the database has a model.
    Optional,
    /// It gets none, and does not wait for an embedder.
    Unused,
}

/// How a target's entries can be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ListingSupport {
    /// It implements [`Target::list_entries`].
    Complete,
    /// It implements [`Target::get_entries`], so an entry that the database does not know of is not found.
    ById,
    /// It can only be written.
    #[default]
    None,
}

/// The properties of a target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TargetDescription {
    /// Identifies the index. Only its hash is stored, and a change leads to a reconciliation.
    pub location: String,
    /// Whether it stores vectors.
    pub vectors: VectorUse,
    /// How its entries can be read.
    pub listing: ListingSupport,
    /// Whether it implements [`Target::read_marker`] and [`Target::write_marker`].
    pub has_marker: bool,
    /// The maximum number of entries in one request.
    pub batch_size: usize,
}

impl TargetDescription {
    /// Describes a target that can only be written.
    pub fn new(location: impl Into<String>) -> Self {
        Self {
            location: location.into(),
            vectors: VectorUse::Optional,
            listing: ListingSupport::None,
            has_marker: false,
            batch_size: DEFAULT_BATCH_SIZE,
        }
    }
}

/// An entry that a request did not write or delete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RejectedEntry {
    /// The entry's index in the request.
    pub index: usize,
    /// The target's reason.
    pub reason: String,
    /// Whether the same request may succeed after a short delay.
    pub is_transient: bool,
}

/// An outside index. Every operation must be safe to repeat.
///
/// `Ok` from a write confirms, durably, each entry that the result does not name. `sequence` increases from one page of
/// writes to the next, so a target that has versions can refuse a request that arrives late.
pub trait Target: Send {
    /// Returns the target's properties. Sends no request.
    fn describe(&self) -> TargetDescription;

    /// Adds `entries`, or replaces the whole entries that have their ids.
    fn upsert_entries(&mut self, entries: &[Entry], sequence: u64) -> TargetResult<Vec<RejectedEntry>>;

    /// Deletes the entries `ids`. A missing entry, or a missing index, is no error.
    fn delete_entries(&mut self, ids: &[EntryId], sequence: u64) -> TargetResult<Vec<RejectedEntry>>;

    /// Calls `visit` with every entry that truesync wrote, and with a foreign one if there is any. A missing index is
    /// empty.
    fn list_entries(&mut self, _visit: &mut dyn FnMut(ListedEntry)) -> TargetResult<()> {
        Err(build_unsupported_error("list_entries"))
    }

    /// Calls `visit` with each of the entries `ids` that exists.
    fn get_entries(&mut self, _ids: &[EntryId], _visit: &mut dyn FnMut(ListedEntry)) -> TargetResult<()> {
        Err(build_unsupported_error("get_entries"))
    }

    /// Makes the index ready for entries whose vectors have the length `dimensions`, and returns whether it had to be
    /// created. It precedes the first upsert of a run.
    fn create_index(&mut self, _dimensions: Option<usize>) -> TargetResult<bool> {
        Ok(false)
    }

    /// Makes the confirmed writes visible to queries.
    fn refresh_index(&mut self) -> TargetResult<()> {
        Ok(())
    }

    /// Returns the last marker, or `None` if the index is missing or has no entries. It is the first call of a run,
    /// and should need one request. `index_id` is the last result of `write_marker`, or empty.
    fn read_marker(&mut self, _index_id: &str) -> TargetResult<Option<String>> {
        Err(build_unsupported_error("read_marker"))
    }

    /// Stores `marker` with the index, unless that is missing. Returns an id of the index, which may be empty. Another
    /// id than the last one leads to a reconciliation.
    fn write_marker(&mut self, _marker: &str, _sequence: u64) -> TargetResult<String> {
        Err(build_unsupported_error("write_marker"))
    }

    /// Returns the *staged* index, in which a new model is built beside this one. It need not exist yet. Sends no
    /// request.
    fn open_staged_index(&self) -> Option<Box<dyn Target>> {
        None
    }

    /// Whether truesync created this index, or it is missing, so that a staged index may replace it.
    fn is_replaceable(&mut self) -> TargetResult<bool> {
        Ok(false)
    }

    /// Gives the staged index the name of this one. The replaced index is dropped, or becomes the staged one.
    fn activate_staged_index(&mut self) -> TargetResult<()> {
        Err(build_unsupported_error("activate_staged_index"))
    }

    /// Drops the index, if it exists. It is only called on a staged index.
    fn drop_index(&mut self) -> TargetResult<()> {
        Err(build_unsupported_error("drop_index"))
    }
}

fn build_unsupported_error(method: &str) -> TargetError {
    TargetError::Configuration(format!(
        "the target declares a capability that needs `{method}`; implement it"
    ))
}
