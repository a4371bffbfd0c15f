//! Renders a page and recognizes its text.

use foldhash::HashSet;
use unpdf::{PdfParser, parser::raster::RasterOptions};

use super::source::convert_error;
use crate::{
    ExtractError,
    document::{Block, flatten_blocks},
    formats::{context::ParseContext, ocr::recognize_image},
};

const POINTS_PER_INCH: f32 = 72.0;
const DOTS_PER_INCH: f32 = 300.0;
/// A larger page gets a lower resolution.
const MAX_SIDE_PIXELS: f32 = 4200.0;

/// Returns the paragraphs of the page `number` that are not in its `typed_blocks`, or `None` if it is illegible.
pub(super) fn recognize_page(
    parser: &PdfParser,
    number: u32,
    longest_side: f32,
    typed_blocks: &[Block],
    context: &ParseContext,
) -> Result<Option<Vec<Block>>, ExtractError> {
    let dpi = DOTS_PER_INCH.min(MAX_SIDE_PIXELS / longest_side * POINTS_PER_INCH);
    let raster = parser
        .render_page(number, &RasterOptions { dpi, ..RasterOptions::default() })
        .map_err(convert_error)?;
    if raster.gaps.images + raster.gaps.inline_images > 0 {
        return Ok(None);
    }
    let mut image = format!("P5 {} {} 255\n", raster.width, raster.height).into_bytes();
    let header_length = image.len();
    image.extend(raster.rgba.as_chunks().0.iter().map(|[red, green, blue, _]| {
        ((u16::from(*red) * 5 + u16::from(*green) * 9 + u16::from(*blue) * 2) / 16) as u8
    }));
    drop(raster);
    let mut blocks = recognize_image(&image, context)?;
    // Tesseract does not turn a page that is upside down if it has little text.
    if blocks.is_none() {
        image[header_length..].reverse();
        blocks = recognize_image(&image, context)?;
    }
    if let Some(blocks) = &mut blocks {
        let typed_text = flatten_blocks(typed_blocks);
        let typed_words: HashSet<_> = split_words(&typed_text).collect();
        blocks.retain(|block| {
            let text = flatten_blocks(std::slice::from_ref(block));
            split_words(&text).filter(|word| !typed_words.contains(word)).count() * 5
                > split_words(&text).count()
        });
    }
    Ok(blocks)
}

fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty())
}
