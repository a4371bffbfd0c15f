/// The maximum nesting depth of JSON metadata.
pub const MAX_NESTING: usize = 64;

/// A value that the planner cannot represent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidValue {
    /// The named field is empty or only whitespace.
    #[error("{0} must not be blank")]
    Blank(&'static str),
    /// A timestamp is malformed or has no offset.
    #[error("updated_at {0:?} is not an RFC 3339 timestamp with an offset, such as 2026-01-31T09:30:00Z")]
    Timestamp(String),
    /// The text is not a valid JSON object.
    #[error("expected a JSON object: {0}")]
    Json(String),
    /// JSON is nested more deeply than [`MAX_NESTING`].
    #[error("JSON is nested more than {MAX_NESTING} levels deep; flatten it")]
    TooDeep,
    /// A field has a value outside its allowed set.
    #[error("{field} must be {allowed}, not {found:?}")]
    Unknown {
        /// The name of the field.
        field: &'static str,
        /// A description of the allowed values.
        allowed: &'static str,
        /// The actual value.
        found: String,
    },
    /// The text is not a principal in the form `KIND:IDENTIFIER`.
    #[error("invalid principal {text:?}: {cause}")]
    Principal {
        /// The text.
        text: String,
        /// What is wrong with it, and the expected form.
        cause: String,
    },
    /// The short form of an ACL is invalid.
    #[error("invalid ACL: {0}")]
    Acl(String),
    /// A path of `acl_by_path` is invalid.
    #[error("the path {path:?} of `acl_by_path` {cause}")]
    AclPath {
        /// The path as it was written.
        path: String,
        /// What is wrong with it, and the next step.
        cause: &'static str,
    },
    /// Saved state cannot be loaded.
    #[error("cannot load the sync state: {0}")]
    State(String),
}

pub(crate) fn require_non_blank(field: &'static str, value: &str) -> Result<(), InvalidValue> {
    if value.trim_start().is_empty() { Err(InvalidValue::Blank(field)) } else { Ok(()) }
}
