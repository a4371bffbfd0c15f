//! Removes the differences that a search ignores: compatibility forms, case, accents and invisible characters.

use std::{borrow::Cow, ops::Range};

use unicode_normalization::char::{compose, decompose_compatible, is_combining_mark};

use super::scripts::is_hangul_syllable;

/// Returns the folded form of `text`. ASCII letters keep their case, which the tokenizer needs for camelCase.
///
/// Calls `record_mapping` with the byte ranges of each non-ASCII character in the result and in `text`.
pub(super) fn fold_text(
    text: &str,
    mut record_mapping: impl FnMut(Range<usize>, Range<usize>),
) -> Cow<'_, str> {
    if text.is_ascii() {
        return Cow::Borrowed(text);
    }
    let mut output = String::with_capacity(text.len());
    let mut offset = 0;
    loop {
        let ascii_length = text.as_bytes()[offset..].iter().take_while(|byte| byte.is_ascii()).count();
        output.push_str(&text[offset..offset + ascii_length]);
        offset += ascii_length;
        let Some(character) = text[offset..].chars().next() else {
            return Cow::Owned(output);
        };
        let output_start = output.len();
        fold_character(character, &mut output);
        record_mapping(output_start..output.len(), offset..offset + character.len_utf8());
        offset += character.len_utf8();
    }
}

fn fold_character(character: char, output: &mut String) {
    match character {
        // Common characters that folding does not change.
        '\u{430}'..='\u{44f}' | '\u{4e00}'..='\u{9fff}' => output.push(character),
        _ if is_hangul_syllable(character) => output.push(character),
        // These decompose to letters or digits, which would extend the preceding word.
        '™' | '℠' => output.push(' '),
        '¼'..='¾' | '⅐'..='⅞' => {
            output.push(' ');
            decompose_compatible(character, |part| output.push(part));
        }
        '´' => output.push('\''),
        _ => decompose_compatible(character, |part| fold_case(part, output)),
    }
}

fn fold_case(character: char, output: &mut String) {
    if character.is_ascii() {
        return output.push(character);
    }
    let is_uppercase = character.is_uppercase();
    if !is_uppercase && !character.is_lowercase() {
        return push_base_character(character, output);
    }
    let start = output.len();
    // The round trip through upper case gives full case folding: `ß` becomes `ss`, and `ς` becomes `σ`.
    for folded in character.to_lowercase().flat_map(char::to_uppercase).flat_map(char::to_lowercase) {
        push_base_character(folded, output);
    }
    if is_uppercase && let Some(initial) = output.get_mut(start..=start) {
        initial.make_ascii_uppercase();
    }
}

/// Appends `character` unless it is ignored, and composes it with the preceding character where NFC does.
fn push_base_character(character: char, output: &mut String) {
    if let Some(replacement) = get_replacement(character) {
        return output.push_str(replacement);
    }
    let previous = output.chars().next_back().unwrap_or(' ');
    // These are letters of their own, not accented forms: й, ў and ї.
    let forms_letter = matches!((previous, character), ('и' | 'у', '\u{306}') | ('і', '\u{308}'));
    if is_ignored(character) && !forms_letter {
        return;
    }
    match compose(previous, character) {
        Some(composed) => {
            output.pop();
            output.push(composed);
        }
        None => output.push(character),
    }
}

/// Returns the replacement of a character that has no Unicode decomposition.
fn get_replacement(character: char) -> Option<&'static str> {
    let get_digit = |zero: char| {
        let value = character as usize - zero as usize;
        &"0123456789"[value..=value]
    };
    Some(match character {
        'æ' => "ae",
        'œ' => "oe",
        'ø' => "o",
        'ł' => "l",
        'đ' | 'ð' => "d",
        'ħ' => "h",
        'ŧ' => "t",
        'þ' => "th",
        '‘' | '’' | 'ʼ' | 'ʻ' => "'",
        '‐' | '–' | '−' => "-",
        // Variants of the Arabic letters alef, yeh, kaf and heh.
        '\u{671}' => "\u{627}",
        '\u{649}' | '\u{6cc}' => "\u{64a}",
        '\u{6a9}' => "\u{643}",
        '\u{629}' => "\u{647}",
        '\u{660}'..='\u{669}' => get_digit('\u{660}'),
        '\u{6f0}'..='\u{6f9}' => get_digit('\u{6f0}'),
        _ => return None,
    })
}

fn is_ignored(character: char) -> bool {
    match character {
        // Accents of Latin, Greek and Cyrillic, and the marks that decorate symbols.
        '\u{300}'..='\u{36f}'
        | '\u{1ab0}'..='\u{1aff}'
        | '\u{1dc0}'..='\u{1dff}'
        | '\u{20d0}'..='\u{20ff}' => true,
        '\u{fe20}'..='\u{fe2f}' => true,
        // Hebrew and Arabic vowel marks, and the tatweel that stretches an Arabic word.
        '\u{591}'..='\u{6ff}' => matches!(character, '\u{61c}' | '\u{640}') || is_combining_mark(character),
        // The soft hyphen, and zero-width and directional formatting characters.
        '\u{ad}'
        | '\u{200b}'..='\u{200f}'
        | '\u{202a}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}'
        | '\u{feff}' => true,
        // Variation selectors.
        '\u{180b}'..='\u{180f}' | '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}' => true,
        _ => false,
    }
}
