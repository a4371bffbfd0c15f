//! The glyphs and graphics of one page.

use std::{ops::Mul, rc::Rc};

use unpdf::parser::backend::PageBox;

/// Widths and gaps are in this fraction of the font size.
pub(super) const UNITS_PER_EM: f32 = 1000.0;

pub(super) type Point = [f32; 2];

/// PDF's `[a b c d e f]`. `first * second` applies `first` first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Matrix(pub [f32; 6]);

impl Matrix {
    pub const IDENTITY: Self = Self([1.0, 0.0, 0.0, 1.0, 0.0, 0.0]);

    pub fn from_translation([x, y]: Point) -> Self {
        Self([1.0, 0.0, 0.0, 1.0, x, y])
    }

    /// Rotates counterclockwise about the origin.
    pub fn from_quarter_turns(turn_count: i32) -> Self {
        let (cosine, sine) =
            [(1.0, 0.0), (0.0, 1.0), (-1.0, 0.0), (0.0, -1.0)][turn_count.rem_euclid(4) as usize];
        Self([cosine, sine, -sine, cosine, 0.0, 0.0])
    }

    pub fn transform_point(self, [x, y]: Point) -> Point {
        let [a, b, c, d, e, f] = self.0;
        [a * x + c * y + e, b * x + d * y + f]
    }

    pub fn transform_box(self, area: PageBox) -> PageBox {
        let [[x1, y1], [x2, y2]] =
            [[area.llx, area.lly], [area.urx, area.ury]].map(|corner| self.transform_point(corner));
        PageBox { llx: x1.min(x2), lly: y1.min(y2), urx: x1.max(x2), ury: y1.max(y2) }
    }
}

impl Mul for Matrix {
    type Output = Self;

    fn mul(self, second: Self) -> Self {
        let ([a, b, c, d, e, f], [g, h, i, j, ..]) = (self.0, second.0);
        let [x, y] = second.transform_point([e, f]);
        Self([a * g + b * i, a * h + b * j, c * g + d * i, c * h + d * j, x, y])
    }
}

/// What the layout needs to know of a font.
#[derive(Debug, Default)]
pub(super) struct FontStyle {
    pub name: String,
    pub is_bold: bool,
    pub is_italic: bool,
    pub is_fixed_pitch: bool,
    pub is_vertical: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Glyph {
    /// Empty if the font has no Unicode mapping for the glyph, or if the glyph was removed.
    pub text: Rc<str>,
    pub width: f32,
    /// The displacement before the glyph.
    pub gap: f32,
}

/// The glyphs of one text operator.
#[derive(Clone, Debug)]
pub(super) struct Run {
    pub glyphs: Vec<Glyph>,
    pub font: Rc<FontStyle>,
    /// From a space whose unit is the font size, with the run at its origin, to the current user space.
    pub matrix: Matrix,
    /// From that user space to the page.
    pub user_matrix: Matrix,
    /// The displacement after each glyph.
    pub letter_spacing: f32,
    pub render_mode: i64,
    /// The length of [`Page::graphics`] when the run was drawn.
    pub graphics_offset: usize,
}

impl Run {
    pub fn get_page_matrix(&self) -> Matrix {
        self.matrix * self.user_matrix
    }

    pub fn get_origin(&self) -> Point {
        self.get_page_matrix().transform_point([0.0, 0.0])
    }

    /// Returns the font size on the page.
    pub fn get_size(&self) -> f32 {
        let [_, _, c, d, ..] = self.get_page_matrix().0;
        c.hypot(d)
    }

    /// Returns where each glyph starts and ends on the baseline, in units of the font size.
    pub fn iter_extents(&self) -> impl Iterator<Item = [f32; 2]> {
        self.glyphs.iter().scan(0.0, |position, glyph| {
            let start = *position + glyph.gap;
            *position = start + glyph.width + self.letter_spacing;
            Some([start / UNITS_PER_EM, (start + glyph.width) / UNITS_PER_EM])
        })
    }

    /// Returns where the first glyph starts and the last one ends on the page.
    pub fn get_end_points(&self) -> [Point; 2] {
        let start = self.glyphs.first().map_or(0.0, |glyph| glyph.gap / UNITS_PER_EM);
        let end = self.iter_extents().last().map_or(0.0, |[_, end]| end);
        [start, end].map(|x| self.get_page_matrix().transform_point([x, 0.0]))
    }

    /// Converts a point of the page to the run's own space.
    pub fn locate_point(&self, [x, y]: Point) -> Point {
        let [a, b, c, d, e, f] = self.get_page_matrix().0;
        let determinant = a * d - b * c;
        [(d * (x - e) - c * (y - f)) / determinant, (a * (y - f) - b * (x - e)) / determinant]
    }

    pub fn iter_characters(&self) -> impl DoubleEndedIterator<Item = char> {
        self.glyphs.iter().flat_map(|glyph| glyph.text.chars())
    }

    pub fn count_visible_glyphs(&self) -> usize {
        self.glyphs.iter().filter(|glyph| !glyph.text.trim_start().is_empty()).count()
    }
}

/// An annotation that styles the text below it.
pub(super) enum Mark {
    Link { area: PageBox, url: Vec<u8> },
    StrikeOut(PageBox),
}

pub(super) struct Page {
    pub runs: Vec<Run>,
    /// The operators that draw paths and images, which delimit tables and clip text. Their saves and restores balance.
    pub graphics: Vec<u8>,
    pub marks: Vec<Mark>,
    pub area: PageBox,
    /// The sum of the areas of the images.
    pub image_area: f32,
    pub fill_count: usize,
}
