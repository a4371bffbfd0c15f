//! Validates and normalizes items for every store, and converts invalid ones to failures. Runs on the source's
//! threads.

use truesync_core::{
    AccessRules, AclOrigin, Digest, DocumentAcl, InvalidValue, KnowledgeDocument, Metadata, Principal,
    Timestamp,
};
use truesync_sources::{Item, Problem, Token, limits, redact::redact_urls};

use super::access_checks::AclFieldUsage;

const MAX_ERROR_CHARS: usize = 2000;

pub(super) struct ItemValidator<'a> {
    pub salt: Token,
    pub rules: &'a AccessRules,
    pub acl_field_usage: &'a AclFieldUsage,
}

impl ItemValidator<'_> {
    pub fn apply_salt(&self, token: Token) -> Token {
        Token((u128::from_le_bytes(token.0) ^ u128::from_le_bytes(self.salt.0)).to_le_bytes())
    }

    pub fn validate_item(&self, item: Item) -> Item {
        match item {
            Item::Document(document, token) => match self.normalize_document(document) {
                Ok(document) => Item::Document(document, token.map(|token| self.apply_salt(token))),
                Err(problem) => Item::Failed(self.normalize_problem(problem)),
            },
            Item::Tombstone(mut tombstone) => match validate_id(&tombstone.external_id) {
                Some(message) => {
                    Item::Failed(self.normalize_problem(Problem::new(tombstone.external_id, message)))
                }
                None => {
                    tombstone.reason = truncate_error_message(&tombstone.reason);
                    Item::Tombstone(tombstone)
                }
            },
            Item::Gone(tombstone) if validate_id(&tombstone.external_id).is_some() => Item::Skipped(None),
            Item::Absent(id) | Item::Credential(id) if validate_id(&id).is_some() => Item::Skipped(None),
            Item::Present(id) => match validate_id(&id) {
                Some(message) => Item::Failed(self.normalize_problem(Problem::new(id, message))),
                None => Item::Present(id),
            },
            Item::Failed(problem) => Item::Failed(self.normalize_problem(problem)),
            // The receiver has split the outermost one.
            Item::Partial(item, _) => self.validate_item(*item),
            Item::Omission(problem) => Item::Omission(self.normalize_problem(problem)),
            Item::Skipped(problem) => Item::Skipped(problem.map(|problem| self.normalize_problem(problem))),
            Item::Doubt(problem) => Item::Doubt(self.normalize_problem(problem)),
            // A sanitized prefix would protect the wrong ids, so the whole listing is marked incomplete.
            Item::Unlisted(problem) if !is_storable(&problem.subject) => {
                Item::Doubt(self.normalize_problem(problem))
            }
            Item::Unlisted(problem) => Item::Unlisted(self.normalize_problem(problem)),
            Item::UnlistedContainer(problem) => Item::UnlistedContainer(self.normalize_problem(problem)),
            Item::Retained(problem) => Item::Retained(self.normalize_problem(problem)),
            Item::State(changes) if changes.keys().any(|key| key.len() > limits::MAX_STATE_KEY_BYTES) => {
                let reason =
                    format!("a key exceeds the limit of {} bytes; shorten it", limits::MAX_STATE_KEY_BYTES);
                Item::Doubt(Problem::new("state", reason))
            }
            Item::State(_)
            | Item::Gone(_)
            | Item::Absent(_)
            | Item::Credential(_)
            | Item::EmptyDirectory(_)
            | Item::Coverage(_)
            | Item::Unchanged(_)
            | Item::Checkpoint(_)
            | Item::Cursor(_) => item,
        }
    }

    fn normalize_document(&self, document: KnowledgeDocument) -> Result<KnowledgeDocument, Box<Problem>> {
        let build_problem = |document: &KnowledgeDocument, reason: String| {
            Problem::new(document.external_id(), reason).with_acl(document.acl().clone())
        };
        if let Some(message) = validate_document(&document) {
            return Err(build_problem(&document, message));
        }
        let mut document = match has_nul(&document) {
            true => replace_nul_in_document(&document)
                .map_err(|error| build_problem(&document, error.to_string()))?,
            false => document,
        };
        // PostgreSQL keeps microseconds, and a stored document must still match its fingerprint.
        let timestamp =
            document.updated_at().and_then(|at| Timestamp::from_microsecond(at.as_microsecond()).ok());
        if timestamp != document.updated_at() {
            let id = document.external_id().to_owned();
            let rebuilt = document.into_builder().updated_at(timestamp).build();
            document = rebuilt.map_err(|error| Problem::new(id, error.to_string()))?;
        }
        if !document.acl().is_unspecified() {
            return Ok(document);
        }
        Ok(match self.rules.get_acl(document.external_id()) {
            acl if acl.is_unspecified() => document,
            acl => document.with_acl(replace_nul_in_acl(acl), AclOrigin::Source),
        })
    }

    fn normalize_problem(&self, mut problem: Box<Problem>) -> Box<Problem> {
        if let Some(acl) = &mut problem.acl {
            *acl = replace_nul_in_acl(if acl.is_unspecified() {
                self.rules.get_acl(&problem.subject)
            } else {
                acl
            });
        }
        if !is_storable(&problem.subject) {
            let prefix: String = problem.subject.chars().take(100).flat_map(char::escape_debug).collect();
            problem.subject = format!("{prefix} [{}]", &Digest::of(&problem.subject).to_hex()[..12]);
        }
        problem.reason = truncate_error_message(&problem.reason);
        problem
    }
}

