//! Finds link reference definitions in the whole body, as a link and its definition can be in different windows.

use foldhash::HashSet;

use super::layout::{Layout, Role};

/// Marks each line such as `[label]: https://example.com`, and returns the labels in lower case.
pub(super) fn mark_definitions(layout: &mut Layout<'_>) -> HashSet<String> {
    let mut labels = HashSet::default();
    let mut offset = 0;
    for line in layout.text.split_inclusive('\n') {
        if let Some(label) = parse_definition(line) {
            labels.insert(label.to_lowercase());
            layout.set_role(offset..offset + line.trim_end().len(), Role::Excluded);
        }
        offset += line.len();
    }
    labels
}

fn parse_definition(line: &str) -> Option<&str> {
    let (label, rest) = line.trim_start().strip_prefix('[')?.split_once("]:")?;
    let (target, title) = rest.trim().split_once(' ').unwrap_or((rest.trim(), ""));
    let has_valid_title = title.is_empty() || title.trim_start().starts_with(['"', '\'', '(']);
    // `[^1]: text` is a footnote, and `[Alice]: Hello` is a line of a transcript.
    (!label.starts_with('^') && !label.contains(']') && has_valid_title && is_url(target)).then_some(label)
}

/// Returns whether `target` has the form of a URL, a path, a file name or a fragment.
pub(super) fn is_url(target: &str) -> bool {
    target.starts_with('#') || target.trim_end_matches(['.', ':']).contains(['/', '.', ':'])
}
