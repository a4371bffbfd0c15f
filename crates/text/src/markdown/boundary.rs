//! Ranks the positions at which a text can be split.

/// The kind of position before a character, from the worst one to split at to the best.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Boundary {
    /// Inside a word, or before whitespace.
    Character,
    /// Between words that belong together: in a link, or after a heading.
    Joined,
    Word,
    Clause,
    Line,
    Sentence,
    /// A line of code, a table row, a nested block, or a line that starts a sentence.
    Row,
    /// An item of a top-level list, or a line of code after an empty line.
    Item,
    Block,
    Section,
}

/// Returns the boundary before the character at `offset`, judged by whitespace and punctuation alone.
pub(super) fn detect_boundary(text: &str, offset: usize) -> Boundary {
    let bytes = text.as_bytes();
    if offset == 0 || bytes[offset - 1].is_ascii_graphic() {
        return Boundary::Character;
    }
    let Some((before, after)) = text.split_at_checked(offset) else {
        return Boundary::Character;
    };
    if after.starts_with(|next: char| next.is_whitespace() || (next != '"' && is_closing_punctuation(next))) {
        return Boundary::Character;
    }
    let trimmed = before.trim_end();
    let line_break_count = before[trimmed.len()..].bytes().filter(|byte| *byte == b'\n').count();
    let has_space = trimmed.len() < before.len();
    let last = trimmed.chars().rev().take(4).find(|last| !is_closing_punctuation(*last)).unwrap_or(' ');
    let ends_sentence = match last {
        // A lower-case letter follows an abbreviation.
        '.' | '!' | '?' | '…' => {
            has_space && (line_break_count > 0 || !after.starts_with(char::is_lowercase))
        }
        '。' | '！' | '？' | '।' | '؟' | '។' => true,
        _ => false,
    };
    match (line_break_count, last) {
        (2.., _) => Boundary::Block,
        (1, _) if ends_sentence => Boundary::Row,
        (1, _) => Boundary::Line,
        _ if ends_sentence => Boundary::Sentence,
        (_, '、' | '，' | '；' | '：') => Boundary::Clause,
        (_, '.' | '!' | '?' | ',' | ';' | ':') if has_space => Boundary::Clause,
        _ if has_space => Boundary::Word,
        _ => Boundary::Character,
    }
}

fn is_closing_punctuation(character: char) -> bool {
    matches!(character, '"' | ')' | '”' | '’' | '」' | '』' | '）')
}
