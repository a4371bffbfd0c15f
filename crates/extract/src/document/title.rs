//! Rejects the titles that an application or a template sets by itself.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::normalize_title;

const PLACEHOLDER_PATTERN: &str = r"(?ix) ^ \(? (?:
      (?: (?:pr[eé]sentation|presentación|presentazione|apresentação|prezentacja|презентация) \s (?:(?:de|del|di|do|standard|programu)\s)* )? (?:microsoft\s)? powerpoint
          (?: [\s-] (?:presentation|präsentation|presentatie|演示文稿|簡報|プレゼンテーション|프레젠테이션) )?
    | (?:microsoft\s)? (?:word|office) \s document
    | microsoft \s (?:word|powerpoint|excel) \s - \s .*
    | (?: untitled|unbenannt|sans\stitre|sin\stítulo|unspecified|anonymous|unknown|none|no\stitle|no\sslide\stitle|title|无标题 )
          (?: \s (?:document|presentation|spreadsheet|page) )? [\s-]? \d*
    | (?: document|dokument|documento|presentation|präsentation|workbook ) \d*
    | (?: book|sheet|mappe|classeur ) \d+
    | (?: slide|folie|diapositive|diapositiva|幻灯片|スライド ) \s? 1
    | \S+ \. (?: docx?|xlsx?|pptx?|odt|rtf|pdf|dvi|indd|qxd|tex|e?ps|jpe?g|png|tiff?|tmp )
) \)? $";

/// Returns `title` with its whitespace collapsed, unless it is blank or a placeholder.
pub(super) fn select_title(title: &str) -> Option<String> {
    static PLACEHOLDER: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(PLACEHOLDER_PATTERN).ok());
    normalize_title(title)
        .filter(|title| !PLACEHOLDER.as_ref().is_some_and(|pattern| pattern.is_match(title)))
}

#[cfg(test)]
mod tests {
    use super::select_title;

    #[test]
    fn only_placeholders_are_rejected() {
        for title in [
            "PowerPoint Presentation",
            "Présentation PowerPoint",
            "PowerPoint-Präsentation",
            "Microsoft Word - draft v2.docx",
            "Untitled document",
            "(anonymous)",
            "Slide 1",
            "Book1",
            "paper.dvi",
            " ",
        ] {
            assert_eq!(select_title(title), None, "{title}");
        }
        for title in ["PowerPoint tips", "Document retention", "Book 2", "Untitled works of 1970"] {
            assert_eq!(select_title(title).as_deref(), Some(title));
        }
    }
}
