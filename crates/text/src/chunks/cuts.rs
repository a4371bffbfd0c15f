//! Chooses the offsets at which chunks start and end. All offsets are in bytes.

use std::{cmp::Reverse, ops::Range};

use unicode_normalization::char::is_combining_mark;

use crate::markdown::{Boundary, Layout, Role};

/// How far a cut moves from its target to avoid dividing a word.
const MAX_WORD_BYTES: usize = 64;

/// Returns the offset after `count` characters of `range`, or its end if it has fewer.
pub(super) fn advance_characters(text: &str, range: Range<usize>, count: usize) -> usize {
    if range.len() <= count {
        return range.end;
    }
    if text.as_bytes()[range.start..range.start + count].is_ascii() {
        return range.start + count;
    }
    text[range.clone()].char_indices().nth(count).map_or(range.end, |(index, _)| range.start + index)
}

/// Returns the first offset in `range` at which a chunk can start, or the end of `range`.
pub(super) fn trim_start(layout: &Layout<'_>, range: Range<usize>) -> usize {
    let mut is_in_markup = is_inside_markup(layout, range.start);
    for (index, character) in layout.text[range.clone()].char_indices() {
        let offset = range.start + index;
        match layout.roles[offset] {
            Role::Binary => is_in_markup = true,
            Role::Excluded => {}
            Role::Markup if is_in_markup && character != '\n' => {}
            _ if character.is_whitespace() => is_in_markup = false,
            _ => return offset,
        }
    }
    range.end
}

/// Returns the last offset in `range` at which a chunk can end, or the start of `range`.
pub(super) fn trim_end(layout: &Layout<'_>, range: Range<usize>) -> usize {
    let mut is_in_markup = is_inside_markup(layout, range.end);
    for (index, character) in layout.text[range.clone()].char_indices().rev() {
        let offset = range.start + index;
        match layout.roles[offset] {
            Role::Binary | Role::Excluded => {}
            Role::Markup if is_in_markup && character != '\n' => {}
            _ if character.is_whitespace() => is_in_markup = false,
            _ => return offset + character.len_utf8(),
        }
    }
    range.start
}

/// Returns whether `offset` divides a piece of markup, such as a link target.
fn is_inside_markup(layout: &Layout<'_>, offset: usize) -> bool {
    let is_markup = |offset| matches!(layout.roles.get(offset), Some(Role::Markup | Role::Binary));
    offset > 0 && is_markup(offset - 1) && is_markup(offset) && layout.text.as_bytes()[offset - 1] != b'\n'
}

/// Returns the offset in `candidates` with the best boundary, and among those the one nearest to `target`.
/// Returns `None` if all of them are inside a word.
pub(super) fn find_best_cut(layout: &Layout<'_>, candidates: Range<usize>, target: usize) -> Option<usize> {
    let ranked = candidates.map(|offset| (layout.get_boundary(offset), offset));
    let boundaries = ranked.filter(|(boundary, _)| *boundary > Boundary::Character);
    let best = boundaries.max_by_key(|(boundary, offset)| (*boundary, Reverse(offset.abs_diff(target))));
    best.map(|(_, offset)| offset)
}

/// Returns an offset after `start` and at or shortly before `target` that keeps a letter with its marks if possible.
pub(super) fn find_character_cut(text: &str, start: usize, target: usize) -> usize {
    let target = text.floor_char_boundary(target).max(text.ceil_char_boundary(start + 1));
    let mut offsets = (start + 1..=target).rev().take(32).filter(|offset| text.is_char_boundary(*offset));
    offsets.find(|offset| !text[*offset..].starts_with(is_combining_mark)).unwrap_or(target)
}

