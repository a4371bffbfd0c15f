//! Parses the fields of one JSON line.

use std::{borrow::Cow, cell::Cell, fmt, io};

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{error::Category, value::RawValue};

use super::{Field, FieldNames, Value};
use crate::limits::MAX_FIELD_COUNT;

/// The maximum bytes of an overlong line that are buffered for its keys, id and ACL.
const MAX_BUFFERED_BYTES: usize = 4 << 20;

/// Parses the members of the JSON object on `line`.
pub(crate) fn parse_fields(line: &str) -> Result<Vec<Field<'_>>, String> {
    let mut parser = serde_json::Deserializer::from_str(line);
    let fields = parser.deserialize_map(AllFieldsVisitor).and_then(|fields| parser.end().map(|()| fields));
    fields.map_err(|error| match error.classify() {
        _ if line.trim_start().starts_with('[') => {
            "it starts a JSON array where an object is expected; write one object per line, or one array of objects".to_owned()
        }
        Category::Eof => "its JSON is truncated; export again, with one complete object per line".to_owned(),
        Category::Data if line.trim_start().starts_with('{') => {
            format!("it has more than {MAX_FIELD_COUNT} fields; nest them under one field")
        }
        Category::Data => "it is not a JSON object; write one object per line".to_owned(),
        _ => format!("it is not valid JSON at column {}; correct or remove it", error.column()),
    })
}

/// Parses only the id and ACL fields of an overlong `line`. Returns `None` unless it is one valid object.
pub(super) fn parse_id_and_acl(
    line: impl io::Read,
    names: &FieldNames,
) -> io::Result<Option<Vec<Field<'static>>>> {
    let remaining_bytes = Cell::new(MAX_BUFFERED_BYTES);
    let reader = LimitedReader { inner: line, remaining_bytes: &remaining_bytes };
    let mut parser = serde_json::Deserializer::from_reader(io::BufReader::new(reader));
    let fields = parser.deserialize_map(IdAndAclVisitor(names, &remaining_bytes));
    match fields.and_then(|fields| parser.end().map(|()| fields)) {
        Ok(fields) => Ok(Some(fields)),
        Err(error) if error.is_io() => Err(error.into()),
        Err(_) => Ok(None),
    }
}

#[derive(serde::Deserialize)]
struct FieldName<'a>(#[serde(borrow)] Cow<'a, str>);

struct AllFieldsVisitor;

impl<'de> Visitor<'de> for AllFieldsVisitor {
    type Value = Vec<Field<'de>>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut fields = Vec::with_capacity(8);
        while let Some((FieldName(name), value)) = map.next_entry::<FieldName, &RawValue>()? {
            if fields.len() == MAX_FIELD_COUNT {
                return Err(serde::de::Error::custom("too many fields"));
            }
            fields.push((name, Value::Json(value.get().into())));
        }
        Ok(fields)
    }
}

struct IdAndAclVisitor<'a>(&'a FieldNames, &'a Cell<usize>);

impl<'de> Visitor<'de> for IdAndAclVisitor<'_> {
    type Value = Vec<Field<'static>>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let Self(names, remaining_bytes) = self;
        let mut fields = Vec::new();
        while let Some(name) = map.next_key::<String>()? {
            if names.is_id_or_acl(&name) {
                let value = map.next_value::<Box<RawValue>>()?;
                fields.push((name.into(), Value::Json(value.get().to_owned().into())));
            } else {
                let saved_remaining_bytes = remaining_bytes.replace(usize::MAX);
                map.next_value::<IgnoredAny>()?;
                remaining_bytes.set(saved_remaining_bytes);
            }
        }
        Ok(fields)
    }
}

/// A reader that reports end of file once `remaining_bytes` is 0. The caller can change that between reads.
pub(super) struct LimitedReader<'a, R> {
    pub inner: R,
    pub remaining_bytes: &'a Cell<usize>,
}

impl<R: io::Read> io::Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(self.remaining_bytes.get());
        let byte_count = if length == 0 { 0 } else { self.inner.read(&mut buffer[..length])? };
        self.remaining_bytes.set(self.remaining_bytes.get() - byte_count);
        Ok(byte_count)
    }
}
