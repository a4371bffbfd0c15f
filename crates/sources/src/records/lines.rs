//! Parses JSON lines in parallel, and sends the items in input order.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use parking_lot::{Condvar, Mutex, MutexGuard};
use truesync_extract::decode_text;

use super::{
    NotARecord, RecordFormat,
    blocks::{self, Block, BlockReader},
    json, json_array, json_dialects,
};
use crate::{Item, Listing, Problem, SourceError, Token, limits, parallel::get_worker_count};

const LARGE_BLOCK_BYTES: usize = 4 << 20;
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

/// Sends every record of `input`, which may be gzipped. Returns the values of its control lines.
pub(crate) fn send_records(
    input: impl Read + Send,
    name: &str,
    format: &RecordFormat,
    listing: &dyn Listing,
) -> Result<ControlState, SourceError> {
    let to_read_error =
        |error| SourceError::BrokeOff(format!("cannot read all of {name}: {error}; export it again"));
    let (lines, is_array) =
        open_decoder(input, format).and_then(json_array::convert_to_lines).map_err(to_read_error)?;
    let blocks = BlockReader::new(lines);
    let input = Mutex::new(SharedInput { blocks, next_sequence_number: 0 });
    let output = (
        Mutex::new(SharedOutput { sequence_number: 0, outcome: Ok(ControlState::default()) }),
        Condvar::new(),
    );
    let parser = Parser { format, listing, unit: if is_array { "element" } else { "line" } };
    let run_worker = || {
        let (_panic_guard, mut buffer) = (StopOnPanic(&output), Vec::new());
        while let Some(ParsedBlock { sequence_number, parsed, _input_guard }) =
            parser.parse_next_block(&input, &mut buffer)
        {
            let mut shared = output.0.lock();
            output.1.wait_while(&mut shared, |shared| {
                shared.sequence_number != sequence_number && shared.outcome.is_ok()
            });
            if let Ok(control) = &mut shared.outcome {
                match parsed.map_err(to_read_error) {
                    Ok(parsed) => {
                        control.is_snapshot_complete =
                            parsed.is_snapshot_complete.unwrap_or(control.is_snapshot_complete);
                        control.cursor = parsed.cursor.or(control.cursor.take());
                        if let Err(error) = listing.send(parsed.items) {
                            shared.outcome = Err(error);
                        }
                    }
                    Err(error) => shared.outcome = Err(error),
                }
            }
            shared.sequence_number += 1;
            output.1.notify_all();
            if shared.outcome.is_err() {
                return;
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..get_worker_count() {
            scope.spawn(run_worker);
        }
        run_worker();
    });
    output.0.into_inner().outcome
}

/// Wraps `input` in a reader that decompresses gzip, transcodes UTF-16 to UTF-8 and strips the byte-order mark.
pub(crate) fn open_decoder<'a>(
    mut input: impl Read + Send + 'a,
    format: &RecordFormat,
) -> io::Result<impl Read + Send + 'a> {
    let mut magic = Vec::new();
    input.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut magic)?;
    let is_gzip = magic == GZIP_MAGIC;
    let input = io::Cursor::new(magic).chain(input);
    let decompressed: Box<dyn Read + Send> =
        if is_gzip { Box::new(flate2::read::MultiGzDecoder::new(input)) } else { Box::new(input) };
    let wide_encoding = format.encoding.filter(|encoding| !encoding.is_ascii_compatible());
    Ok(DecodeReaderBytesBuilder::new()
        .encoding(wide_encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(decompressed))
}

#[derive(Default)]
pub(crate) struct ControlState {
    /// Whether the last line is `{"snapshot_complete":true}`.
    pub is_snapshot_complete: bool,
    /// The value of the last cursor line, if there is one.
    pub cursor: Option<Option<String>>,
}

struct SharedInput<R> {
    blocks: BlockReader<R>,
    next_sequence_number: u64,
}

struct SharedOutput {
    sequence_number: u64,
    outcome: Result<ControlState, SourceError>,
}

/// Stops the other workers on a panic. Otherwise they would wait forever for the panicking worker's block.
struct StopOnPanic<'a>(&'a (Mutex<SharedOutput>, Condvar));

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.0.lock().outcome = Err(SourceError::Stopped);
            self.0.1.notify_all();
        }
    }
}

#[derive(Default)]
struct ParsedLines {
    items: Vec<Item>,
    /// Whether the last non-blank line is `{"snapshot_complete":true}`. `None` if all lines are blank.
    is_snapshot_complete: Option<bool>,
    cursor: Option<Option<String>>,
}

impl ParsedLines {
    fn record_outcome(&mut self, unit: &str, line_number: u64, outcome: Result<(), NotARecord>) {
        self.is_snapshot_complete = Some(outcome == Err(NotARecord::SnapshotComplete));
        match outcome {
            Err(NotARecord::NoId(reason)) => {
                self.items.push(Item::Doubt(Problem::new(format!("{unit} {line_number}"), reason)))
            }
            Err(NotARecord::Cursor(cursor)) => self.cursor = Some(cursor),
            _ => {}
        }
    }
}

