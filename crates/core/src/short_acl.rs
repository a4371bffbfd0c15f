//! The short form of an ACL, which settings use: a keyword, or a list of principals.

use std::{fmt, str::FromStr};

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};

use crate::{DocumentAcl, InvalidValue, Principal, principal::STANDARD_KINDS};

const EXPECTED_FORMS: &str =
    r#""public", "connector_scope", "nobody" or a list of principals such as ["group:eng"]"#;

/// An ACL that is deserialized from a keyword, from a list of principals, or from the table of a [`DocumentAcl`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShortAcl(pub DocumentAcl);

impl ShortAcl {
    /// Parses one keyword, or any number of principals in the form `KIND:IDENTIFIER`. No entries mean nobody.
    pub fn from_entries(entries: &[impl AsRef<str>]) -> Result<Self, InvalidValue> {
        let mut principals = Vec::new();
        for entry in entries {
            let entry = entry.as_ref().trim();
            match parse_keyword(entry) {
                Some(acl) if entries.len() == 1 => return Ok(Self(acl)),
                Some(_) => {
                    return Err(InvalidValue::Acl(format!(
                        "{entry:?} cannot be combined with other entries"
                    )));
                }
                None => principals.push(parse_principal(entry)?),
            }
        }
        Ok(Self(DocumentAcl::restricted(principals)))
    }
}

fn parse_keyword(text: &str) -> Option<DocumentAcl> {
    match text {
        "public" => Some(DocumentAcl::public()),
        "connector_scope" => Some(DocumentAcl::default()),
        "nobody" => Some(DocumentAcl::nobody()),
        _ => None,
    }
}

fn parse_principal(text: &str) -> Result<Principal, InvalidValue> {
    if !text.contains(':') {
        return Err(InvalidValue::Acl(format!(
            "{:?} is not public, connector_scope, nobody or a principal such as group:eng or user:ann@example.com",
            format!("{text:.100}")
        )));
    }
    let principal: Principal = text.parse()?;
    if STANDARD_KINDS.iter().any(|kind| principal.identifier.contains(&format!(" {kind}:")))
        || STANDARD_KINDS.iter().any(|kind| principal.identifier.contains(&format!(",{kind}:")))
    {
        return Err(InvalidValue::Acl(format!("{text:?} has several principals; write them as a list")));
    }
    let lowercase_kind = principal.kind.to_lowercase();
    for kind in STANDARD_KINDS {
        if principal.kind != kind && strsim::osa_distance(&lowercase_kind, kind) <= 1 {
            return Err(InvalidValue::Acl(format!(
                "{text:?} has the kind {:?}; write {kind}:{}, or use the table form for that kind",
                principal.kind, principal.identifier
            )));
        }
    }
    Ok(principal)
}

impl FromStr for ShortAcl {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        Self::from_entries(&[text])
    }
}

impl<'de> Deserialize<'de> for ShortAcl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShortAclVisitor)
    }
}

struct ShortAclVisitor;

impl<'de> Visitor<'de> for ShortAclVisitor {
    type Value = ShortAcl;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(EXPECTED_FORMS)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<ShortAcl, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<ShortAcl, A::Error> {
        let mut entries = Vec::<String>::new();
        while let Some(entry) = sequence.next_element()? {
            entries.push(entry);
        }
        ShortAcl::from_entries(&entries).map_err(A::Error::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<ShortAcl, A::Error> {
        DocumentAcl::deserialize(MapAccessDeserializer::new(map)).map(ShortAcl)
    }
}
