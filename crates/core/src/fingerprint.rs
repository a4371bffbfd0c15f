use std::{fmt, hash::Hasher, str::FromStr};

use crate::{InvalidValue, Metadata};

const VERSION_PREFIX: &str = "v1:";

/// The BLAKE3 hash of a body, shown as 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// The digest of `text`.
    pub fn of(text: &str) -> Self {
        Self(blake3::hash(text.as_bytes()).into())
    }

    /// Parses 64 hex digits.
    pub fn from_hex(hex: &str) -> Option<Self> {
        blake3::Hash::from_hex(hex).ok().map(|hash| Self(hash.into()))
    }

    /// The hex digits, without allocating.
    pub fn to_hex(self) -> impl std::ops::Deref<Target = str> {
        blake3::Hash::from(self.0).to_hex()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.to_hex())
    }
}

/// A hash of a document's content fields, shown as `v1:` and 64 hex digits. It is platform-independent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint(pub [u8; 32]);

impl fmt::Display for Fingerprint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{VERSION_PREFIX}{}", Digest(self.0))
    }
}

impl FromStr for Fingerprint {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let hash = text.strip_prefix(VERSION_PREFIX).and_then(Digest::from_hex);
        hash.map(|hash| Self(hash.0)).ok_or_else(|| InvalidValue::Unknown {
            field: "fingerprint",
            allowed: "`v1:` and 64 hex digits, as returned by document_fingerprint",
            found: text.to_owned(),
        })
    }
}

/// Hashes `json`, an object with the settings that determine a source's scope. Do not include secrets.
pub fn connector_configuration_fingerprint(json: &str) -> Result<String, InvalidValue> {
    let mut preimage = Preimage::new("configuration");
    preimage.push_field(Metadata::parse(json)?.as_json().as_bytes());
    Ok(preimage.finish().to_string())
}

/// The hash input. Each field is length-prefixed, so that field boundaries are unambiguous.
pub(crate) struct Preimage(Vec<u8>);

impl Preimage {
    pub(crate) fn new(domain: &str) -> Self {
        let mut preimage = Self(Vec::with_capacity(512));
        preimage.push_field(domain.as_bytes());
        preimage
    }

    pub(crate) fn push_field(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(&(bytes.len() as u64).to_le_bytes());
        self.0.extend_from_slice(bytes);
    }

    pub(crate) fn finish(self) -> Fingerprint {
        Fingerprint(blake3::hash(&self.0).into())
    }
}

/// Required to hash manifest keys, which expose their bytes only through `Hash`.
impl Hasher for Preimage {
    fn write(&mut self, bytes: &[u8]) {
        self.push_field(bytes);
    }

    fn finish(&self) -> u64 {
        u64::from_le_bytes(blake3::hash(&self.0).as_bytes().first_chunk().copied().unwrap_or_default())
    }
}
