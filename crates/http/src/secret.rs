use std::fmt;

/// The environment variable that should hold a secret is unset or empty.
#[derive(Debug, thiserror::Error)]
#[error("the environment variable {0} is unset or empty; set it to the secret")]
pub struct MissingSecret(String);

/// A token, key or password. It has no `Display`, and its `Debug` omits the value.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    /// Wraps `text`.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Reads the environment variable `name` and trims whitespace.
    pub fn from_env(name: &str) -> Result<Self, MissingSecret> {
        Self::from_env_if_set(name).ok_or_else(|| {
            // An invalid variable name may be the secret itself, so it is not printed.
            let is_valid_name =
                name.len() <= 64 && name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
            let display_name = if is_valid_name { name } else { "that an *_env key names" };
            MissingSecret(display_name.to_owned())
        })
    }

    /// Like [`from_env`](Self::from_env), but returns `None` if the variable is unset or empty.
    pub fn from_env_if_set(name: &str) -> Option<Self> {
        Some(Self::new(std::env::var(name).ok()?.trim())).filter(|secret| !secret.0.is_empty())
    }

    /// Returns `value` as a secret if `name` suggests one and `value` is too long to match other text by chance.
    pub fn from_named_value(name: &str, value: &str) -> Option<Self> {
        let is_secret = ["TOKEN", "SECRET", "PASS", "KEY", "CREDENTIAL", "AUTH", "COOKIE", "DSN"]
            .iter()
            .any(|part| name.to_uppercase().contains(part));
        (is_secret && value.len() >= 6).then(|| Self::new(value))
    }

    /// Replaces each line of the secret in `text` with `***`.
    pub fn redact(&self, text: &str) -> String {
        self.0
            .lines()
            .filter(|line| !line.is_empty())
            .fold(text.to_owned(), |text, line| text.replace(line, "***"))
    }

    /// Returns the plaintext value.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Secret")
    }
}
