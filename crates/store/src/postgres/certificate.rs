//! Reads the certificates that libpq accepts and rustls does not: those of X.509 version 1, and those that name their
//! host only in the common name. The recipes in the PostgreSQL manual make both.

use rustls::pki_types::{SignatureVerificationAlgorithm, UnixTime};
use x509_cert::{
    AlgorithmIdentifier, Version,
    der::{Decode, Encode, EncodeValue, oid::AssociatedOid},
};

pub(super) struct Certificate(x509_cert::Certificate);

impl Certificate {
    pub fn parse(der: &[u8]) -> Option<Self> {
        let certificate = x509_cert::Certificate::from_der(der).ok()?;
        let is_consistent = certificate.signature_algorithm() == certificate.tbs_certificate().signature();
        is_consistent.then_some(Self(certificate))
    }

    pub fn is_version_1(&self) -> bool {
        let fields = self.0.tbs_certificate();
        fields.version() == Version::V1 && fields.extensions().is_none()
    }

    pub fn has_extension<E: AssociatedOid>(&self) -> bool {
        let mut extensions = self.0.tbs_certificate().extensions().into_iter().flatten();
        extensions.any(|extension| extension.extn_id == E::OID)
    }

    /// Whether the key of this certificate made `signature` with `algorithm`.
    pub fn has_signed(
        &self,
        message: &[u8],
        signature: &[u8],
        algorithm: &dyn SignatureVerificationAlgorithm,
    ) -> bool {
        let key = self.0.tbs_certificate().subject_public_key_info();
        has_encoding(&key.algorithm, &algorithm.public_key_alg_id())
            && algorithm.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok()
    }

    pub fn has_issued(&self, Self(other): &Self, algorithms: &[&dyn SignatureVerificationAlgorithm]) -> bool {
        let Ok(signed_data) = other.tbs_certificate().to_der() else { return false };
        self.0.tbs_certificate().subject() == other.tbs_certificate().issuer()
            && algorithms.iter().any(|algorithm| {
                has_encoding(other.signature_algorithm(), &algorithm.signature_alg_id())
                    && self.has_signed(&signed_data, other.signature().raw_bytes(), *algorithm)
            })
    }

    pub fn is_valid_at(&self, time: UnixTime) -> bool {
        let validity = self.0.tbs_certificate().validity();
        let [start, end] =
            [validity.not_before, validity.not_after].map(|time| time.to_unix_duration().as_secs());
        (start..=end).contains(&time.as_secs())
    }

    pub fn has_common_name(&self, host: &str) -> bool {
        let name = self.0.tbs_certificate().subject().common_name();
        matches!(name, Ok(Some(name)) if matches_host(&name.value(), host))
    }
}

/// rustls identifies an algorithm by the content of its `AlgorithmIdentifier`.
fn has_encoding(algorithm: &AlgorithmIdentifier, expected: &[u8]) -> bool {
    let mut buffer = [0; 128];
    let mut writer = x509_cert::der::SliceWriter::new(&mut buffer);
    algorithm.encode_value(&mut writer).is_ok() && writer.finish() == Ok(expected)
}

/// A leading `*` of `name` matches one label.
fn matches_host(name: &str, host: &str) -> bool {
    match (name.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, host_domain))) => domain.eq_ignore_ascii_case(host_domain),
        _ => name.eq_ignore_ascii_case(host),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Returns an unsigned certificate for `*.example.com` that is valid from 1999 until 2050.
    fn build_certificate() -> Vec<u8> {
        let encode =
            |tag: u8, parts: &[&[u8]]| [vec![tag, parts.concat().len() as u8], parts.concat()].concat();
        let sequence = |parts: &[&[u8]]| encode(0x30, parts);
        let (algorithm, bits) = (sequence(&[&encode(0x06, &[&[0x2b, 0x65, 0x70]])]), encode(0x03, &[&[0]]));
        let common_name =
            sequence(&[&encode(0x06, &[&[0x55, 0x04, 0x03]]), &encode(0x0c, &[b"*.example.com"])]);
        let validity = sequence(&[&encode(0x17, &[b"990101000000Z"]), &encode(0x18, &[b"20500101000000Z"])]);
        let (subject, key) = (sequence(&[&encode(0x31, &[&common_name])]), sequence(&[&algorithm, &bits]));
        let fields =
            sequence(&[&encode(0x02, &[&[1]]), &algorithm, &sequence(&[]), &validity, &subject, &key]);
        sequence(&[&fields, &algorithm, &bits])
    }

    #[test]
    fn the_validity_and_the_common_name_are_checked() {
        let certificate = Certificate::parse(&build_certificate()).unwrap();
        let is_valid_at =
            |second| certificate.is_valid_at(UnixTime::since_unix_epoch(Duration::from_secs(second)));
        let (start, end) = (915_148_800, 2_524_608_000);
        assert_eq!([start - 1, start, end, end + 1].map(is_valid_at), [false, true, true, false]);
        let hosts = ["db.Example.com", "example.com", "a.db.example.com", "db.example.com.net"];
        assert_eq!(hosts.map(|host| certificate.has_common_name(host)), [true, false, false, false]);
    }
}
