//! The input and the output of the splitter.

/// A document to split.
#[derive(Clone, Copy, Debug, Default)]
pub struct ChunkInput<'a> {
    /// The title, which may be empty.
    pub title: &'a str,
    /// The last component of the document's path or id. A title that only repeats it is not embedded.
    pub file_name: &'a str,
    /// Markdown or plain text.
    pub body: &'a str,
    /// The character offset in `body` at which each page starts, or empty if the document has no pages. The offsets may
    /// be unordered, repeated or past the end.
    pub page_offsets: &'a [u64],
}

/// The input limit of an embedding model.
#[derive(Clone, Copy)]
pub struct TokenBudget<'a> {
    /// The maximum result of `count_tokens` for an embedded text. Only a single character can exceed it.
    pub max_tokens: usize,
    /// Returns the number of tokens that the model reads for a text, without truncation.
    pub count_tokens: &'a dyn Fn(&str) -> usize,
}

/// A slice of a body, with its context.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct TextChunk {
    /// The character offset of `text` in the body.
    pub start: u64,
    /// The character offset after the end of `text`.
    pub end: u64,
    /// The exact slice of the body. It is empty if the document has only a title.
    pub text: String,
    /// The plain text of the headings that enclose the content, outermost first.
    pub headings: Vec<String>,
    /// The page number, from 1, if the document has pages.
    pub page: Option<u32>,
    /// The title, the heading path, the header row of a split table, and `text` without markup. It is never empty.
    pub embedded_text: String,
    /// Like `embedded_text`, but with a title that is a file name, and with adjacent headings that are in no chunk.
    pub indexed_text: String,
}
