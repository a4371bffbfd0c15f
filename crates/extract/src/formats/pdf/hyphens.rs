//! Joins the words that are hyphenated at the end of a line, where the layout leaves `- `.

use foldhash::HashSet;

use crate::document::{Block, visit_texts};

/// A hyphen before one of these is suspended, as in `pre- and post-war`.
const CONJUNCTIONS: &str =
    "and or nor to versus vs und oder bis bzw sowie als et ou en of og och eller y e o";
/// First parts of English compounds that keep their hyphen, unless one of `SUFFIXES` follows.
const FIRST_PARTS: &str = "best cost cross day decision fast first five follow four full half high large last long low \
    medium next non old open second self short small third three two user well year";
const SUFFIXES: &str = "age ages ary cut ed en ened ening er ered ers est ing ings ish light lighted lights ly ness s \
    sense teen teenth ties ty way ways";
/// Last parts of such compounds, unless one of `PREFIXES` precedes them.
const LAST_PARTS: &str = "aware based border bound built called class cost day defined dependent dimensional driven \
    effective facing free friendly grade income known layer level linked made making old only oriented owned party \
    purpose quality range related risk scale sensitive size sized specific stage term time up wide year";
const PREFIXES: &str = "any ar back birth con cor de down every holi in inter life look mark mean over pre re sub some \
    to un under up week world yester";

pub(in crate::formats) fn join_hyphenated_words(blocks: &mut [Block]) {
    let mut all_text = String::new();
    visit_texts(blocks, &mut |text| all_text.extend([&text.to_lowercase(), "\n"]));
    if !all_text.contains("- ") {
        return;
    }
    // The parts of a broken word are not words.
    let mut words = HashSet::default();
    let mut follows_hyphen = false;
    for token in all_text.split_ascii_whitespace() {
        if !std::mem::replace(&mut follows_hyphen, token.ends_with('-')) && !follows_hyphen {
            words.insert(token.trim_matches(|character: char| !character.is_alphabetic()));
        }
    }
    visit_texts(blocks, &mut |text| {
        if text.contains("- ") {
            *text = join_words(text, &words);
        }
    });
}

fn join_words(text: &str, words: &HashSet<&str>) -> String {
    let mut segments = text.split("- ");
    let mut output = segments.next().unwrap_or_default().to_owned();
    for segment in segments {
        let is_separator = |character: char| !character.is_alphanumeric() && character != '-';
        let [left, right] = [output.rsplit(is_separator).next(), segment.split(is_separator).next()]
            .map(Option::unwrap_or_default);
        output.extend([choose_separator(left, right, words), segment]);
    }
    output
}

/// `words` are the document's words in lower case.
fn choose_separator(left: &str, right: &str, words: &HashSet<&str>) -> &'static str {
    let is_listed = |list: &str, word: &str| list.split(' ').any(|entry| entry == word);
    let (first, last) = (left.to_lowercase(), right.to_lowercase());
    if !left.ends_with(char::is_alphanumeric) || !right.starts_with(char::is_alphanumeric) {
        return "- ";
    }
    if words.contains(&*format!("{first}-{last}")) {
        return "-";
    }
    let has_only_letters = left.ends_with(char::is_alphabetic) && right.starts_with(char::is_alphabetic);
    if has_only_letters && words.contains(&*format!("{first}{last}")) {
        return "";
    }
    // A next word that ends in a hyphen continues a list of suspended ones.
    if is_listed(CONJUNCTIONS, &last) || right.ends_with('-') {
        return "- ";
    }
    let is_word = |part: &str| part.chars().count() >= 4 && words.contains(part);
    let is_compound = !has_only_letters
        || left.ends_with(char::is_uppercase) != right.starts_with(char::is_uppercase)
        || left.chars().count() == 1
        || (left.contains('-')
            && first.rsplit('-').next().is_some_and(|part| words.contains(part) || part.len() <= 3))
        || (is_listed(LAST_PARTS, &last) && !is_listed(PREFIXES, &first))
        || (is_listed(FIRST_PARTS, &first) && !is_listed(SUFFIXES, &last))
        || (is_word(&first) && is_word(&last));
    if is_compound { "-" } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hyphen_is_removed_unless_it_belongs_to_the_word() {
        for (text, expected) in [
            ("the reim- bursement of fares - in full- ", "the reimbursement of fares - in full- "),
            ("pre- and post-war, Ein- und Ausgang", "pre- and post-war, Ein- und Ausgang"),
            ("a long- term, risk- based e- mail", "a long-term, risk-based e-mail"),
            ("co- op, co-op; dead- line, deadline", "co-op, co-op; deadline, deadline"),
            ("1990- 1995, non- EU, state-of- the-art", "1990-1995, non-EU, state-of-the-art"),
            ("REIM- BURSEMENT, part- ners", "REIMBURSEMENT, partners"),
            (
                "first- aid, short- age, in- dependent, part- time",
                "first-aid, shortage, independent, part-time",
            ),
        ] {
            let mut blocks = [Block::Paragraph(text.into())];
            join_hyphenated_words(&mut blocks);
            assert_eq!(blocks, [Block::Paragraph(expected.into())]);
        }
    }
}
