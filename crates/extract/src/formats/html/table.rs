use scraper::ElementRef;

use super::attributes::Attributes;
use crate::document::{Block, Table, flatten_blocks};

/// Returns the groups of rows of `table`, in the order of display.
pub(super) fn list_row_groups<'a>(
    table: ElementRef<'a>,
    is_excluded: impl Fn(ElementRef) -> bool,
) -> Vec<Vec<Vec<ElementRef<'a>>>> {
    let list_children = |parent: ElementRef<'a>, tags: &[&str]| -> Vec<_> {
        parent
            .child_elements()
            .filter(|child| tags.contains(&child.value().name()) && !is_excluded(*child))
            .collect()
    };
    let groups = ["thead", "tbody", "tfoot"].into_iter().flat_map(|tag| list_children(table, &[tag]));
    groups
        .map(|group| {
            list_children(group, &["tr"]).into_iter().map(|row| list_children(row, &["td", "th"])).collect()
        })
        .collect()
}

/// Whether `table`, with these `rows` of cells, only positions its content.
pub(super) fn is_layout_table(table: ElementRef, rows: &[&Vec<ElementRef>]) -> bool {
    let mut cells = rows.iter().copied().flatten();
    if matches!(table.get_attribute("role"), Some("presentation" | "none")) {
        return true;
    }
    if cells.clone().any(|cell| cell.value().name() == "th") {
        return rows.len() == 1 && rows[0].len() == 1;
    }
    let contains_tag = |cell: &ElementRef, tags: &[&str]| {
        cell.descendent_elements().any(|inner| tags.contains(&inner.value().name()))
    };
    let multi_column_row_count = rows.iter().filter(|row| row.len() > 1).count();
    multi_column_row_count == 0
        || cells.clone().any(|cell| contains_tag(cell, &["h1", "h2"]))
        || (multi_column_row_count == 1
            && cells.any(|cell| contains_tag(cell, &["table", "h3", "h4", "pre", "ul", "ol"])))
}

pub(super) fn build_table<'a>(
    row_groups: &[Vec<Vec<ElementRef<'a>>>],
    convert_cell: impl Fn(ElementRef<'a>) -> Vec<Block>,
) -> Table {
    let mut table = Table::default();
    for rows in row_groups {
        for (index, cells) in rows.iter().enumerate() {
            for cell in cells {
                let get_span =
                    |name| cell.get_attribute(name).and_then(|value| value.trim().parse().ok()).unwrap_or(1);
                // A span ends with its group, and 0 extends to that end.
                let row_span = match get_span("rowspan") {
                    0 => rows.len() - index,
                    row_span => row_span.min(rows.len() - index),
                };
                table.push_cell(row_span, get_span("colspan"), flatten_blocks(&convert_cell(*cell)));
            }
            table.end_row();
        }
    }
    table
}
