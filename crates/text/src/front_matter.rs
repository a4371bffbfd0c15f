//! Finds the block of metadata at the start of a Markdown document.

const BYTE_ORDER_MARK: char = '\u{feff}';
const MAX_FIRST_KEY_WORDS: usize = 4;

/// The syntax of a front matter block.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum FrontMatterKind {
    /// Delimited by `---` lines. The closing line may also be `...`.
    Yaml,
    /// Delimited by `+++` lines.
    Toml,
}

/// Returns the kind of the front matter of `body`, the text between its delimiter lines, and the byte offset of the
/// line after the closing delimiter.
///
/// Returns `None` unless the block is closed and has the form of a mapping, because `---` is also a horizontal rule.
/// The values are not validated.
pub fn split_front_matter(body: &str) -> Option<(FrontMatterKind, &str, usize)> {
    let text = body.strip_prefix(BYTE_ORDER_MARK).unwrap_or(body);
    let (kind, closing_delimiters): (_, &[&str]) = match text.get(..3)? {
        "---" => (FrontMatterKind::Yaml, &["---", "..."]),
        "+++" => (FrontMatterKind::Toml, &["+++"]),
        _ => return None,
    };
    let mut lines = text.split_inclusive('\n');
    let opening_line = lines.next().filter(|line| line.trim_end().len() == 3)?;
    let start = body.len() - text.len() + opening_line.len();
    let mut end = start;
    for line in lines {
        if closing_delimiters.contains(&line.trim_end()) {
            let raw_text = &body[start..end];
            return is_mapping(kind, raw_text).then_some((kind, raw_text, end + line.len()));
        }
        end += line.len();
    }
    None
}

/// Returns the byte offset of the first character after the byte order mark and the front matter of `body`.
pub(crate) fn find_content_start(body: &str) -> usize {
    match split_front_matter(body) {
        Some((_, _, end)) => end,
        None if body.starts_with(BYTE_ORDER_MARK) => BYTE_ORDER_MARK.len_utf8(),
        None => 0,
    }
}

fn is_mapping(kind: FrontMatterKind, raw_text: &str) -> bool {
    let mut lines =
        raw_text.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
    let Some(first_line) = lines.next() else {
        // A comment alone is more likely to be a heading between two rules.
        return raw_text.trim().is_empty();
    };
    match kind {
        FrontMatterKind::Toml => first_line.contains('=') || first_line.trim_start().starts_with('['),
        FrontMatterKind::Yaml => {
            // A sentence that contains a colon is also valid YAML, so the first key must be short.
            let is_short = |key: &str| key.split_whitespace().count() <= MAX_FIRST_KEY_WORDS;
            let is_entry_line =
                |line: &str| line.starts_with([' ', '\t', '-', ']', '}']) || find_yaml_key(line).is_some();
            find_yaml_key(first_line).is_some_and(is_short) && lines.all(is_entry_line)
        }
    }
}

fn find_yaml_key(line: &str) -> Option<&str> {
    let line = line.trim();
    let key_end = line.find(": ").or_else(|| line.find(":\t"));
    let key = key_end.map(|end| &line[..end]).or_else(|| line.strip_suffix(':'))?;
    let is_markdown = key.starts_with(['-', '*', '>', '[', '!', '`', '|']);
    (!key.is_empty() && !is_markdown).then_some(key)
}
