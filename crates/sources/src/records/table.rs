//! A lenient parser for CSV and TSV records.

use std::{
    borrow::Cow,
    cell::Cell,
    io::{self, Read},
};

use csv::{ByteRecord, ReaderBuilder};
use truesync_extract::decode_text;

use super::{
    Field, NotARecord, RecordFormat, Value,
    json::LimitedReader,
    lines,
    rows::{Row, RowReader},
};
use crate::{Item, Listing, Problem, SourceError, Token, limits};

/// The header must be within this many bytes of the start.
const MAX_HEADER_OFFSET_BYTES: u64 = 1 << 20;
const PAGE_BYTES: usize = 256 << 10;
/// The maximum number of cells in a row beyond the header's cell count.
const MAX_SURPLUS_CELLS: usize = 1000;
/// Appended to the input twice, to detect an unterminated last row or an unclosed quote.
const SENTINEL: &[u8] = b"\0end\0";
const DOUBLE_SENTINEL: &[u8] = b"\0end\0\n\0end\0";

struct Header {
    delimiter: u8,
    /// The zero-based index of the header row.
    row_index: usize,
    cells: ByteRecord,
}

/// Finds the first row with an id column and another column. On a tie, the delimiter with the most cells wins.
fn find_header(head: &[u8], format: &RecordFormat) -> Option<Header> {
    let is_id_column = |cell: &[u8]| {
        decode_text(cell, format.encoding)
            .is_ok_and(|name| format.fields.is_id(&format.fields.normalize_heading(&name)))
    };
    let is_header = |cells: &ByteRecord| {
        cells.iter().any(is_id_column) && cells.iter().filter(|cell| !cell.is_empty()).count() > 1
    };
    let find_with_delimiter = |delimiter| {
        let (row_index, cells) = ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(head)
            .into_byte_records()
            .map_while(Result::ok)
            .enumerate()
            .find(|(_, cells)| is_header(cells))?;
        Some(Header { delimiter, row_index, cells })
    };
    let get_sort_key = |header: &Header| {
        (header.cells.position().map(csv::Position::line), std::cmp::Reverse(header.cells.len()))
    };
    b",;\t".iter().copied().filter_map(find_with_delimiter).min_by_key(get_sort_key)
}

/// Fails if `input` has a header, and that lacks the column of `acl_field`.
pub(super) fn check_acl_column(
    input: impl Read + Send,
    name: &str,
    format: &RecordFormat,
) -> Result<(), SourceError> {
    let mut head = Vec::new();
    let read_result = lines::open_decoder(input, format)
        .and_then(|input| input.take(MAX_HEADER_OFFSET_BYTES).read_to_end(&mut head));
    let format = &adapt_to_decoded_input(format);
    let (Ok(_), Some(header), Some(field)) = (read_result, find_header(&head, format), &format.fields.acl)
    else {
        return Ok(());
    };
    let column_names = list_column_names(&header.cells, format);
    if column_names.iter().any(|column_name| format.fields.is_acl_field(column_name)) {
        return Ok(());
    }
    Err(SourceError::Configuration(format!(
        "{name} has no column {field:?} (its columns: {:.300}); correct `acl_field`, or set it to \"\" to stop using it",
        column_names.join(", ")
    )))
}

/// The output of `open_decoder` is in an ASCII-compatible encoding.
fn adapt_to_decoded_input(format: &RecordFormat) -> RecordFormat {
    RecordFormat {
        encoding: format.encoding.filter(|encoding| encoding.is_ascii_compatible()),
        ..format.clone()
    }
}

fn list_column_names(header: &ByteRecord, format: &RecordFormat) -> Vec<String> {
    let to_column_name = |(column_index, cell): (usize, &[u8])| match decode_text(cell, format.encoding)
        .unwrap_or(String::from_utf8_lossy(cell))
        .trim()
    {
        "" => format!("column {}", column_index + 1),
        name => format.fields.normalize_heading(name),
    };
    header.iter().enumerate().map(to_column_name).collect()
}

