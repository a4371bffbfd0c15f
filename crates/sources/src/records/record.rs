//! Converts the fields of a record to an item, independently of the input format.

use std::borrow::Cow;

use truesync_core::{AclOrigin, DocumentAcl, InvalidValue, KnowledgeDocument, Metadata, Tombstone};

use super::{
    acl, acl_field,
    defaults::{ConventionalFields, RecordDefaults, StatedProvenance},
    json_dialects::unwrap_extended_json,
    time::{self, DateOrder},
};
use crate::{Item, Problem, Token};

const DEFAULT_ID_FIELDS: &[&str] = &["external_id", "id", "_id"];
const DEFAULT_BODY_FIELDS: &[&str] = &["body", "text", "content"];

/// The value of a field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// Plain text.
    Text(Cow<'a, str>),
    /// Valid JSON, with no surrounding whitespace.
    Json(Cow<'a, str>),
}

/// A name and its value.
pub type Field<'a> = (Cow<'a, str>, Value<'a>);

/// Why a list of fields is not a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NotARecord {
    /// The fields are `{"snapshot_complete":true}`.
    SnapshotComplete,
    /// The fields are `{"cursor":...}`. The value is `None` if the cursor is null or empty.
    Cursor(Option<String>),
    /// The fields have no valid id. The text names the cause and the next step.
    NoId(String),
}

/// Overrides for the names of a record's fields, and defaults for those that it lacks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldNames {
    /// Replaces `external_id`, `id` and `_id`.
    pub id: Option<String>,
    /// Replaces `body`, `text` and `content`.
    pub body: Option<String>,
    /// The field that lists who may read a record. See [`Source::set_acl_field`](crate::Source::set_acl_field).
    pub acl: Option<String>,
    /// Replaces `title`.
    pub title: Option<String>,
    /// Replaces `source_url`.
    pub url: Option<String>,
    /// Settles a date such as 04/03/2026.
    pub date_order: Option<DateOrder>,
    /// Applies to a record that has no URL or no time.
    pub defaults: RecordDefaults,
}

impl FieldNames {
    /// Parses `fields` and appends a document, a tombstone or a failure to `items`.
    pub fn parse_record(
        &self,
        source_id: &str,
        fields: &[Field],
        token: Option<Token>,
        items: &mut Vec<Item>,
    ) -> Result<(), NotARecord> {
        let mut record = Record::new(fields);
        let id = record.take_id(self)?;
        let acl = record.take_acl(self);
        let get_effective_acl = || acl.clone().ok().flatten().unwrap_or_else(DocumentAcl::nobody);
        let to_failure =
            |reason: &str| Item::Failed(Problem::new(&*id, reason).with_acl(get_effective_acl()));
        match (record.build_item(self, source_id, &id, get_effective_acl()), &acl) {
            // The engine reports a field that no record has, so this record is parsed in every run.
            (Ok(Item::Document(document, _)), Ok(None)) => {
                items.push(document.with_acl(DocumentAcl::nobody(), AclOrigin::Narrowed).into())
            }
            (Ok(Item::Document(document, _)), Ok(_)) => items.push(Item::Document(document, token)),
            (Ok(restricted @ Item::Document(..)), Err(reason)) => {
                items.extend([restricted, to_failure(reason)])
            }
            (Ok(tombstone), _) => items.push(tombstone),
            (Err(reason), _) => items.push(to_failure(&reason)),
        }
        Ok(())
    }

    /// Builds the failure of a record from its id and ACL, ignoring all other fields.
    pub fn build_failure(&self, fields: &[Field], reason: &str) -> Result<Item, NotARecord> {
        let mut record = Record::new(fields);
        let problem = Problem::new(record.take_id(self)?, reason);
        Ok(Item::Failed(
            problem.with_acl(record.take_acl(self).ok().flatten().unwrap_or_else(DocumentAcl::nobody)),
        ))
    }

