//! Where the splitter cuts, and what it embeds and indexes.

use std::cell::Cell;

use truesync_text::{ChunkInput, Splitter, SplitterError, TextChunk, TokenBudget};

const BASE64_LINE: &str = "Zm9vYmFyQUJDRDEyZm9vYmFyQUJDRDEyZm9vYmFyQUJDRDEyZm9vYmFyQUJDRDEy";

fn split_input(size: usize, input: &ChunkInput<'_>, budget: Option<&TokenBudget<'_>>) -> Vec<TextChunk> {
    Splitter::new(size, 0).map(|splitter| splitter.split(input, budget)).unwrap_or_default()
}

fn split_body(size: usize, body: &str) -> Vec<TextChunk> {
    split_titled(size, "", body)
}

fn split_titled(size: usize, title: &str, body: &str) -> Vec<TextChunk> {
    split_input(size, &ChunkInput { title, file_name: "notes.md", body, page_offsets: &[] }, None)
}

fn get_texts(chunks: &[TextChunk]) -> Vec<&str> {
    chunks.iter().map(|chunk| chunk.text.as_str()).collect()
}

fn get_embedded_texts(chunks: &[TextChunk]) -> Vec<&str> {
    chunks.iter().map(|chunk| chunk.embedded_text.as_str()).collect()
}

fn get_paths(chunks: &[TextChunk]) -> Vec<String> {
    chunks.iter().map(|chunk| chunk.headings.join("/")).collect()
}

fn count_words(text: &str) -> usize {
    text.split_whitespace().count()
}

fn make_sentences(count: usize, separator: &str) -> String {
    (0..count).map(|index| format!("This is sentence {index:05} here.")).collect::<Vec<_>>().join(separator)
}

#[test]
fn invalid_settings_are_rejected() {
    assert_eq!(Splitter::new(0, 0), Err(SplitterError::ZeroSize));
    assert_eq!(Splitter::new(10, 6), Err(SplitterError::OverlapTooLarge { size: 10, overlap: 6 }));
    assert_eq!(get_texts(&split_body(usize::MAX, "a\n\nb")), ["a\n\nb"]);
}

#[test]
fn chunk_has_its_heading_path_and_no_front_matter() {
    let body = "---\nowner: é\n---\n# Booking\n\n## Trains\n\nBook ahead.\n\nFlights\n---\n```sh\n# not a heading\n```\n";
    let chunks = split_titled(1200, "Travel", body);
    let expected = ["# Booking\n\n## Trains\n\nBook ahead.", "Flights\n---\n```sh\n# not a heading\n```"];
    assert_eq!(get_texts(&chunks), expected);
    assert_eq!(get_paths(&chunks), ["Booking/Trains", "Booking/Flights"]);
    assert_eq!(
        (chunks[0].start, chunks[0].embedded_text.as_str()),
        (17, "Travel\nBooking > Trains\nBook ahead.")
    );
}

#[test]
fn many_tiny_sections_merge_under_their_common_path() {
    let chunks = split_body(1200, &format!("# Terms\n{}", "## Term\nShort.\n".repeat(5)));
    assert_eq!(get_paths(&chunks), ["Terms"]);
    assert_eq!(chunks[0].embedded_text, format!("Terms{}", "\nTerm\nShort.".repeat(5)));
}

#[test]
fn title_that_is_the_file_name_is_indexed_but_not_embedded() {
    for title in ["notes", "notes.md"] {
        let chunks = split_titled(100, title, "Text");
        assert_eq!(
            (chunks[0].embedded_text.as_str(), &chunks[0].indexed_text),
            ("Text", &format!("{title}\nText"))
        );
    }
    assert_eq!(get_embedded_texts(&split_titled(100, "Guide", "# Guide\nText")), ["Guide\nText"]);
}

#[test]
fn document_without_content_has_one_chunk() {
    let chunks = split_titled(100, "notes.md", "---\na: b\n---\n");
    assert_eq!((get_texts(&chunks), get_embedded_texts(&chunks)), (vec![""], vec!["notes.md"]));
    let chunks = split_body(12, "# One\n## Two\n## Three\n");
    assert_eq!((chunks.len(), count_words(&chunks[0].indexed_text)), (1, 3));
    assert_eq!(split_body(100, " \n\n---\n```\n```"), []);
}

