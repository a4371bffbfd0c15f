//! Formats search results as text. Styles and line wrapping apply only on a terminal.

use std::io::{self, Write};

use console::{Term, measure_text_width, style};
use truesync::search::SearchHit;

use crate::{output::escape_inline, snippet::build_snippet};

const MAX_LINE_WIDTH: usize = 100;

pub fn write_hits(out: &mut impl Write, hits: &[SearchHit], query_text: &str) -> io::Result<()> {
    let terminal_width = Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
    let rank_width = hits.len().to_string().len();
    let indent = " ".repeat(rank_width + ". ".len());
    for (index, hit) in hits.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        writeln!(
            out,
            "{:rank_width$}. {}",
            index + 1,
            style(escape_inline(&format_heading_path(hit))).bold()
        )?;
        writeln!(out, "{indent}{}", style(escape_inline(&format_location(hit))).dim())?;
        if let Some(url) = &hit.source_url {
            writeln!(out, "{indent}{}", style(escape_inline(url)).cyan())?;
        }
        let snippet = format_snippet(&hit.text, query_text);
        let line_width = terminal_width.map(|width| width.min(MAX_LINE_WIDTH).saturating_sub(indent.len()));
        for line in wrap_lines(&snippet, line_width.unwrap_or(usize::MAX)) {
            writeln!(out, "{indent}{line}")?;
        }
    }
    Ok(())
}

fn format_heading_path(hit: &SearchHit) -> String {
    let mut path = vec![if hit.title.is_empty() { &hit.external_id } else { &hit.title }.as_str()];
    path.extend(hit.headings.iter().map(String::as_str));
    // The title is often the first heading.
    path.dedup();
    path.join(" > ")
}

fn format_location(hit: &SearchHit) -> String {
    let mut location = format!("{}: {}", hit.source_id, hit.external_id);
    if let Some(page) = hit.page {
        location += &format!(", page {page}");
    }
    if let Some(updated_at) = hit.updated_at {
        location += &format!(", updated {}", updated_at.strftime("%Y-%m-%d"));
    }
    location
}

fn format_snippet(text: &str, query_text: &str) -> String {
    let mut snippet = String::new();
    for segment in build_snippet(text, query_text) {
        let escaped = escape_inline(&segment.text);
        snippet +=
            &if segment.is_match { style(escaped).yellow().bold().to_string() } else { escaped.to_string() };
    }
    snippet
}

/// Splits `text` at spaces into lines of at most `max_width` columns. A longer word is not split.
fn wrap_lines(text: &str, max_width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if measure_text_width(line) + 1 + measure_text_width(word) <= max_width => {
                line.push(' ');
                line.push_str(word);
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_counts_columns_and_ignores_styles() {
        assert_eq!(wrap_lines("one \x1b[1mtwo\x1b[0m three", 7), ["one \x1b[1mtwo\x1b[0m", "three"]);
        assert_eq!(wrap_lines("日本語 ab unsplittable", 8), ["日本語", "ab", "unsplittable"]);
        assert!(wrap_lines("", 8).is_empty());
    }
}
