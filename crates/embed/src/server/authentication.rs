//! The header in which a server gets its key.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use truesync_http::{Authenticator, CancellationToken, Credential, HttpClient, HttpError, Secret, Url};

const AZURE_DOMAINS: [&str; 5] = [".azure.com", ".azure.us", ".azure.cn", ".azure-api.net", ".microsoft.com"];

/// Azure OpenAI takes a key in `api-key`, and an Entra token as a bearer token. Gateways copy its paths and take
/// either, so a 401 switches to the other header.
struct AzureAuthenticator {
    bearer: Credential,
    api_key: Credential,
    uses_api_key: AtomicBool,
}

impl Authenticator for AzureAuthenticator {
    fn get_credential(
        &self,
        rejected: Option<&Credential>,
        _: &CancellationToken,
    ) -> Result<Credential, HttpError> {
        let uses_api_key = match rejected {
            Some(rejected) => {
                let uses_api_key = *rejected == self.bearer;
                self.uses_api_key.store(uses_api_key, Relaxed);
                uses_api_key
            }
            None => self.uses_api_key.load(Relaxed),
        };
        Ok(if uses_api_key { self.api_key.clone() } else { self.bearer.clone() })
    }
}

/// Returns `client`, which sends `key` as the server at `url` expects.
pub(super) fn apply_key(client: HttpClient, url: &Url, key: Secret) -> HttpClient {
    let is_azure_host =
        AZURE_DOMAINS.iter().any(|domain| url.host_str().unwrap_or_default().ends_with(domain));
    if !is_azure_host && !["/openai/deployments/", "/openai/v1"].iter().any(|path| url.path().contains(path))
    {
        return client.with_authenticator(Credential::bearer(key));
    }
    let is_json_web_token = key.expose().starts_with("eyJ");
    client.with_authenticator(AzureAuthenticator {
        bearer: Credential::bearer(key.clone()),
        api_key: Credential::header("api-key", key),
        uses_api_key: AtomicBool::new(is_azure_host && !is_json_web_token),
    })
}
