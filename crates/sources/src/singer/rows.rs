//! Converts a row of a Singer stream to items.

use truesync_core::Tombstone;

use crate::{
    Item,
    records::{Field, FieldNames, Value, parse_json_fields},
};

/// Synthetic field names. The NUL prefix prevents collisions with column names.
const ID_FIELD: &str = "\0id";
const BODY_FIELD: &str = "\0body";

/// Fails if the row has no id.
pub(super) fn parse_row(
    source_id: &str,
    stream: &str,
    keys: &[String],
    names: &FieldNames,
    json: &str,
) -> Result<Vec<Item>, String> {
    let mut fields = parse_json_fields(json)?;
    let id = build_id(stream, if names.id.is_some() { names.id.as_slice() } else { keys }, &fields)?;
    if find_value(&fields, "_sdc_deleted_at").is_some() {
        return Ok(vec![Tombstone::new(source_id, id).map_err(|error| error.to_string())?.into()]);
    }
    // The `_sdc_` metadata columns change even if the row does not.
    fields.retain(|(name, _)| !name.starts_with("_sdc_"));
    let mut names = FieldNames { id: Some(ID_FIELD.to_owned()), ..names.clone() };
    if !names.has_body(&fields) {
        names.body = Some(BODY_FIELD.to_owned());
        fields.push((BODY_FIELD.into(), Value::Text(format_body(&fields, &names).into())));
    }
    fields.push((ID_FIELD.into(), Value::Text(id.into())));
    let mut items = Vec::new();
    names
        .parse_record(source_id, &fields, None, &mut items)
        .map_err(|_| "a row has no valid key; check the stream")?;
    Ok(items)
}

fn find_value<'a>(fields: &'a [Field], name: &str) -> Option<&'a Value<'a>> {
    fields.iter().find(|(field_name, value)| field_name == name && !value.is_null()).map(|(_, value)| value)
}

fn escape_part(part: &str) -> String {
    part.replace('%', "%25").replace(':', "%3A")
}

/// Returns the start of the id of each row of `stream`.
pub(super) fn format_id_prefix(stream: &str) -> String {
    escape_part(stream) + ":"
}

fn build_id(stream: &str, keys: &[String], fields: &[Field]) -> Result<String, String> {
    if keys.is_empty() {
        return Err("the stream declares no key; specify one with id_field".to_owned());
    }
    keys.iter().try_fold(escape_part(stream), |id, key| {
        let part = find_value(fields, key)
            .ok_or_else(|| format!("a row has no {key}; specify another key with id_field"))?
            .to_json();
        Ok(format!("{id}:{}", if keys.len() == 1 { part.into_owned() } else { escape_part(&part) }))
    })
}

/// Formats `fields` as sorted `name: value` lines, for a row with no body field.
fn format_body(fields: &[Field], names: &FieldNames) -> String {
    let is_included = |(name, value): &&Field| {
        !value.is_null() && !name.eq_ignore_ascii_case("acl") && !names.is_acl_field(name)
    };
    let mut lines: Vec<_> = fields
        .iter()
        .filter(is_included)
        .map(|(name, value)| format!("{name}: {}", value.to_json()))
        .collect();
    lines.sort();
    lines.join("\n")
}
