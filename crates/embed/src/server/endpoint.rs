//! A server's address and key, and what all requests for vectors share.

use serde_json::{Value, json};
use truesync_http::{HttpClient, HttpError, HttpRequest, HttpResponse, Secret, Url};

use super::{
    authentication::apply_key,
    responses::{classify_response, convert_http_error},
};
use crate::{config::EmbeddingsConfig, error::EmbedError};

/// The requests for either documents or queries.
pub(super) struct Endpoint {
    /// Its base URL is the server's root: the configured URL without `/v1` and `/embeddings`.
    pub client: HttpClient,
    /// The path of the OpenAI-compatible endpoint below the root.
    pub compatible_path: &'static [&'static str],
    pub model: String,
    dimensions: Option<usize>,
    prefix: String,
}

impl Endpoint {
    pub fn new(url: &str, config: &EmbeddingsConfig, prefix: Option<&str>) -> Result<Self, EmbedError> {
        let to_error = |error: HttpError| EmbedError::Configuration(error.to_string());
        let url = Url::parse(url).map_err(|_| to_error(HttpError::InvalidBaseUrl))?;
        let base_path = url.path().trim_end_matches('/').trim_suffix("/embeddings");
        let (root_path, compatible_path): (_, &[_]) = match base_path.strip_suffix("/v1") {
            Some(root_path) => (root_path, &["v1", "embeddings"]),
            None => (base_path, &["embeddings"]),
        };
        let mut root_url = url.clone();
        root_url.set_path(root_path);
        let mut client =
            HttpClient::new(root_url.as_str()).map_err(to_error)?.with_classifier(classify_response);
        if let Some(variable) = &config.api_key_env {
            let key =
                Secret::from_env(variable).map_err(|error| EmbedError::Configuration(error.to_string()))?;
            client = apply_key(client, &url, key);
        }
        Ok(Self {
            client,
            compatible_path,
            model: config.model.clone(),
            dimensions: config.dimensions.map(usize::from),
            prefix: prefix.unwrap_or_default().to_owned(),
        })
    }

    pub fn build_inputs(&self, texts: &[&str]) -> Value {
        texts.iter().map(|text| [&self.prefix, *text].concat()).collect()
    }

    /// Sends `body` with the configured `dimensions`.
    pub fn send_post(&self, path: &[&str], mut body: Value) -> Result<HttpResponse, EmbedError> {
        if let Some(dimensions) = self.dimensions {
            body["dimensions"] = json!(dimensions);
        }
        let request =
            HttpRequest::post(self.client.build_url(path, &[]), "application/json", body.to_string());
        self.client.send(request).map_err(convert_http_error)
    }
}