/// Returns the end of the chunk that can extend over `available`, when the text continues to `text_end`. The text
/// before `new_start` is overlap. Returns `new_start` if the overlap leaves too little space for the next word.
pub(super) fn find_chunk_end(
    layout: &Layout<'_>,
    available: Range<usize>,
    new_start: usize,
    text_end: usize,
) -> usize {
    let limit = available.end;
    let content_start = layout.find_content(new_start..limit).next();
    // Long headings would displace the content, and the chunk has them in its heading path anyway.
    if let Some(offset) = content_start.filter(|offset| offset - new_start > available.len() / 2)
        && let Some(end) = find_best_cut(layout, new_start.midpoint(offset) + 1..offset + 1, offset)
    {
        return end;
    }
    let min_length = available.len() / 4;
    let min_end = content_start.map_or(limit + 1, |offset| (available.start + min_length).max(offset + 1));
    let end = match find_best_cut(layout, min_end..limit + 1, limit) {
        Some(end) => end,
        None => {
            // A short chunk is better than a divided word, unless the word is too long for any chunk.
            let lookahead = &layout.text[limit..layout.text.floor_char_boundary(limit + MAX_WORD_BYTES)];
            let is_word_short =
                lookahead.contains(char::is_whitespace) || limit + lookahead.len() >= text_end;
            let earlier_end = find_best_cut(layout, new_start.max(available.start + 1)..min_end, limit);
            match earlier_end {
                Some(end) if content_start.is_none() || is_word_short => return end,
                _ => find_character_cut(layout.text, content_start.unwrap_or(new_start), limit),
            }
        }
    };
    let boundary = layout.get_boundary(end);
    if text_end - end >= min_length || boundary >= Boundary::Block || min_end > limit {
        return end;
    }
    // The remainder would be a fragment of a block, so the two chunks share the text evenly.
    let target = available.start.midpoint(text_end).clamp(min_end, limit);
    match find_best_cut(layout, min_end..(text_end - min_length).min(limit) + 1, target) {
        Some(balanced_end) => balanced_end,
        None if boundary == Boundary::Character => find_character_cut(layout.text, min_end - 1, target),
        None => end,
    }
}

/// Returns the start of the text that the chunk after `previous` repeats, which has at most `overlap` characters.
pub(super) fn find_overlap_start(
    layout: &Layout<'_>,
    previous: Range<usize>,
    overlap: usize,
) -> Option<usize> {
    let characters = layout.text[previous.clone()].char_indices().skip(1);
    let offsets: Vec<usize> = characters.map(|(index, _)| previous.start + index).collect();
    let min_start = *offsets.get(offsets.len().saturating_sub(overlap))?;
    // The second half is not searched, so that the overlap is near its configured length.
    let candidates = min_start..min_start.midpoint(previous.end) + 1;
    match find_best_cut(layout, candidates, min_start) {
        Some(start) => Some(start),
        None => find_best_cut(layout, min_start..previous.end, min_start).or(Some(min_start)),
    }
}

/// Divides `range` into about `part_count` parts with similar amounts of text. Returns fewer than two parts only if
/// the text is a single character.
pub(super) fn split_evenly(
    layout: &Layout<'_>,
    range: Range<usize>,
    part_count: usize,
    slack: f64,
) -> Vec<Range<usize>> {
    let is_rendered = |role| matches!(role, Role::Text | Role::Entity | Role::Label);
    let offsets: Vec<usize> = layout.find_characters(range.clone(), is_rendered).collect();
    let part_count = part_count.min(offsets.len());
    let mut parts = Vec::new();
    let (mut start, mut start_index) = (range.start, 0);
    for remaining_count in (2..=part_count).rev() {
        let part_length = (offsets.len() - start_index) / remaining_count;
        if part_length == 0 {
            continue;
        }
        let target_index = start_index + part_length;
        let find_cut_within = |tolerance: usize| {
            let first_index = target_index.saturating_sub(tolerance + 1).max(start_index);
            let last_index = (target_index + tolerance).min(offsets.len() - 1);
            find_best_cut(layout, offsets[first_index] + 1..offsets[last_index] + 1, offsets[target_index])
        };
        let end = find_cut_within((part_length as f64 * slack) as usize)
            .or_else(|| find_cut_within(MAX_WORD_BYTES / 4))
            .unwrap_or_else(|| {
                find_character_cut(layout.text, offsets[target_index - 1], offsets[target_index])
            });
        parts.push(start..end);
        (start, start_index) = (end, offsets.partition_point(|offset| *offset < end));
    }
    parts.push(start..range.end);
    parts
}
