//! Edits the control words of an RTF file as [`walk`](super::walk) expects.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use super::walk::convert_file;
use crate::{
    ExtractError,
    document::{Document, map_symbol_font},
    error::make_corrupt_error,
};

/// Matches an escaped byte, another control symbol, a control word with its parameter, a brace, or text.
static TOKEN_PATTERN: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"(?s-u)\\'([0-9a-fA-F]{2})|\\[^a-z]|\\([a-z]+)(-?[0-9]*) ?|[{}]|[^\\{}]+"));
static SYMBOL_FONT_PATTERN: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"(?-u)\\f([0-9]+)(?:\\[a-z]+[0-9]*| |\{[^{}]*\})*Symbol(?:\{[^{}]*\})?;"));
/// Word writes an inserted symbol as a field with no result.
static SYMBOL_FIELD_PATTERN: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(
        r#"(?-u)\{\\field\{\\\*\\fldinst ?SYMBOL ([0-9]+) \\\\f "([^"{}]+)"[^{}]*\}\{\\fldrslt[^{} ]* ?\}\}"#,
    )
});

pub(in crate::formats) fn parse_rtf(bytes: &[u8]) -> Result<Document, ExtractError> {
    // The library would return the start of a truncated file, which would replace the complete stored text.
    if bytes.iter().rfind(|byte| !byte.is_ascii_whitespace() && **byte != 0) != Some(&b'}') {
        return Err(make_corrupt_error("missing closing brace"));
    }
    convert_file(&edit_control_words(bytes).map_err(make_corrupt_error)?, anydoc::Format::Rtf)
}

fn edit_control_words(bytes: &[u8]) -> Result<Vec<u8>, &'static regex::Error> {
    let bytes = SYMBOL_FIELD_PATTERN.as_ref()?.replace_all(bytes, |captures: &Captures| {
        let code = String::from_utf8_lossy(&captures[1]).parse().unwrap_or(b' ');
        encode_symbols(&[code], &String::from_utf8_lossy(&captures[2]))
    });
    let symbol_font_ids: Vec<_> =
        SYMBOL_FONT_PATTERN.as_ref()?.captures_iter(&bytes).map(|captures| captures[1].to_vec()).collect();
    // For each open group, whether its font is Symbol.
    let (mut output, mut is_symbol, mut outer_states) = (Vec::with_capacity(bytes.len()), false, Vec::new());
    let mut follows_unicode = false;
    for captures in TOKEN_PATTERN.as_ref()?.captures_iter(&bytes) {
        let get_group = |index| captures.get(index).map_or(&b""[..], |group| group.as_bytes());
        let (token, word, parameter) = (get_group(0), get_group(2), get_group(3));
        // The character after `\u` is a substitute that the library skips.
        let is_symbol_text = is_symbol && !std::mem::replace(&mut follows_unicode, word == b"u");
        match (token, word) {
            (b"{", _) => outer_states.push(is_symbol),
            (b"}", _) => is_symbol = outer_states.pop().unwrap_or_default(),
            (_, b"f") => is_symbol = symbol_font_ids.iter().any(|id| id == parameter),
            (_, b"plain") => is_symbol = false,
            _ => {}
        }
        let is_on = parameter != b"0";
        match word {
            // An unknown control word ends the previous one, and has no effect.
            b"b" | b"i" => output.extend(br"\unused "),
            b"super" | b"up" if is_on => output.extend(br"\i "),
            b"sub" | b"dn" if is_on => output.extend(br"\b "),
            b"v" | b"deleted" if is_on => output.extend(br"\b\i "),
            b"super" | b"up" | b"sub" | b"dn" | b"v" | b"deleted" | b"nosupersub" => {
                output.extend(br"\b0\i0 ")
            }
            b"" if is_symbol_text && !get_group(1).is_empty() => {
                let code = u8::from_str_radix(&String::from_utf8_lossy(get_group(1)), 16).unwrap_or(b' ');
                output.extend(encode_symbols(&[code], "Symbol").bytes());
            }
            b"" if is_symbol_text && !b"\\{}".contains(&token[0]) && !token.ends_with(b";") => {
                output.extend(encode_symbols(token, "Symbol").bytes());
            }
            _ => output.extend(token),
        }
    }
    Ok(output)
}

fn encode_symbols(codes: &[u8], font_name: &str) -> String {
    let typed: String =
        codes.iter().filter(|code| !code.is_ascii_control()).map(|code| char::from(*code)).collect();
    map_symbol_font(&typed, Some(font_name))
        .encode_utf16()
        .map(|unit| format!(r"{{\uc0\u{} }}", unit.cast_signed()))
        .collect()
}
