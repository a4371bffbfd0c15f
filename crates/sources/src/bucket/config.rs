use std::collections::BTreeMap;

use serde::Deserialize;

use super::{connect::connect, connector::Bucket, transport::Transport, webhook::PROTOCOL};
use crate::{
    BucketUrl, OpenContext, RemoteSettings, Secret, Selector, Source, SourceError, SourceSettings,
    driver::Driver, file_rules::FileSettings, webhook::WebhookProtocol,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct BucketSettings {
    /// Whether the bucket is read without credentials.
    anonymous: bool,
    /// Whether credentials may be requested from the instance metadata service.
    instance_credentials: bool,
    /// Settings of `object_store`, each with the environment variable that holds its value.
    options_env: BTreeMap<String, String>,
    #[serde(flatten)]
    remote: RemoteSettings,
    #[serde(flatten)]
    files: FileSettings,
}

impl SourceSettings for BucketSettings {
    const NAME: &str = "bucket";
    const SELECTOR: Selector = Selector::Prefixes(&["s3:", "gs:", "az:"]);
    const WEBHOOK: Option<&WebhookProtocol> = Some(&PROTOCOL);

    fn open(self, context: &OpenContext) -> Result<Box<dyn Source + Send>, SourceError> {
        let url = BucketUrl::parse(context.from)?;
        let mut options = BTreeMap::new();
        if let Some(base_url) = &self.remote.base_url {
            let option = if url.scheme == "gs" { "base_url" } else { "endpoint" };
            options.insert(option.to_owned(), Secret::new(base_url));
        }
        if self.anonymous {
            options.insert("skip_signature".to_owned(), Secret::new("true"));
        }
        for (option, variable) in &self.options_env {
            options.insert(option.clone(), Secret::from_env(variable)?);
        }
        let transport = Transport::new(self.instance_credentials, &self.remote, &context.cancellation);
        let store = connect(&url, &options, transport.clone())?;
        let bucket = Bucket::new(url, store, transport, self.files.build_rules()?);
        Ok(Box::new(Driver::new(bucket, &self.remote, context)))
    }
}