#[test]
fn heading_without_content_is_indexed_with_an_adjacent_chunk() {
    let chunks = split_body(15, "# Empty\n\n# Full\n\nSome content.\n\n# Trailing");
    assert_eq!((get_texts(&chunks), get_paths(&chunks)), (vec!["Some content."], vec!["Full".to_owned()]));
    assert!(
        ["Empty", "Full", "Trailing"].iter().all(|word| chunks[0].indexed_text.contains(word)),
        "{chunks:?}"
    );
}

#[test]
fn untitled_plain_text_is_embedded_verbatim() {
    let bodies = [
        "Two  spaces...... and\ttabs\r\n\r\n\r\nhttps://example.com/a_b",
        "- 2*3*4 = 24\n- Vec<String> & __init__\n\n> quoted\n\n    indented",
        "[Alice]: Hello.\n[Bob]: see handlers[0](event), C:\\dir and <bob@example.com>",
    ];
    for body in bodies {
        assert_eq!(get_embedded_texts(&split_body(1200, body)), [body]);
    }
}

#[test]
fn markup_is_not_embedded() {
    let cases = [
        ("See [the guide](https://e.com/g \"Guide\"), ![a map](m.png).", "See the guide, a map."),
        ("`test -- --all` . . . . . . 7", "test -- --all . . . 7"),
        ("[one](/1)[two](/2)", "one two"),
        ("A [link][x] and [x].\n\n[x]: https://e.com\n\nEnd", "A link and x.\n\nEnd"),
        ("**Bold** `code` snake\\_case caf&eacute;", "Bold code snake_case café"),
        ("<p align=\"center\"><img src=\"l.png\" alt=\"Logo\"><br>Name</p>", "Logo Name"),
        ("An icon data:image/gif;base64,R0lGOD== here", "An icon here"),
        ("| a     | b   |\n|-------|-----|\n| 1 .......... 2 | |", "a | b\n1 ... 2"),
        ("Cited[^1].\n\n[^1]: a/b", "Cited[^1].\n\n[^1]: a/b"),
    ];
    for (body, expected) in cases {
        assert_eq!(get_embedded_texts(&split_body(1200, body)), [expected]);
    }
}

#[test]
fn encoded_data_and_long_link_targets_are_in_no_chunk() {
    let image = format!("Before\n\n![](data:image/png;base64,{})\n\nAfter", BASE64_LINE.repeat(2000));
    let wrapped = format!("Before\n\n{}\nAfter", format!("{BASE64_LINE}\n").repeat(10));
    let link = format!("[Before](https://e.com/{})\n\nAfter", "path/".repeat(100));
    for body in [image, wrapped, link] {
        let chunks = split_body(300, &body);
        assert_eq!(get_embedded_texts(&chunks), ["Before", "After"]);
        assert!(chunks.iter().all(|chunk| chunk.text.len() < 15), "{chunks:?}");
    }
}

#[test]
fn long_table_repeats_its_header_row() {
    let body =
        format!("| Name | Price |\n|---|---|\n{}\nAfter the table.", "| tea      | 3 |\n".repeat(6000));
    let chunks = split_body(200, &body);
    for chunk in &chunks[..chunks.len() - 1] {
        assert!(chunk.embedded_text.starts_with("Name | Price\ntea | 3"), "{chunk:?}");
        assert!(chunk.text.starts_with('|') && chunk.text.ends_with('|'), "{chunk:?}");
    }
}

#[test]
fn heading_path_is_correct_in_a_long_body() {
    let code = "# comment\n\n".repeat(10_000);
    let body = format!("# A\n## B\n```\n{code}```\n## C\n{}\n\nD\n-\nEnd", make_sentences(4000, " "));
    let mut paths = get_paths(&split_body(1200, &body));
    paths.dedup();
    assert_eq!(paths, ["A/B", "A/C", "A/D"]);
}

