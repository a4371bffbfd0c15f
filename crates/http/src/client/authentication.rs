use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};

use crate::{CancellationToken, HttpError, Secret};

/// Supplies the credential of each request.
pub trait Authenticator: Send + Sync {
    /// Returns the credential to send. `rejected` is one to which the server has just responded with 401.
    fn get_credential(
        &self,
        rejected: Option<&Credential>,
        cancellation: &CancellationToken,
    ) -> Result<Credential, HttpError>;
}

/// A header that authenticates a request. As an [`Authenticator`] it never changes.
#[derive(Clone, Debug)]
pub struct Credential {
    header_name: String,
    header_value: Secret,
    /// The parts of the value that a server might quote.
    secrets: Vec<Secret>,
}

impl Credential {
    /// `Authorization: Bearer TOKEN`.
    pub fn bearer(token: Secret) -> Self {
        Self::with_scheme("Bearer", token)
    }

    /// `Authorization: SCHEME TOKEN`.
    pub fn with_scheme(scheme: &str, token: Secret) -> Self {
        let header_value = Secret::new(format!("{scheme} {}", token.expose()));
        Self { header_name: AUTHORIZATION.to_string(), header_value, secrets: vec![token] }
    }

    /// HTTP basic authentication.
    pub fn basic(user: &str, password: Secret) -> Self {
        let encoded = Secret::new(STANDARD.encode(format!("{user}:{}", password.expose())));
        let header_value = Secret::new(format!("Basic {}", encoded.expose()));
        Self { header_name: AUTHORIZATION.to_string(), header_value, secrets: vec![encoded, password] }
    }

    /// A header of the provider's own, such as `api-key`.
    pub fn header(name: &str, value: Secret) -> Self {
        Self { header_name: name.to_owned(), header_value: value.clone(), secrets: vec![value] }
    }

    pub(super) fn to_header(&self) -> Result<(HeaderName, HeaderValue), HttpError> {
        let name = HeaderName::try_from(&self.header_name).map_err(|_| {
            HttpError::Authentication(format!(
                "{:?} is not a valid header name; correct it",
                self.header_name
            ))
        })?;
        let mut value = HeaderValue::try_from(self.header_value.expose()).map_err(|_| {
            HttpError::Authentication("the token or key has a control character; correct it".to_owned())
        })?;
        value.set_sensitive(true);
        Ok((name, value))
    }

    pub(super) fn redact(&self, mut text: String) -> String {
        for secret in &self.secrets {
            text = secret.redact(&text);
        }
        text
    }
}

impl PartialEq for Credential {
    fn eq(&self, other: &Self) -> bool {
        self.header_name == other.header_name && self.header_value.expose() == other.header_value.expose()
    }
}

impl Authenticator for Credential {
    fn get_credential(&self, _: Option<&Self>, _: &CancellationToken) -> Result<Self, HttpError> {
        Ok(self.clone())
    }
}
