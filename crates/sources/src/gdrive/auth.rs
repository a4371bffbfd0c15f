//! Signs in to Google's APIs as a service account, by the JWT bearer grant.

use aws_lc_rs::signature::RSA_PKCS1_SHA256;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::{
    RemoteSettings, Secret, SourceError,
    http::{CancellationToken, Credential, HttpClient, HttpResponse, OAuth, ResponseClass},
    jwt::{load_key_text, parse_private_key, sign_jwt},
};

const ASSERTION_LIFETIME_SECONDS: i64 = 3600;
/// The wait after a daily quota is exhausted. The response does not say when it resets.
const DAILY_QUOTA_DELAY: std::time::Duration = std::time::Duration::from_hours(1);

/// The config keys of every source that reads one of Google's APIs.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct GoogleSettings {
    /// The environment variable that holds a service account's key, or the path of that.
    key_env: Option<String>,
    /// The user for whom the service account acts.
    subject: Option<String>,
    /// The environment variable that holds an access token, in place of a key.
    token_env: Option<String>,
}

#[derive(Deserialize)]
struct ServiceAccount {
    client_email: String,
    private_key: String,
    token_uri: String,
}

impl GoogleSettings {
    pub fn build_client(
        &self,
        remote: &RemoteSettings,
        default_base_url: &str,
        scopes: &'static str,
        cancellation: &CancellationToken,
    ) -> Result<HttpClient, SourceError> {
        let base_url = remote.base_url.as_deref().unwrap_or(default_base_url);
        let client = remote.build_client(base_url, cancellation)?.with_classifier(classify_response);
        Ok(match &self.token_env {
            Some(variable) => client.with_authenticator(Credential::bearer(Secret::from_env(variable)?)),
            None => client.with_authenticator(self.build_oauth(scopes)?),
        })
    }

    fn build_oauth(&self, scopes: &'static str) -> Result<OAuth, SourceError> {
        let key = load_key_text(self.key_env.as_deref().unwrap_or("GOOGLE_APPLICATION_CREDENTIALS"), "{")?;
        let account = serde_json::from_str::<ServiceAccount>(key.expose()).ok();
        let key_pair = account.as_ref().and_then(|account| parse_private_key(&account.private_key));
        let (Some(ServiceAccount { client_email, token_uri, .. }), Some(key_pair)) = (account, key_pair)
        else {
            return Err(SourceError::Configuration(
                "the Google key is not that of a service account; download one as JSON".to_owned(),
            ));
        };
        let mut claims = json!({"iss": client_email, "scope": scopes, "aud": token_uri});
        if let Some(subject) = &self.subject {
            claims["sub"] = subject.as_str().into();
        }
        Ok(OAuth::new(&token_uri, move || {
            let (mut claims, now) = (claims.clone(), Timestamp::now().as_second());
            (claims["iat"], claims["exp"]) = (now.into(), (now + ASSERTION_LIFETIME_SECONDS).into());
            let header = json!({"alg": "RS256", "typ": "JWT"});
            Ok(vec![
                ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer".to_owned()),
                ("assertion", sign_jwt(&key_pair, &RSA_PKCS1_SHA256, header, claims)?),
            ])
        })?)
    }
}

/// Google responds with 403 to a rate limit and to an export that is too large.
fn classify_response(response: &HttpResponse) -> Option<ResponseClass> {
    if response.status != 403 {
        return None;
    }
    if response.body_contains("dailylimitexceeded") {
        return Some(ResponseClass::RateLimited(response.get_retry_after().or(Some(DAILY_QUOTA_DELAY))));
    }
    if ["rate limit", "ratelimit", r#""quotaexceeded"#].iter().any(|text| response.body_contains(text)) {
        return Some(ResponseClass::RateLimited(response.get_retry_after()));
    }
    response.body_contains("sizelimitexceeded").then_some(ResponseClass::TooLarge)
}
