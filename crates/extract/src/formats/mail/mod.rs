//! Mail, with the text of its attachments.

mod message;
mod mime;
mod outlook;

pub(super) use mime::parse_mime;
pub(super) use outlook::parse_outlook;