struct ParsedBlock<'a, R> {
    sequence_number: u64,
    parsed: io::Result<ParsedLines>,
    /// Held until a large block is sent, so that only one large block is in memory at a time.
    _input_guard: Option<MutexGuard<'a, SharedInput<R>>>,
}

struct Parser<'a> {
    format: &'a RecordFormat,
    listing: &'a dyn Listing,
    /// What a line is called in a failure.
    unit: &'static str,
}

impl Parser<'_> {
    /// Reads and parses the next block, and assigns its sequence number.
    fn parse_next_block<'i, R: Read>(
        &self,
        input: &'i Mutex<SharedInput<R>>,
        buffer: &mut Vec<u8>,
    ) -> Option<ParsedBlock<'i, R>> {
        let mut input = input.lock();
        let (sequence_number, line_number) = (input.next_sequence_number, input.blocks.line_number);
        let block = input.blocks.read_block(buffer).transpose()?;
        input.next_sequence_number += 1;
        let parsed = match block {
            Ok(Block::Lines(length)) if length <= LARGE_BLOCK_BYTES => {
                drop(input);
                return Some(ParsedBlock {
                    sequence_number,
                    parsed: Ok(self.parse_block(line_number, &buffer[..length])),
                    _input_guard: None,
                });
            }
            Ok(Block::Lines(length)) => Ok(self.parse_block(line_number, &buffer[..length])),
            Ok(Block::Overlong(length)) => {
                self.parse_overlong_line(line_number, &buffer[..length], input.blocks.read_rest_of_line())
            }
            Err(error) => Err(error),
        };
        *buffer = Vec::new();
        Some(ParsedBlock { sequence_number, parsed, _input_guard: Some(input) })
    }

    fn parse_block(&self, first_line: u64, block: &[u8]) -> ParsedLines {
        let mut parsed =
            ParsedLines { items: Vec::with_capacity(block.len() / 512), ..ParsedLines::default() };
        for (line_number, line) in (first_line..).zip(blocks::split_lines(block).map(<[u8]>::trim_ascii)) {
            if !line.is_empty() {
                let outcome = self.parse_line(line, &mut parsed.items);
                parsed.record_outcome(self.unit, line_number, outcome);
            }
        }
        parsed
    }

    fn parse_line(&self, line: &[u8], items: &mut Vec<Item>) -> Result<(), NotARecord> {
        let token = Token::of(line);
        if let Some(unchanged) = self.listing.recall(token) {
            items.push(unchanged);
            return Ok(());
        }
        let names = &self.format.fields;
        match decode_text(line, self.format.encoding.filter(|encoding| encoding.is_ascii_compatible())) {
            Ok(text) => {
                let finite_text;
                let fields = match json::parse_fields(&text) {
                    Ok(fields) => fields,
                    Err(reason) => {
                        finite_text = json_dialects::replace_non_finite_numbers(&text);
                        json::parse_fields(&finite_text).map_err(|_| NotARecord::NoId(reason))?
                    }
                };
                names.parse_record(self.listing.source_id(), &fields, Some(token), items)
            }
            Err(error) => {
                let (reason, lossy_text) = (error.to_string(), String::from_utf8_lossy(line));
                let failure = json::parse_fields(&lossy_text)
                    .ok()
                    .and_then(|fields| names.build_failure(&fields, &reason).ok());
                // An id with a replacement character could belong to any document.
                let has_valid_id = |item: &Item| match item {
                    Item::Failed(problem) => !problem.subject.contains('\u{fffd}'),
                    _ => false,
                };
                items.push(failure.filter(has_valid_id).ok_or(NotARecord::NoId(reason))?);
                Ok(())
            }
        }
    }

    fn parse_overlong_line(
        &self,
        line_number: u64,
        prefix: &[u8],
        mut rest: impl Read,
    ) -> io::Result<ParsedLines> {
        let limit_mib = limits::MAX_LINE_BYTES >> 20;
        let reason = format!("its line exceeds the limit of {limit_mib} MiB; split the document");
        let fields = json::parse_id_and_acl(prefix.chain(&mut rest), &self.format.fields)?;
        io::copy(&mut rest, &mut io::sink())?;
        let failure = fields.and_then(|fields| self.format.fields.build_failure(&fields, &reason).ok());
        let mut parsed = ParsedLines::default();
        let outcome = match failure {
            Some(failure) => {
                parsed.items.push(failure);
                Ok(())
            }
            None => Err(NotARecord::NoId(reason)),
        };
        parsed.record_outcome(self.unit, line_number, outcome);
        Ok(parsed)
    }
}
