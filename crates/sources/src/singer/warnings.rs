//! Recognizes the lines on a tap's stderr that report skipped input. Some taps report it in no other way.

use crate::redact::OutputRedactor;

/// Each is the start of a word, or a sequence of words.
const SKIPPED_INPUT_PATTERNS: [&str; 4] = ["invalid", "skip", "no files", "not found"];
/// Messages of the Meltano SDK, of retries and of Python, which lose no row.
const HARMLESS_MESSAGES: [&str; 7] = [
    "not found in catalog schema",
    "logging config file not found",
    "progress is not resumable",
    "backing off",
    "deprecationwarning",
    "futurewarning",
    "syntaxwarning",
];
const ROUTINE_LEVELS: [&str; 3] = ["debug", "info", "metric"];
const PROBLEM_LEVELS: [&str; 5] = ["warn", "warning", "error", "critical", "fatal"];
const MAX_QUOTED_CHARS: usize = 500;
/// A shorter word with a digit is more likely a number or a date than a token.
const MIN_TOKEN_BYTES: usize = 16;

pub(super) fn reports_skipped_input(line: &str, ignored_warnings: &[String]) -> bool {
    let line = line.to_lowercase();
    let is_ignored = HARMLESS_MESSAGES.iter().any(|text| line.contains(text))
        || ignored_warnings.iter().any(|text| line.contains(&text.to_lowercase()));
    // A stream's name, such as `invalid_emails`, is neither a level nor a pattern.
    let words = line.split(|character: char| !character.is_alphanumeric() && character != '_');
    let words: Vec<_> = words.filter(|word| !word.is_empty() && !word.contains('_')).collect();
    let is_problem =
        match words.iter().find(|word| ROUTINE_LEVELS.contains(word) || PROBLEM_LEVELS.contains(word)) {
            Some(level) => PROBLEM_LEVELS.contains(level),
            None => line.contains("warn") || line.contains("error"),
        };
    let text = format!(" {}", words.join(" "));
    is_problem
        && !is_ignored
        && SKIPPED_INPUT_PATTERNS.iter().any(|pattern| text.contains(&format!(" {pattern}")))
}

/// Returns `line` in a form that can be stored. A tap can print a token that is in none of its settings.
pub(super) fn quote_line(line: &str, redactor: &OutputRedactor) -> String {
    let is_separator = |character: char| !character.is_ascii_alphanumeric() && !"-_+".contains(character);
    let mut quote = String::new();
    for part in redactor.redact_line(line.trim()).split_inclusive(is_separator) {
        let word = part.trim_end_matches(is_separator);
        let is_token = word.len() >= MIN_TOKEN_BYTES && word.bytes().any(|byte| byte.is_ascii_digit());
        quote.extend([if is_token { "***" } else { word }, &part[word.len()..]]);
    }
    format!("{quote:.MAX_QUOTED_CHARS$}")
}
