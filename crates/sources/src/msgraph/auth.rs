//! Signs in to Microsoft's APIs as an application.

use aws_lc_rs::{
    digest::{SHA256, digest},
    signature::RSA_PSS_SHA256,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::{
    RemoteSettings, Secret, SourceError, Token,
    http::{CancellationToken, Credential, HttpClient, HttpResponse, OAuth, ResponseClass},
    jwt::{decode_pem, load_key_text, parse_private_key, sign_jwt},
};

const DEFAULT_BASE_URL: &str = "https://graph.microsoft.com/v1.0";
const ASSERTION_LIFETIME_SECONDS: i64 = 600;

/// The config keys of every source that reads one of Microsoft's APIs.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct MicrosoftSettings {
    /// The Microsoft tenant, or the URL of the token endpoint.
    tenant: Option<String>,
    client_id: Option<String>,
    client_secret_env: Option<String>,
    /// The environment variable that holds a certificate and its private key as PEM, or the path of that.
    certificate_env: Option<String>,
    /// The environment variable that holds an access token, in place of the client's credentials.
    pub token_env: Option<String>,
}

fn get_setting_or_env(setting: Option<&String>, variable: &str) -> Result<String, SourceError> {
    match setting {
        Some(value) => Ok(value.clone()),
        None => Ok(Secret::from_env(variable)?.expose().to_owned()),
    }
}

impl MicrosoftSettings {
    pub fn get_tenant(&self) -> Result<String, SourceError> {
        get_setting_or_env(self.tenant.as_ref(), "AZURE_TENANT_ID")
    }

    pub fn build_graph_client(
        &self,
        remote: &RemoteSettings,
        cancellation: &CancellationToken,
    ) -> Result<HttpClient, SourceError> {
        let base_url = remote.base_url.as_deref().unwrap_or(DEFAULT_BASE_URL);
        self.build_client(remote, base_url, self.token_env.as_deref(), cancellation)
    }

    /// Builds a client whose tokens are for the origin of `base_url`, unless `token_env` holds one.
    pub fn build_client(
        &self,
        remote: &RemoteSettings,
        base_url: &str,
        token_env: Option<&str>,
        cancellation: &CancellationToken,
    ) -> Result<HttpClient, SourceError> {
        let client = remote.build_client(base_url, cancellation)?.with_classifier(classify_response);
        let scope = format!("{}/.default", client.build_url(&[], &[]).origin().ascii_serialization());
        Ok(match token_env {
            Some(variable) => client.with_authenticator(Credential::bearer(Secret::from_env(variable)?)),
            None => client.with_authenticator(self.build_oauth(scope)?),
        })
    }

    fn build_oauth(&self, scope: String) -> Result<OAuth, SourceError> {
        let token_url = match self.get_tenant()? {
            url if url.contains("://") => url,
            tenant => format!("https://login.microsoftonline.com/{tenant}/oauth2/v2.0/token"),
        };
        let client_id = get_setting_or_env(self.client_id.as_ref(), "AZURE_CLIENT_ID")?;
        let Some(variable) = &self.certificate_env else {
            let secret =
                Secret::from_env(self.client_secret_env.as_deref().unwrap_or("AZURE_CLIENT_SECRET"))?;
            return Ok(OAuth::from_client_credentials(&token_url, scope, client_id, secret)?);
        };
        let pem = load_key_text(variable, "-----BEGIN")?;
        let (Some(certificate), Some(key_pair)) =
            (decode_pem(pem.expose(), "CERTIFICATE"), parse_private_key(pem.expose()))
        else {
            return Err(SourceError::Configuration(format!(
                "{variable} lacks a certificate or an unencrypted RSA key; put both in one PEM file"
            )));
        };
        let thumbprint = URL_SAFE_NO_PAD.encode(digest(&SHA256, &certificate));
        let audience = token_url.clone();
        Ok(OAuth::new(&token_url, move || {
            let now = Timestamp::now();
            let header = json!({"alg": "PS256", "typ": "JWT", "x5t#S256": thumbprint});
            let claims = json!({
                "aud": audience, "iss": client_id, "sub": client_id,
                "jti": hex::encode(Token::of(format!("{now} {scope}")).0),
                "nbf": now.as_second(), "exp": now.as_second() + ASSERTION_LIFETIME_SECONDS,
            });
            Ok(vec![
                ("grant_type", "client_credentials".to_owned()),
                ("scope", scope.clone()),
                ("client_id", client_id.clone()),
                (
                    "client_assertion_type",
                    "urn:ietf:params:oauth:client-assertion-type:jwt-bearer".to_owned(),
                ),
                ("client_assertion", sign_jwt(&key_pair, &RSA_PSS_SHA256, header, claims)?),
            ])
        })?)
    }
}

/// SharePoint also throttles with 509, and with 503 and `Retry-After`.
fn classify_response(response: &HttpResponse) -> Option<ResponseClass> {
    let retry_after = response.get_retry_after();
    let is_throttled = response.status == 509 || (response.status == 503 && retry_after.is_some());
    is_throttled.then_some(ResponseClass::RateLimited(retry_after))
}
