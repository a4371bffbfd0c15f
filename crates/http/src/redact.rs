//! Removes credentials from URLs and from other programs' output.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};

use crate::Secret;

/// The query parameters that are not secret. Any other may be a token or a signature.
const PUBLIC_PARAMETERS: &[&str] = &[
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "port",
    "sslmode",
    "sslnegotiation",
    "sslrootcert",
    "target_session_attrs",
    "user",
];
/// A shorter value of an environment variable may appear in output by chance.
const MIN_VARIABLE_BYTES: usize = 12;

/// Splits `rest`, the text after `://`, into the user information and the text after its `@`.
///
/// A password may contain unescaped delimiters, but an `@` in a path or a git reference is not a separator.
pub fn split_user_info(rest: &str) -> (Option<&str>, &str) {
    let find_path = |start: usize| rest[start..].find('/').map_or(rest.len(), |offset| start + offset);
    let mut authority_end = find_path(0);
    let authority = &rest[..authority_end];
    let has_slash_in_password = !authority.contains(['@', '['])
        && authority.split_once(':').is_some_and(|(_, port)| !port.bytes().all(|byte| byte.is_ascii_digit()));
    if has_slash_in_password && let Some(index) = rest.find('@') {
        authority_end = find_path(index);
    }
    match rest[..authority_end].rfind('@') {
        Some(index) => (Some(&rest[..index]), &rest[index + 1..]),
        None => (None, rest),
    }
}

/// Removes the password, token and private query parameters from `url`. Text that is not a URL is unchanged.
///
/// The result still works when the credentials come from elsewhere, so it can be part of a suggested command.
pub fn redact_url(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let (user_info, rest) = split_user_info(rest);
    let mut redacted = format!("{scheme}://");
    // Over HTTP a token is often passed as the user name.
    let is_http = ["http", "https"].iter().any(|name| scheme.to_ascii_lowercase().ends_with(name));
    if let Some(user_info) = user_info.filter(|_| !is_http) {
        redacted.extend([user_info.split(':').next().unwrap_or_default(), "@"]);
    }
    let (rest, fragment) = rest.split_at(rest.find('#').unwrap_or(rest.len()));
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    redacted.push_str(location);
    let is_public =
        |pair: &&str| pair.split_once('=').is_some_and(|(name, _)| PUBLIC_PARAMETERS.contains(&name));
    for (index, pair) in query.split('&').filter(is_public).enumerate() {
        redacted.extend([if index == 0 { "?" } else { "&" }, pair]);
    }
    redacted + fragment
}

/// Applies [`redact_url`] to each URL in `text`.
pub fn redact_urls(text: &str) -> Cow<'_, str> {
    static URL_PATTERN: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"[A-Za-z][A-Za-z0-9+]*://[^ \t\r\n"'<>]+"#).ok());
    // Most text has no URL, and then the pattern is never compiled.
    if !text.contains("://") {
        return text.into();
    }
    URL_PATTERN
        .as_ref()
        .map_or_default(|pattern| pattern.replace_all(text, |captures: &Captures| redact_url(&captures[0])))
}

/// Returns the password in `url`, or the user name if there is no password.
pub fn find_url_secret(url: &str) -> Option<Secret> {
    let user_info = split_user_info(url.split_once("://")?.1).0?;
    Some(Secret::new(user_info.split_once(':').map_or(user_info, |(_, password)| password)))
}

/// Removes secrets from the output of a child process.
pub struct OutputRedactor(Vec<Secret>);

impl OutputRedactor {
    /// The child inherits the environment, where a secret can have any name, so every long value counts as one.
    pub fn new(known_secrets: &[Secret], arguments: &[String]) -> Self {
        let mut secrets = known_secrets.to_vec();
        for (name, value) in std::env::vars_os() {
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            let is_path = value.starts_with('/')
                && std::path::Path::new(value.split(':').next().unwrap_or_default()).exists();
            if value.len() >= MIN_VARIABLE_BYTES && !is_path {
                secrets.push(Secret::new(value.trim()));
            }
            secrets.extend(Secret::from_named_value(&name, value.trim()));
            secrets.extend(find_url_secret(&value).filter(|secret| secret.expose().len() >= 4));
        }
        for (index, argument) in
            arguments.iter().enumerate().filter(|(_, argument)| argument.starts_with('-'))
        {
            let next = arguments.get(index + 1).map_or_default(String::as_str);
            let (name, value) = argument.split_once('=').unwrap_or((argument, next));
            secrets.extend(Secret::from_named_value(name, value));
        }
        // Longest first: redacting a substring of another secret would leave the rest of that secret visible.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.expose().len()));
        Self(secrets)
    }

    /// Returns `line` without the secrets, and without values that are labelled as secret.
    pub fn redact_line(&self, line: &str) -> String {
        static LABELLED_SECRET_PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
            let label = r#"authorization["']?: *["']?(?:\w+ )?|(?:password|passwd|secret|token|api[_-]?key)(?:=|["']: *["'])"#;
            Regex::new(&format!(r#"(?i)({label})[^\s"',;&]+"#)).ok()
        });
        let mut line = line.to_owned();
        for secret in &self.0 {
            line = secret.redact(&line);
        }
        LABELLED_SECRET_PATTERN
            .as_ref()
            .map_or_default(|pattern| pattern.replace_all(&redact_urls(&line), "$1***").into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redact_url_removes_only_credentials() {
        for (url, expected) in [
            ("git+https://TOKEN@host/r.git#main", "git+https://host/r.git#main"),
            ("git+https://me:p@ss@host/r", "git+https://host/r"),
            ("git+https://me:pa/s#s@host/r#pkg@1.0", "git+https://host/r#pkg@1.0"),
            ("git+https://host:8443/r#pkg@1.0", "git+https://host:8443/r#pkg@1.0"),
            ("git+ssh://git:TOKEN@host/r", "git+ssh://git@host/r"),
            ("http://host/r?private_token=TOKEN&sig", "http://host/r"),
            (
                "--db=postgres://me:TOKEN@host/db?password=TOKEN&sslmode=require",
                "--db=postgres://me@host/db?sslmode=require",
            ),
            ("a@b?c", "a@b?c"),
        ] {
            assert_eq!(redact_url(url), expected);
        }
    }

    #[test]
    fn redact_line_removes_url_credentials_labelled_values_and_secret_arguments() {
        let redactor = OutputRedactor::new(&[], &["tap".into(), "--api-key".into(), "CANARY1".into()]);
        let line = "cannot reach 'https://u:CANARY@h/x?t=CANARY' with CANARY1, Authorization: Bearer CANARY password=CANARY";
        let expected = "cannot reach 'https://h/x' with ***, Authorization: Bearer *** password=***";
        assert_eq!(redactor.redact_line(line), expected);
    }
}
