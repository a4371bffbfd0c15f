//! Cleans the Markdown that Google Docs exports.

/// Removes the images, which are inline base64, and the backslashes that would split a word or a number.
pub(super) fn clean_markdown(markdown: &str) -> String {
    let (mut cleaned, mut is_in_code) = (String::new(), false);
    for line in markdown.split_inclusive('\n') {
        is_in_code ^= line.trim_start().starts_with("```");
        if is_in_code {
            cleaned.push_str(line);
        } else if !(line.starts_with("[image") && line.contains("]: <data:")) {
            push_unescaped(&mut cleaned, &remove_images(line));
        }
    }
    cleaned.truncate(cleaned.trim_end().len());
    cleaned
}

/// Replaces each `![description][image1]` with its description.
fn remove_images(line: &str) -> String {
    let (mut text, mut rest) = (String::new(), line);
    while let Some((before, reference)) = rest.split_once("][image")
        && let Some((_, after)) = reference.split_once(']')
    {
        match before.rsplit_once("![") {
            Some((prefix, description)) => text.extend([prefix, description]),
            None => text.push_str(&rest[..rest.len() - after.len()]),
        }
        rest = after;
    }
    text + rest
}

fn push_unescaped(output: &mut String, line: &str) {
    let (mut characters, mut is_in_code) = (line.char_indices().peekable(), false);
    while let Some((index, character)) = characters.next() {
        is_in_code ^= character == '`';
        let is_escape = character == '\\' && !is_in_code;
        match characters.next_if(|(_, next)| is_escape && next.is_ascii_punctuation()) {
            // Without its backslash, these would start a heading, a cell, code or a tag.
            Some((_, escaped)) if "|`<".contains(escaped) || (index == 0 && escaped == '#') => {
                output.extend([character, escaped]);
            }
            Some((_, escaped)) => output.push(escaped),
            None => output.push(character),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_and_the_escapes_of_structure_are_kept() {
        let kept = "\\# no heading\n| a \\| b |\n`a\\_b` [link][image9]\n```\na\\-b\n```";
        assert_eq!(clean_markdown(kept), kept);
        assert_eq!(clean_markdown(r"C:\\tmp \#1 é\_\é"), r"C:\tmp #1 é_\é");
    }
}
