use std::{collections::BTreeMap, str::FromStr};

use object_store::{
    ClientConfigKey, ObjectStore, RetryConfig, aws::AmazonS3Builder, azure::MicrosoftAzureBuilder,
    gcp::GoogleCloudStorageBuilder, list::PaginatedListStore,
};

use super::{
    options::{AZURE_OPTIONS, GOOGLE_OPTIONS, ProviderOptions, S3_OPTIONS},
    transport::Transport,
};
use crate::{BucketUrl, Secret, SourceError, http::HttpError};

pub(super) trait PaginatedObjectStore: ObjectStore + PaginatedListStore {}
impl<T: ObjectStore + PaginatedListStore> PaginatedObjectStore for T {}

/// Settings come from the provider's environment variables, and then from `options`.
pub(super) fn connect(
    BucketUrl { scheme, bucket, .. }: &BucketUrl,
    options: &BTreeMap<String, Secret>,
    transport: Transport,
) -> Result<Box<dyn PaginatedObjectStore>, SourceError> {
    let to_configuration_error = |error: object_store::Error| {
        let cause = options.values().fold(format_root_cause(&error), |cause, value| value.redact(&cause));
        SourceError::Configuration(format!("invalid bucket settings: {cause}; correct them"))
    };
    // The three builders share these methods, but no trait.
    macro_rules! build_client {
        ($builder:ident, $provider:ident, $set_bucket:ident) => {{
            let mut builder = $builder::new()
                .with_http_connector(transport)
                .with_retry(RetryConfig { max_retries: 0, ..Default::default() });
            for (key, value) in merge_options(&$provider, options).map_err(to_configuration_error)? {
                builder = builder.with_config(key, value);
            }
            Box::new(builder.$set_bucket(bucket).build().map_err(to_configuration_error)?)
        }};
    }
    Ok(match scheme.as_str() {
        "s3" => build_client!(AmazonS3Builder, S3_OPTIONS, with_bucket_name),
        "gs" => build_client!(GoogleCloudStorageBuilder, GOOGLE_OPTIONS, with_bucket_name),
        _ => build_client!(MicrosoftAzureBuilder, AZURE_OPTIONS, with_container_name),
    })
}

/// Returns the applicable variables, followed by the source's `options`. Fails if one of those is unknown.
fn merge_options<Key: FromStr + AsRef<str>>(
    provider: &ProviderOptions,
    options: &BTreeMap<String, Secret>,
) -> Result<Vec<(Key, String)>, Key::Err> {
    let mut own: Vec<(Key, String)> = Vec::new();
    for (name, value) in options {
        own.push((name.to_lowercase().parse()?, value.expose().to_owned()));
    }
    let parse_name = |(name, value): (String, String)| Some((name.parse().ok()?, value));
    let mut merged: Vec<(Key, String)> =
        provider.read_variables().into_iter().filter_map(parse_name).collect();
    let [inherited_names, own_names] =
        [&merged, &own].map(|options| options.iter().map(|(key, _)| key.as_ref().to_owned()).collect());
    merged.retain(|(key, _)| provider.is_applicable(key.as_ref(), &inherited_names, &own_names));
    merged.append(&mut own);
    for name in merged.iter().map(|(key, _)| key.as_ref()) {
        if name != "allow_http" && ClientConfigKey::from_str(name).is_ok() {
            tracing::warn!(
                "the bucket option {name} has no effect; set a proxy with HTTPS_PROXY, and certificates with SSL_CERT_FILE"
            );
        }
    }
    Ok(merged)
}

fn iter_causes(error: &object_store::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source())
}

/// Returns the error of [`Transport`] that caused `error`, if any.
pub(super) fn find_transport_error(error: &object_store::Error) -> Option<&HttpError> {
    iter_causes(error).find_map(|cause| cause.downcast_ref())
}

/// Uses only the innermost error, because the outer ones quote the URL, which may contain a signature.
pub(super) fn format_root_cause(error: &object_store::Error) -> String {
    iter_causes(error).last().map_or_default(ToString::to_string)
}
