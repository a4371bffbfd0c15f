//! Formatting that the front ends share.

use std::fmt::{self, Display, Write};

use crate::{Timestamp, get_age};

/// Whether a `tracing` event with this `target` comes from a truesync crate. Subscribers must drop all others,
/// because dependencies log URLs, headers and SQL parameters, which may contain secrets.
pub fn is_own_log_target(target: &str) -> bool {
    target.starts_with("truesync")
}

/// Whether `character` is a control character, separates lines or changes the text direction.
pub fn is_unsafe_character(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text with control and direction-changing characters escaped.
pub struct Escaped<'a> {
    text: &'a str,
    allows_line_feed_and_tab: bool,
}

/// Escapes `text` for a single line or table cell.
pub fn escape_inline(text: &str) -> Escaped<'_> {
    Escaped { text, allows_line_feed_and_tab: false }
}

/// Escapes `text`, except for line feeds and tabs.
pub fn escape_multiline(text: &str) -> Escaped<'_> {
    Escaped { text, allows_line_feed_and_tab: true }
}

impl Display for Escaped<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let is_unsafe = |character: char| {
            is_unsafe_character(character)
                && !(self.allows_line_feed_and_tab && matches!(character, '\n' | '\t'))
        };
        for segment in self.text.split_inclusive(is_unsafe) {
            match segment.strip_suffix(is_unsafe) {
                Some(safe) => {
                    formatter.write_str(safe)?;
                    for character in segment[safe.len()..].escape_default() {
                        formatter.write_char(character)?;
                    }
                }
                None => formatter.write_str(segment)?,
            }
        }
        Ok(())
    }
}

/// Formats `count` and `noun`, such as `1 document` or `2 documents`.
pub fn pluralize(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Formats a duration in its largest useful unit, such as `5 min`.
pub fn format_seconds(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        7200..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} days", seconds / 86_400),
    }
}

/// Formats the age of `last_success`, such as `5 min ago`.
pub fn format_last_success(last_success: Option<Timestamp>) -> String {
    match last_success.map(get_age) {
        None => "never".to_owned(),
        Some(None) => "in the future".to_owned(),
        Some(Some(age)) => format!("{} ago", format_seconds(age.as_secs())),
    }
}
