//! The paragraph numbers of a `.doc` file.
//!
//! `office_oxide` drops its hidden and deleted text, but numbers its lists wrongly, and `anydoc` does the reverse.
//! So the text comes from the first, and the number of the paragraph with that text from the second.

use std::collections::VecDeque;

use anydoc::model::{Block, CellSlot, inlines_to_plain_text};
use foldhash::HashMap;

use crate::formats::converted::list_markers;

#[derive(Default)]
pub(super) struct LegacyNumbering {
    /// By the letters and digits of the paragraph, in document order.
    markers: HashMap<String, VecDeque<String>>,
}

impl LegacyNumbering {
    pub fn parse(bytes: &[u8]) -> Self {
        let mut numbering = Self::default();
        if let Ok(document) = anydoc::to_document(bytes, anydoc::Format::Doc) {
            numbering.add_blocks(&document.blocks);
        }
        numbering
    }

    pub fn take_marker(&mut self, text: &str) -> Option<String> {
        self.markers.get_mut(&build_key(text))?.pop_front()
    }

    fn add_blocks(&mut self, blocks: &[Block]) {
        for block in blocks {
            match block {
                // A heading starts with its number, if it has one, and a space.
                Block::Heading { content, .. } => {
                    if let [number, rest @ ..] = &content[..] {
                        self.add_marker(
                            &inlines_to_plain_text(rest),
                            inlines_to_plain_text(std::slice::from_ref(number)),
                        );
                    }
                }
                Block::List(list) => {
                    for (item, marker) in list.items.iter().zip(list_markers(list)) {
                        if let Some(Block::Paragraph(content)) = item.blocks.first() {
                            self.add_marker(&inlines_to_plain_text(content), marker);
                        }
                        self.add_blocks(&item.blocks);
                    }
                }
                Block::Table(table) => {
                    for slot in table.grid.iter().flatten() {
                        if let CellSlot::Origin(cell) = slot {
                            self.add_blocks(&cell.blocks);
                        }
                    }
                }
                _ => {}
            }
        }
    }

    fn add_marker(&mut self, text: &str, marker: String) {
        if text.contains(char::is_alphanumeric) {
            self.markers.entry(build_key(text)).or_default().push_back(marker.trim().to_owned());
        }
    }
}

fn build_key(text: &str) -> String {
    text.replace(|character: char| !character.is_alphanumeric(), "")
}
