//! Decodes strings to glyphs. The library finds the font again on every call, so each code is decoded once.

use std::{cell::RefCell, rc::Rc};

use foldhash::HashMap;
use unpdf::parser::{
    backend::{BackendFontInfo, DecodedRun, PdfBackend, ResourceScope},
    raw::PdfDict,
};

use super::{
    mapping::CodeMapping,
    page::{FontStyle, Glyph, UNITS_PER_EM},
    source::Source,
};
use crate::document::map_symbol_font;

/// For a font that states no widths.
const DEFAULT_WIDTH: f32 = UNITS_PER_EM / 2.0;

pub(super) struct Font {
    pub style: Rc<FontStyle>,
    scope: ResourceScope,
    resource_name: Vec<u8>,
    /// The bytes in each code. `None` if that varies, in which case whole strings are decoded.
    code_length: Option<usize>,
    mapping: CodeMapping,
    glyphs_by_code: RefCell<HashMap<Vec<u8>, Vec<Glyph>>>,
}

#[derive(Default)]
pub(super) struct FontCache {
    /// By the address of the font's dictionary.
    fonts: HashMap<usize, Rc<Font>>,
    last_scope: Option<(ResourceScope, Vec<BackendFontInfo>)>,
}

impl FontCache {
    pub fn get_font(&mut self, source: &Source, scope: ResourceScope, name: &[u8]) -> Rc<Font> {
        let owners = scope.form.and_then(|form| source.get_dictionary(form));
        let dictionary = owners
            .into_iter()
            .chain(source.iter_ancestors(source.get_dictionary(scope.page)))
            .find_map(|owner| {
                let fonts =
                    source.get_value(source.get_value(owner, "Resources")?.as_dict()?, "Font")?.as_dict()?;
                source.objects.resolve(fonts.get(name)?).as_dict()
            });
        let key = dictionary.map_or(0, |dictionary| std::ptr::from_ref(dictionary).addr());
        if let Some(font) = self.fonts.get(&key) {
            return font.clone();
        }
        self.last_scope.take_if(|(last_scope, _)| *last_scope != scope);
        let (_, infos) = self
            .last_scope
            .get_or_insert_with(|| (scope, source.backend.page_fonts(scope).unwrap_or_default()));
        let style = infos.iter().find(|info| info.name == name).map_or_default(|info| FontStyle {
            name: info.base_font.clone(),
            is_bold: info.bold,
            is_italic: info.italic,
            is_fixed_pitch: info.fixed_pitch,
            is_vertical: source.backend.is_vertical_font(scope, name),
        });
        let code_length = dictionary.map_or(Some(1), |dictionary| get_code_length(source, dictionary));
        let font = Font {
            style: Rc::new(style),
            scope,
            resource_name: name.to_vec(),
            code_length,
            mapping: dictionary.map_or_default(|dictionary| CodeMapping::read(source, dictionary)),
            glyphs_by_code: RefCell::default(),
        };
        self.fonts.entry(key).or_insert(Rc::new(font)).clone()
    }
}

fn get_code_length(source: &Source, font: &PdfDict) -> Option<usize> {
    match (source.get_name(font, "Subtype"), source.get_name(font, "Encoding")) {
        (Some(b"Type0"), Some(b"Identity-H" | b"Identity-V")) => Some(2),
        (Some(b"Type0"), _) => None,
        _ => Some(1),
    }
}

impl Font {
    /// Appends the glyphs of `bytes`. `word_spacing` widens each one-byte code 32.
    pub fn push_glyphs(&self, source: &Source, bytes: &[u8], word_spacing: f32, output: &mut Vec<Glyph>) {
        let mut glyphs_by_code = self.glyphs_by_code.borrow_mut();
        for code in bytes.chunks(self.code_length.unwrap_or(bytes.len().max(1))) {
            if let Some(glyphs) = glyphs_by_code.get(code) {
                output.extend_from_slice(glyphs);
            } else {
                let mut run = source.backend.decode_run(self.scope, &self.resource_name, code);
                if let Some(mapped_code) = self.mapping.map_code(code) {
                    run.decoded = source.backend.decode_text(self.scope, &self.resource_name, mapped_code);
                    run.clusters = None;
                }
                let glyphs = self.split_glyphs(run);
                output.extend_from_slice(glyphs_by_code.entry(code.to_vec()).or_insert(glyphs));
            }
            if code == b" "
                && let Some(space) = output.last_mut()
            {
                space.width += word_spacing;
            }
        }
    }

    fn split_glyphs(&self, DecodedRun { decoded, glyphs, clusters }: DecodedRun) -> Vec<Glyph> {
        let Some(advances) = glyphs else {
            return vec![
                self.build_glyph(&decoded.text, DEFAULT_WIDTH * decoded.text.chars().count().max(1) as f32),
            ];
        };
        let sum_widths =
            |range| advances.get(range).unwrap_or(&advances[..0]).iter().map(|advance| advance.width).sum();
        match clusters {
            Some(clusters) => clusters
                .into_iter()
                .map(|cluster| {
                    self.build_glyph(
                        decoded.text.get(cluster.text).unwrap_or_default(),
                        sum_widths(cluster.glyphs),
                    )
                })
                .collect(),
            None if advances.len() > 1 && advances.len() == decoded.text.chars().count() => {
                let texts = decoded.text.split_inclusive(|_| true);
                texts.zip(&advances).map(|(text, advance)| self.build_glyph(text, advance.width)).collect()
            }
            None => vec![self.build_glyph(&decoded.text, sum_widths(0..advances.len()))],
        }
    }

    fn build_glyph(&self, text: &str, width: f32) -> Glyph {
        let is_private = |character: char| matches!(character, '\u{e000}'..='\u{f8ff}' | '\u{f0000}'..);
        // The name of an embedded subset is a tag, `+`, the family, and perhaps `-` and a style.
        let family = self.style.name.rsplit('+').next().and_then(|name| name.split(['-', ',']).next());
        let mut text = map_symbol_font(text, family.filter(|_| text.contains(is_private))).into_owned();
        text = text
            .chars()
            .filter_map(|character| match character {
                // Adobe's small capitals and old-style digits.
                '\u{f721}'..='\u{f7ff}' => char::from_u32(u32::from(character) - 0xf700),
                '\u{ad}' if width > 0.0 => Some('-'),
                '\u{fffd}' => None,
                _ => Some(character).filter(|character| !is_private(*character)),
            })
            .collect();
        // The library reverses a right-to-left line letter by letter, but a ligature is already in logical order.
        if unpdf::parser::bidi::contains_rtl(&text) {
            text = text.chars().rev().collect();
        }
        Glyph { text: text.into(), width, gap: 0.0 }
    }
}
