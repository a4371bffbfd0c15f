use std::{borrow::Cow, collections::BTreeMap, fmt::Write};

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::{InvalidValue, MAX_NESTING};

/// Below PostgreSQL's `numeric` limits on either side of the decimal point.
const MAX_DIGITS: usize = 16_000;

/// A JSON object in canonical form, so that equal values have equal text.
///
/// Keys are sorted and the last of a repeated key wins. Integers keep every digit, up to 16,000. Other
/// numbers are written without an exponent and with at least one decimal, so `1` and `1.0` differ.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Metadata(Option<Box<str>>);

impl Metadata {
    /// Parses `json`, which must be an object.
    pub fn parse(json: &str) -> Result<Self, InvalidValue> {
        if !json.trim_start().starts_with('{') {
            return Err(InvalidValue::Json("the text does not start with `{`".to_owned()));
        }
        let mut text = String::with_capacity(json.len());
        write_value(json.trim(), 1, &mut text)?;
        Ok(Self((text != "{}").then(|| text.into())))
    }

    /// Converts any value that serializes as a JSON object.
    pub fn from_serialize(value: &impl Serialize) -> Result<Self, InvalidValue> {
        Self::parse(&serde_json::to_string(value).map_err(convert_json_error)?)
    }

    /// Creates an object of strings without parsing JSON. Of a repeated key, the last wins.
    pub fn from_strings<const N: usize>(mut members: [(&str, &str); N]) -> Result<Self, InvalidValue> {
        members.sort_by_key(|(key, _)| *key);
        let length: usize =
            members.iter().map(|(key, value)| key.len() + value.len() + r#""":"","#.len()).sum();
        let mut text = String::with_capacity(length + 1);
        for (index, (key, value)) in members.iter().enumerate() {
            if members.get(index + 1).is_some_and(|(next_key, _)| next_key == key) {
                continue;
            }
            text.push(if text.is_empty() { '{' } else { ',' });
            write_string(key, &mut text)?;
            text.push(':');
            write_string(value, &mut text)?;
        }
        text.push('}');
        Ok(Self((N > 0).then(|| text.into())))
    }

    /// The canonical text.
    pub fn as_json(&self) -> &str {
        self.0.as_deref().unwrap_or("{}")
    }
}

impl Serialize for Metadata {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue = serde_json::from_str(self.as_json()).map_err(serde::ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

fn convert_json_error(error: serde_json::Error) -> InvalidValue {
    InvalidValue::Json(error.to_string())
}

// Values stay raw text until they are written: a parsed number would lose digits past 2^64.
fn write_value(json: &str, depth: usize, output: &mut String) -> Result<(), InvalidValue> {
    match json.as_bytes().first() {
        Some(b'{' | b'[') if depth > MAX_NESTING => return Err(InvalidValue::TooDeep),
        Some(b'{') => {
            let members: BTreeMap<Key, &RawValue> = serde_json::from_str(json).map_err(convert_json_error)?;
            output.push('{');
            for (index, (key, value)) in members.iter().enumerate() {
                output.push_str(if index == 0 { "" } else { "," });
                write_string(&key.0, output)?;
                output.push(':');
                write_value(value.get(), depth + 1, output)?;
            }
            output.push('}');
        }
        Some(b'[') => {
            let elements: Vec<&RawValue> = serde_json::from_str(json).map_err(convert_json_error)?;
            output.push('[');
            for (index, element) in elements.iter().enumerate() {
                output.push_str(if index == 0 { "" } else { "," });
                write_value(element.get(), depth + 1, output)?;
            }
            output.push(']');
        }
        Some(b'"') if json.contains('\\') => {
            write_string(&serde_json::from_str::<String>(json).map_err(convert_json_error)?, output)?;
        }
        Some(b'-' | b'0'..=b'9') => write_number(json, output)?,
        _ => output.push_str(json),
    }
    Ok(())
}

fn write_string(text: &str, output: &mut String) -> Result<(), InvalidValue> {
    if text.bytes().any(|byte| matches!(byte, b'"' | b'\\' | ..0x20)) {
        output.push_str(&serde_json::to_string(text).map_err(convert_json_error)?);
    } else {
        output.extend(["\"", text, "\""]);
    }
    Ok(())
}

// PostgreSQL's JSONB round-trips this form, so a stored document keeps its fingerprint.
fn write_number(number: &str, output: &mut String) -> Result<(), InvalidValue> {
    if number.len() > MAX_DIGITS {
        return Err(InvalidValue::Json(format!(
            "a number has more than {MAX_DIGITS} digits; encode it as a string"
        )));
    }
    let mut expanded = String::new();
    let mut number = number;
    if number.contains(['e', 'E']) {
        let value: f64 = number.parse().unwrap_or(f64::INFINITY);
        if !value.is_finite() {
            return Err(InvalidValue::Json(format!("the number {number} is out of range")));
        }
        let _ = write!(expanded, "{value}{}", if value.fract() == 0.0 { ".0" } else { "" });
        number = &expanded;
    }
    if number.contains('.') {
        number = number.trim_end_matches('0');
    }
    if matches!(number, "-0" | "-0.") {
        number = &number[1..];
    }
    output.extend([number, if number.ends_with('.') { "0" } else { "" }]);
    Ok(())
}