/// Truncates `text` to `MAX_ERROR_CHARS`, replaces NUL and redacts the credentials in its URLs.
pub(crate) fn truncate_error_message(text: &str) -> String {
    replace_nul(&format!("{:.MAX_ERROR_CHARS$}", redact_urls(text)))
}

fn is_storable(subject: &str) -> bool {
    subject.len() <= limits::MAX_ID_BYTES && !subject.contains('\0')
}

/// Returns the error message if `id` is invalid. An id is never truncated or sanitized.
pub(super) fn validate_id(id: &str) -> Option<String> {
    (!is_storable(id) || id.trim_start().is_empty()).then(|| {
        format!(
            "the id is blank, contains a NUL or exceeds the limit of {} bytes; use another id",
            limits::MAX_ID_BYTES
        )
    })
}

fn iter_text_fields(document: &KnowledgeDocument) -> impl Iterator<Item = &str> {
    let principals = document
        .acl()
        .principals
        .iter()
        .flat_map(|principal| [principal.kind.as_str(), &principal.identifier]);
    [
        document.body(),
        document.title(),
        document.revision(),
        document.provider_revision(),
        document.source_url(),
    ]
    .into_iter()
    .chain(principals)
}

fn validate_document(document: &KnowledgeDocument) -> Option<String> {
    let other_bytes =
        iter_text_fields(document).skip(1).map(str::len).sum::<usize>() + document.metadata().as_json().len();
    let size = document.body().len().max(other_bytes);
    if size > limits::MAX_DOCUMENT_BYTES {
        return Some(limits::format_size_error(size as u64));
    }
    if has_too_many_json_values(document) {
        return Some(format!(
            "its metadata and ACL have more than {} JSON values; split it or exclude it",
            limits::MAX_JSON_VALUE_COUNT
        ));
    }
    if document.updated_at().is_some_and(|timestamp| timestamp.as_second() < limits::MIN_TIMESTAMP_SECOND) {
        return Some("updated_at is before the year 1; correct it".to_owned());
    }
    validate_id(document.external_id())
}

fn has_too_many_json_values(document: &KnowledgeDocument) -> bool {
    // A principal is an object with two members.
    let mut value_count = 3 * document.acl().principals.len();
    let json = document.metadata().as_json();
    if value_count + json.len() <= limits::MAX_JSON_VALUE_COUNT {
        return false;
    }
    let (mut is_in_string, mut is_escaped) = (false, false);
    for byte in json.bytes() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' if !is_in_string => value_count += 1,
            _ => {}
        }
    }
    value_count > limits::MAX_JSON_VALUE_COUNT
}

fn has_nul(document: &KnowledgeDocument) -> bool {
    iter_text_fields(document).any(|text| memchr::memchr(0, text.as_bytes()).is_some())
        || document.metadata().as_json().contains(r"\u0000")
}

pub(crate) fn replace_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

pub(super) fn replace_nul_in_acl(acl: &DocumentAcl) -> DocumentAcl {
    let principals = acl
        .principals
        .iter()
        .map(|principal| Principal::new(replace_nul(&principal.kind), replace_nul(&principal.identifier)));
    DocumentAcl { visibility: acl.visibility, principals: principals.collect() }
}

fn replace_nul_in_document(document: &KnowledgeDocument) -> Result<KnowledgeDocument, InvalidValue> {
    // Splitting at escaped backslashes preserves a `\\` that precedes a literal `u0000`.
    let segments =
        document.metadata().as_json().split(r"\\").map(|segment| segment.replace(r"\u0000", "\u{fffd}"));
    let mut builder = KnowledgeDocument::builder(document.source_id(), document.external_id())
        .title(replace_nul(document.title()))
        .body(replace_nul(document.body()))
        .updated_at(document.updated_at())
        .inferred_fields(document.inferred_fields())
        .source_url(replace_nul(document.source_url()))
        .metadata(Metadata::parse(&segments.collect::<Vec<_>>().join(r"\\"))?);
    if *document.revision() != *document.content_digest().to_hex() {
        builder = builder.revision(replace_nul(document.revision()));
    }
    if document.provider_revision() != document.revision() {
        builder = builder.provider_revision(replace_nul(document.provider_revision()));
    }
    Ok(builder.build()?.with_acl(replace_nul_in_acl(document.acl()), document.acl_origin()))
}
