//! The text of one paragraph. Bold and italics are not kept, and no markup splits or joins a word.

use std::sync::Arc;

use unicode_normalization::UnicodeNormalization;

const MAX_LINK_BYTES: usize = 2048;
/// Superscripts that are part of the number before them.
const ORDINAL_SUFFIXES: [&str; 8] = ["st", "nd", "rd", "th", "er", "re", "ère", "ème"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Script {
    #[default]
    Baseline,
    Superscript,
    Subscript,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Style {
    pub script: Script,
    pub is_struck: bool,
    pub is_code: bool,
    /// From [`format_link_target`].
    pub link: Option<Arc<str>>,
}

struct Span {
    text: String,
    style: Style,
}

#[derive(Default)]
pub(crate) struct InlineText {
    spans: Vec<Span>,
}

impl InlineText {
    /// Appends `text`. Repeated spaces are collapsed, invisible characters are removed, and `\n` is a line break.
    pub fn push_text(&mut self, text: &str, style: &Style) {
        let mut previous = self.spans.last().and_then(|span| span.text.chars().next_back()).unwrap_or('\n');
        let mut normalized = String::with_capacity(text.len());
        for character in text.chars() {
            match character {
                '!'..='~' => normalized.push(character),
                '\n' | '\u{b}' | '\u{2028}' | '\u{2029}' => normalized.push('\n'),
                _ if character.is_whitespace() && previous.is_whitespace() => continue,
                _ if character.is_whitespace() => normalized.push(' '),
                '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}' | '\u{fffc}' => continue,
                _ if character.is_control() => continue,
                '\u{2010}' | '\u{2011}' => normalized.push('-'),
                // Latin ligatures.
                '\u{fb00}'..='\u{fb06}' => normalized.extend(character.nfkc()),
                _ => normalized.push(character),
            }
            previous = character;
        }
        match self.spans.last_mut() {
            Some(span) if span.style == *style => span.text.push_str(&normalized),
            _ if normalized.is_empty() => {}
            _ => self.spans.push(Span { text: normalized, style: style.clone() }),
        }
    }

    pub fn render_markdown(self) -> String {
        let mut output = String::new();
        let mut groups = self.spans.chunk_by(|left, right| left.style.link == right.style.link).peekable();
        while let Some(group) = groups.next() {
            let next_span = groups.peek().map(|group| &group[0]).filter(|span| span.style.link.is_none());
            let (start, next) = (output.len(), next_span.and_then(|span| span.text.chars().next()));
            push_spans(&mut output, group, next);
            if let Some(target) = &group[0].style.link
                && output[start..].trim() != target.trim_prefix("mailto:")
                && !is_inside_word(&output, start, next)
            {
                wrap_suffix(&mut output, start, "[", &format!("]({target})"));
            }
        }
        if !output.contains('\n') {
            output.truncate(output.trim_end().len());
            return output;
        }
        output.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

/// Normalizes the whitespace and invisible characters of unstyled `text`.
pub(crate) fn normalize_text(text: &str) -> String {
    let mut inline_text = InlineText::default();
    inline_text.push_text(text, &Style::default());
    inline_text.render_markdown()
}

/// Returns `url` as a Markdown link target, or `None` if it is a fragment, a script or embedded data.
pub(crate) fn format_link_target(url: &str) -> Option<Arc<str>> {
    let url = url.trim();
    let has_scheme =
        |scheme: &str| url.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme));
    if url.is_empty()
        || url.len() > MAX_LINK_BYTES
        || ["#", "data:", "javascript:", "cid:"].into_iter().any(has_scheme)
    {
        return None;
    }
    Some(url.replace(char::is_control, "").replace(' ', "%20").replace('(', "%28").replace(')', "%29").into())
}

/// Returns what to write before and after `text`, which stands between `previous` and `next`. A superscript gets
/// `^`, so that it never joins a number. A subscript joins its word, as in `CO2`, but not a number.
pub(crate) fn format_script(
    script: Script,
    text: &str,
    previous: Option<char>,
    next: Option<char>,
) -> [&'static str; 2] {
    let text = text.trim();
    let follows_digit = previous.is_some_and(char::is_numeric);
    let is_one_token =
        !text.chars().skip(1).any(|character| character.is_whitespace() || "+-−/=".contains(character));
    let needs_parentheses = !is_one_token || next.is_some_and(char::is_alphanumeric);
    let is_delimited = text.starts_with(['[', '(']) && text.ends_with([']', ')']);
    match script {
        _ if !text.contains(char::is_alphanumeric) => ["", ""],
        Script::Superscript if follows_digit && ORDINAL_SUFFIXES.contains(&&*text.to_lowercase()) => ["", ""],
        Script::Superscript if is_delimited && !follows_digit => ["", ""],
        Script::Superscript if needs_parentheses && !is_delimited => ["^(", ")"],
        Script::Superscript => ["^", ""],
        Script::Subscript if follows_digit && needs_parentheses => ["_(", ")"],
        Script::Subscript if follows_digit => ["_", ""],
        Script::Subscript | Script::Baseline => ["", ""],
    }
}

/// `next` is the character after the last of `spans`.
fn push_spans(output: &mut String, spans: &[Span], next: Option<char>) {
    for (index, Span { text, style }) in spans.iter().enumerate() {
        let (start, previous) = (output.len(), output.chars().next_back());
        let next = spans.get(index + 1).map_or(next, |span| span.text.chars().next());
        output.push_str(text);
        if style.is_code && !text.contains(['`', '\n']) && !is_inside_word(output, start, next) {
            wrap_suffix(output, start, "`", "`");
        }
        if style.script != Script::Baseline {
            let next = next.filter(|_| !text.ends_with(char::is_whitespace));
            let [prefix, suffix] = format_script(style.script, text, previous, next);
            wrap_suffix(output, start, prefix, suffix);
        }
        if style.is_struck {
            wrap_suffix(output, start, "~~", "~~");
        }
    }
}

/// Whether a word continues across the start or the end of `output[start..]`.
fn is_inside_word(output: &str, start: usize, next: Option<char>) -> bool {
    let (before, text) = output.split_at(start);
    (before.ends_with(char::is_alphanumeric) && text.starts_with(char::is_alphanumeric))
        || (text.ends_with(char::is_alphanumeric) && next.is_some_and(char::is_alphanumeric))
}

/// Wraps `output[start..]`, except the whitespace around it.
fn wrap_suffix(output: &mut String, start: usize, prefix: &str, suffix: &str) {
    let text = &output[start..];
    if !text.trim().is_empty() {
        let text_start = output.len() - text.trim_start().len();
        output.insert_str(start + text.trim_end().len(), suffix);
        output.insert_str(text_start, prefix);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Renders `parts`, of which the second has `style`.
    fn render_parts(parts: [&str; 3], style: &Style) -> String {
        let mut text = InlineText::default();
        for (part, style) in parts.into_iter().zip([&Style::default(), style, &Style::default()]) {
            text.push_text(part, style);
        }
        text.render_markdown()
    }

    #[test]
    fn a_script_never_joins_a_number() {
        for (script, parts, expected) in [
            (Script::Superscript, ["10", "6 ", "cycles"], "10^6 cycles"),
            (Script::Superscript, ["10", "-3", "m"], "10^(-3)m"),
            (Script::Superscript, ["2", "n+1", ""], "2^(n+1)"),
            (Script::Superscript, ["1", "st", " May"], "1st May"),
            (Script::Superscript, ["Acme", "®", ""], "Acme®"),
            (Script::Subscript, ["H", "2", "O"], "H2O"),
            (Script::Subscript, ["101", "2", ""], "101_2"),
        ] {
            assert_eq!(render_parts(parts, &Style { script, ..Style::default() }), expected);
        }
    }

    #[test]
    fn links_and_code_are_not_marked_inside_a_word() {
        let link = Style { link: format_link_target("https://example.com/a (1)"), ..Style::default() };
        assert_eq!(
            render_parts(["a", " data ", "set"], &link),
            "a [data](https://example.com/a%20%281%29) set"
        );
        assert_eq!(render_parts(["a ", "data", "set"], &link), "a dataset");
        assert_eq!(
            render_parts(["two ", "Row", "s"], &Style { is_code: true, ..Style::default() }),
            "two Rows"
        );
    }

    #[test]
    fn invisible_characters_and_repeated_whitespace_are_removed() {
        assert_eq!(
            normalize_text(" Da\u{ad}ten\u{200b}\u{a0} o\u{fb03}ce \r\n\n e\u{2011}mail "),
            "Daten office\ne-mail"
        );
    }
}
