//! Orders the shapes of a slide as a reader would.

/// The extent of a shape on each axis, which increases rightward and downward.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub horizontal: [i64; 2],
    pub vertical: [i64; 2],
}

impl Bounds {
    /// Shrinks the shape by a tenth on each side, because neighbouring text boxes often overlap slightly.
    pub fn new([x, y]: [i64; 2], [width, height]: [i64; 2]) -> Self {
        let shrink = |start: i64, length: i64| {
            [length / 10, length - length / 10].map(|offset| start.saturating_add(offset))
        };
        Self { horizontal: shrink(x, width.max(0)), vertical: shrink(y, height.max(0)) }
    }
}

type Shapes<T> = Vec<(Bounds, T)>;

/// Reads columns one after the other, unless they form a grid of several rows that are further apart than they are.
pub(super) fn sort_shapes<T>(shapes: Shapes<T>) -> Vec<T> {
    let rows = split_shapes(shapes, |bounds| bounds.vertical);
    // Consecutive rows that have a gutter in common form a section.
    let mut sections: Vec<Shapes<T>> = Vec::new();
    for row in rows {
        match sections.last_mut() {
            Some(section)
                if measure_gutter(section.iter()) > 0 && measure_gutter(section.iter().chain(&row)) > 0 =>
            {
                section.extend(row)
            }
            _ => sections.push(row),
        }
    }
    let mut output = Vec::new();
    for mut section in sections {
        let gutter = measure_gutter(section.iter());
        if gutter == 0 {
            section.sort_by_key(|(bounds, _)| (bounds.vertical[0], bounds.horizontal[0]));
            output.extend(section.into_iter().map(|(_, shape)| shape));
            continue;
        }
        let row_gaps = list_gaps(section.iter().map(|(bounds, _)| bounds.vertical).collect());
        let is_grid = row_gaps.len() >= 2 && row_gaps.iter().all(|gap| *gap > gutter);
        for part in split_shapes(section, |bounds| if is_grid { bounds.vertical } else { bounds.horizontal })
        {
            output.extend(sort_shapes(part));
        }
    }
    output
}

/// Splits `shapes` at each gap on the axis that `get_extent` selects.
fn split_shapes<T>(mut shapes: Shapes<T>, get_extent: impl Fn(&Bounds) -> [i64; 2]) -> Vec<Shapes<T>> {
    shapes.sort_by_key(|(bounds, _)| get_extent(bounds));
    let (mut groups, mut group_end): (Vec<Shapes<T>>, _) = (Vec::new(), i64::MIN);
    for shape in shapes {
        let [start, end] = get_extent(&shape.0);
        match groups.last_mut() {
            Some(group) if start <= group_end => group.push(shape),
            _ => groups.push(vec![shape]),
        }
        group_end = group_end.max(end);
    }
    groups
}

/// Returns the width of the widest gap between columns, or 0.
fn measure_gutter<'a, T: 'a>(shapes: impl Iterator<Item = &'a (Bounds, T)>) -> u64 {
    list_gaps(shapes.map(|(bounds, _)| bounds.horizontal).collect()).into_iter().max().unwrap_or(0)
}

fn list_gaps(mut extents: Vec<[i64; 2]>) -> Vec<u64> {
    extents.sort_unstable();
    let (mut gaps, mut previous_end) = (Vec::new(), extents.first().map_or(0, |[_, end]| *end));
    for [start, end] in extents {
        if start > previous_end {
            gaps.push(start.abs_diff(previous_end));
        }
        previous_end = previous_end.max(end);
    }
    gaps
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sort_names(shapes: &[(&str, [i64; 4])]) -> String {
        let shapes = shapes
            .iter()
            .rev()
            .map(|(name, [x, y, width, height])| (Bounds::new([*x, *y], [*width, *height]), *name));
        sort_shapes(shapes.collect()).concat()
    }

    #[test]
    fn columns_are_read_downward_between_full_width_shapes() {
        let shapes = [
            ("a", [0, 0, 900, 50]),
            ("b", [0, 100, 400, 50]),
            ("c", [0, 160, 400, 50]),
            ("d", [0, 220, 400, 50]),
            ("e", [500, 100, 400, 50]),
            ("f", [500, 160, 400, 50]),
            ("g", [0, 500, 900, 50]),
        ];
        assert_eq!(sort_names(&shapes), "abcdefg");
    }

    #[test]
    fn labels_beside_their_values_are_read_across() {
        let shapes = [
            ("a", [0, 0, 100, 50]),
            ("b", [100, 0, 400, 50]),
            ("c", [0, 120, 100, 50]),
            ("d", [100, 120, 400, 50]),
            ("e", [0, 240, 100, 50]),
            ("f", [100, 240, 400, 50]),
        ];
        assert_eq!(sort_names(&shapes), "abcdef");
    }
}
