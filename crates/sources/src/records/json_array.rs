//! Reads a JSON array of objects as JSON lines, in constant memory.

use std::io::{self, Read};

/// The whitespace before the first object is at most this long.
const MAX_PREFIX_BYTES: usize = 4096;

/// Returns `input` as JSON lines, and whether it was an array. An array starts with `[{` or `[]`, so a log line such
/// as `[INFO]` is not one.
pub(super) fn convert_to_lines<'a>(
    mut input: impl Read + Send + 'a,
) -> io::Result<(impl Read + Send + 'a, bool)> {
    let (mut prefix, mut tokens) = (Vec::new(), Vec::new());
    while matches!(tokens[..], [] | [b'['])
        && prefix.len() < MAX_PREFIX_BYTES
        && input.by_ref().take(1).read_to_end(&mut prefix)? == 1
    {
        tokens.extend(prefix.last().filter(|byte| !byte.is_ascii_whitespace()));
    }
    let is_array = matches!(tokens[..], [b'[', b'{' | b']']);
    let input = io::Cursor::new(prefix).chain(input);
    Ok((ArrayReader { input, is_array, depth: 0, is_in_string: false, is_escaped: false }, is_array))
}

struct ArrayReader<R> {
    input: R,
    is_array: bool,
    /// The number of open brackets and braces.
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl<R> ArrayReader<R> {
    /// Ends a line after each element. Arrays may follow one another, as the pages of an API do.
    fn convert_byte(&mut self, byte: u8) -> io::Result<u8> {
        if self.is_in_string {
            self.is_in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
            return Ok(byte);
        }
        let previous_depth = self.depth;
        match (byte, self.depth) {
            (b'[', _) | (b'{', 1..) => self.depth += 1,
            (b']', 1..) | (b'}', 2..) => self.depth -= 1,
            (b'"', 1..) => self.is_in_string = true,
            (_, 0) if !byte.is_ascii_whitespace() => {
                return Err(io::Error::other("text follows its JSON array"));
            }
            _ => {}
        }
        Ok(match (byte, previous_depth) {
            (b',' | b']', 1) => b'\n',
            (b'[', 0) | (b'\n' | b'\r', _) => b' ',
            _ => byte,
        })
    }
}

impl<R: Read> Read for ArrayReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        if self.is_array {
            if length == 0 && !buffer.is_empty() && self.depth > 0 {
                return Err(io::Error::other("its JSON array is not closed"));
            }
            for byte in &mut buffer[..length] {
                *byte = self.convert_byte(*byte)?;
            }
        }
        Ok(length)
    }
}
