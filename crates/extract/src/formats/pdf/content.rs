//! Follows the operators of a page to the position of each glyph.

use std::{io::Write, rc::Rc};

use unpdf::parser::backend::{
    ContentOp, FormXObject, ObjectId, PageId, PaintedXObject, PdfBackend, PdfValue, ResourceScope,
    get_number_from_value,
};

use super::{
    fonts::{Font, FontCache},
    page::{Matrix, Page, Run, UNITS_PER_EM},
    source::{Source, convert_error},
};
use crate::{ExtractError, error::make_corrupt_error};

const MAX_FORM_DEPTH: usize = 32;

#[derive(Clone)]
struct GraphicsState {
    user_matrix: Matrix,
    font: Option<Rc<Font>>,
    font_size: f32,
    letter_spacing: f32,
    word_spacing: f32,
    horizontal_scale: f32,
    leading: f32,
    rise: f32,
    render_mode: i64,
}

struct Interpreter<'a> {
    source: &'a Source,
    fonts: &'a mut FontCache,
    page: Page,
    state: GraphicsState,
    saved_states: Vec<GraphicsState>,
    text_matrix: Matrix,
    line_matrix: Matrix,
    open_forms: Vec<ObjectId>,
}

pub(super) fn read_page(source: &Source, id: PageId, fonts: &mut FontCache) -> Result<Page, ExtractError> {
    let content = source.backend.page_content_with_losses(id).map_err(convert_error)?;
    let area = source.backend.crop_box(id);
    let mut interpreter = Interpreter {
        source,
        fonts,
        page: Page {
            runs: Vec::new(),
            graphics: Vec::new(),
            marks: Vec::new(),
            area,
            image_area: 0.0,
            fill_count: 0,
        },
        state: GraphicsState {
            user_matrix: Matrix::IDENTITY,
            font: None,
            font_size: 12.0,
            letter_spacing: 0.0,
            word_spacing: 0.0,
            horizontal_scale: 1.0,
            leading: 0.0,
            rise: 0.0,
            render_mode: 0,
        },
        saved_states: Vec::new(),
        text_matrix: Matrix::IDENTITY,
        line_matrix: Matrix::IDENTITY,
        open_forms: Vec::new(),
    };
    interpreter.run_stream(
        &[],
        (content.undecodable_streams == 0).then_some(&content.data),
        ResourceScope::page(id),
    )?;
    Ok(interpreter.page)
}

fn get_numbers<const N: usize>(operands: &[PdfValue]) -> Option<[f32; N]> {
    let mut numbers = [0.0; N];
    for (number, operand) in numbers.iter_mut().zip(operands.get(..N)?) {
        *number = get_number_from_value(operand)?;
    }
    Some(numbers)
}

