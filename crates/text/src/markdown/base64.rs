//! Finds data URIs and runs of base64.

use std::ops::Range;

use super::layout::{Layout, Role};

/// Encoded data of at least this length is in no chunk. Without a `data:` prefix, a shorter run is treated as a word.
const MIN_BINARY_BYTES: usize = 200;
/// MIME and PEM wrap base64 in lines of at least this length.
const MIN_WRAPPED_LINE_BYTES: usize = 60;
const MAX_MEDIA_TYPE_BYTES: usize = 128;

pub(super) fn mark_encoded_data(layout: &mut Layout<'_>) {
    let bytes = layout.text.as_bytes();
    let mut offset = 0;
    // A run that is long enough contains one of the sampled offsets.
    while offset < bytes.len() {
        let run = find_base64_run(bytes, offset);
        if is_encoded_data(&bytes[run.clone()]) {
            layout.set_role(run.clone(), Role::Binary);
        }
        offset = run.end.max(offset) + MIN_WRAPPED_LINE_BYTES;
    }
    let mut previous_end = 0;
    for start in memchr::memmem::find_iter(bytes, "data:") {
        if start >= previous_end
            && let Some(end) = find_data_uri_end(bytes, start)
        {
            layout.set_role(
                start..end,
                if end - start < MIN_BINARY_BYTES { Role::Excluded } else { Role::Binary },
            );
            previous_end = end;
        }
    }
}

fn is_base64_digit(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

/// Returns the run of base64 digits around `offset`, with the lines that continue it.
fn find_base64_run(bytes: &[u8], offset: usize) -> Range<usize> {
    let measure_line = |start: usize| bytes[start..].iter().take_while(|byte| is_base64_digit(byte)).count();
    let start = offset - bytes[..offset].iter().rev().take_while(|byte| is_base64_digit(byte)).count();
    let (mut line_start, mut end) = (start, offset + measure_line(offset));
    while end - line_start >= MIN_WRAPPED_LINE_BYTES && bytes[end - 1] != b'=' {
        line_start = match &bytes[end..] {
            [b'\n', ..] => end + 1,
            [b'\r', b'\n', ..] => end + 2,
            _ => break,
        };
        let line_end = line_start + measure_line(line_start);
        let is_whole_line = matches!(bytes.get(line_end), None | Some(b'\r' | b'\n' | b')' | b'"'));
        if line_end == line_start || !is_whole_line || (line_end - line_start) % 4 != 0 {
            break;
        }
        end = line_end;
    }
    start..end
}

/// Distinguishes base64 from a long word, a hexadecimal number or a list of paths.
fn is_encoded_data(run: &[u8]) -> bool {
    let count_bytes = |is_counted: fn(&u8) -> bool| run.iter().filter(|byte| is_counted(byte)).count();
    run.len() >= MIN_BINARY_BYTES
        && count_bytes(u8::is_ascii_uppercase) > run.len() / 4
        && count_bytes(u8::is_ascii_lowercase) > run.len() / 8
        && count_bytes(u8::is_ascii_digit) > run.len() / 64
}

fn find_data_uri_end(bytes: &[u8], start: usize) -> Option<usize> {
    let is_uri_byte = |byte: &&u8| byte.is_ascii_graphic() && !b"\"'()<>`".contains(byte);
    let header_length = bytes[start..]
        .iter()
        .take(MAX_MEDIA_TYPE_BYTES)
        .take_while(is_uri_byte)
        .position(|byte| *byte == b',')?;
    let (header, data_start) = (&bytes[start..start + header_length], start + header_length + 1);
    if start > 0 && bytes[start - 1].is_ascii_alphanumeric() {
        return None;
    }
    let mut end = data_start;
    if header.ends_with(b";base64") {
        end = find_base64_run(bytes, data_start).end;
    } else if !header.contains(&b'/') {
        return None;
    }
    Some(end + bytes[end..].iter().take_while(is_uri_byte).count())
}
