//! The library's time grows with the number of runs, gaps and glyphs, so this merges them where its layout is the same.

use std::rc::Rc;

use super::page::{Glyph, Mark, Page, Run, UNITS_PER_EM};

/// A smaller gap is kerning.
const MAX_KERNING: f32 = 100.0;
/// The gaps between words. A wider one may separate the cells of a table.
const WORD_GAPS: std::ops::Range<f32> = 200.0..600.0;
/// PDF limits the text of a glyph to 512 bytes.
const MAX_MERGED_GLYPHS: usize = 64;

pub(super) fn compact_runs(Page { runs, marks, .. }: &mut Page) {
    merge_adjacent_runs(runs);
    let space: Rc<str> = " ".into();
    for run in runs {
        run.glyphs = close_gaps(run, &space);
        // The library assigns each glyph to a link, and checks that those of a fixed-pitch font have one width.
        if !keeps_gaps(run) && !run.font.is_fixed_pitch && !is_near_mark(run, marks) {
            merge_glyphs(run);
        }
    }
}

/// The library finds the words of letter-spaced text by comparing its gaps.
fn keeps_gaps(run: &Run) -> bool {
    run.letter_spacing.abs() > MAX_KERNING / 2.0 || run.font.is_vertical
}

fn is_near_mark(run: &Run, marks: &[Mark]) -> bool {
    if marks.is_empty() {
        return false;
    }
    let ([[x1, y1], [x2, y2]], size) = (run.get_end_points(), run.get_size());
    marks.iter().any(|(Mark::Link { area, .. } | Mark::StrikeOut(area))| {
        (x1.min(x2) - size < area.urx && x1.max(x2) + size > area.llx)
            && (y1.min(y2) - size < area.ury && y1.max(y2) + size > area.lly)
    })
}

/// Replaces the glyphs between two gaps with one that has their text and width.
fn merge_glyphs(run: &mut Run) {
    let merge_chunk = |glyphs: &[Glyph]| Glyph {
        text: glyphs.iter().map(|glyph| &*glyph.text).collect::<String>().into(),
        width: glyphs.iter().map(|glyph| glyph.width + run.letter_spacing).sum::<f32>() - run.letter_spacing,
        gap: glyphs[0].gap,
    };
    let segments = run.glyphs.chunk_by(|_, next| next.gap == 0.0);
    run.glyphs = segments.flat_map(|glyphs| glyphs.chunks(MAX_MERGED_GLYPHS)).map(merge_chunk).collect();
}

/// Merges the runs of a program that draws each glyph by itself.
fn merge_adjacent_runs(runs: &mut Vec<Run>) {
    // The position after the last glyph of the run that is being extended.
    let mut end = None;
    runs.dedup_by(|run, previous| {
        let has_same_style = Rc::ptr_eq(&run.font, &previous.font)
            && !run.font.is_vertical
            && (run.graphics_offset, run.render_mode) == (previous.graphics_offset, previous.render_mode)
            && (&run.matrix.0[..4], run.letter_spacing) == (&previous.matrix.0[..4], previous.letter_spacing);
        let previous_end = end.take();
        let [x, y] = previous.locate_point(run.get_origin());
        if !has_same_style || y.abs() > 0.001 {
            return false;
        }
        let shift = x * UNITS_PER_EM - previous_end.unwrap_or_else(|| measure_length(previous));
        let is_adjacent =
            run.glyphs.first().is_some_and(|glyph| (shift + glyph.gap).abs() < MAX_KERNING / 2.0);
        if is_adjacent {
            end = Some(x * UNITS_PER_EM + measure_length(run));
            run.glyphs[0].gap += shift;
            previous.glyphs.append(&mut run.glyphs);
        }
        is_adjacent
    });
}

fn measure_length(run: &Run) -> f32 {
    run.glyphs.iter().map(|glyph| glyph.gap + glyph.width + run.letter_spacing).sum()
}

/// Returns the glyphs of `run` that have text, with kerning in their widths and a `space` between words.
fn close_gaps(run: &mut Run, space: &Rc<str>) -> Vec<Glyph> {
    let keeps_gaps = keeps_gaps(run);
    let (mut output, mut gap) = (Vec::<Glyph>::with_capacity(run.glyphs.len() * 5 / 4), 0.0);
    for glyph in run.glyphs.drain(..) {
        gap += glyph.gap;
        if glyph.text.is_empty() {
            gap += if run.font.is_vertical { -UNITS_PER_EM } else { glyph.width } + run.letter_spacing;
            continue;
        }
        if let Some(previous) = output.last_mut().filter(|_| !keeps_gaps) {
            if gap.abs() < MAX_KERNING {
                previous.width += std::mem::take(&mut gap);
            } else if WORD_GAPS.contains(&gap)
                && previous.text.ends_with(|character| matches!(character, '!'..'\u{590}'))
            {
                let width = std::mem::take(&mut gap) - run.letter_spacing;
                output.push(Glyph { text: space.clone(), width, gap: 0.0 });
            }
        }
        output.push(Glyph { gap: std::mem::take(&mut gap), ..glyph });
    }
    output
}
