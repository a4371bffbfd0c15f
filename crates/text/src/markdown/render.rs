//! Converts part of a body to the text that is embedded and indexed.

use std::ops::Range;

use super::layout::{Layout, Role};

/// A longer run of one punctuation character, such as the dots in a table of contents, is shortened to this length.
const MAX_REPEAT_COUNT: usize = 3;

/// Returns the text in `range` without markup or padding, and without the headings at `omitted_headings`.
pub(crate) fn render_text(layout: &Layout<'_>, range: Range<usize>, omitted_headings: &[usize]) -> String {
    let mut writer = Writer { output: String::with_capacity(range.len().min(1 << 12)), ..Writer::default() };
    let mut offset = range.start;
    let first_index = layout.headings.partition_point(|heading| heading.range.start < range.start);
    for (index, heading) in layout.headings.iter().enumerate().skip(first_index) {
        if heading.range.end > range.end {
            break;
        }
        writer.write_range(layout, offset..heading.range.start);
        if !omitted_headings.contains(&index) {
            writer.write_text(&heading.text);
        }
        writer.write_text("\n");
        offset = heading.range.end;
    }
    writer.write_range(layout, offset..range.end);
    writer.output
}

/// What was skipped since the last character that was written.
#[derive(Default)]
struct Gap {
    line_break_count: usize,
    has_cell_separator: bool,
    has_space: bool,
    has_markup: bool,
}

#[derive(Default)]
struct Writer {
    output: String,
    gap: Option<Gap>,
    last_character: char,
    repeat_count: usize,
}

impl Writer {
    fn write_range(&mut self, layout: &Layout<'_>, range: Range<usize>) {
        let mut offset = range.start;
        for run in layout.roles[range].chunk_by(|left, right| left == right) {
            let text = &layout.text[offset..offset + run.len()];
            offset += run.len();
            match run[0] {
                Role::Text | Role::Label => self.write_text(text),
                Role::Entity => self.write_text(&html_escape::decode_html_entities(text)),
                Role::CellSeparator => self.gap.get_or_insert_default().has_cell_separator = true,
                Role::Markup | Role::Excluded | Role::Binary => {
                    self.gap.get_or_insert_default().has_markup = true
                }
            }
        }
    }

    fn write_text(&mut self, text: &str) {
        for character in text.chars() {
            if character.is_whitespace() {
                let gap = self.gap.get_or_insert_default();
                gap.has_space = true;
                gap.line_break_count += usize::from(character == '\n');
                continue;
            }
            let separator = self.gap.take().map_or("", |gap| self.choose_separator(&gap, character));
            // Only dots form a run across spaces, so that `-- --flag` is kept.
            let is_adjacent = separator.is_empty() || (separator == " " && character == '.');
            let is_repeat = is_adjacent && character == self.last_character && !character.is_alphanumeric();
            self.repeat_count = if is_repeat { self.repeat_count + 1 } else { 1 };
            self.last_character = character;
            if self.repeat_count <= MAX_REPEAT_COUNT {
                self.output.push_str(separator);
                self.output.push(character);
            } else if !separator.is_empty() {
                self.gap = Some(Gap { has_space: true, ..Gap::default() });
            }
        }
    }

    fn choose_separator(&self, gap: &Gap, next: char) -> &'static str {
        // Removing markup must not join two words.
        let ends_word = self.last_character.is_alphanumeric() || ".,;:!?".contains(self.last_character);
        match gap.line_break_count {
            _ if self.output.is_empty() => "",
            2.. => "\n\n",
            1 => "\n",
            _ if gap.has_cell_separator => " | ",
            _ if gap.has_space || (gap.has_markup && ends_word && next.is_alphanumeric()) => " ",
            _ => "",
        }
    }
}
