//! Builds the URL of a document from its path or id.

use std::{os::unix::ffi::OsStrExt, path::Path};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode, utf8_percent_encode};

use crate::{SourceError, redact::split_user_info};

/// All but the unreserved characters, so that a value is safe in a path, a query and a fragment.
const ESCAPED_IN_ID: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED_IN_ID.remove(b'/');

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placeholder {
    Path,
    Id,
}

impl Placeholder {
    fn as_str(self) -> &'static str {
        match self {
            Self::Path => "{path}",
            Self::Id => "{id}",
        }
    }
}

/// A URL with placeholders, such as the setting `source_url`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UrlTemplate {
    /// Each placeholder, after the text that precedes it.
    parts: Vec<(String, Placeholder)>,
    suffix: String,
}

impl UrlTemplate {
    /// Parses the setting `source_url`, which may contain the `allowed` placeholders.
    pub(crate) fn parse(template: &str, allowed: &[Placeholder]) -> Result<Self, SourceError> {
        let make_error = |cause: &str| SourceError::Configuration(format!("`source_url` {cause}"));
        if template.trim().is_empty() || template.contains(char::is_control) {
            return Err(make_error("is blank or contains a control character; correct it"));
        }
        if template.split_once("://").is_some_and(|(_, rest)| split_user_info(rest).0.is_some()) {
            return Err(make_error("has a user or a password, which every document would store; remove it"));
        }
        let (mut parts, mut rest) = (Vec::new(), template.trim());
        while let Some(start) = rest.find(['{', '}']) {
            let end = rest[start..].find('}').map_or(rest.len(), |offset| start + offset + 1);
            let name = &rest[start..end];
            let Some(placeholder) = allowed.iter().find(|placeholder| placeholder.as_str() == name) else {
                let expected: Vec<_> = allowed.iter().map(|placeholder| placeholder.as_str()).collect();
                return Err(make_error(&format!(
                    "has the unknown placeholder {name:.40}; use {}",
                    expected.join(" or ")
                )));
            };
            parts.push((rest[..start].replace(' ', "%20"), *placeholder));
            rest = &rest[end..];
        }
        Ok(Self { parts, suffix: rest.replace(' ', "%20") })
    }

    /// Creates the template that appends `placeholder` to `prefix`, which is already encoded.
    pub(crate) fn from_prefix(prefix: String, placeholder: Placeholder) -> Self {
        Self { parts: vec![(prefix, placeholder)], suffix: String::new() }
    }

    pub(crate) fn render_url(&self, id: &str, path: &str) -> String {
        let literal_length: usize = self.parts.iter().map(|(text, _)| text.len()).sum();
        let mut url = String::with_capacity(literal_length + id.len().max(path.len()) + self.suffix.len());
        for (text, placeholder) in &self.parts {
            url.push_str(text);
            url.extend(match placeholder {
                Placeholder::Path => utf8_percent_encode(path, ESCAPED_IN_PATH),
                Placeholder::Id => utf8_percent_encode(id, ESCAPED_IN_ID),
            });
        }
        url + &self.suffix
    }
}

/// The text is part of a source's token salt.
impl std::fmt::Display for UrlTemplate {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        for (text, placeholder) in &self.parts {
            write!(formatter, "{text}{}", placeholder.as_str())?;
        }
        formatter.write_str(&self.suffix)
    }
}

pub(crate) fn encode_path(path: impl AsRef<[u8]>) -> String {
    percent_encode(path.as_ref(), ESCAPED_IN_PATH).to_string()
}

/// Returns the URL of the absolute `path`, with no trailing slash.
pub(crate) fn format_file_url(path: &Path) -> String {
    format!("file://{}", encode_path(path.as_os_str().as_bytes()).trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLACEHOLDERS: &[Placeholder] = &[Placeholder::Path, Placeholder::Id];

    #[test]
    fn values_are_encoded_and_are_not_expanded_again() {
        let template =
            UrlTemplate::parse("https://example.com/a b/{path}?id={id}#top", PLACEHOLDERS).unwrap();
        assert_eq!(
            template.render_url("a/b&c=d", "é/50% #1?+{id}.md"),
            "https://example.com/a%20b/%C3%A9/50%25%20%231%3F%2B%7Bid%7D.md?id=a%2Fb%26c%3Dd#top"
        );
    }

    #[test]
    fn an_invalid_template_is_rejected_with_its_cause() {
        for (template, expected) in [
            ("https://example.com/{name}", "placeholder {name}; use {path} or {id}"),
            ("https://example.com/{path", "placeholder {path;"),
            ("https://example.com/path}", "placeholder };"),
            ("https://ann:hunter2@example.com/{path}", "password"),
            (" ", "blank"),
            ("https://example.com/\n{path}", "control character"),
        ] {
            let actual = UrlTemplate::parse(template, PLACEHOLDERS).unwrap_err().to_string();
            assert!(actual.contains(expected) && !actual.contains("hunter2"), "{actual}");
        }
    }

    #[test]
    fn a_file_url_encodes_any_bytes() {
        let path = Path::new(std::ffi::OsStr::from_bytes(b"/srv/a b/\xff"));
        assert_eq!(format_file_url(path), "file:///srv/a%20b/%FF");
        assert_eq!(format_file_url(Path::new("/")), "file://");
    }
}
