//! Splits CSV into rows, in memory that does not grow with the number of cells.

use std::io::{self, BufRead};

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

/// Extra space in `Row::end_offsets` for the end offsets of surplus cells, which are discarded.
const SCRATCH_OFFSET_COUNT: usize = 1024;

/// One row. Its buffers are reused for the next.
#[derive(Default)]
pub(super) struct Row {
    bytes: Vec<u8>,
    length: usize,
    end_offsets: Vec<usize>,
    cell_count: usize,
    /// The line number at which the row starts.
    pub line_number: u64,
}

impl Row {
    /// The concatenation of all cells.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub fn iter_cells(&self) -> impl Iterator<Item = &[u8]> {
        let end_offsets = &self.end_offsets[..self.cell_count];
        std::iter::once(&0).chain(end_offsets).zip(end_offsets).map(|(start, end)| &self.bytes[*start..*end])
    }
}

pub(super) struct RowReader<R> {
    input: R,
    parser: Reader,
    max_cell_count: usize,
    /// How many bytes of the input have been parsed.
    pub consumed_bytes: usize,
}

impl<R: BufRead> RowReader<R> {
    /// Cells past `max_cell_count` are merged into one extra cell.
    pub fn new(input: R, delimiter: u8, max_cell_count: usize) -> Self {
        Self {
            input,
            parser: ReaderBuilder::new().delimiter(delimiter).build(),
            max_cell_count,
            consumed_bytes: 0,
        }
    }

    /// Returns false at the end of the input.
    pub fn read_row(&mut self, row: &mut Row) -> io::Result<bool> {
        (row.length, row.cell_count, row.line_number) = (0, 0, self.parser.line());
        row.end_offsets.resize(self.max_cell_count + SCRATCH_OFFSET_COUNT, 0);
        loop {
            let (output, end_offsets) =
                (&mut row.bytes[row.length..], &mut row.end_offsets[row.cell_count..]);
            let (result, read_bytes, written_bytes, end_count) =
                self.parser.read_record(self.input.fill_buf()?, output, end_offsets);
            self.input.consume(read_bytes);
            self.consumed_bytes += read_bytes;
            row.length += written_bytes;
            row.cell_count += end_count;
            if row.cell_count > self.max_cell_count {
                row.cell_count = self.max_cell_count + 1;
                row.end_offsets[self.max_cell_count] = row.length;
            }
            match result {
                ReadRecordResult::Record => return Ok(true),
                ReadRecordResult::End => return Ok(false),
                ReadRecordResult::OutputFull => row.bytes.resize(row.length + (64 << 10), 0),
                ReadRecordResult::InputEmpty | ReadRecordResult::OutputEndsFull => {}
            }
        }
    }
}
