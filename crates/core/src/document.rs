use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{
    AclOrigin, Digest, DocumentAcl, Fingerprint, InvalidValue, Metadata, fingerprint::Preimage,
    invalid_value::require_non_blank,
};

const ESCAPED_BYTES: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~').remove(b':').remove(b'@');

/// Percent-encodes `source_id` and `external_id`, and joins them with `/`.
pub fn document_id(source_id: &str, external_id: &str) -> String {
    let mut id = String::with_capacity(source_id.len() + external_id.len() + 16);
    id.extend(utf8_percent_encode(source_id, ESCAPED_BYTES));
    id.push('/');
    id.extend(utf8_percent_encode(external_id, ESCAPED_BYTES));
    id
}

/// The [`document_id`] that a plan assigns to `external_id`. Whitespace around `source_id` is ignored.
pub fn canonical_document_id(source_id: &str, external_id: &str) -> String {
    document_id(source_id.trim(), external_id)
}

/// The fields that a source inferred from where and when it read a document, because the document does not state
/// them. A sync keeps their stored values while the body is unchanged. Not part of the fingerprint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InferredFields {
    /// `updated_at` can change without the body, as an mtime does.
    pub updated_at: bool,
    /// `source_url` is empty, or is the `file:` URL of the export that contained the document.
    pub source_url: bool,
}

#[derive(Clone, Debug, Default)]
struct Fields {
    source_id: String,
    external_id: String,
    body: String,
    title: String,
    revision: String,
    provider_revision: String,
    updated_at: Option<Timestamp>,
    source_url: String,
    acl: DocumentAcl,
    acl_origin: AclOrigin,
    metadata: Metadata,
    inferred: InferredFields,
}

#[derive(Clone, Debug)]
struct HashedFields {
    fields: Fields,
    digest: Digest,
    fingerprint: Fingerprint,
}

/// One version of a document. It is immutable, hashed once when built, and cheap to clone.
#[derive(Clone, Debug)]
pub struct KnowledgeDocument(Arc<HashedFields>);

impl KnowledgeDocument {
    /// Creates a builder. All other fields are optional; the revision defaults to the digest of the body.
    pub fn builder(source_id: impl Into<String>, external_id: impl Into<String>) -> DocumentBuilder {
        let fields =
            Fields { source_id: source_id.into(), external_id: external_id.into(), ..Fields::default() };
        DocumentBuilder { fields, has_revision: false, digest: None }
    }

    /// Converts the document to a builder. The body is not hashed again unless it is replaced.
    pub fn into_builder(self) -> DocumentBuilder {
        let HashedFields { fields, digest, .. } = Arc::unwrap_or_clone(self.0);
        DocumentBuilder { fields, has_revision: true, digest: Some(digest) }
    }

    /// The id of the document's source.
    pub fn source_id(&self) -> &str {
        &self.0.fields.source_id
    }

    /// The id within the source.
    pub fn external_id(&self) -> &str {
        &self.0.fields.external_id
    }

    /// The id that is unique across sources: see [`document_id`].
    pub fn document_id(&self) -> String {
        document_id(self.source_id(), self.external_id())
    }

    /// The title, which may be empty.
    pub fn title(&self) -> &str {
        &self.0.fields.title
    }

    /// The text of the document.
    pub fn body(&self) -> &str {
        &self.0.fields.body
    }

    /// The identifier of this version.
    pub fn revision(&self) -> &str {
        &self.0.fields.revision
    }

    /// The provider's identifier of this version. Defaults to [`revision`](Self::revision).
    pub fn provider_revision(&self) -> &str {
        match self.0.fields.provider_revision.as_str() {
            "" => self.revision(),
            provider_revision => provider_revision,
        }
    }

    /// The modification time that the source reports.
    pub fn updated_at(&self) -> Option<Timestamp> {
        self.0.fields.updated_at
    }

    /// The URL of the document in its source, which may be empty.
    pub fn source_url(&self) -> &str {
        &self.0.fields.source_url
    }

    /// The access control list.
    pub fn acl(&self) -> &DocumentAcl {
        &self.0.fields.acl
    }

    /// The origin of the ACL. It is not part of the fingerprint.
    pub fn acl_origin(&self) -> AclOrigin {
        self.0.fields.acl_origin
    }

    /// Returns the document with the intersection of its ACL and `acl`.
    #[must_use]
    pub fn narrow_acl(self, acl: &DocumentAcl) -> Self {
        if self.acl().is_subset(acl) {
            return self;
        }
        let (narrowed, origin) = (self.acl().intersection(acl), self.acl_origin().narrow());
        self.with_acl(narrowed, origin)
    }

    /// Returns the document with its ACL replaced by `acl`. The body is not hashed again.
    #[must_use]
    pub fn with_acl(self, acl: DocumentAcl, origin: AclOrigin) -> Self {
        let HashedFields { mut fields, digest, .. } = Arc::unwrap_or_clone(self.0);
        (fields.acl, fields.acl_origin) = (acl, origin);
        let fingerprint = hash_fields(&fields, digest);
        Self(Arc::new(HashedFields { fields, digest, fingerprint }))
    }

    /// Replaces the source id, which is not part of the fingerprint.
    pub(crate) fn with_source_id(mut self, source_id: &str) -> Self {
        if self.source_id() != source_id {
            source_id.clone_into(&mut Arc::make_mut(&mut self.0).fields.source_id);
        }
        self
    }

