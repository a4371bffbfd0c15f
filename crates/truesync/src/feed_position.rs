use truesync_store::FeedCommit;

/// A consumer's position in the change feed. Store it as text, and treat the text as opaque.
///
/// It contains a generation and a commit id, so a restored backup rejects it even after reaching that generation
/// again. A generation alone is also a valid position, without that check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FeedPosition {
    pub(crate) generation: u64,
    /// `FeedCommit::default()` if the position has only a generation.
    pub(crate) commit: FeedCommit,
}

impl From<u64> for FeedPosition {
    fn from(generation: u64) -> Self {
        Self { generation, commit: FeedCommit::default() }
    }
}
