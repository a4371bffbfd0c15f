//! Corrects glyphs whose position changes their meaning.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    rc::Rc,
};

use foldhash::{HashMap, fast::FixedState};
use unicode_normalization::UnicodeNormalization;

use super::page::{Matrix, Point, Run, UNITS_PER_EM};
use crate::document::{Script, format_script};

/// A copy that is offset by less than this share of the font size simulates bold or a shadow.
const MAX_OVERPRINT_OFFSET: f32 = 0.11;
/// The size of the grid cells in which copies are looked up, in points.
const CELL_SIZE: f32 = 16.0;
const MAX_SCRIPT_GLYPHS: usize = 16;
/// The largest gap before a superscript or subscript, as a share of the font size.
const MAX_SCRIPT_GAP: f32 = 0.2;

pub(super) fn repair_runs(runs: &mut Vec<Run>) {
    remove_overprinted_text(runs);
    // Only part of a line may be drawn again.
    runs.dedup_by(|run, previous| is_part_of(run, previous));
    attach_accents(runs);
    mark_scripts(runs);
}

fn remove_overprinted_text(runs: &mut Vec<Run>) {
    let mut origins: HashMap<(u64, [i32; 2]), Vec<Point>> = HashMap::default();
    runs.retain_mut(|run| {
        for index in (1..run.glyphs.len()).rev() {
            let (previous, glyph) = (&run.glyphs[index - 1], &run.glyphs[index]);
            let offset = (previous.width + run.letter_spacing + glyph.gap).abs();
            if offset < (MAX_OVERPRINT_OFFSET * UNITS_PER_EM).min(glyph.width / 2.0)
                && glyph.text == previous.text
            {
                run.glyphs[index].text = Rc::default();
            }
        }
        let ([[x, y], [end_x, end_y]], mut hasher) =
            (run.get_end_points(), FixedState::default().build_hasher());
        for glyph in &run.glyphs {
            glyph.text.hash(&mut hasher);
        }
        let tolerance = (run.get_size() * MAX_OVERPRINT_OFFSET)
            .min((end_x - x).hypot(end_y - y) / 2.0)
            .min(CELL_SIZE / 2.0);
        let get_cell = |coordinate: f32| (coordinate / CELL_SIZE).floor() as i32;
        for column in get_cell(x - tolerance)..=get_cell(x + tolerance) {
            for row in get_cell(y - tolerance)..=get_cell(y + tolerance) {
                let mut others = origins.get(&(hasher.finish(), [column, row])).into_iter().flatten();
                if others.any(|[other_x, other_y]| (other_x - x).abs().max((other_y - y).abs()) < tolerance) {
                    return false;
                }
            }
        }
        origins.entry((hasher.finish(), [get_cell(x), get_cell(y)])).or_default().push([x, y]);
        true
    });
}

fn is_part_of(run: &Run, other: &Run) -> bool {
    let [x, y] = other.locate_point(run.get_origin());
    if y.abs() >= MAX_OVERPRINT_OFFSET || run.glyphs.len() >= other.glyphs.len() {
        return false;
    }
    let index = other
        .iter_extents()
        .position(|[start, end]| (start - x).abs() < MAX_OVERPRINT_OFFSET.min((end - start) / 2.0));
    let glyphs = index.and_then(|index| other.glyphs.get(index..index + run.glyphs.len()));
    glyphs.is_some_and(|glyphs| glyphs.iter().zip(&run.glyphs).all(|(left, right)| left.text == right.text))
}

fn get_combining_mark(text: &str) -> Option<char> {
    Some(match text {
        "`" | "ˋ" => '\u{300}',
        "´" | "ˊ" => '\u{301}',
        "ˆ" | "^" => '\u{302}',
        "˜" | "~" => '\u{303}',
        "¯" | "ˉ" => '\u{304}',
        "˘" => '\u{306}',
        "˙" => '\u{307}',
        "¨" => '\u{308}',
        "˚" => '\u{30a}',
        "˝" => '\u{30b}',
        "ˇ" => '\u{30c}',
        "¸" => '\u{327}',
        "˛" => '\u{328}',
        _ => return None,
    })
}

