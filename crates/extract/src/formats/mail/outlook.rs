//! Outlook's `.msg` files.

use std::io::Cursor;

use msg_parser::{Outlook, Person};
use office_oxide::cfb::CfbReader;

use super::message::{ParseAttachment, add_attachment, add_headers, convert_plain_text, join_mailboxes};
use crate::{
    Encoding, ExtractError, decode_text,
    document::{Document, normalize_text},
    error::make_corrupt_error,
    formats::{converted::parse_rtf, html},
};

const SUBJECT_STREAM: &str = "__substg1.0_0037001E";
const BODY_STREAM: &str = "__substg1.0_1000001E";
const PROPERTIES_STREAM: &str = "__properties_version1.0";
/// The properties that name the code page of 8-bit strings, and that of the HTML.
const MESSAGE_CODE_PAGE_TAG: u32 = 0x3ffd_0003;
const INTERNET_CODE_PAGE_TAG: u32 = 0x3fde_0003;

pub(in crate::formats) fn parse_outlook(
    bytes: &[u8],
    encoding: Option<&'static Encoding>,
    parse_attachment: ParseAttachment,
) -> Result<Document, ExtractError> {
    let mut message = Outlook::from_slice(bytes).map_err(make_corrupt_error)?;
    let class = normalize_text(&message.message_class).to_lowercase();
    let has_pgp_part =
        message.attachments.iter().any(|attachment| attachment.mime_tag.contains("pgp-encrypted"));
    if class == "ipm.note.smime" || class.contains(".rpmsg.") || has_pgp_part {
        return Err(ExtractError::Encrypted);
    }
    // The library drops an 8-bit string that is not UTF-8.
    let mut file = CfbReader::new(Cursor::new(bytes)).map_err(make_corrupt_error)?;
    let properties = file.open_stream(PROPERTIES_STREAM).unwrap_or_default();
    let html_encoding = find_encoding(&properties, INTERNET_CODE_PAGE_TAG).or(encoding);
    let string_encoding = find_encoding(&properties, MESSAGE_CODE_PAGE_TAG).or(html_encoding);
    for (stream, text) in [(SUBJECT_STREAM, &mut message.subject), (BODY_STREAM, &mut message.body)] {
        if let Ok(bytes) = file.open_stream(stream) {
            *text = decode_text(&bytes, string_encoding)?.into_owned();
        }
    }

    let mut document = convert_body(&message, html_encoding)?;
    let format_people =
        |people: &[Person]| join_mailboxes(people.iter().map(|person| [&*person.name, &*person.email]));
    let headers = [
        ("From", format_people(std::slice::from_ref(&message.sender))),
        ("To", format_people(&message.to)),
        ("Cc", format_people(&message.cc)),
        ("Date", message.client_submit_time.clone()),
    ];
    add_headers(&mut document, &normalize_text(&message.subject), headers);
    for attachment in message.attachments {
        let names = [&attachment.long_file_name, &attachment.file_name, &attachment.display_name];
        let name =
            names.into_iter().find(|name| !name.is_empty()).map_or_default(|name| normalize_text(name));
        let parsed_name = match &attachment {
            _ if attachment.is_embedded_message() => "message.msg",
            // The content of a signed message.
            _ if attachment.mime_tag.starts_with("multipart/signed") => "message.eml",
            _ => &name,
        };
        add_attachment(&mut document, &name, parse_attachment(parsed_name, attachment.payload_bytes));
    }
    Ok(document)
}

/// `properties` has entries of 16 bytes: a tag, flags and a value.
fn find_encoding(properties: &[u8], tag: u32) -> Option<&'static Encoding> {
    let entry = properties.as_chunks::<16>().0.iter().find(|entry| entry.starts_with(&tag.to_le_bytes()))?;
    codepage::to_encoding(u16::from_le_bytes([entry[8], entry[9]]))
}

/// Outlook stores up to three versions of the body. The HTML has its tables.
fn convert_body(message: &Outlook, encoding: Option<&'static Encoding>) -> Result<Document, ExtractError> {
    // The library returns a binary property in hexadecimal.
    let markup = hex::decode(&message.html).unwrap_or_else(|_| message.html.clone().into_bytes());
    if !markup.is_empty() {
        return html::parse_bytes(&markup, encoding);
    }
    match message.rtf_decompressed() {
        Some(rtf) if normalize_text(&message.body).is_empty() => parse_rtf(&rtf),
        _ => Ok(convert_plain_text(&message.body).into()),
    }
}
