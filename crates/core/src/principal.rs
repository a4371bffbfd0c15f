//! Principals, their text form, and when two of them are the same identity.

use std::{borrow::Cow, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::InvalidValue;

/// The maximum length of a principal's text form. It keeps a membership within one PostgreSQL index entry.
const MAX_TEXT_BYTES: usize = 1000;
/// The kinds that are recognized in any letter case, and whose misspellings are errors.
pub(crate) const STANDARD_KINDS: [&str; 3] = ["user", "group", "domain"];

/// A user, group or other identity that the source grants access to. Its text form is `KIND:IDENTIFIER`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Principal {
    /// Such as `user` or `group`.
    pub kind: String,
    /// The source's identifier for the principal.
    pub identifier: String,
}

impl Principal {
    /// A principal of `kind`.
    pub fn new(kind: impl Into<String>, identifier: impl Into<String>) -> Self {
        Self { kind: kind.into(), identifier: identifier.into() }
    }

    /// Parses a name in a record or a row of members. It is `KIND:IDENTIFIER`, an email address, which means a user,
    /// or else the name of a group.
    pub fn parse_name(text: &str) -> Result<Self, InvalidValue> {
        let text = text.trim();
        let principal = parse_with_default_kind(text, if text.contains('@') { "user" } else { "group" })?;
        // Several addresses in one cell, or an address with a display name, would match no caller.
        if principal.kind == "user"
            && principal.identifier.contains('@')
            && principal.identifier.contains([' ', ';', ',', '<'])
        {
            let cause = "expected one email address, with no other text".to_owned();
            return Err(InvalidValue::Principal { text: format!("{text:.100}"), cause });
        }
        Ok(principal)
    }

    /// Parses `KIND:IDENTIFIER`, or else the name of a group, which may be an email address.
    pub fn parse_group(text: &str) -> Result<Self, InvalidValue> {
        parse_with_default_kind(text.trim(), "group")
    }

    /// Returns the form in which principals are compared: an email address or a domain name has its ASCII letters
    /// in lowercase, and any other identifier is unchanged.
    ///
    /// Other letters keep their case, because Unicode maps distinct characters, such as the Kelvin sign, to `k`.
    pub fn normalize(&self) -> Cow<'_, Self> {
        let has_uppercase = self.identifier.bytes().any(|byte| byte.is_ascii_uppercase());
        if has_uppercase && (self.kind == "domain" || is_email_address(&self.identifier)) {
            Cow::Owned(Self::new(&self.kind, self.identifier.to_ascii_lowercase()))
        } else {
            Cow::Borrowed(self)
        }
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.kind, self.identifier)
    }
}

impl FromStr for Principal {
    type Err = InvalidValue;

    /// Parses `KIND:IDENTIFIER`. Whitespace around either part is ignored, and the identifier may contain colons.
    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let text = text.trim();
        let make_error =
            |cause: String| InvalidValue::Principal { text: text.chars().take(100).collect(), cause };
        if text.len() > MAX_TEXT_BYTES {
            return Err(make_error(format!("it is longer than {MAX_TEXT_BYTES} bytes")));
        }
        if text.contains(char::is_control) {
            return Err(make_error("it contains a control character".to_owned()));
        }
        let Some((kind, identifier)) = text.split_once(':') else {
            let example = match text {
                "" => "user:ann@example.com".to_owned(),
                _ if text.contains('@') => format!("user:{text}"),
                _ => format!("group:{text}"),
            };
            return Err(make_error(format!("expected KIND:IDENTIFIER, such as {example}")));
        };
        let (kind, identifier) = (kind.trim_end(), identifier.trim_start());
        if kind.is_empty() || identifier.is_empty() {
            return Err(make_error("expected KIND:IDENTIFIER with neither part empty".to_owned()));
        }
        Ok(Self::new(kind, identifier))
    }
}

/// A kind is a standard one or a lowercase word, so that `Sales: EMEA` is a name without a kind.
fn parse_with_default_kind(text: &str, default_kind: &str) -> Result<Principal, InvalidValue> {
    if let Some((prefix, identifier)) = text.split_once(':') {
        let prefix = prefix.trim_end();
        if let Some(kind) = STANDARD_KINDS.into_iter().find(|kind| kind.eq_ignore_ascii_case(prefix)) {
            return format!("{kind}:{identifier}").parse();
        }
        if prefix.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') {
            return text.parse();
        }
    }
    format!("{default_kind}:{text}").parse()
}

/// Whether `identifier` has the form `LOCAL@DOMAIN`. An opaque id that is qualified by a URL or a prefix does not.
fn is_email_address(identifier: &str) -> bool {
    match identifier.split_once('@') {
        Some((local_part, domain)) => {
            !local_part.is_empty()
                && !domain.is_empty()
                && !domain.contains('@')
                && !identifier.contains([':', '/', ' '])
        }
        None => false,
    }
}
