//! Divides each segment of a body into ranges of at most the chunk size.

use std::ops::Range;

use super::{
    anchors::find_anchors,
    builder::ChunkBuilder,
    cuts::{advance_characters, find_chunk_end, find_overlap_start, trim_end, trim_start},
    segments::{split_pages, split_sections},
    values::{ChunkInput, TextChunk, TokenBudget},
};
use crate::{
    front_matter::find_content_start,
    markdown::{Layout, Role, parse_layout},
};

/// Incremented when the same settings would split a body differently.
pub const ALGORITHM_VERSION: u32 = 2;
/// The minimum distance between anchors, as a multiple of the chunk size.
const ANCHOR_RADIUS_IN_CHUNKS: usize = 4;

/// The reason that chunk settings are invalid.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum SplitterError {
    /// The size is 0.
    #[error("`chunks.size` is 0; set it to at least 1")]
    ZeroSize,
    /// The overlap exceeds half of the size.
    #[error("`chunks.overlap` ({overlap}) exceeds half of `chunks.size` ({size}); lower the overlap")]
    OverlapTooLarge {
        /// The requested size.
        size: usize,
        /// The requested overlap.
        overlap: usize,
    },
}

/// Splits Markdown or plain text at the highest-level boundaries that fit the chunk size.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Splitter {
    size: usize,
    overlap: usize,
}

impl Splitter {
    /// Returns a splitter for chunks of at most `size` characters, of which adjacent chunks share at most `overlap`.
    pub fn new(size: usize, overlap: usize) -> Result<Self, SplitterError> {
        if size == 0 {
            return Err(SplitterError::ZeroSize);
        }
        if overlap > size / 2 {
            return Err(SplitterError::OverlapTooLarge { size, overlap });
        }
        Ok(Self { size, overlap })
    }

    /// Returns the chunks of a document in order. There are none if it has neither a title nor searchable text.
    pub fn split(&self, input: &ChunkInput<'_>, budget: Option<&TokenBudget<'_>>) -> Vec<TextChunk> {
        let content_start = find_content_start(input.body);
        let layout = parse_layout(&input.body[content_start..]);
        let mut builder = ChunkBuilder::new(input, &layout, budget);
        for (page_range, page) in split_pages(input.body, content_start, input.page_offsets) {
            for segment in split_sections(&layout, page_range) {
                self.split_segment(&layout, segment, page, &mut builder);
            }
        }
        builder.finish((!input.page_offsets.is_empty()).then_some(1))
    }

    fn split_segment(
        &self,
        layout: &Layout<'_>,
        segment: Range<usize>,
        page: Option<u32>,
        builder: &mut ChunkBuilder<'_>,
    ) {
        let mut offset = segment.start;
        while let start = trim_start(layout, offset..segment.end)
            && start < segment.end
        {
            let length =
                layout.roles[start..segment.end].iter().take_while(|role| **role != Role::Binary).count();
            offset = start + length;
            self.split_text(layout, start..offset, page, builder);
        }
    }

    /// Splits a range that has no encoded data.
    fn split_text(
        &self,
        layout: &Layout<'_>,
        range: Range<usize>,
        page: Option<u32>,
        builder: &mut ChunkBuilder<'_>,
    ) {
        let anchors = find_anchors(layout, range.clone(), self.size.saturating_mul(ANCHOR_RADIUS_IN_CHUNKS));
        let mut offset = range.start;
        let mut overlap_start = None;
        for anchor in anchors.into_iter().chain([range.end]) {
            let text_end = trim_end(layout, offset..anchor);
            while let new_start = trim_start(layout, offset..text_end)
                && new_start < text_end
            {
                // Whitespace past the limit is trimmed, so a block that just fits can end at its own boundary.
                let get_available = |start| {
                    let limit = advance_characters(layout.text, start..text_end, self.size);
                    start..text_end - layout.text[limit..text_end].trim_ascii_start().len()
                };
                // A chunk must add content to the text that it repeats.
                let has_new_content = |available: &Range<usize>| {
                    available.end > new_start
                        && layout.find_content(new_start..available.end).next().is_some()
                };
                let overlapping = overlap_start.map(get_available).filter(has_new_content);
                let available = overlapping.unwrap_or_else(|| get_available(new_start));
                offset = if available.end == text_end {
                    text_end
                } else {
                    find_chunk_end(layout, available.clone(), new_start, text_end)
                };
                if offset > new_start {
                    builder.add_range(available.start..offset, page);
                }
                overlap_start = None;
                if self.overlap > 0 && builder.last_range.end > new_start {
                    overlap_start = find_overlap_start(layout, builder.last_range.clone(), self.overlap);
                }
            }
            offset = anchor;
        }
    }
}
