use truesync_core::Digest;
use truesync_store::Token;

/// Vectors are deduplicated by this hash, so it must be collision-resistant.
pub(crate) fn compute_fingerprint(text: &str) -> Token {
    Digest::of(text).0.first_chunk().copied().unwrap_or_default()
}
