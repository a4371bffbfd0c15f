//! Formats the commands that messages suggest to the user.

use std::ffi::OsString;

use truesync::sources::redact::redact_url;

/// The options that a sync command needs in order to apply the held changes.
pub struct Approval<'a> {
    /// The value of `--name`, which selects one source in the config.
    pub name: Option<&'a str>,
    pub held_count: u64,
    pub needs_full_mode: bool,
}

impl Approval<'_> {
    /// Returns `command_line` with the approval options added and `--dry-run` removed.
    pub fn format_command(&self, command_line: &[OsString]) -> String {
        let replaced_options: &[&str] =
            if self.needs_full_mode { &["--allow-deletes", "--mode"] } else { &["--allow-deletes"] };
        let mut words = vec!["truesync".to_owned()];
        let mut remaining_words = command_line.iter().skip(1).map(|word| word.to_string_lossy());
        while let Some(word) = remaining_words.next() {
            let option = word.split_once('=').map_or(&*word, |(option, _)| option);
            if replaced_options.contains(&&*word) {
                remaining_words.next();
            } else if word != "--dry-run" && !replaced_options.contains(&option) {
                words.push(quote_word(&redact_url(&word)));
            }
        }
        let mut added_options = Vec::new();
        if let Some(name) = self.name {
            let separator = if name.starts_with('-') { '=' } else { ' ' };
            added_options.push(format!("--name{separator}{}", quote_word(name)));
        }
        if self.needs_full_mode {
            added_options.push("--mode full".to_owned());
        }
        added_options.push(format!("--allow-deletes {}", self.held_count));
        // After `--`, an option would be parsed as the positional SOURCE argument.
        let insert_index = words.iter().position(|word| word == "--").unwrap_or(words.len());
        words.splice(insert_index..insert_index, added_options);
        words.join(" ")
    }
}

/// Returns the command that lists the failures of the source `name`.
pub fn format_failures_command(name: &str) -> String {
    let separator = if name.starts_with('-') { "-- " } else { "" };
    format!("truesync failures {separator}{}", quote_word(name))
}

/// Quotes `word` for a POSIX shell, if necessary.
fn quote_word(word: &str) -> String {
    let is_shell_safe =
        |character: char| character.is_ascii_alphanumeric() || "-_./:=@+,".contains(character);
    if !word.is_empty() && word.chars().all(is_shell_safe) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
