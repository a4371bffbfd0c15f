//! A table with merged cells. It is sparse, so empty ranges cost nothing.

use foldhash::HashMap;

/// HTML's limit. It bounds the work for one cell.
const MAX_COLUMN_SPAN: usize = 1000;
/// Keeps the search for a cell above from taking quadratic time.
const MAX_SEARCHED_CELLS: usize = 10_000;
/// A longer text is not repeated in the rows that its cell spans.
const MAX_REPEATED_BYTES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
struct Cell {
    row: usize,
    column: usize,
    row_span: usize,
    text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Table {
    /// The cells that have text, in row order.
    cells: Vec<Cell>,
    /// The position of the next pushed cell.
    row: usize,
    column: usize,
    /// For each column, the row after the last one that a pushed cell spans.
    span_end_rows: HashMap<usize, usize>,
}

impl Table {
    /// Adds a cell at an explicit position. Rows must not decrease from call to call.
    pub fn insert_cell(&mut self, row: usize, column: usize, row_span: usize, text: String) {
        if !text.is_empty() {
            self.cells.push(Cell { row, column, row_span, text });
        }
    }

    /// Extends the cell in `column` that ends above `row`, if it has text, to that row.
    pub fn extend_cell_above(&mut self, row: usize, column: usize) {
        if let Some(cell) =
            self.cells.iter_mut().rev().take(MAX_SEARCHED_CELLS).find(|cell| cell.column == column)
            && cell.row + cell.row_span == row
        {
            cell.row_span += 1;
        }
    }

    /// Adds a cell to the current row, in the next column that no cell above spans.
    pub fn push_cell(&mut self, row_span: usize, column_span: usize, text: String) {
        while self.span_end_rows.get(&self.column).is_some_and(|end_row| *end_row > self.row) {
            self.column += 1;
        }
        self.insert_cell(self.row, self.column, row_span, text);
        let columns = self.column..self.column + column_span.clamp(1, MAX_COLUMN_SPAN);
        self.column = columns.end;
        if row_span > 1 {
            let end_row = self.row.saturating_add(row_span);
            self.span_end_rows.extend(columns.map(|column| (column, end_row)));
        }
    }

    pub fn end_row(&mut self) {
        (self.row, self.column) = (self.row + 1, 0);
    }

    /// Removes the rows with one cell above the first row with several, and returns their texts.
    pub fn take_title_rows(&mut self) -> Vec<String> {
        let title_count =
            self.cells.array_windows().position(|[cell, next]| cell.row == next.row).unwrap_or(0);
        self.cells.drain(..title_count).map(|cell| cell.text).collect()
    }

    /// Returns the rows that have text, each with one entry for each column that has text.
    ///
    /// A label that spans rows is repeated in each, so that a row can be read alone. A number is not, because it
    /// would count twice.
    pub fn iter_rows(&self) -> impl Iterator<Item = Vec<&str>> {
        let mut columns: Vec<_> = self.cells.iter().map(|cell| cell.column).collect();
        columns.sort_unstable();
        columns.dedup();
        let mut spanning_cells: Vec<&Cell> = Vec::new();
        self.cells.chunk_by(|left, right| left.row == right.row).map(move |cells| {
            spanning_cells.retain(|cell| cells[0].row - cell.row < cell.row_span);
            let mut texts = vec![""; columns.len()];
            for cell in spanning_cells.iter().copied().chain(cells) {
                texts[columns.partition_point(|column| *column < cell.column)] = &cell.text;
            }
            spanning_cells.extend(cells.iter().filter(|cell| {
                cell.row_span > 1
                    && cell.text.len() <= MAX_REPEATED_BYTES
                    && cell.text.contains(char::is_alphabetic)
            }));
            texts
        })
    }

    pub fn iter_texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.cells.iter_mut().map(|cell| &mut cell.text)
    }

    /// Joins the cells into one line, for a table inside a cell.
    pub fn flatten_cells(&self) -> String {
        let join_cells = |cells: &[Cell]| cells.iter().map(|cell| &*cell.text).collect::<Vec<_>>().join(", ");
        self.cells
            .chunk_by(|left, right| left.row == right.row)
            .map(join_cells)
            .collect::<Vec<_>>()
            .join("; ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_after_a_merged_one_stay_in_their_columns() {
        let mut table = Table::default();
        for row in
            [&[(2, 2, "North"), (2, 1, "7"), (1, 1, "a")][..], &[(1, 1, "b")], &[(1, 1, ""), (1, 3, "c")]]
        {
            for &(row_span, column_span, text) in row {
                table.push_cell(row_span, column_span, text.into());
            }
            table.end_row();
        }
        let expected = [["North", "", "7", "a"], ["North", "", "", "b"], ["", "c", "", ""]];
        assert_eq!(table.iter_rows().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn empty_ranges_are_dropped_and_title_rows_are_separated() {
        let mut table = Table::default();
        for (row, column, text) in
            [(0, 5, "Stock"), (9, 1, "Part"), (9, 16_000, "Count"), (1 << 20, 1, "Bolt")]
        {
            table.insert_cell(row, column, usize::MAX, text.into());
        }
        assert_eq!(table.take_title_rows(), ["Stock"]);
        assert_eq!(table.iter_rows().collect::<Vec<_>>(), [["Part", "Count"], ["Bolt", "Count"]]);
    }
}
