//! Splits a stream into blocks of complete lines, which threads can parse independently.

use std::io::{self, BufRead, Read};

use memchr::{memchr_iter, memchr2, memrchr2};

use crate::limits::MAX_LINE_BYTES;

/// Small enough to be hashed while it is still in the CPU cache.
const BLOCK_BYTES: usize = 256 << 10;

pub(super) enum Block {
    /// The buffer starts with this many bytes of complete lines.
    Lines(usize),
    /// The buffer starts with this many bytes of an overlong line. [`BlockReader::read_rest_of_line`] reads the rest.
    Overlong(usize),
}

pub(super) struct BlockReader<R> {
    reader: R,
    /// The bytes that were read past the end of the last block.
    remainder: Vec<u8>,
    is_at_eof: bool,
    after_carriage_return: bool,
    /// The line number at which the next block starts.
    pub line_number: u64,
}

impl<R: Read> BlockReader<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, remainder: Vec::new(), is_at_eof: false, after_carriage_return: false, line_number: 1 }
    }

    /// Returns as soon as `buffer` has a complete line, so that a slow producer's records are not delayed.
    pub fn read_block(&mut self, buffer: &mut Vec<u8>) -> io::Result<Option<Block>> {
        let (mut filled_bytes, mut searched_bytes) = (self.remainder.len(), 0);
        buffer.resize(BLOCK_BYTES.max(filled_bytes), 0);
        buffer[..filled_bytes].copy_from_slice(&self.remainder);
        self.remainder.clear();
        let length = loop {
            if let Some(last_index) = memrchr2(b'\n', b'\r', &buffer[searched_bytes..filled_bytes]) {
                break searched_bytes + last_index + 1;
            }
            if filled_bytes > MAX_LINE_BYTES {
                return Ok(Some(Block::Overlong(filled_bytes)));
            }
            if self.is_at_eof {
                break filled_bytes;
            }
            searched_bytes = filled_bytes;
            if filled_bytes == buffer.len() {
                buffer.resize((filled_bytes + BLOCK_BYTES).min(MAX_LINE_BYTES + 1), 0);
            }
            filled_bytes += self.read_with_retry(&mut buffer[filled_bytes..])?;
        };
        self.remainder.extend_from_slice(&buffer[length..filled_bytes]);
        self.count_lines(&buffer[..length]);
        Ok((length > 0).then_some(Block::Lines(length)))
    }

    /// Returns a reader for the rest of an overlong line. The caller must read it to its end.
    pub fn read_rest_of_line(&mut self) -> impl BufRead {
        io::BufReader::new(RestOfLine { blocks: self, is_done: false })
    }

    fn read_with_retry(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.reader.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => {
                    self.is_at_eof = !matches!(result, Ok(1..));
                    return result;
                }
            }
        }
    }

    fn count_lines(&mut self, block: &[u8]) {
        let line_feed_count = memchr_iter(b'\n', block).count();
        let line_break_count =
            if line_feed_count > 0 { line_feed_count } else { memchr_iter(b'\r', block).count() };
        // If a `\r\n` spans two blocks, the previous block has already counted it.
        self.line_number +=
            (line_break_count - usize::from(self.after_carriage_return && block.starts_with(b"\n"))) as u64;
        self.after_carriage_return = line_feed_count == 0 && line_break_count > 0;
    }
}

struct RestOfLine<'a, R> {
    blocks: &'a mut BlockReader<R>,
    is_done: bool,
}

impl<R: Read> Read for RestOfLine<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_done || self.blocks.is_at_eof {
            return Ok(0);
        }
        let byte_count = self.blocks.read_with_retry(buffer)?;
        let Some(end) = memchr2(b'\n', b'\r', &buffer[..byte_count]) else { return Ok(byte_count) };
        self.blocks.remainder.extend_from_slice(&buffer[end..byte_count]);
        self.is_done = true;
        Ok(end)
    }
}

/// Splits `block` into lines without their terminators.
pub(super) fn split_lines(block: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = block;
    std::iter::from_fn(move || {
        let (line, terminator) = rest.split_at(memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()));
        let has_line = !rest.is_empty();
        rest = terminator.strip_prefix(b"\r\n").or(terminator.get(1..)).unwrap_or_default();
        has_line.then_some(line)
    })
}
