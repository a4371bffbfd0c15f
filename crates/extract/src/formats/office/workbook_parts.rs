//! What the library does not expose of the parts of a workbook.

use foldhash::HashMap;
use office_oxide::xlsx::{CellValue, XlsxDocument};

use super::hidden_cells::HiddenCells;
use crate::formats::package::{get_attribute, rewrite_parts};

const WORKBOOK_PART: &str = "xl/workbook.xml";
const RELATIONSHIPS_PART: &str = "xl/_rels/workbook.xml.rels";

#[derive(Default)]
pub(super) struct SheetPart {
    pub hidden_cells: HiddenCells,
    pub has_drawing: bool,
}

#[derive(Default)]
pub(super) struct WorkbookParts {
    sheets_by_part_name: HashMap<String, SheetPart>,
    part_names_by_id: HashMap<String, String>,
    needs_calculation: bool,
    has_text_results: bool,
}

impl WorkbookParts {
    /// Reads the package `bytes`, and returns it.
    pub fn read_package(&mut self, bytes: Vec<u8>) -> Vec<u8> {
        let is_selected = |name: &str| {
            [WORKBOOK_PART, RELATIONSHIPS_PART].contains(&name)
                || (name.starts_with("xl/worksheets/") && name.ends_with(".xml"))
        };
        rewrite_parts(bytes, is_selected, |name, xml| {
            if name == RELATIONSHIPS_PART {
                for node in roxmltree::Document::parse(xml).ok()?.descendants() {
                    if let (Some(id), Some(target)) =
                        (get_attribute(node, "Id"), get_attribute(node, "Target"))
                    {
                        self.part_names_by_id
                            .insert(id.to_owned(), format!("xl/{}", target.trim_prefix("/xl/")));
                    }
                }
            } else if name == WORKBOOK_PART {
                self.needs_calculation = xml.contains(r#"fullCalcOnLoad="1""#);
            } else {
                self.has_text_results |= xml.contains(r#"t="str""#);
                let part = SheetPart {
                    hidden_cells: HiddenCells::parse(xml),
                    has_drawing: xml.contains("drawing "),
                };
                self.sheets_by_part_name.insert(name.to_owned(), part);
            }
            None
        })
    }

    pub fn take_sheet(&mut self, xlsx: &XlsxDocument, sheet_name: &str) -> Option<SheetPart> {
        let entry = xlsx.workbook.sheets.iter().find(|entry| entry.name == sheet_name)?;
        self.sheets_by_part_name.remove(self.part_names_by_id.get(&entry.rel_id)?)
    }

    /// A program that does not calculate saves every formula with an empty result, or with 0.
    pub fn lacks_results(&self, xlsx: &XlsxDocument) -> bool {
        let cells = xlsx.worksheets.iter().flat_map(|sheet| &sheet.rows).flat_map(|row| &row.cells);
        cells.filter(|cell| cell.formula().is_some()).all(|cell| match &cell.value {
            CellValue::String(text) => text.is_empty() && !self.has_text_results,
            CellValue::Number(number) => *number == 0.0 && self.needs_calculation,
            value => matches!(value, CellValue::Empty),
        })
    }
}