    /// Additional fields from the source.
    pub fn metadata(&self) -> &Metadata {
        &self.0.fields.metadata
    }

    /// The fields that the source inferred.
    pub fn inferred_fields(&self) -> InferredFields {
        self.0.fields.inferred
    }

    /// The digest of the body.
    pub fn content_digest(&self) -> Digest {
        self.0.digest
    }

    /// See [`document_fingerprint`].
    pub fn fingerprint(&self) -> Fingerprint {
        self.0.fingerprint
    }

    fn equality_key(&self) -> (Fingerprint, &str, &str) {
        (self.fingerprint(), self.source_id(), self.external_id())
    }
}

impl PartialEq for KnowledgeDocument {
    fn eq(&self, other: &Self) -> bool {
        self.equality_key() == other.equality_key()
    }
}

impl Eq for KnowledgeDocument {}

impl Hash for KnowledgeDocument {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.equality_key().hash(hasher);
    }
}

/// The fields of a [`KnowledgeDocument`] before validation and hashing.
#[derive(Clone, Debug)]
#[must_use]
pub struct DocumentBuilder {
    fields: Fields,
    has_revision: bool,
    digest: Option<Digest>,
}

impl DocumentBuilder {
    /// Sets the title.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.fields.title = title.into();
        self
    }

    /// Sets the text.
    pub fn body(mut self, body: impl Into<String>) -> Self {
        self.fields.body = body.into();
        self.digest = None;
        self
    }

    /// Sets the revision, which must not be blank.
    pub fn revision(mut self, revision: impl Into<String>) -> Self {
        self.fields.revision = revision.into();
        self.has_revision = true;
        self
    }

    /// Sets the provider's revision. An empty value defaults to the revision.
    pub fn provider_revision(mut self, revision: impl Into<String>) -> Self {
        self.fields.provider_revision = revision.into();
        self
    }

    /// Sets the modification time.
    pub fn updated_at(mut self, timestamp: impl Into<Option<Timestamp>>) -> Self {
        self.fields.updated_at = timestamp.into();
        self
    }

    /// Parses the modification time from RFC 3339 `text`, which must have an offset. Empty `text` clears it.
    pub fn updated_at_text(self, text: &str) -> Result<Self, InvalidValue> {
        if text.is_empty() {
            return Ok(self.updated_at(None));
        }
        let timestamp: Timestamp = text.parse().map_err(|_| InvalidValue::Timestamp(text.to_owned()))?;
        Ok(self.updated_at(timestamp))
    }

    /// Sets the URL.
    pub fn source_url(mut self, url: impl Into<String>) -> Self {
        self.fields.source_url = url.into();
        self
    }

    /// Sets the ACL.
    pub fn acl(mut self, acl: DocumentAcl) -> Self {
        self.fields.acl_origin = if acl.is_unspecified() { AclOrigin::Source } else { AclOrigin::Document };
        self.fields.acl = acl;
        self
    }

    /// Sets the metadata.
    pub fn metadata(mut self, metadata: Metadata) -> Self {
        self.fields.metadata = metadata;
        self
    }

    /// Marks fields as inferred.
    pub fn inferred_fields(mut self, inferred: InferredFields) -> Self {
        self.fields.inferred = inferred;
        self
    }

    /// Checks that the ids and the revision are not blank, and hashes the document.
    pub fn build(self) -> Result<KnowledgeDocument, InvalidValue> {
        let mut fields = self.fields;
        require_non_blank("source_id", &fields.source_id)?;
        require_non_blank("external_id", &fields.external_id)?;
        let digest = self.digest.unwrap_or_else(|| Digest::of(&fields.body));
        if !self.has_revision {
            fields.revision = digest.to_hex().to_owned();
        }
        require_non_blank("revision", &fields.revision)?;
        if fields.provider_revision == fields.revision {
            fields.provider_revision = String::new();
        }
        let fingerprint = hash_fields(&fields, digest);
        Ok(KnowledgeDocument(Arc::new(HashedFields { fields, digest, fingerprint })))
    }
}

/// Covers revision, provider revision, title, body, ACL, timestamp, URL and metadata, but not the ids.
pub fn document_fingerprint(document: &KnowledgeDocument) -> Fingerprint {
    document.fingerprint()
}

fn hash_fields(fields: &Fields, body_digest: Digest) -> Fingerprint {
    let mut preimage = Preimage::new("document");
    preimage.push_field(&body_digest.0);
    preimage.push_field(fields.revision.as_bytes());
    // Empty when it equals the revision, which is its default.
    preimage.push_field(fields.provider_revision.as_bytes());
    preimage.push_field(fields.title.as_bytes());
    preimage.push_field(fields.source_url.as_bytes());
    preimage.push_field(fields.metadata.as_json().as_bytes());
    match fields.updated_at {
        Some(timestamp) => preimage.push_field(&timestamp.as_nanosecond().to_le_bytes()),
        None => preimage.push_field(&[]),
    }
    preimage.push_field(fields.acl.visibility.as_str().as_bytes());
    for principal in &fields.acl.principals {
        preimage.push_field(principal.kind.as_bytes());
        preimage.push_field(principal.identifier.as_bytes());
    }
    preimage.finish()
}