pub(super) fn send_records(
    input: impl Read + Send,
    name: &str,
    format: &RecordFormat,
    listing: &dyn Listing,
) -> Result<(), SourceError> {
    let to_read_error = |error: io::Error| {
        SourceError::BrokeOff(format!("cannot read all of {name}: {error}; export it again"))
    };
    let (mut input, mut head) = (lines::open_decoder(input, format).map_err(to_read_error)?, Vec::new());
    input.by_ref().take(MAX_HEADER_OFFSET_BYTES).read_to_end(&mut head).map_err(to_read_error)?;
    let format = &adapt_to_decoded_input(format);
    let Some(header) = find_header(&head, format) else {
        let reason = "no row has an id column and another column, separated by commas, semicolons or tabs; add a header, or name the column with `id_field`";
        let mut items = Vec::new();
        if !head.trim_ascii().is_empty() {
            items.push(Item::Doubt(Problem::new("header", reason)));
        }
        return listing.send(items);
    };
    let (table, remaining_bytes) =
        (Table::new(&header.cells, format, listing), Cell::new(limits::MAX_LINE_BYTES));
    let input = io::BufReader::with_capacity(
        64 << 10,
        LimitedReader { inner: head.chain(input).chain(DOUBLE_SENTINEL), remaining_bytes: &remaining_bytes },
    );
    let mut rows = RowReader::new(input, header.delimiter, header.cells.len() + MAX_SURPLUS_CELLS);
    let (mut row, mut page, mut sent_bytes) = (Row::default(), Vec::new(), 0);
    for row_index in 0.. {
        remaining_bytes.set(limits::MAX_LINE_BYTES);
        if !rows.read_row(&mut row).map_err(to_read_error)? || row.as_bytes() == SENTINEL {
            break;
        }
        if remaining_bytes.get() == 0 || row.as_bytes().ends_with(DOUBLE_SENTINEL) {
            page.push(build_doubt_item(
                &row,
                "a quote is never closed, so the rest of the file cannot be read; close it, or export again",
            ));
            break;
        }
        if row_index > header.row_index && !row.iter_cells().eq(&header.cells) {
            table.parse_row(&row, &mut page);
        }
        if rows.consumed_bytes > sent_bytes + PAGE_BYTES {
            sent_bytes = rows.consumed_bytes;
            listing.send(std::mem::take(&mut page))?;
        }
    }
    listing.send(page)
}

fn build_doubt_item(row: &Row, reason: &str) -> Item {
    Item::Doubt(Problem::new(format!("line {}", row.line_number), reason))
}

struct Table<'a> {
    format: &'a RecordFormat,
    listing: &'a dyn Listing,
    column_names: Vec<String>,
    /// Whether the header has a space after each delimiter. If so, all cells are trimmed.
    is_padded: bool,
    header_token: Token,
}

impl<'a> Table<'a> {
    fn new(header: &ByteRecord, format: &'a RecordFormat, listing: &'a dyn Listing) -> Self {
        let is_padded = header.iter().skip(1).all(|cell| cell.starts_with(b" "));
        Self {
            format,
            listing,
            column_names: list_column_names(header, format),
            is_padded,
            header_token: Token::of(format!("{header:?}")),
        }
    }

    /// Whether the row sums the others: its id is a label such as `Total`, its body is empty, and the rest are numbers.
    fn is_total_row(&self, cells: &[&[u8]]) -> bool {
        const LABELS: [&str; 5] = ["total", "totals", "grand total", "subtotal", "sum"];
        let is_label = |cell: &[u8]| {
            LABELS
                .iter()
                .any(|label| cell.trim_ascii().trim_suffix(b":").eq_ignore_ascii_case(label.as_bytes()))
        };
        cells.iter().any(|cell| is_label(cell))
            && self.column_names.iter().zip(cells).all(|(name, cell)| match &self.format.fields {
                fields if fields.is_id(name) => is_label(cell),
                fields if fields.is_body(name) || name == "deleted" => cell.trim_ascii().is_empty(),
                _ => !cell.iter().any(u8::is_ascii_alphabetic),
            })
    }

