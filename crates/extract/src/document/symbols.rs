//! Fonts that display another character than the one that was typed: `m` in the font Symbol is a mu.

use std::borrow::Cow;

/// The characters of the font Symbol from 0x20 and from 0xA0.
const SYMBOL_LOW: &str =
    " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼";
const SYMBOL_HIGH: &str =
    " ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪ 〉∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭";
/// Word stores the codes of these fonts as they are, or in this block of private-use characters.
const PRIVATE_USE_BLOCK: u32 = 0xf000;

/// Returns the characters that `text` displays in the font `font_name`.
pub(crate) fn map_symbol_font<'a>(text: &'a str, font_name: Option<&str>) -> Cow<'a, str> {
    let map_code = match font_name.map(str::trim) {
        Some(name) if name.eq_ignore_ascii_case("Symbol") || name.eq_ignore_ascii_case("SymbolMT") => {
            map_symbol_code
        }
        Some(name) if name.eq_ignore_ascii_case("Wingdings") => map_wingdings_code,
        _ => return text.into(),
    };
    let map_character = |character: char| {
        let code = u32::from(character);
        u8::try_from(code.checked_sub(PRIVATE_USE_BLOCK).unwrap_or(code))
            .ok()
            .and_then(map_code)
            .unwrap_or(character)
    };
    text.chars().map(map_character).collect()
}

fn map_symbol_code(code: u8) -> Option<char> {
    match code {
        0x20..0x7f => SYMBOL_LOW.chars().nth(usize::from(code - 0x20)),
        0xa0.. => SYMBOL_HIGH.chars().nth(usize::from(code - 0xa0)),
        _ => None,
    }
}

fn map_wingdings_code(code: u8) -> Option<char> {
    Some(match code {
        ..=b' ' | 0xa0 => return None,
        b'J' => '☺',
        b'L' => '☹',
        b'o' | b'p' | b'q' | b'r' | 0xa8 => '☐',
        b'x' | 0xfd => '☒',
        0xfe => '☑',
        0xfb => '✗',
        0xfc => '✓',
        0xdf | 0xe7 => '←',
        0xe0 | 0xe8 => '→',
        0xe1 | 0xe9 => '↑',
        0xe2 | 0xea => '↓',
        _ => '•',
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_and_private_use_codes_map_to_the_displayed_characters() {
        assert_eq!([SYMBOL_LOW, SYMBOL_HIGH].map(|table| table.chars().count()), [95, 95]);
        assert_eq!(map_symbol_font("5 mW\u{f044}£³±å μ", Some("Symbol")), "5 μΩΔ≤≥±∑ μ");
        assert_eq!(map_symbol_font("üþ", Some("wingdings")), "✓☑");
        assert_eq!(map_symbol_font("mg", Some("Segoe UI Symbol")), "mg");
    }
}
