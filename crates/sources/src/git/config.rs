use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use serde_json::Value;

use super::{cache::Cache, remote::Remote, source::Git, web_url::format_url_prefix};
use crate::{
    OpenContext, Program, Secret, Selector, Source, SourceError, SourceSettings, duration,
    file_rules::FileSettings,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GitSettings {
    /// The environment variable that holds a token for HTTP.
    token_env: Option<String>,
    #[serde(deserialize_with = "duration::deserialize")]
    timeout: Option<Duration>,
    #[serde(flatten)]
    files: FileSettings,
}

impl SourceSettings for GitSettings {
    const NAME: &str = "git";
    const SELECTOR: Selector = Selector::Prefixes(&["git+"]);

    fn open(self, context: &OpenContext) -> Result<Box<dyn Source + Send>, SourceError> {
        let token = self.token_env.as_deref().map(Secret::from_env).transpose()?;
        let timeout = self.timeout.unwrap_or(Program::DEFAULT_TIMEOUT);
        let remote = Remote::new(context.address, &context.directory, token, timeout)?;
        let url_prefix = format_url_prefix(&remote.url, &remote.reference, &context.directory);
        Ok(Box::new(Git::new(remote, self.files.build_rules()?.with_default_url_prefix(url_prefix))))
    }

    fn remove_cache(scope: &BTreeMap<String, Value>) -> Result<(), SourceError> {
        match ["kind", "url", "ref"].map(|key| scope.get(key).and_then(Value::as_str)) {
            [Some("git"), Some(url), Some(reference)] => Cache::remove(url, reference),
            _ => Ok(()),
        }
    }
}
