//! Corrects how the library decodes a font that has no `ToUnicode` map, where it would return wrong letters.

use unpdf::parser::raw::{PdfDict, PdfObject, stream};

use super::source::Source;

/// The library knows the characters of these collections.
const STANDARD_ORDERINGS: [&[u8]; 5] = [b"Japan1", b"GB1", b"CNS1", b"Korea1", b"KR"];
/// With a number, these are names that only number the glyphs.
const INDEX_PREFIXES: [&str; 6] = ["", "g", "gid", "glyph", "cid", "index"];

#[derive(Default)]
pub(super) enum CodeMapping {
    #[default]
    Unchanged,
    /// The glyph id of each code, in two bytes. The library looks codes up in the font as if they were glyph ids.
    GlyphIds(Vec<u8>),
    /// Codes whose glyph names mean nothing. The library takes the codes for characters.
    Unmapped(Vec<u8>),
}

impl CodeMapping {
    pub fn read(source: &Source, font: &PdfDict) -> Self {
        match source.get_name(font, "Subtype") {
            _ if source.get_value(font, "ToUnicode").is_some() => Self::Unchanged,
            Some(b"Type0") => read_glyph_ids(source, font).map_or_default(Self::GlyphIds),
            _ => list_unmapped_codes(source, font).map_or_default(Self::Unmapped),
        }
    }

    /// Returns the code to decode in place of `code`, which is empty if it has no character. `None` is no change.
    pub fn map_code(&self, code: &[u8]) -> Option<&[u8]> {
        match (self, code) {
            (Self::GlyphIds(ids), &[high, low]) => {
                let id = ids.as_chunks::<2>().0.get(usize::from(u16::from_be_bytes([high, low])));
                Some(id.map_or(&[], |id| id))
            }
            (Self::Unmapped(codes), [code]) if codes.contains(code) => Some(&[]),
            _ => None,
        }
    }
}

fn read_glyph_ids(source: &Source, font: &PdfDict) -> Option<Vec<u8>> {
    let descendant =
        source.objects.resolve(source.get_value(font, "DescendantFonts")?.as_array()?.first()?).as_dict()?;
    let ordering = source
        .get_value(descendant, "CIDSystemInfo")
        .and_then(|info| source.get_value(info.as_dict()?, "Ordering")?.as_str_bytes());
    if !source.get_name(font, "Encoding")?.starts_with(b"Identity")
        || STANDARD_ORDERINGS.contains(&ordering.unwrap_or_default())
    {
        return None;
    }
    stream::decompress(source.get_value(descendant, "CIDToGIDMap")?.as_stream()?).ok()
}

fn list_unmapped_codes(source: &Source, font: &PdfDict) -> Option<Vec<u8>> {
    let (mut codes, mut code) = (Vec::new(), 0);
    for entry in
        source.get_value(source.get_value(font, "Encoding")?.as_dict()?, "Differences")?.as_array()?
    {
        if let PdfObject::Name(name) = entry {
            let name = String::from_utf8_lossy(name);
            let (prefix, digits) =
                name.split_at(name.find(|character: char| character.is_ascii_digit()).unwrap_or(0));
            // A name that repeats the code shows that the font has kept a standard encoding.
            if INDEX_PREFIXES.contains(&prefix) && digits.parse().is_ok_and(|number: i64| number != code) {
                codes.extend(u8::try_from(code));
            }
            code = code.saturating_add(1);
        } else {
            code = entry.as_i64()?;
        }
    }
    Some(codes)
}
