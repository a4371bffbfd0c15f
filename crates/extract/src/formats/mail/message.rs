//! The text of a message, whatever its format.

use crate::{
    ExtractError,
    document::{Block, Document},
};

/// Extracts an attachment from its name and bytes. Returns `None` if it is not a document.
pub(in crate::formats) type ParseAttachment<'a> =
    &'a dyn Fn(&str, Vec<u8>) -> Option<Result<Document, ExtractError>>;

pub(super) fn join_mailboxes<'a>(mailboxes: impl Iterator<Item = [&'a str; 2]>) -> String {
    let format_mailbox = |[name, address]: [&str; 2]| match name {
        _ if name.is_empty() || name == address => address.to_owned(),
        // Exchange writes a directory path in place of an address.
        _ if !address.contains('@') => name.to_owned(),
        _ => format!("{name} <{address}>"),
    };
    mailboxes.map(format_mailbox).collect::<Vec<_>>().join(", ")
}

pub(super) fn convert_plain_text(text: &str) -> Vec<Block> {
    let lines: Vec<_> = text.lines().collect();
    lines
        .split(|line| line.trim().is_empty())
        .map(|paragraph| Block::from_text(&paragraph.join("\n")))
        .collect()
}

pub(super) fn add_headers(document: &mut Document, subject: &str, headers: [(&str, String); 4]) {
    let headers = [("Subject", subject.to_owned())].into_iter().chain(headers);
    let lines: String = headers
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| format!("{name}: {value}\n"))
        .collect();
    document.blocks.insert(0, Block::from_text(&lines));
    document.title = Some(subject.to_owned());
}

/// An attachment that cannot be read does not fail its message, but is reported.
pub(super) fn add_attachment(
    document: &mut Document,
    name: &str,
    content: Option<Result<Document, ExtractError>>,
) {
    let Some(content) = content else { return };
    let content = content.unwrap_or_else(|error| Document { omission: Some(error), ..Document::default() });
    document.blocks.push(Block::from_heading(2, format!("Attachment: {name}").trim_suffix(": ")));
    document.blocks.extend(content.blocks.into_iter().filter(|block| *block != Block::PageStart));
    if let Some(cause) = content.omission {
        document
            .omission
            .get_or_insert(ExtractError::Attachment { name: format!("{name:.100}"), cause: Box::new(cause) });
    }
}
