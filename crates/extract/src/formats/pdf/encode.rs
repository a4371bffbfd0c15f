//! Writes the runs of a page as a PDF whose fonts have only widths and Unicode mappings.

use std::{
    io::{self, Write},
    rc::Rc,
};

use foldhash::HashMap;
use unpdf::parser::backend::PageBox;

use super::page::{FontStyle, Mark, Matrix, Page, Run, UNITS_PER_EM};

/// The number of the page with the runs. The library parses the first page that has text one more time, so that is a
/// placeholder.
pub(super) const PAGE_NUMBER: u32 = 2;
/// The objects before the fonts are the catalog, the page tree, and each page and its content.
const FIRST_FONT_NUMBER: usize = 7;
const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";

/// A code is an index into `glyphs`, whose entries are a text and a width.
struct FontTable<'a> {
    style: &'a Rc<FontStyle>,
    glyphs: Vec<(&'a str, f32)>,
    codes: HashMap<(&'a str, u32), u16>,
}

/// `upright` rotates the page.
pub(super) fn encode_page(page: &Page, runs: &[Run], upright: Matrix) -> io::Result<Vec<u8>> {
    let (mut content, mut fonts, mut graphics_offset) = (Vec::new(), Vec::<FontTable>::new(), 0);
    write_numbers(&mut content, &upright.0, "cm\n")?;
    let mut previous_state = None;
    for run in runs {
        if run.graphics_offset != graphics_offset {
            if previous_state.take().is_some() {
                content.extend(b"ET\n");
            }
            content.extend(&page.graphics[graphics_offset..run.graphics_offset]);
            graphics_offset = run.graphics_offset;
        }
        let has_capacity = |font: &FontTable| font.glyphs.len() + run.glyphs.len() <= usize::from(u16::MAX);
        let index = fonts
            .iter()
            .position(|font| Rc::ptr_eq(font.style, &run.font) && has_capacity(font))
            .unwrap_or(fonts.len());
        if index == fonts.len() {
            fonts.push(FontTable { style: &run.font, glyphs: Vec::new(), codes: HashMap::default() });
        }
        let state = (run.render_mode, run.letter_spacing / UNITS_PER_EM);
        if previous_state.is_none() {
            content.extend(b"BT ");
        }
        write!(content, "/F{index} 1 Tf ")?;
        if previous_state.replace(state) != Some(state) {
            write!(content, "{} Tr {} Tc ", state.0, state.1)?;
        }
        write_numbers(&mut content, &run.matrix.0, "Tm [")?;
        write_glyphs(&mut content, run, &mut fonts[index])?;
        content.extend(b"] TJ\n");
    }
    content.extend(b"ET\n");
    content.extend(&page.graphics[graphics_offset..]);

    let mut page_object = b"<</Type/Page/Contents 4 0 R/MediaBox".to_vec();
    write_box(&mut page_object, upright.transform_box(page.area))?;
    page_object.extend(b"/Resources<</Font<<");
    for (index, font) in fonts.iter().enumerate() {
        write!(page_object, "/F{index}")?;
        write_font(&mut page_object, font, FIRST_FONT_NUMBER + 2 * index)?;
    }
    page_object.extend(b">>>>/Annots[");
    for mark in &page.marks {
        write_mark(&mut page_object, mark, upright)?;
    }
    page_object.extend(b"]>>");
    let mut objects = vec![
        b"<</Type/Catalog/Pages 2 0 R>>".to_vec(),
        b"<</Type/Pages/Count 2/Kids[5 0 R 3 0 R]>>".to_vec(),
        page_object,
        build_stream(&content),
        b"<</Type/Page/Contents 6 0 R>>".to_vec(),
        build_stream(b"Tj"),
    ];
    for font in &fonts {
        objects.extend([build_descendant_font(font)?, build_stream(&build_unicode_map(font))]);
    }
    build_file(&objects)
}

fn write_glyphs<'a>(output: &mut Vec<u8>, run: &'a Run, font: &mut FontTable<'a>) -> io::Result<()> {
    let mut is_in_string = false;
    for glyph in &run.glyphs {
        if glyph.gap != 0.0 {
            write!(output, "{}{} ", if is_in_string { ">" } else { "" }, -glyph.gap)?;
            is_in_string = false;
        }
        let width = glyph.width.round();
        let code = *font.codes.entry((&glyph.text, width.to_bits())).or_insert_with(|| {
            font.glyphs.push((&glyph.text, width));
            (font.glyphs.len() - 1) as u16
        });
        if !std::mem::replace(&mut is_in_string, true) {
            output.push(b'<');
        }
        write_hex(output, code.to_be_bytes());
    }
    if is_in_string {
        output.push(b'>');
    }
    Ok(())
}

