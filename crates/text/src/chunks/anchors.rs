//! Chooses the content-defined offsets at which a chunk must end.
//!
//! Chunks are filled greedily, so an insertion could move every later boundary. An anchor depends only on the text
//! near it, so the chunks after it stay the same.

use std::{collections::VecDeque, ops::Range};

use xxhash_rust::xxh3::xxh3_64;

use crate::markdown::{Boundary, Layout};

/// The number of bytes on each side of a boundary that determine its rank among boundaries of the same kind.
const HASHED_BYTES: usize = 64;

/// Returns the offsets in `segment` whose boundary outranks all others within `radius` bytes, in order.
pub(super) fn find_anchors(layout: &Layout<'_>, segment: Range<usize>, radius: usize) -> Vec<usize> {
    let mut anchors = Vec::new();
    if segment.len() / 2 <= radius {
        return anchors;
    }
    // The boundaries of the last `radius` bytes that no later one outranks, best first, and whether each outranked
    // all that preceded it.
    let mut leaders: VecDeque<(usize, (Boundary, u64), bool)> = VecDeque::new();
    for offset in segment.start + 1..segment.end {
        if let Some((leader_offset, _, is_maximum)) =
            leaders.pop_front_if(|leader| offset - leader.0 > radius)
            && is_maximum
            && leader_offset - segment.start >= radius
        {
            anchors.push(leader_offset);
        }
        let boundary = layout.get_boundary(offset);
        if boundary < Boundary::Word {
            continue;
        }
        let context = offset.saturating_sub(HASHED_BYTES)..(offset + HASHED_BYTES).min(layout.text.len());
        let rank = (boundary, xxh3_64(&layout.text.as_bytes()[context]));
        while leaders.pop_back_if(|leader| leader.1 < rank).is_some() {}
        leaders.push_back((offset, rank, leaders.is_empty()));
    }
    anchors
}
