//! Detects pages whose text cannot be read from the file: scans, and fonts with no Unicode mapping.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::page::{Matrix, Page, Run};

/// Fewer glyphs than this are symbols or bullets.
const MIN_TEXT_GLYPHS: usize = 8;
/// The share of a page that images cover if it is a scan: with no text, and with text in its margins only.
const MIN_IMAGE_SHARES: [f32; 2] = [0.1, 0.7];
const MARGIN_SHARE: f32 = 0.1;
/// Text that was converted to outlines has a filled path for each letter or line.
const MIN_OUTLINE_FILLS: usize = 100;
/// A subset font with no mapping may number its glyphs from `!` in the order of their first use.
const FIRST_CODES: &str = "!\"#$%&'";

/// `upright` rotates the page so that its text is horizontal.
pub(super) fn is_scan(page: &Page, upright: Matrix) -> bool {
    let mut runs = page.runs.iter().filter(|run| run.count_visible_glyphs() > 0).peekable();
    let image_share = page.image_area / page.area.area();
    if runs.peek().is_none() {
        return image_share >= MIN_IMAGE_SHARES[0] || page.fill_count >= MIN_OUTLINE_FILLS;
    }
    // A scanner or a court adds a stamp or a page number.
    let area = upright.transform_box(page.area);
    let body = area.lly + area.height() * MARGIN_SHARE..area.ury - area.height() * MARGIN_SHARE;
    image_share >= MIN_IMAGE_SHARES[1]
        && !runs.any(|run| body.contains(&upright.transform_point(run.get_origin())[1]))
}

#[derive(Default)]
struct FontUsage {
    glyph_count: usize,
    unmapped_count: usize,
    first_code_count: usize,
    first_codes: HashSet<char>,
    /// Lower-case letters and characters outside ASCII, which wrongly mapped text rarely has.
    plausible_count: usize,
    digit_count: usize,
}

impl FontUsage {
    /// Whether the font's codes were taken for characters. The codes below 32 then have no mapping.
    fn has_wrong_letters(&self) -> bool {
        let mapped_count = self.glyph_count - self.unmapped_count;
        let has_control_codes =
            self.unmapped_count * 10 >= self.glyph_count && self.digit_count * 2 <= mapped_count;
        let has_first_codes = self.first_codes.len() >= 4 && self.first_code_count * 5 >= self.glyph_count;
        self.glyph_count >= MIN_TEXT_GLYPHS
            && self.plausible_count * 10 <= mapped_count
            && (has_control_codes || has_first_codes)
    }
}

/// Removes the glyphs of fonts that map to wrong letters. Returns whether the page has text that is not mapped.
pub(super) fn remove_unmapped_text(runs: &mut [Run]) -> bool {
    let mut usages: HashMap<_, FontUsage> = HashMap::default();
    for run in &*runs {
        let usage = usages.entry(Rc::as_ptr(&run.font)).or_default();
        usage.glyph_count += run.glyphs.len();
        for glyph in &run.glyphs {
            match glyph.text.chars().next() {
                None => usage.unmapped_count += 1,
                Some('a'..='z' | '\u{80}'..) => usage.plausible_count += 1,
                Some('0'..='9') => usage.digit_count += 1,
                Some(character) if FIRST_CODES.contains(character) => {
                    usage.first_code_count += 1;
                    usage.first_codes.insert(character);
                }
                Some(_) => {}
            }
        }
    }
    let (mut has_unmapped_text, mut unmapped_widths) = (false, Vec::new());
    for run in runs {
        let has_wrong_letters = usages.get(&Rc::as_ptr(&run.font)).is_some_and(FontUsage::has_wrong_letters);
        // Large brackets and arrows are drawn in pieces that have no mapping.
        let is_math =
            ["CMEX", "Math", "LINE10", "LCIRCLE", "XY"].iter().any(|name| run.font.name.contains(name));
        for glyph in &mut run.glyphs {
            if has_wrong_letters {
                glyph.text = Rc::default();
            }
            if !glyph.text.is_empty() || is_math {
                // A space between unmapped words does not end them.
                if &*glyph.text != " " {
                    unmapped_widths.clear();
                }
                continue;
            }
            unmapped_widths.push(glyph.width);
            // A row of one symbol is a rule or a rating.
            has_unmapped_text |= unmapped_widths.len() >= MIN_TEXT_GLYPHS
                && glyph.width != unmapped_widths[0]
                || unmapped_widths.len() >= MIN_TEXT_GLYPHS * 3;
        }
    }
    has_unmapped_text
}
