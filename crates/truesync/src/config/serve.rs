use std::{net::SocketAddr, num::NonZero};

use serde::{Deserialize, Deserializer};
use truesync_sources::{REGISTRY, webhook::WebhookProtocol};

/// The `[serve]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ServeConfig {
    /// The address to listen on.
    pub listen: Option<SocketAddr>,
    /// The environment variable that holds the token for the status page and the metrics.
    pub token_env: Option<String>,
    /// The maximum number of sources that start a sync concurrently.
    pub concurrency: Option<NonZero<usize>>,
}

/// The `webhook` of a source.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct WebhookConfig {
    /// The authentication scheme and payload format.
    #[serde(rename = "kind", deserialize_with = "deserialize_protocol")]
    pub protocol: &'static WebhookProtocol,
    /// The environment variable that holds the secret or token.
    pub secret_env: String,
}

fn deserialize_protocol<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<&'static WebhookProtocol, D::Error> {
    let (name, protocols) = (String::deserialize(deserializer)?, REGISTRY.list_webhook_protocols());
    protocols.iter().copied().find(|protocol| protocol.name == name).ok_or_else(|| {
        let names: Vec<_> = protocols.iter().map(|protocol| protocol.name).collect();
        serde::de::Error::custom(format!(
            "unknown webhook kind `{name}`, expected one of {}",
            names.join(", ")
        ))
    })
}
