use serde::Deserialize;

use super::{
    api::RepositoryApi,
    connector::{Content, GitHub},
    webhook::PROTOCOL,
};
use crate::{
    OpenContext, RemoteSettings, Secret, Selector, Source, SourceError, SourceSettings, driver::Driver,
    file_rules::FileSettings, http::Credential, redact::redact_url, webhook::WebhookProtocol,
};

const DEFAULT_BASE_URL: &str = "https://api.github.com";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GitHubSettings {
    /// Empty means all.
    content: Vec<Content>,
    token_env: Option<String>,
    #[serde(flatten)]
    remote: RemoteSettings,
    #[serde(flatten)]
    files: FileSettings,
}

impl SourceSettings for GitHubSettings {
    const NAME: &str = "GitHub";
    const SELECTOR: Selector = Selector::Prefixes(&["github:"]);
    const WEBHOOK: Option<&WebhookProtocol> = Some(&PROTOCOL);

    fn open(self, context: &OpenContext) -> Result<Box<dyn Source + Send>, SourceError> {
        let base_url = self.remote.base_url.as_deref().unwrap_or(DEFAULT_BASE_URL);
        // The URL becomes part of the stored scope, and of each document's URL.
        if redact_url(base_url) != base_url {
            return Err(SourceError::Configuration(
                "GitHub's base_url cannot have a user or a query; drop them, and pass a token with token_env"
                    .to_owned(),
            ));
        }
        let token = match (&self.token_env, &self.remote.base_url) {
            (Some(variable), _) => Some(Secret::from_env(variable)?),
            (None, None) => Secret::from_env_if_set("GITHUB_TOKEN"),
            // GITHUB_TOKEN is for github.com, and goes to no other server.
            (None, Some(_)) => None,
        };
        let mut client = self.remote.build_client(base_url, &context.cancellation)?;
        if let Some(token) = token {
            client = client.with_authenticator(Credential::bearer(token));
        }
        let (repository, branch) = context.address.split_once('#').unwrap_or((context.address, "HEAD"));
        let api = RepositoryApi::new(client, base_url, repository)?;
        let github = GitHub::new(api, branch, &self.content, self.files.build_rules()?);
        Ok(Box::new(Driver::new(github, &self.remote, context)))
    }
}
