//! Mail in MIME, and MHTML, which is a web page in MIME.

use mail_parser::{AddressList, DecodeProblems, Message, MessageParser, PartFlags, PartKind};

use super::message::{ParseAttachment, add_attachment, add_headers, convert_plain_text, join_mailboxes};
use crate::{
    Encoding, ExtractError, decode_text, document::Document, error::make_corrupt_error, formats::html,
};

pub(in crate::formats) fn parse_mime(
    bytes: &[u8],
    encoding: Option<&'static Encoding>,
    parse_attachment: ParseAttachment,
) -> Result<Document, ExtractError> {
    // An editor has saved a file that has a byte-order mark.
    let text = Encoding::for_bom(bytes).map(|_| decode_text(bytes, None)).transpose()?;
    let message =
        MessageParser::default().parse(text.as_deref().map_or(bytes, str::as_bytes).trim_ascii_start());
    let message = message
        .filter(|message| {
            message.from().is_some() || message.subject().is_some() || message.content_type().is_some()
        })
        .ok_or_else(|| make_corrupt_error("missing mail headers"))?;
    let subtype = message.content_type().and_then(|content_type| content_type.subtype()).unwrap_or_default();
    if ["encrypted", "pkcs7-mime", "x-pkcs7-mime"].contains(&subtype) {
        return Err(ExtractError::Encrypted);
    }
    let mut document = convert_body(&message, encoding)?;
    if message.root_part().flags().intersects(PartFlags::UNTERMINATED) {
        document.omission = Some(make_corrupt_error("missing final MIME boundary"));
    }
    // A saved page has no sender and no recipient, and its other parts are its images and style sheets.
    let sender = format_addresses(message.from());
    if matches!(subtype, "related" | "html") && message.to().is_none() && !sender.contains('@') {
        document.title = document.title.or(message.subject().map(str::to_owned));
        return Ok(document);
    }
    let headers = [
        ("From", sender),
        ("To", format_addresses(message.to())),
        ("Cc", format_addresses(message.cc())),
        ("Date", message.date().map_or_default(|date| date.to_rfc3339())),
    ];
    add_headers(&mut document, message.subject().unwrap_or_default(), headers);
    for part in message.attachments() {
        let name = part.attachment_name().unwrap_or_default();
        let content = match part.text() {
            _ if part.is_message() => parse_attachment("message.eml", part.decoded().into_owned()),
            // The part's header names its charset.
            Some(text) if part.is_content_type("text", "plain") => {
                parse_attachment(name, text.into_owned().into_bytes())
            }
            _ => parse_attachment(name, part.decoded().into_owned()),
        };
        add_attachment(&mut document, name, content);
    }
    Ok(document)
}

fn convert_body(message: &Message, encoding: Option<&'static Encoding>) -> Result<Document, ExtractError> {
    let mut document = Document::default();
    for part in message.html_body() {
        let Some((text, problems)) = part.text_checked() else { continue };
        if problems.intersects(DecodeProblems::UNKNOWN_TRANSFER_ENCODING) {
            return Err(make_corrupt_error("unknown transfer encoding"));
        }
        let has_charset = !problems.intersects(DecodeProblems::UNKNOWN_CHARSET)
            && !problems.intersects(DecodeProblems::MALFORMED_CHARSET);
        let content = match (part.kind(), has_charset) {
            (PartKind::Html, true) => html::parse_text(&text)?,
            (PartKind::Html, false) => html::parse_bytes(&part.decoded(), encoding)?,
            (_, true) => convert_plain_text(&text).into(),
            (_, false) => convert_plain_text(&decode_text(&part.decoded(), encoding)?).into(),
        };
        document.title = document.title.or(content.title);
        document.blocks.extend(content.blocks);
    }
    Ok(document)
}

fn format_addresses(addresses: Option<AddressList>) -> String {
    let mailboxes = addresses.iter().flat_map(AddressList::mailboxes);
    join_mailboxes(
        mailboxes.map(|mailbox| [mailbox.name(), mailbox.address()].map(Option::unwrap_or_default)),
    )
}