    /// Converts a column `heading` to a field name: `Updated At` becomes `updated_at`.
    pub(super) fn normalize_heading(&self, heading: &str) -> String {
        let name = heading.trim().to_lowercase();
        let is_configured = [&self.id, &self.body, &self.title, &self.url]
            .into_iter()
            .flatten()
            .any(|configured| is_same_name(&name, configured));
        let remove_separators = |name: &str| name.replace([' ', '-', '_'], "");
        if let Some(field) = &self.acl
            && remove_separators(&field.to_lowercase()) == remove_separators(&name)
        {
            return field.clone();
        }
        let standard_name = ["external_id", "provider_revision", "source_url", "updated_at"]
            .into_iter()
            .find(|candidate| !is_configured && remove_separators(candidate) == remove_separators(&name));
        standard_name.map_or(name, str::to_owned)
    }

    pub(super) fn is_id(&self, name: &str) -> bool {
        iter_candidate_names(&self.id, DEFAULT_ID_FIELDS).any(|id| is_same_name(name, id))
    }

    pub(super) fn is_body(&self, name: &str) -> bool {
        iter_candidate_names(&self.body, DEFAULT_BODY_FIELDS).any(|body| is_same_name(name, body))
    }

    /// Whether one of `fields` is a body.
    pub(crate) fn has_body(&self, fields: &[Field]) -> bool {
        Record::new(fields).take_value(iter_candidate_names(&self.body, DEFAULT_BODY_FIELDS)).is_some()
    }

    /// Whether [`Self::build_failure`] reads the field `name`.
    pub(super) fn is_id_or_acl(&self, name: &str) -> bool {
        is_same_name(name, "acl") || self.is_acl_field(name) || self.is_id(name)
    }

    pub(crate) fn is_acl_field(&self, name: &str) -> bool {
        self.acl.as_ref().is_some_and(|field| is_same_name(name, field))
    }
}

fn iter_candidate_names<'a>(
    configured: &'a Option<String>,
    defaults: &'a [&'a str],
) -> impl Iterator<Item = &'a str> {
    configured.as_deref().into_iter().chain(defaults.iter().copied().filter(|_| configured.is_none()))
}

fn is_same_name(actual: &str, expected: &str) -> bool {
    let actual = actual.trim_ascii();
    actual.eq_ignore_ascii_case(expected)
        || (!expected.is_ascii() && actual.to_lowercase() == expected.to_lowercase())
}

impl Value<'_> {
    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Json(json) if json == "null")
    }

    /// Returns a string's text, or the literal of a number or boolean. `name` is used in error messages.
    fn to_text(&self, name: &str) -> Result<Cow<'_, str>, String> {
        match self {
            Self::Json(json) if json.starts_with(['{', '[']) => {
                // A date has two wrappers.
                let inner =
                    unwrap_extended_json(json).map(|inner| unwrap_extended_json(inner).unwrap_or(inner));
                match inner.filter(|inner| !inner.starts_with(['{', '[', 'n'])) {
                    Some(inner) => Ok(Value::Json(inner.into()).to_text(name)?.into_owned().into()),
                    None => Err(format!("its {name} is a JSON array or object; convert it to a string")),
                }
            }
            Self::Json(json) if json.starts_with('"') => serde_json::from_str::<String>(json)
                .map(Cow::Owned)
                .map_err(|_| format!("its {name} has an unpaired \\u surrogate; correct the escape")),
            Self::Text(text) | Self::Json(text) => Ok(Cow::Borrowed(text)),
        }
    }

    /// Returns the value as JSON text. A string is unquoted, because it may contain JSON.
    pub(crate) fn to_json(&self) -> Cow<'_, str> {
        match self {
            Self::Json(json) if !json.starts_with('"') => Cow::Borrowed(json),
            _ => self.to_text("").unwrap_or_default(),
        }
    }
}

/// A record's fields, and which of them have been consumed.
struct Record<'a> {
    fields: &'a [Field<'a>],
    consumed: Vec<bool>,
}

