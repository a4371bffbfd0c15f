//! The library lays out only horizontal text, so a page is rotated to the direction of its text.

use super::page::{Matrix, Run};

/// How far from a right angle a baseline may be, in quarter turns.
const MAX_SKEW: f32 = 0.05;
/// Text in another direction is a table or a passage of its own if it has this many lines of this many characters.
const MIN_LINE_COUNT: usize = 2;
const MIN_LINE_CHARS: usize = 8;

/// Returns the counterclockwise quarter turns of the baseline, or `None` if it is diagonal.
fn get_direction(run: &Run) -> Option<i32> {
    let [a, b, ..] = run.get_page_matrix().0;
    if b == 0.0 {
        return Some(if a < 0.0 { 2 } else { 0 });
    }
    let turns = b.atan2(a) / std::f32::consts::FRAC_PI_2;
    ((turns - turns.round()).abs() <= MAX_SKEW).then(|| (turns.round() as i32).rem_euclid(4))
}

/// Returns the direction of most glyphs, if there are any.
pub(super) fn find_main_direction(runs: &[Run]) -> Option<i32> {
    let mut glyph_counts = [0; 4];
    for run in runs {
        if let Some(direction) = get_direction(run) {
            glyph_counts[direction as usize] += run.glyphs.len();
        }
    }
    (0..4)
        .rev()
        .zip(glyph_counts.into_iter().rev())
        .filter(|(_, count)| *count > 0)
        .max_by_key(|(_, count)| *count)
        .map(|(direction, _)| direction)
}

/// Groups `runs` by the direction in which each group is laid out. Rotated column headings and axis labels stay with
/// the text around them.
pub(super) fn split_by_direction(mut runs: Vec<Run>, main_direction: i32) -> Vec<(i32, Vec<Run>)> {
    let mut groups = Vec::new();
    for direction in (0..4).filter(|direction| *direction != main_direction) {
        let has_direction = |run: &Run| get_direction(run) == Some(direction);
        if is_passage(runs.iter().filter(|run| has_direction(run)), direction) {
            groups.push((direction, runs.extract_if(.., |run| has_direction(run)).collect()));
        }
    }
    groups.insert(0, (main_direction, runs));
    groups
}

/// Whether several lines have a wide gap between their runs, as the rows of a table do.
fn is_passage<'a>(runs: impl Iterator<Item = &'a Run>, direction: i32) -> bool {
    let upright = Matrix::from_quarter_turns(-direction);
    let mut pieces: Vec<_> =
        runs.map(|run| (run.get_end_points().map(|point| upright.transform_point(point)), run)).collect();
    let get_line = |[[_, y], _]: &[[f32; 2]; 2]| y.round() as i32;
    pieces.sort_by(|(left, _), (right, _)| {
        get_line(left).cmp(&get_line(right)).then(left[0][0].total_cmp(&right[0][0]))
    });
    let lines = pieces.chunk_by(|(left, _), (right, _)| get_line(left) == get_line(right)).filter(|line| {
        line.iter().map(|(_, run)| run.iter_characters().count()).sum::<usize>() >= MIN_LINE_CHARS
            && line
                .array_windows()
                .any(|[([_, end], run), ([start, _], _)]| start[0] - end[0] > run.get_size())
    });
    lines.count() >= MIN_LINE_COUNT
}
