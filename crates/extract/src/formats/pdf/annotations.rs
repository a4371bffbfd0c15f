//! Form fields and typed notes, which become text at their positions, and links.

use std::rc::Rc;

use unpdf::parser::{
    backend::{PageBox, PageId, PdfBackend},
    raw::{PdfDict, PdfObject},
};

use super::{
    page::{Glyph, Mark, Matrix, Page, Run, UNITS_PER_EM},
    source::Source,
};

/// The annotation flags Hidden and NoView.
const HIDDEN_FLAGS: i64 = 1 << 1 | 1 << 5;
const PASSWORD_FLAG: i64 = 1 << 13;
const RADIO_FLAG: i64 = 1 << 15;
const PUSH_BUTTON_FLAG: i64 = 1 << 16;
const DEFAULT_FONT_SIZE: f32 = 10.0;

/// Text that is displayed in `area`.
pub(super) struct TypedText {
    text: String,
    area: PageBox,
}

/// Adds the marks of the page `id` to `page`, and returns its typed text.
pub(super) fn read_annotations(source: &Source, id: PageId, page: &mut Page) -> Vec<TypedText> {
    page.marks.extend(source.backend.struck_out_areas(id).into_iter().map(Mark::StrikeOut));
    let annotations = source.get_dictionary(id).and_then(|page| source.get_value(page, "Annots")?.as_array());
    let mut texts = Vec::new();
    for annotation in
        annotations.unwrap_or_default().iter().filter_map(|object| source.objects.resolve(object).as_dict())
    {
        let flags = source.get_value(annotation, "F").and_then(PdfObject::as_i64).unwrap_or(0);
        let Some(area) = get_area(source, annotation).filter(|_| flags & HIDDEN_FLAGS == 0) else { continue };
        let text = match source.get_name(annotation, "Subtype") {
            Some(b"Widget") => format_field(source, annotation),
            Some(b"FreeText") => {
                source.get_value(annotation, "Contents").and_then(|text| source.decode_text(text))
            }
            Some(b"Link") => {
                let url = source
                    .get_value(annotation, "A")
                    .and_then(|action| source.get_value(action.as_dict()?, "URI")?.as_str_bytes());
                page.marks.extend(url.map(|url| Mark::Link { area, url: url.to_vec() }));
                None
            }
            _ => None,
        };
        texts.extend(text.filter(|text| !text.trim().is_empty()).map(|text| TypedText { text, area }));
    }
    texts
}

fn get_area(source: &Source, annotation: &PdfDict) -> Option<PageBox> {
    let numbers = source
        .get_value(annotation, "Rect")?
        .as_array()?
        .iter()
        .map(|number| source.objects.resolve(number).as_f32());
    let [llx, lly, urx, ury] = numbers.collect::<Option<Vec<_>>>()?.try_into().ok()?;
    Some(Matrix::IDENTITY.transform_box(PageBox { llx, lly, urx, ury })).filter(|area| area.area() > 0.0)
}

fn format_field(source: &Source, widget: &PdfDict) -> Option<String> {
    let get_inherited =
        |key| source.iter_ancestors(Some(widget)).find_map(|field| source.get_value(field, key));
    let flags = get_inherited("Ff").and_then(PdfObject::as_i64).unwrap_or(0);
    let options = get_inherited("Opt").and_then(PdfObject::as_array).unwrap_or_default();
    match get_inherited("FT")?.as_name()? {
        b"Tx" if flags & PASSWORD_FLAG == 0 => source.decode_text(get_inherited("V")?),
        b"Ch" => {
            let value = get_inherited("V")?;
            let values = value
                .as_array()
                .unwrap_or(std::slice::from_ref(value))
                .iter()
                .filter_map(|value| source.decode_text(value));
            // An option may be a pair of its value and its displayed text.
            let find_label = |value: &String| {
                options.iter().find_map(|option| match source.objects.resolve(option).as_array()? {
                    [key, label] if source.decode_text(key).as_ref() == Some(value) => {
                        source.decode_text(label)
                    }
                    _ => None,
                })
            };
            Some(values.map(|value| find_label(&value).unwrap_or(value)).collect::<Vec<_>>().join(", "))
        }
        b"Btn" if flags & PUSH_BUTTON_FLAG == 0 => {
            let state = source
                .get_value(widget, "AS")
                .or_else(|| get_inherited("V"))
                .and_then(|state| source.decode_text(state));
            let Some(state) = state.filter(|state| !state.is_empty() && state != "Off") else {
                return Some("[ ]".to_owned());
            };
            // The name of a state may be an index into the options.
            let value = state
                .parse()
                .ok()
                .and_then(|index: usize| source.decode_text(options.get(index)?))
                .unwrap_or(state);
            let is_informative = flags & RADIO_FLAG != 0 && value.contains(char::is_alphabetic);
            Some(if is_informative { format!("[x] ({value})") } else { "[x]".to_owned() })
        }
        _ => None,
    }
}

/// Adds each text as one line that fits its area, on the baseline of its label if there is one.
pub(super) fn draw_texts(page: &mut Page, texts: &[TypedText], direction: i32) {
    if texts.is_empty() {
        return;
    }
    let upright = Matrix::from_quarter_turns(-direction);
    let labels: Vec<_> =
        page.runs.iter().map(|run| (upright.transform_point(run.get_origin()), run.get_size())).collect();
    // A larger size would make the text a heading.
    let mut sizes: Vec<_> = labels.iter().map(|(_, size)| *size).collect();
    sizes.sort_by(f32::total_cmp);
    let size = sizes.get(sizes.len() / 2).copied().unwrap_or(DEFAULT_FONT_SIZE);
    for TypedText { text, area } in texts {
        let area = upright.transform_box(*area);
        let first_baseline = area.ury - (area.height() / 2.0 + size * 0.3).min(size * 1.3);
        let nearest_label = labels
            .iter()
            .filter(|([_, y], _)| (y - first_baseline).abs() < size * 0.7)
            .min_by(|([left, _], _), ([right, _], _)| {
                (left - area.llx).abs().total_cmp(&(right - area.llx).abs())
            });
        let baseline = nearest_label.map_or(first_baseline, |([_, y], _)| *y);
        let text = format!(" {} ", text.split_whitespace().collect::<Vec<_>>().join(" "));
        // The library expects glyphs in the order of display.
        let text = unpdf::parser::bidi::reorder_bidi(&text);
        let width = (area.width() / size / text.chars().count() as f32).min(0.5) * UNITS_PER_EM;
        page.runs.push(Run {
            glyphs: text
                .split_inclusive(|_| true)
                .map(|text| Glyph { text: text.into(), width, gap: 0.0 })
                .collect(),
            font: Rc::default(),
            matrix: Matrix([size, 0.0, 0.0, size, area.llx, baseline])
                * Matrix::from_quarter_turns(direction),
            user_matrix: Matrix::IDENTITY,
            letter_spacing: 0.0,
            render_mode: 0,
            graphics_offset: page.graphics.len(),
        });
    }
}
