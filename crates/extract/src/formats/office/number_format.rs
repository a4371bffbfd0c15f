//! Formats the numbers in a spreadsheet as Excel displays them, except that dates are in ISO form.

use foldhash::HashMap;
use office_oxide::xlsx::{StyleSheet, date, numfmt::builtin_format_code};
use ssfmt::{
    DateSystem, FormatOptions, NumberFormat,
    ast::{DatePart, FormatPart},
};

/// Excel's precision.
const SIGNIFICANT_DIGITS: usize = 15;

pub(super) struct NumberFormatter<'a> {
    styles: Option<&'a StyleSheet>,
    options: FormatOptions,
    /// By style index. `None` is the format General.
    formats: HashMap<u32, Option<NumberFormat>>,
}

impl<'a> NumberFormatter<'a> {
    pub fn new(styles: Option<&'a StyleSheet>, is_1904_system: bool) -> Self {
        let date_system = if is_1904_system { DateSystem::Date1904 } else { DateSystem::Date1900 };
        Self {
            styles,
            options: FormatOptions { date_system, ..FormatOptions::default() },
            formats: HashMap::default(),
        }
    }

    pub fn format_number(&mut self, number: f64, style_index: u32) -> String {
        let styles = self.styles;
        let format =
            self.formats.entry(style_index).or_insert_with(|| parse_format(find_code(styles?, style_index)?));
        let Some(format) = format else { return format_general(number) };
        let is_date = format.is_date_format();
        let is_duration = format
            .sections()
            .iter()
            .flat_map(|section| &section.parts)
            .any(|part| matches!(part, FormatPart::Elapsed(_)));
        let (sign, value) = match number {
            _ if number.abs() >= 1e16 => return format_general(number),
            ..0.0 if is_duration => ("-", -number),
            _ if is_date || number.abs() >= 1e12 => ("", number),
            // Excel rounds a decimal half away from zero, and the library rounds the binary value to even.
            _ if is_rounded(format, number) => ("", number * (1.0 + 4.0 * f64::EPSILON)),
            _ => ("", number),
        };
        match format.try_format(value, &self.options) {
            // Excel displays a date that is out of range as ####.
            Ok(text) if text.is_empty() && is_date => format_general(number),
            Ok(text) if text.starts_with("-0") && !text.contains(|digit| matches!(digit, '1'..='9')) => {
                text[1..].to_owned()
            }
            Ok(text) => format!("{sign}{text}"),
            Err(_) => format_general(number),
        }
    }
}

/// An integer is rounded only by a format that scales it. Any other must stay exact, for conditions such as `[=1]`.
fn is_rounded(format: &NumberFormat, number: f64) -> bool {
    let mut parts = format.sections().iter().flat_map(|section| &section.parts);
    !format.has_condition()
        && !parts.clone().any(|part| matches!(part, FormatPart::GeneralNumber))
        && (number.fract() != 0.0 || parts.any(|part| matches!(part, FormatPart::ThousandsSeparator)))
}

fn find_code(styles: &StyleSheet, style_index: u32) -> Option<&str> {
    let id = styles.number_format_id_for(style_index)?;
    let code = styles.number_format_override_for(style_index).or_else(|| builtin_format_code(id));
    // The other built-in formats depend on the locale.
    code.or(match id {
        5 | 6 | 41 | 42 => Some("#,##0;(#,##0)"),
        7 | 8 | 43 | 44 => Some("#,##0.00;(#,##0.00)"),
        32 | 33 => Some("h:mm:ss"),
        _ => date::is_date_format_id(id).then_some("yyyy-mm-dd"),
    })
}

fn parse_format(code: &str) -> Option<NumberFormat> {
    if code.eq_ignore_ascii_case("General") || code == "@" {
        return None;
    }
    // The library takes a format with only empty sections, which hides the value, for General.
    let format = NumberFormat::parse(if code.starts_with(";;") { r#"" ""# } else { code }).ok()?;
    let has_part = |is_expected: fn(&DatePart) -> bool| {
        let mut parts = format.sections().iter().take(1).flat_map(|section| &section.parts);
        parts.any(|part| matches!(part, FormatPart::DatePart(part) if is_expected(part)))
    };
    let has_day = has_part(|part| matches!(part, DatePart::Day | DatePart::Day2));
    let has_month = has_part(|part| {
        matches!(part, DatePart::Month | DatePart::Month2 | DatePart::MonthAbbr | DatePart::MonthFull)
    });
    if !has_day || !has_month {
        return Some(format);
    }
    let has_hour = has_part(|part| matches!(part, DatePart::Hour | DatePart::Hour2));
    let iso_code = match (has_hour, has_part(|part| matches!(part, DatePart::Second | DatePart::Second2))) {
        (false, _) => "yyyy-mm-dd",
        (true, false) => "yyyy-mm-dd hh:mm",
        (true, true) => "yyyy-mm-dd hh:mm:ss",
    };
    NumberFormat::parse(iso_code).ok()
}

/// Keeps all digits, which Excel rounds to the width of the column.
fn format_general(number: f64) -> String {
    if number.fract() == 0.0 && number.abs() < 1e15 {
        return (number as i64).to_string();
    }
    let rounded = format!("{number:.*e}", SIGNIFICANT_DIGITS - 1).parse().unwrap_or(number);
    if (1e-9..1e21).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:E}") }
}