    fn parse_row(&self, row: &Row, items: &mut Vec<Item>) {
        let is_unterminated = row.as_bytes().ends_with(SENTINEL);
        let cells: Vec<_> = row.iter_cells().map(|cell| cell.trim_suffix(SENTINEL)).collect();
        if cells.iter().all(|cell| cell.trim_ascii().is_empty()) {
            return;
        }
        if self.is_total_row(&cells) {
            return items.push(Item::Skipped(None));
        }
        let is_short = cells.len() < self.column_names.len();
        let cell_count_error =
            if cells.iter().skip(self.column_names.len()).any(|cell| !cell.trim_ascii().is_empty()) {
                Some("it has more cells than the header; quote each cell that contains the delimiter")
            } else {
                // An unbalanced quote merges the following rows into one cell.
                let is_truncated = is_short && (is_unterminated || row.as_bytes().contains(&b'\n'));
                is_truncated.then_some(
                "it has fewer cells than the header, so it may be truncated; complete it, or export again",
            )
            };
        let token = cells.iter().fold(self.header_token, |token, cell| token.and(cell));
        if let Some(unchanged) = self.listing.recall(token).filter(|_| cell_count_error.is_none()) {
            return items.push(unchanged);
        }
        let (fields, decode_error) = self.decode_fields(&cells, cell_count_error.is_some());
        let names = &self.format.fields;
        let outcome = match cell_count_error.or(decode_error.as_deref()) {
            Some(reason) => match names.build_failure(&fields, reason) {
                Ok(failure) => {
                    items.push(failure);
                    Ok(())
                }
                Err(error) => Err(error),
            },
            None => names.parse_record(self.listing.source_id(), &fields, Some(token), items),
        };
        let id_decode_error = decode_error.as_deref().filter(|_| {
            fields.iter().any(|(name, value)| names.is_id(name) && value.to_json().contains('\u{fffd}'))
        });
        match (cell_count_error.or(id_decode_error), outcome) {
            (Some(reason), _) => items.push(build_doubt_item(row, reason)),
            (_, Err(NotARecord::NoId(reason))) => items.push(build_doubt_item(row, &reason)),
            (_, Err(_)) => items.push(build_doubt_item(row, "it has no id; set one in the id column")),
            (None, Ok(())) => {}
        }
    }

    /// Returns the fields of `cells` and the last decoding error. Empty cells are omitted, except for the body.
    fn decode_fields<'r>(
        &'r self,
        cells: &[&'r [u8]],
        is_misaligned: bool,
    ) -> (Vec<Field<'r>>, Option<String>) {
        let (mut fields, mut decode_error) = (Vec::with_capacity(self.column_names.len()), None);
        for (column_index, name) in self.column_names.iter().enumerate() {
            let cell =
                cells.get(column_index).map(|cell| if self.is_padded { cell.trim_ascii() } else { cell });
            let text = match cell {
                // An empty value means nobody.
                _ if self.format.fields.is_acl_field(name)
                    && (is_misaligned || cell.is_none_or(|cell| cell.trim_ascii().is_empty())) =>
                {
                    Cow::Borrowed("")
                }
                // A truncated or misaligned ACL must fail to parse, so that the default ACL does not apply.
                _ if name == "acl" && (is_misaligned || cell.is_none()) => Cow::Borrowed("missing"),
                Some(cell) if !cell.trim_ascii().is_empty() || self.format.fields.is_body(name) => {
                    decode_text(cell, self.format.encoding).unwrap_or_else(|error| {
                        decode_error = Some(error.to_string());
                        String::from_utf8_lossy(cell)
                    })
                }
                _ => continue,
            };
            let text = if text.contains('\r') {
                text.replace("\r\n", "\n").replace('\r', "\n").into()
            } else {
                text
            };
            fields.push((name.into(), Value::Text(text)));
        }
        (fields, decode_error)
    }
}
