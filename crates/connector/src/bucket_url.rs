use crate::error::SourceError;

/// `s3://BUCKET/PREFIX`, or the same with `gs://` or `az://`.
pub struct BucketUrl {
    /// `s3`, `gs` or `az`.
    pub scheme: String,
    /// The name of the bucket or container.
    pub bucket: String,
    /// Empty, or ending in `/`.
    pub prefix: String,
}

impl BucketUrl {
    /// Fails if `url` has another form, or has credentials.
    pub fn parse(url: &str) -> Result<Self, SourceError> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
        if !matches!(scheme, "s3" | "gs" | "az") || bucket.is_empty() || bucket.contains(['@', ':', '?']) {
            return Err(SourceError::Configuration(
                "a bucket is s3://BUCKET/PREFIX, or the same with gs:// or az://; correct it".to_owned(),
            ));
        }
        // The URL becomes part of the stored scope, and such a query is a signature.
        if path.split_once('?').is_some_and(|(_, query)| query.contains('=')) {
            return Err(SourceError::Configuration(
                "a bucket's URL cannot have a query; drop it, and pass credentials with options_env"
                    .to_owned(),
            ));
        }
        let prefix = path.split('/').filter(|name| !name.is_empty()).flat_map(|name| [name, "/"]).collect();
        Ok(Self { scheme: scheme.to_owned(), bucket: bucket.to_owned(), prefix })
    }

    /// Returns the id of the object `key` in `bucket`, if it is below this URL.
    pub fn to_external_id(&self, bucket: &str, key: &str) -> Option<String> {
        key.strip_prefix(&self.prefix).filter(|_| bucket == self.bucket).map(str::to_owned)
    }
}

impl std::fmt::Display for BucketUrl {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}://{}/{}", self.scheme, self.bucket, self.prefix)
    }
}