fn write_hex(output: &mut Vec<u8>, bytes: impl IntoIterator<Item = u8>) {
    for byte in bytes {
        output.extend([byte >> 4, byte & 0xf].map(|digit| HEX_DIGITS[usize::from(digit)]));
    }
}

fn write_numbers(output: &mut Vec<u8>, numbers: &[f32], suffix: &str) -> io::Result<()> {
    for number in numbers {
        write!(output, "{} ", if number.is_finite() { *number } else { 0.0 })?;
    }
    output.write_all(suffix.as_bytes())
}

fn write_box(output: &mut Vec<u8>, area: PageBox) -> io::Result<()> {
    output.push(b'[');
    write_numbers(output, &[area.llx, area.lly, area.urx, area.ury], "]")
}

fn write_mark(output: &mut Vec<u8>, mark: &Mark, upright: Matrix) -> io::Result<()> {
    match mark {
        Mark::Link { area, url } => {
            output.extend(b"<</Subtype/Link/A<</S/URI/URI<");
            write_hex(output, url.iter().copied());
            output.extend(b">>>/Rect");
            write_box(output, upright.transform_box(*area))?;
        }
        Mark::StrikeOut(area) => {
            let PageBox { llx, lly, urx, ury } = upright.transform_box(*area);
            output.extend(b"<</Subtype/StrikeOut/QuadPoints[");
            write_numbers(output, &[llx, ury, urx, ury, llx, lly, urx, lly], "]")?;
        }
    }
    output.write_all(b">>")
}

/// The objects `number` and `number + 1` are the font's widths and its Unicode mapping.
fn write_font(output: &mut Vec<u8>, font: &FontTable, number: usize) -> io::Result<()> {
    let name =
        font.style.name.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "");
    let direction = if font.style.is_vertical { 'V' } else { 'H' };
    write!(output, "<</Subtype/Type0/BaseFont/X{name}/Encoding/Identity-{direction}")?;
    write!(output, "/DescendantFonts[{number} 0 R]/ToUnicode {} 0 R>>", number + 1)
}

fn build_descendant_font(font: &FontTable) -> io::Result<Vec<u8>> {
    let FontStyle { is_bold, is_italic, is_fixed_pitch, .. } = **font.style;
    let flags = u32::from(is_fixed_pitch) | u32::from(is_italic) << 6 | u32::from(is_bold) << 18;
    let mut output = format!("<</Subtype/CIDFontType2/FontDescriptor<</Flags {flags}>>/W[0[").into_bytes();
    for (_, width) in &font.glyphs {
        write!(output, "{} ", *width as i32)?;
    }
    output.extend(b"]]>>");
    Ok(output)
}

fn build_unicode_map(font: &FontTable) -> Vec<u8> {
    let mut output = format!(
        "1 begincodespacerange\n<0000> <ffff>\nendcodespacerange\n{} beginbfchar\n",
        font.glyphs.len()
    )
    .into_bytes();
    for ((text, _), code) in font.glyphs.iter().zip(0..=u16::MAX) {
        output.push(b'<');
        write_hex(&mut output, code.to_be_bytes());
        output.extend(b"> <");
        write_hex(&mut output, text.encode_utf16().flat_map(u16::to_be_bytes));
        output.extend(b">\n");
    }
    output.extend(b"endbfchar\n");
    output
}

fn build_stream(data: &[u8]) -> Vec<u8> {
    [format!("<</Length {}>>\nstream\n", data.len()).as_bytes(), data, b"\nendstream"].concat()
}

fn build_file(objects: &[Vec<u8>]) -> io::Result<Vec<u8>> {
    let size = objects.len() + 1;
    let (mut output, mut table) = (b"%PDF-1.7\n".to_vec(), format!("xref\n0 {size}\n0000000000 65535 f \n"));
    for (object, number) in objects.iter().zip(1..) {
        table += &format!("{:010} 00000 n \n", output.len());
        writeln!(output, "{number} 0 obj")?;
        output.extend(object);
        output.extend(b"\nendobj\n");
    }
    let table_offset = output.len();
    write!(output, "{table}trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{table_offset}\n%%EOF\n")?;
    Ok(output)
}
