//! The boundary of front matter, and the first heading.

use truesync_text::{FrontMatterKind, find_first_heading, split_front_matter};

#[test]
fn front_matter_is_split_from_the_content() {
    let cases = [
        ("---\ntitle: A\n---\nText", FrontMatterKind::Yaml, "title: A\n", "Text"),
        ("\u{feff}--- \r\ntitle: é\r\n...\r\nText", FrontMatterKind::Yaml, "title: é\r\n", "Text"),
        (
            "---\n# note\ntags:\n- a\n\nb: |\n  c\n---",
            FrontMatterKind::Yaml,
            "# note\ntags:\n- a\n\nb: |\n  c\n",
            "",
        ),
        ("---\n---\nText", FrontMatterKind::Yaml, "", "Text"),
        ("+++\ntitle = \"A\"\n+++\n\nText", FrontMatterKind::Toml, "title = \"A\"\n", "\nText"),
    ];
    for (body, kind, raw_text, content) in cases {
        assert_eq!(split_front_matter(body), Some((kind, raw_text, body.len() - content.len())), "{body:?}");
    }
}

#[test]
fn text_after_a_rule_is_not_front_matter() {
    let bodies = [
        "",
        "é",
        "---",
        "---\ntitle: never closed\n",
        "---\nA paragraph.\n---\n",
        "---\n# Slide\n---\n",
        "---\n- a: list\n---\n",
        "---\nNote: this is prose\nthat continues here.\n---\n",
        "---\nThe rule for all of this is: ask.\n---\n",
        "----\ntitle: A\n----\n",
        "\n---\ntitle: A\n---\n",
        "+++\nadded line\n+++\n",
    ];
    for body in bodies {
        assert_eq!(split_front_matter(body), None, "{body:?}");
    }
}

#[test]
fn first_heading_is_plain_text_outside_front_matter_and_code() {
    let cases = [
        ("## The **[new](/x)** `API` &amp; _more_ ##\n# Second", Some("The new API & more")),
        ("Two\nlines\n===\n", Some("Two lines")),
        ("\u{feff}# C#\r\n", Some("C#")),
        ("# The __init__ method", Some("The __init__ method")),
        ("# Install[¶](#install \"Permalink\")", Some("Install")),
        ("# Install {#install}", Some("Install")),
        ("# Tool [![Build status](/badge.svg)](/ci)", Some("Tool")),
        ("---\n# comment\na: b\n---\n```\n# code\n```\n#\n# Title", Some("Title")),
        ("#hashtag\n\n    # code", None),
    ];
    for (body, expected) in cases {
        assert_eq!(find_first_heading(body).as_deref(), expected, "{body:?}");
    }
}
