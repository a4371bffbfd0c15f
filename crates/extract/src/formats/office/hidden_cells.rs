//! The hidden rows and columns of a sheet, which the library does not expose.

use std::ops::RangeInclusive;

use foldhash::HashSet;
use quick_xml::{
    Reader,
    events::{BytesStart, Event},
};

/// Rows and columns count from 0. Those that a filter or a collapsed outline hides are part of the data, so they
/// are not included.
#[derive(Default)]
pub(super) struct HiddenCells {
    rows: HashSet<u32>,
    columns: Vec<RangeInclusive<u32>>,
    has_filter: bool,
}

impl HiddenCells {
    pub fn parse(xml: &str) -> Self {
        let mut hidden = Self::default();
        if !xml.contains(r#"hidden="1""#) && !xml.contains(r#"hidden="true""#) {
            return hidden;
        }
        let (mut reader, mut row_number) = (Reader::from_str(xml), 0_u32);
        loop {
            let element = match reader.read_event() {
                Ok(Event::Start(element) | Event::Empty(element)) => element,
                Ok(Event::Eof) | Err(_) => return hidden,
                Ok(_) => continue,
            };
            let get_number = |name| get_attribute(&element, name)?.parse::<u32>().ok();
            let is_hidden = || {
                matches!(get_attribute(&element, "hidden").as_deref(), Some("1" | "true"))
                    && get_number("outlineLevel").unwrap_or(0) == 0
            };
            match element.local_name().as_ref() {
                "row" => {
                    row_number = get_number("r").unwrap_or(row_number.saturating_add(1));
                    if is_hidden() {
                        hidden.rows.insert(row_number.saturating_sub(1));
                    }
                }
                "col" if is_hidden() => {
                    let [first, last] =
                        ["min", "max"].map(|name| get_number(name).unwrap_or(0).saturating_sub(1));
                    hidden.columns.push(first..=last);
                }
                "filterColumn" => hidden.has_filter = true,
                "sheetPr" => {
                    hidden.has_filter |=
                        matches!(get_attribute(&element, "filterMode").as_deref(), Some("1" | "true"))
                }
                _ => {}
            }
        }
    }

    pub fn contains(&self, row: u32, column: u32) -> bool {
        (!self.has_filter && self.rows.contains(&row))
            || self.columns.iter().any(|range| range.contains(&column))
    }
}

fn get_attribute(element: &BytesStart, name: &str) -> Option<String> {
    Some(element.try_get_attribute(name).ok()??.value.into_owned())
}
