//! Divides a body into segments, which no chunk spans: pages, and sections within them.

use std::ops::Range;

use crate::markdown::Layout;

/// A section is tiny if its content has fewer characters than this, whitespace excluded.
const TINY_SECTION_CHARACTERS: usize = 100;
/// Fewer consecutive tiny sections than this stay separate, so that a citation names the exact heading.
const MIN_MERGED_SECTIONS: usize = 4;

/// Returns the byte range of each page in `body[content_start..]`, with its number.
pub(super) fn split_pages(
    body: &str,
    content_start: usize,
    page_offsets: &[u64],
) -> Vec<(Range<usize>, Option<u32>)> {
    if page_offsets.is_empty() {
        return vec![(0..body.len() - content_start, None)];
    }
    let mut page_offsets = page_offsets.to_vec();
    page_offsets.sort_unstable();
    let mut pages = Vec::new();
    let (mut start, mut start_character, mut page) = (0, 0, 1_u32);
    // Text before the first offset belongs to the first page.
    for end_character in page_offsets.into_iter().skip(1).chain([u64::MAX]) {
        let length = usize::try_from(end_character - start_character).unwrap_or(usize::MAX);
        let end = body[start..].char_indices().nth(length).map_or(body.len(), |(index, _)| start + index);
        if end > start.max(content_start) {
            pages.push((start.saturating_sub(content_start)..end - content_start, Some(page)));
        }
        (start, start_character, page) = (end, end_character, page.saturating_add(1));
    }
    pages
}

/// Returns the segments of `page`. Each is one section or a run of tiny sections.
pub(super) fn split_sections(layout: &Layout<'_>, page: Range<usize>) -> Vec<Range<usize>> {
    let first_index = layout.headings.partition_point(|heading| heading.range.start <= page.start);
    let heading_starts = layout.headings[first_index..].iter().map(|heading| heading.range.start);
    let mut sections: Vec<(Range<usize>, bool)> = Vec::new();
    let (mut start, mut scanned_end) = (page.start, page.start);
    for end in heading_starts.take_while(|offset| *offset < page.end).chain([page.end]) {
        let content_length = layout.find_content(scanned_end..end).take(TINY_SECTION_CHARACTERS).count();
        scanned_end = end;
        // A heading without content joins the next section, or the previous one at the end of the page.
        if content_length > 0 {
            sections.push((start..end, content_length < TINY_SECTION_CHARACTERS));
            start = end;
        }
    }
    match sections.last_mut() {
        Some((last_section, _)) => last_section.end = page.end,
        None => return vec![page],
    }
    let mut segments = Vec::new();
    for run in sections.chunk_by(|(_, is_tiny), (_, is_next_tiny)| *is_tiny && *is_next_tiny) {
        if run.len() >= MIN_MERGED_SECTIONS {
            segments.push(run[0].0.start..run[run.len() - 1].0.end);
        } else {
            segments.extend(run.iter().map(|(range, _)| range.clone()));
        }
    }
    segments
}