impl Interpreter<'_> {
    /// Runs `prelude` and `content`, and restores the state. `content` is `None` if it could not be decompressed.
    fn run_stream(
        &mut self,
        prelude: &[ContentOp],
        content: Option<&[u8]>,
        scope: ResourceScope,
    ) -> Result<(), ExtractError> {
        let content = content.ok_or_else(|| make_corrupt_error("some pages cannot be parsed"))?;
        let operations = self.source.backend.decode_content(content).map_err(convert_error)?;
        self.save_state();
        let depth = self.saved_states.len();
        for operation in prelude.iter().chain(&operations) {
            match (operation.operator.as_str(), &operation.operands[..]) {
                ("q", _) => self.save_state(),
                ("Q", _) if self.saved_states.len() > depth => self.restore_state(),
                ("Do", [PdfValue::Name(name), ..]) => match self.source.backend.xobject(scope, name) {
                    Some(PaintedXObject::Form(form)) => self.run_form(&form, scope)?,
                    _ => self.draw_image(),
                },
                ("BI", _) => self.draw_image(),
                ("Tf", [PdfValue::Name(name), size, ..]) => {
                    self.state.font = Some(self.fonts.get_font(self.source, scope, name));
                    self.state.font_size = get_number_from_value(size).unwrap_or(self.state.font_size);
                }
                (operator @ ("BT" | "'" | "\""), operands) => self.run_text_operator(operator, operands),
                (operator, operands) if operator.starts_with('T') => {
                    self.run_text_operator(operator, operands)
                }
                (operator, operands) => self.run_graphics_operator(operator, operands),
            }
        }
        while self.saved_states.len() >= depth {
            self.restore_state();
        }
        Ok(())
    }

    fn save_state(&mut self) {
        self.saved_states.push(self.state.clone());
        self.page.graphics.extend(b"q\n");
    }

    fn restore_state(&mut self) {
        if let Some(state) = self.saved_states.pop() {
            self.state = state;
            self.page.graphics.extend(b"Q\n");
        }
    }

    fn run_form(&mut self, form: &FormXObject, scope: ResourceScope) -> Result<(), ExtractError> {
        if self.open_forms.contains(&form.id) || self.open_forms.len() >= MAX_FORM_DEPTH {
            return Ok(());
        }
        let build_operation = |operator, numbers: &[f32]| {
            ContentOp::new(operator, numbers.iter().copied().map(PdfValue::Real).collect())
        };
        let mut prelude = vec![build_operation("cm", &form.matrix)];
        if let Some(area) = form.bbox {
            let rectangle = [area.llx, area.lly, area.width(), area.height()];
            prelude.extend([
                build_operation("re", &rectangle),
                build_operation("W", &[]),
                build_operation("n", &[]),
            ]);
        }
        self.open_forms.push(form.id);
        self.run_stream(&prelude, form.content.as_deref(), ResourceScope::form(scope.page, form.id))?;
        self.open_forms.pop();
        Ok(())
    }

    fn draw_image(&mut self) {
        let [a, b, c, d, ..] = self.state.user_matrix.0;
        self.page.image_area += (a * d - b * c).abs();
        self.page.graphics.extend(b"/Image Do\n");
    }

    /// Copies the operators that the library's layout reads.
    fn run_graphics_operator(&mut self, operator: &str, operands: &[PdfValue]) {
        match operator {
            "cm" => {
                self.state.user_matrix =
                    get_numbers(operands).map_or(Matrix::IDENTITY, Matrix) * self.state.user_matrix
            }
            "f" | "F" | "f*" | "B" | "B*" | "b" | "b*" => self.page.fill_count += 1,
            "m" | "l" | "c" | "v" | "y" | "h" | "re" | "S" | "s" | "n" | "W" | "W*" | "sh" => {}
            "w" | "g" | "rg" | "k" | "cs" | "sc" | "scn" => {}
            _ => return,
        }
        let output = &mut self.page.graphics;
        for operand in operands {
            // Writing to a vector cannot fail.
            let _ = match operand {
                PdfValue::Integer(number) => write!(output, "{number} "),
                PdfValue::Real(number) => write!(output, "{number} "),
                PdfValue::Name(name) if name.iter().all(u8::is_ascii_alphanumeric) => {
                    write!(output, "/{} ", name.escape_ascii())
                }
                _ => write!(output, "/Other "),
            };
        }
        output.extend(operator.as_bytes());
        output.push(b'\n');
    }

    fn run_text_operator(&mut self, operator: &str, operands: &[PdfValue]) {
        let (state, number) = (&mut self.state, operands.first().and_then(get_number_from_value));
        match (operator, number) {
            ("Tc", Some(number)) => state.letter_spacing = number,
            ("Tw", Some(number)) => state.word_spacing = number,
            ("Tz", Some(number)) => state.horizontal_scale = number / 100.0,
            ("TL", Some(number)) => state.leading = number,
            ("Ts", Some(number)) => state.rise = number,
            ("Tr", Some(number)) => state.render_mode = number as i64,
            ("BT", _) => self.start_line(Matrix::IDENTITY),
            ("Tm", _) if let Some(matrix) = get_numbers(operands) => self.start_line(Matrix(matrix)),
            ("Td" | "TD", _) if let Some([x, y]) = get_numbers(operands) => {
                if operator == "TD" {
                    state.leading = -y;
                }
                self.start_line(Matrix::from_translation([x, y]) * self.line_matrix);
            }
            ("T*" | "'" | "\"", _) => {
                if let Some(spacings) = get_numbers(operands) {
                    [state.word_spacing, state.letter_spacing] = spacings;
                }
                self.start_line(Matrix::from_translation([0.0, -self.state.leading]) * self.line_matrix);
                self.show_text(operands.last().map_or(&[], std::slice::from_ref));
            }
            ("Tj", _) => self.show_text(operands),
            ("TJ", _) if let Some(PdfValue::Array(items)) = operands.first() => self.show_text(items),
            _ => {}
        }
    }

    fn start_line(&mut self, matrix: Matrix) {
        (self.text_matrix, self.line_matrix) = (matrix, matrix);
    }

    /// `items` are strings, and numbers that move the next glyph back.
    fn show_text(&mut self, items: &[PdfValue]) {
        let (state, size) = (&self.state, self.state.font_size);
        let Some(font) = state.font.as_ref().filter(|_| size != 0.0) else { return };
        let (mut glyphs, mut gap) = (Vec::new(), 0.0);
        for item in items {
            if let PdfValue::Str(bytes) = item {
                let first_index = glyphs.len();
                font.push_glyphs(self.source, bytes, state.word_spacing / size * UNITS_PER_EM, &mut glyphs);
                if let Some(glyph) = glyphs.get_mut(first_index) {
                    glyph.gap = std::mem::take(&mut gap);
                }
            } else {
                gap -= get_number_from_value(item).unwrap_or(0.0);
            }
        }
        let letter_spacing = state.letter_spacing / size * UNITS_PER_EM;
        let get_width = |width: f32| if font.style.is_vertical { -UNITS_PER_EM } else { width };
        let length =
            gap + glyphs.iter().map(|glyph| glyph.gap + get_width(glyph.width) + letter_spacing).sum::<f32>();
        let matrix =
            Matrix([size * state.horizontal_scale, 0.0, 0.0, size, 0.0, state.rise]) * self.text_matrix;
        let advance = length / UNITS_PER_EM * size;
        let advance =
            if font.style.is_vertical { [0.0, advance] } else { [advance * state.horizontal_scale, 0.0] };
        self.text_matrix = Matrix::from_translation(advance) * self.text_matrix;
        if !glyphs.is_empty() {
            self.page.runs.push(Run {
                glyphs,
                font: font.style.clone(),
                matrix,
                user_matrix: state.user_matrix,
                letter_spacing,
                render_mode: state.render_mode,
                graphics_offset: self.page.graphics.len(),
            });
        }
    }
}
