//! Converts a stored document to the entries of a target.

use std::sync::Arc;

use truesync_core::{Digest, DocumentAcl, Visibility};
use truesync_store::{
    Token,
    delivery::{ChunkedDocument, DocumentKey},
    derived::Model,
};
use truesync_targets::{EntryDigest, EntryFields};

use crate::derive::compute_fingerprint;

/// An entry without its vector, which is read only if the entry is sent.
pub(super) struct ExpectedEntry {
    pub fields: EntryFields,
    pub digest: EntryDigest,
    /// The key of the chunk's vector.
    pub vector_digest: Token,
    pub has_vector: bool,
}

/// Identifies `model` by its name, so that a rebuilt database has the same entries.
pub(super) fn compute_model_fingerprint(model: Option<&Model>) -> String {
    match model {
        Some(model) => {
            format!("{:.16}", &*Digest::of(&format!("{} {}", model.dimensions, model.name)).to_hex())
        }
        None => "none".to_owned(),
    }
}

/// Returns the tokens of `acl` in the form in which callers are compared. A filter cannot match an empty list in
/// every target, so there is always one.
fn build_acl_tokens(acl: &DocumentAcl) -> Arc<[String]> {
    if acl.visibility != Visibility::Restricted {
        return [acl.visibility.as_str().to_owned()].into();
    }
    // No caller has such a kind, and its token would equal that of another principal.
    let principals = acl.principals.iter().filter(|principal| !principal.kind.contains(':'));
    let mut tokens: Vec<_> = principals.map(|principal| principal.normalize().to_string()).collect();
    tokens.sort();
    tokens.dedup();
    if tokens.is_empty() {
        tokens.push("nobody".to_owned());
    }
    tokens.into()
}

pub(super) fn compute_acl_digest(document: &ChunkedDocument) -> Token {
    compute_fingerprint(&serde_json::json!(build_acl_tokens(&document.acl)).to_string())
}

pub(super) fn compute_text_digest(document: &ChunkedDocument) -> Token {
    compute_fingerprint(&[&*document.content_digest, &document.title].concat())
}

/// Returns one entry for each chunk, in order.
pub(super) fn build_entries(
    key: &DocumentKey,
    document: ChunkedDocument,
    model: Option<&Model>,
) -> Vec<ExpectedEntry> {
    let (acl, model_fingerprint) = (build_acl_tokens(&document.acl), compute_model_fingerprint(model));
    let mut entries = Vec::with_capacity(document.chunks.len());
    for (position, chunk) in (0..).zip(document.chunks) {
        let fields = EntryFields {
            source_id: key.source_id.clone(),
            external_id: key.external_id.clone(),
            position,
            text: chunk.text,
            title: document.title.clone(),
            headings: chunk.headings,
            page: chunk.page,
            source_url: document.source_url.clone(),
            updated_at: document.updated_at.clone(),
            acl: acl.clone(),
        };
        let vector_key = if model.is_some() { u128::from_be_bytes(chunk.digest) } else { 0 };
        let digest = fields.compute_digest(&format!("{model_fingerprint} {vector_key:x}"));
        entries.push(ExpectedEntry {
            fields,
            digest,
            vector_digest: chunk.digest,
            has_vector: chunk.has_vector,
        });
    }
    entries
}

#[cfg(test)]
mod tests {
    use truesync_core::Principal;

    use super::*;

    #[test]
    fn acl_tokens_match_exactly_the_callers_that_may_read() {
        let principals =
            [("user", "Ann@Example.com"), ("user", "ann@example.com"), ("group", "Eng"), ("group:a", "b")];
        let acl =
            DocumentAcl::restricted(principals.map(|(kind, identifier)| Principal::new(kind, identifier)));
        assert_eq!(*build_acl_tokens(&acl), ["group:Eng", "user:ann@example.com"]);
        assert_eq!(*build_acl_tokens(&DocumentAcl::nobody()), ["nobody"]);
        assert_eq!(
            *build_acl_tokens(&DocumentAcl { visibility: Visibility::ConnectorScope, ..acl }),
            ["connector_scope"]
        );
    }
}
