use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;

use super::{
    authentication::{Authenticator, Credential},
    http_client::HttpClient,
    request::HttpRequest,
    response::HttpResponse,
};
use crate::{CancellationToken, HttpError, Secret};

/// The lifetime of a token whose response names none. A token that expires earlier is renewed after a 401.
const DEFAULT_LIFETIME_SECONDS: u32 = 3600;

type FormFields = Vec<(&'static str, String)>;

/// OAuth 2.0 access tokens, which are renewed before they expire and when the server rejects one.
pub struct OAuth {
    client: HttpClient,
    cancellation: CancellationToken,
    build_form: Box<dyn Fn() -> Result<FormFields, HttpError> + Send + Sync>,
    current_token: Mutex<Option<AccessToken>>,
}

struct AccessToken {
    credential: Credential,
    renew_at: Instant,
}

#[derive(Deserialize)]
struct TokenResponse {
    access_token: String,
    expires_in: Option<u32>,
}

/// Returns the error code and the next step. Only known codes and numbers are quoted, which cannot be a secret.
fn describe_rejection(response: &HttpResponse) -> String {
    const DEFAULT_STEP: &str = "check the key, or the client's id and secret";
    const STEPS_BY_CODE: [(&str, &str); 6] = [
        ("invalid_client", "check the client's id, and that its secret or key has not expired"),
        ("invalid_grant", "check the key, the user that it acts for, and this machine's clock"),
        ("invalid_request", "check the tenant or the user that it acts for"),
        ("invalid_scope", "check the base URL"),
        ("unauthorized_client", "have an administrator grant or delegate the scopes to this client"),
        ("access_denied", "have an administrator grant or delegate the scopes to this client"),
    ];
    let body: serde_json::Value = serde_json::from_slice(&response.body).unwrap_or_default();
    let number = body["error_codes"][0].as_u64().map_or_default(|number| format!(", AADSTS{number}"));
    match STEPS_BY_CODE.iter().find(|(code, _)| body["error"] == *code) {
        Some((code, next_step)) => format!(" ({code}{number}); {next_step}"),
        None => format!("; {DEFAULT_STEP}"),
    }
}

impl OAuth {
    /// For any grant type. `build_form` returns the fields of each request to `token_url`.
    pub fn new(
        token_url: &str,
        build_form: impl Fn() -> Result<FormFields, HttpError> + Send + Sync + 'static,
    ) -> Result<Self, HttpError> {
        let cancellation = CancellationToken::default();
        let client = HttpClient::new(token_url)?.with_cancellation(cancellation.clone());
        Ok(Self { client, cancellation, build_form: Box::new(build_form), current_token: Mutex::default() })
    }

    /// For the client credentials grant.
    pub fn from_client_credentials(
        token_url: &str,
        scope: String,
        client_id: String,
        client_secret: Secret,
    ) -> Result<Self, HttpError> {
        Self::new(token_url, move || {
            Ok(vec![
                ("grant_type", "client_credentials".to_owned()),
                ("scope", scope.clone()),
                ("client_id", client_id.clone()),
                ("client_secret", client_secret.expose().to_owned()),
            ])
        })
    }

    fn request_token(&self) -> Result<AccessToken, HttpError> {
        let form =
            form_urlencoded::Serializer::new(String::new()).extend_pairs((self.build_form)()?).finish();
        let url = self.client.build_url(&[], &[]);
        let response = self.client.send(HttpRequest::post(url, "application/x-www-form-urlencoded", form))?;
        // The server's own message may quote the secret.
        let token: TokenResponse = response.parse_json().map_err(|_| {
            HttpError::Authentication(format!(
                "the token endpoint responded with {} and no token{}",
                response.status,
                describe_rejection(&response)
            ))
        })?;
        let lifetime = Duration::from_secs(token.expires_in.unwrap_or(DEFAULT_LIFETIME_SECONDS).into());
        Ok(AccessToken {
            credential: Credential::bearer(Secret::new(token.access_token)),
            renew_at: Instant::now() + lifetime * 9 / 10,
        })
    }
}

impl Authenticator for OAuth {
    fn get_credential(
        &self,
        rejected: Option<&Credential>,
        cancellation: &CancellationToken,
    ) -> Result<Credential, HttpError> {
        let mut current_token = self.current_token.lock();
        if let Some(token) = &*current_token
            && Instant::now() < token.renew_at
            && rejected != Some(&token.credential)
        {
            return Ok(token.credential.clone());
        }
        self.cancellation.set_parent(cancellation);
        Ok(current_token.insert(self.request_token()?).credential.clone())
    }
}