#[test]
fn chunk_does_not_span_pages() {
    let input =
        ChunkInput { body: "# H\né one two", page_offsets: &[0, 10, 6, 6, u64::MAX], ..Default::default() };
    let chunks = split_input(100, &input, None);
    let pages: Vec<_> = chunks.iter().map(|chunk| (chunk.text.as_str(), chunk.page)).collect();
    assert_eq!(pages, [("# H\né", Some(1)), ("one", Some(3)), ("two", Some(4))]);
    assert_eq!(get_paths(&chunks), ["H"; 3]);
}

#[test]
fn cuts_prefer_paragraphs_then_sentences() {
    assert_eq!(
        get_texts(&split_body(30, "One two.\n\nThree four. Five six seven.")),
        ["One two.", "Three four. Five six seven."]
    );
    assert_eq!(
        get_texts(&split_body(25, "One two three. Four\nfive six seven.")),
        ["One two three.", "Four\nfive six seven."]
    );
    assert_eq!(get_texts(&split_body(8, "今日は晴れ。明日は雨です。")), ["今日は晴れ。", "明日は雨です。"]);
}

#[test]
fn overlap_repeats_the_end_of_the_previous_chunk() {
    let body = make_sentences(100, " ");
    let chunks =
        Splitter::new(200, 60).unwrap().split(&ChunkInput { body: &body, ..Default::default() }, None);
    for [previous, next] in chunks.array_windows() {
        assert!(
            (28..=60).contains(&(previous.end - next.start)) && next.text.starts_with("This"),
            "{next:?}"
        );
    }
}

#[test]
fn insertion_changes_only_nearby_chunks() {
    for separator in ["\n\n", "\n", " "] {
        let body = make_sentences(3000, separator);
        let (original, edited) =
            (split_body(300, &body), split_body(300, &format!("A new first sentence.{separator}{body}")));
        let original_texts = get_texts(&original);
        let changed_count =
            edited.iter().filter(|chunk| !original_texts.contains(&chunk.text.as_str())).count();
        assert!(changed_count <= 20 && original.len() > 300, "{changed_count} of {}", original.len());
    }
}

#[test]
fn chunk_over_the_budget_is_split_evenly() {
    let call_count = Cell::new(0);
    let count_tokens = |text: &str| {
        call_count.set(call_count.get() + 1);
        count_words(text)
    };
    let body = make_sentences(22, " ");
    let input = ChunkInput { title: "Title", body: &body, ..Default::default() };
    for (max_tokens, expected_counts, expected_call_count) in [(200, vec![111], 1), (100, vec![56, 56], 4)] {
        call_count.set(0);
        let chunks =
            split_input(1200, &input, Some(&TokenBudget { max_tokens, count_tokens: &count_tokens }));
        let token_counts: Vec<_> = chunks.iter().map(|chunk| count_words(&chunk.embedded_text)).collect();
        assert_eq!((token_counts, call_count.get()), (expected_counts, expected_call_count));
    }
}

#[test]
fn long_title_and_unbroken_text_fit_the_budget() {
    let (title, body) = (format!("{}last", "title ".repeat(200)), "語".repeat(1000));
    let budget = TokenBudget { max_tokens: 90, count_tokens: &|text| text.chars().count() };
    let chunks =
        split_input(1200, &ChunkInput { title: &title, body: &body, ..Default::default() }, Some(&budget));
    assert_eq!(get_texts(&chunks).concat(), body);
    assert!(chunks[0].indexed_text.contains("last"));
    for chunk in &chunks {
        assert!(
            chunk.embedded_text.starts_with("title") && chunk.embedded_text.chars().count() <= 90,
            "{chunk:?}"
        );
        assert!(chunk.text.chars().count() >= 45, "{chunk:?}");
    }
}

#[test]
fn a_paragraph_that_just_fits_is_not_split() {
    for size in [11, 12] {
        assert_eq!(get_texts(&split_body(size, "shared part\n\nnew part")), ["shared part", "new part"]);
    }
}