impl<'a> Record<'a> {
    fn new(fields: &'a [Field<'a>]) -> Self {
        Self { fields, consumed: vec![false; fields.len()] }
    }

    /// Consumes the first of `names` that is present and not null. An exact match beats a case-insensitive one.
    fn take_value<'n>(&mut self, names: impl IntoIterator<Item = &'n str>) -> Option<&'a Value<'a>> {
        for expected in names {
            let matching =
                self.fields.iter().enumerate().filter(|(_, (name, _))| is_same_name(name, expected));
            let best_match = matching.max_by_key(|(_, (name, value))| (!value.is_null(), name == expected));
            let Some((index, (_, value))) = best_match else { continue };
            self.consumed[index] = true;
            if !value.is_null() {
                return Some(value);
            }
        }
        None
    }

    /// Returns `None` if the field is missing or blank.
    fn take_optional_text(&mut self, name: &str) -> Result<Option<Cow<'a, str>>, String> {
        let text = self.take_value([name]).map(|value| value.to_text(name)).transpose()?;
        Ok(text.filter(|text| !text.trim_start().is_empty()))
    }

    fn take_id(&mut self, names: &FieldNames) -> Result<Cow<'a, str>, NotARecord> {
        let Some(value) = self.take_value(iter_candidate_names(&names.id, DEFAULT_ID_FIELDS)) else {
            if let [(name, cursor)] = self.fields
                && is_same_name(name, "cursor")
            {
                let text = Some(cursor.to_json()).filter(|text| !cursor.is_null() && !text.is_empty());
                return Err(NotARecord::Cursor(text.map(Cow::into_owned)));
            }
            if self.take_value(["snapshot_complete"]).is_some_and(|value| value.to_json() == "true") {
                return Err(NotARecord::SnapshotComplete);
            }
            return Err(NotARecord::NoId(
                self.describe_missing_field(iter_candidate_names(&names.id, DEFAULT_ID_FIELDS), "id_field"),
            ));
        };
        let id = value.to_text("id").map_err(NotARecord::NoId)?;
        if id.trim_start().is_empty() || matches!(value, Value::Json(json) if json.starts_with(['t', 'f'])) {
            return Err(NotARecord::NoId(
                "its id is blank, or is not a string or a number; set a valid id".to_owned(),
            ));
        }
        Ok(id)
    }

    fn describe_missing_field<'n>(&self, expected: impl Iterator<Item = &'n str>, setting: &str) -> String {
        let expected = expected.collect::<Vec<_>>().join(" or ");
        let present = self.fields.iter().filter(|(_, value)| !value.is_null()).take(12);
        let field_names = present.map(|(name, _)| format!("{name:.40}")).collect::<Vec<_>>().join(", ");
        format!(
            "it has no {expected} (its fields: {field_names}); add one, or name the right field with `{setting}`"
        )
    }

    /// Returns `None` if `acl_field` is set and the record lacks that field.
    fn take_acl(&mut self, names: &FieldNames) -> Result<Option<DocumentAcl>, String> {
        let Some(name) = &names.acl else { return self.take_standard_acl().map(Some) };
        let standard_acl =
            if names.is_acl_field("acl") { DocumentAcl::default() } else { self.take_standard_acl()? };
        let match_count = self.fields.iter().filter(|(field_name, _)| names.is_acl_field(field_name)).count();
        let acl = match (match_count, self.take_value([name.as_str()])) {
            (2.., _) => {
                return Err(acl_field::format_error(name, "the record has that field more than once"));
            }
            (_, Some(Value::Text(text))) => acl_field::parse_text(name, text)?,
            (_, Some(Value::Json(json))) => acl_field::parse_json(name, json)?,
            (1, None) => DocumentAcl::nobody(),
            (0, None) => {
                let metadata = Self::new(self.fields).take_value(["metadata"]).map(Value::to_json);
                match metadata.and_then(|metadata| acl_field::find_in_metadata(name, &metadata)) {
                    Some(json) => acl_field::parse_json(name, &json)?,
                    None => return Ok(None),
                }
            }
        };
        Ok(Some(if standard_acl.is_unspecified() { acl } else { acl.intersection(&standard_acl) }))
    }

    fn take_standard_acl(&mut self) -> Result<DocumentAcl, String> {
        let Some(value) = self.take_value(["acl"]) else { return Ok(DocumentAcl::default()) };
        if self.fields.iter().filter(|(name, _)| is_same_name(name, "acl")).count() > 1 {
            return Err(acl::format_malformed_error("the record has more than one acl field"));
        }
        acl::parse_acl(&value.to_json())
    }

    fn take_deleted_flag(&mut self) -> Result<bool, String> {
        match self.take_optional_text("deleted")?.map(|text| text.trim().to_lowercase()).as_deref() {
            None | Some("false" | "0" | "no") => Ok(false),
            Some("true" | "1" | "yes") => Ok(true),
            Some(other) => {
                Err(format!("its field deleted is {:?}; set it to true or false", format!("{other:.40}")))
            }
        }
    }

    fn build_item(
        &mut self,
        names: &FieldNames,
        source_id: &str,
        id: &str,
        acl: DocumentAcl,
    ) -> Result<Item, String> {
        let to_message = |error: InvalidValue| error.to_string();
        if self.take_deleted_flag()? {
            let tombstone = Tombstone::new(source_id, id).map_err(to_message)?;
            let reason = self.take_optional_text("reason").ok().flatten().map(Cow::into_owned);
            return Ok(Tombstone { reason: reason.unwrap_or(tombstone.reason), ..tombstone }.into());
        }
        let body = self.take_value(iter_candidate_names(&names.body, DEFAULT_BODY_FIELDS));
        let body = body
            .ok_or_else(|| {
                self.describe_missing_field(
                    iter_candidate_names(&names.body, DEFAULT_BODY_FIELDS),
                    "body_field",
                )
            })?
            .to_text("body")?;
        let mut builder = KnowledgeDocument::builder(source_id, id).body(body).acl(acl);
        if let Some(revision) = self.take_optional_text("revision")? {
            builder = builder.revision(revision);
        }
        if let Some(revision) = self.take_optional_text("provider_revision")? {
            builder = builder.provider_revision(revision);
        }
        let standard = self.take_provenance(names)?;
        builder =
            names.defaults.apply_provenance(builder, id, standard, self.find_conventional_fields(names));
        let metadata =
            self.build_metadata().map_err(|error| format!("its metadata cannot be stored: {error}"))?;
        Ok(builder.metadata(metadata).build().map_err(to_message)?.into())
    }

    fn take_provenance(&mut self, names: &FieldNames) -> Result<StatedProvenance<'a>, String> {
        let title = self.take_value(iter_candidate_names(&names.title, &["title"]));
        Ok(StatedProvenance {
            title: title.map(|title| title.to_text("title")).transpose()?,
            url: self.take_optional_text(names.url.as_deref().unwrap_or("source_url"))?,
            updated_at: self
                .take_optional_text("updated_at")?
                .map(|text| time::parse_timestamp(&text, names.date_order))
                .transpose()?,
        })
    }

    /// Consumes no field, so that they stay in the metadata.
    fn find_conventional_fields(&self, names: &FieldNames) -> ConventionalFields<'a> {
        let mut conventional = ConventionalFields::default();
        for ((name, value), is_consumed) in self.fields.iter().zip(&self.consumed) {
            if !is_consumed && !value.is_null() {
                conventional.add_field(name, names.date_order, || value.to_text(name).ok());
            }
        }
        conventional.provenance.title.take_if(|_| names.title.is_some());
        conventional.provenance.url.take_if(|_| names.url.is_some());
        conventional
    }

    /// Collects the unconsumed fields, then the members of the `metadata` field, which take precedence.
    fn build_metadata(&mut self) -> Result<Metadata, InvalidValue> {
        let metadata_value = self.take_value(["metadata"]);
        let object = metadata_value.map(Value::to_json).filter(|json| {
            json.starts_with('{') && serde_json::from_str::<serde::de::IgnoredAny>(json).is_ok()
        });
        let extra_fields = self
            .fields
            .iter()
            .zip(&self.consumed)
            .filter(|(_, consumed)| !**consumed)
            .map(|(field, _)| field);
        let extra_fields = extra_fields.map(|(name, value)| (name.as_ref(), value));
        let mut json = String::new();
        for (name, value) in
            extra_fields.chain(metadata_value.filter(|_| object.is_none()).map(|value| ("metadata", value)))
        {
            let value = match value {
                Value::Text(text) => Cow::Owned(serde_json::Value::from(&**text).to_string()),
                Value::Json(json) => Cow::Borrowed(&**json),
            };
            json.extend([",", &serde_json::Value::from(name).to_string(), ":", &value]);
        }
        let members = object.as_deref().and_then(|json| json.trim_end().strip_circumfix('{', '}'));
        if let Some(members) = members.filter(|members| !members.trim().is_empty()) {
            json.extend([",", members]);
        }
        match json.strip_prefix(',') {
            Some(members) => Metadata::parse(&format!("{{{members}}}")),
            None => Ok(Metadata::default()),
        }
    }
}
