//! The CloudEvents of Azure Blob Storage and Google Cloud Storage, whose subject is not a document's id.

use truesync_core::ChangeHint;

use super::protocol::build_hint;
use crate::bucket_url::BucketUrl;

/// The context attributes of a CloudEvent. A missing one is empty.
pub(super) struct EventAttributes {
    pub event_type: String,
    pub source: String,
    pub subject: String,
}

impl EventAttributes {
    /// Returns the hints for the source `from`, or `None` if the event is from neither provider.
    pub fn parse_bucket_event(&self, from: &str) -> Option<Vec<ChangeHint>> {
        let object = if self.event_type.starts_with("Microsoft.Storage.") {
            self.find_azure_blob()
        } else if self.event_type.starts_with("google.cloud.storage.") {
            self.find_google_object()
        } else {
            return None;
        };
        let (Ok(url), Some((bucket, key))) = (BucketUrl::parse(from), object) else {
            return Some(vec![build_hint(None, false)]);
        };
        let is_deleted = self.event_type.to_ascii_lowercase().ends_with("deleted");
        Some(Vec::from_iter(url.to_external_id(bucket, key).map(|id| build_hint(Some(id), is_deleted))))
    }

    /// Returns the container and the name. A rename, or a change to a directory, affects more than its subject.
    fn find_azure_blob(&self) -> Option<(&str, &str)> {
        if !self.event_type.starts_with("Microsoft.Storage.Blob") || self.event_type.ends_with("Renamed") {
            return None;
        }
        self.subject.trim_prefix('/').strip_prefix("blobServices/default/containers/")?.split_once("/blobs/")
    }

    fn find_google_object(&self) -> Option<(&str, &str)> {
        Some((self.source.rsplit_once("/buckets/")?.1, self.subject.strip_prefix("objects/")?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_names_an_id_triggers_a_poll_or_is_ignored() {
        let parse_ids = |from: &str, event_type: &str, subject: &str| {
            let source = "//storage.googleapis.com/projects/_/buckets/b".to_owned();
            let event = EventAttributes { event_type: event_type.into(), source, subject: subject.into() };
            let hints = event.parse_bucket_event(from)?;
            Some(
                Vec::from_iter(hints.into_iter().map(|hint| hint.external_id.unwrap_or("poll".into())))
                    .join(","),
            )
        };
        for (from, action, blob, expected) in [
            ("az://b/docs", "BlobCreated", "b/blobs/docs/x/blobs/a b.md", "x/blobs/a b.md"),
            ("az://b/docs", "BlobDeleted", "b/blobs/docs-old/a.md", ""),
            ("az://b/docs", "BlobDeleted", "c/blobs/docs/a.md", ""),
            ("az://b/docs", "BlobRenamed", "b/blobs/other/a.md", "poll"),
            ("az://b/docs", "DirectoryDeleted", "b/blobs/docs/x", "poll"),
            ("/mnt/b", "BlobCreated", "b/blobs/a.md", "poll"),
        ] {
            let subject = format!("/blobServices/default/containers/{blob}");
            assert_eq!(parse_ids(from, &format!("Microsoft.Storage.{action}"), &subject).unwrap(), expected);
        }
        let google_type = "google.cloud.storage.object.v1.finalized";
        assert_eq!(parse_ids("gs://b/docs", google_type, "objects/docs/a.md").unwrap(), "a.md");
        assert_eq!(parse_ids("gs://b/docs", google_type, "").unwrap(), "poll");
        assert_eq!(parse_ids("gs://b", "com.example.changed", "objects/a.md"), None);
    }
}