/// Combines each accent that is a glyph of its own with the letter that it is drawn over.
fn attach_accents(runs: &mut [Run]) {
    let mut accents = Vec::new();
    for (run_index, run) in runs.iter().enumerate().filter(|(_, run)| !run.font.is_vertical) {
        for ((glyph_index, glyph), [start, end]) in run.glyphs.iter().enumerate().zip(run.iter_extents()) {
            if let Some(mark) = get_combining_mark(&glyph.text) {
                accents.push((
                    [run_index, glyph_index],
                    mark,
                    run.get_page_matrix().transform_point([start.midpoint(end), 0.0]),
                ));
            }
        }
    }
    for ([run_index, glyph_index], mark, centre) in accents {
        let letter = runs.iter_mut().find_map(|run| {
            let [x, _] = Some(run.locate_point(centre)).filter(|[_, y]| (-0.3..0.5).contains(y))?;
            let is_below = |[start, end]: [f32; 2]| (x - start.midpoint(end)).abs() < (end - start) * 0.45;
            let index = run.iter_extents().zip(&run.glyphs).position(|(extent, glyph)| {
                is_below(extent)
                    && glyph.text.starts_with(char::is_alphabetic)
                    && get_combining_mark(&glyph.text).is_none()
            })?;
            Some(&mut run.glyphs[index])
        });
        if let Some(letter) = letter {
            letter.text =
                letter.text.replace('ı', "i").chars().chain([mark]).nfc().collect::<String>().into();
            runs[run_index].glyphs[glyph_index].text = Rc::default();
        }
    }
}

/// Returns how `run` relates to the line of `base`, if it starts where `previous` ends.
fn find_script(base: &Run, previous: &Run, run: &Run) -> Option<Script> {
    let ([start, _], [_, previous_end]) = (run.get_end_points(), previous.get_end_points());
    let [x, rise] = base.locate_point(start);
    if !(-0.6..MAX_SCRIPT_GAP).contains(&(x - base.locate_point(previous_end)[0])) || base.font.is_vertical {
        return None;
    }
    match (run.get_size() / base.get_size(), rise) {
        (0.45..0.9, 0.15..0.65) | (0.9..1.01, 0.3..0.55) => Some(Script::Superscript),
        (0.45..0.9, -0.4..-0.08) => Some(Script::Subscript),
        (_, -0.08..0.15) => Some(Script::Baseline),
        _ => None,
    }
}

/// Writes the notation of superscripts and subscripts into their glyphs, and moves them to the baseline. The library
/// would find them in paragraphs, but not in headings and tables.
fn mark_scripts(runs: &mut [Run]) {
    let mut base_index = 0;
    while let Some([base, first, ..]) = runs.get(base_index..) {
        let start = base_index + 1;
        let Some(script) = find_script(base, base, first).filter(|script| *script != Script::Baseline) else {
            base_index = start;
            continue;
        };
        let count = 1 + runs[start..]
            .array_windows()
            .take_while(|[previous, run]| find_script(base, previous, run) == Some(script))
            .count();
        let end = start + count;
        let text: String = runs[start..end].iter().flat_map(Run::iter_characters).collect();
        let next_run = runs
            .get(end)
            .filter(|next| find_script(base, &runs[end - 1], next).is_some() && !text.ends_with(' '));
        let [prefix, suffix] = format_script(
            script,
            &text,
            base.iter_characters().next_back(),
            next_run.and_then(|run| run.iter_characters().next()),
        );
        if text.chars().count() <= MAX_SCRIPT_GLYPHS && base.count_visible_glyphs() > 0 {
            let base_origin = base.get_origin();
            for run in &mut runs[start..end] {
                run.matrix = Matrix::from_translation([0.0, run.locate_point(base_origin)[1]]) * run.matrix;
            }
            let mut glyphs: Vec<_> = runs[start..end]
                .iter_mut()
                .flat_map(|run| &mut run.glyphs)
                .filter(|glyph| !glyph.text.trim().is_empty())
                .collect();
            if let Some(glyph) = glyphs.first_mut() {
                glyph.text = [prefix, &glyph.text].concat().into();
            }
            if let Some(glyph) = glyphs.last_mut() {
                glyph.text = [&glyph.text, suffix].concat().into();
            }
        }
        base_index = end;
    }
}
