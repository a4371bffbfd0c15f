//! Classifies characters by how their script separates words.

use unicode_normalization::char::is_combining_mark;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Class {
    /// A letter, digit or mark of a script that has spaces between words.
    Word,
    /// Chinese, Japanese and Korean.
    Cjk,
    /// Thai, Lao, Myanmar and Khmer.
    SoutheastAsian,
    Separator,
}

pub(super) fn classify_character(character: char) -> Class {
    if !character.is_alphanumeric() && !is_combining_mark(character) {
        return Class::Separator;
    }
    match character {
        '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' => Class::SoutheastAsian,
        '\u{1100}'..='\u{11ff}' | '\u{3000}'..='\u{31ff}' => Class::Cjk,
        _ if is_han(character) || is_hangul_syllable(character) => Class::Cjk,
        _ => Class::Word,
    }
}

pub(super) fn is_han(character: char) -> bool {
    matches!(character, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

pub(super) fn is_hangul_syllable(character: char) -> bool {
    matches!(character, '\u{ac00}'..='\u{d7a3}')
}
