//! Converts the text of a chunk for display.

use crate::markdown::{parse_layout, render_text};

/// Returns `passage` without markup, and without the headings before its first content.
pub fn render_passage(passage: &str) -> String {
    let layout = parse_layout(passage);
    let content_start = layout.find_content(0..passage.len()).next().unwrap_or(0);
    let heading_count = layout.headings.partition_point(|heading| heading.range.end <= content_start);
    render_text(&layout, 0..passage.len(), &Vec::from_iter(0..heading_count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_and_leading_headings_are_removed() {
        let passage = "# Travel\n## Trains\nSee **the** [form](https://example.com/form).\n## Hotels\nAsk.";
        let words: Vec<_> = render_passage(passage).split_whitespace().map(str::to_owned).collect();
        assert_eq!(words, ["See", "the", "form.", "Hotels", "Ask."]);
        assert_eq!(render_passage(""), "");
    }
}
