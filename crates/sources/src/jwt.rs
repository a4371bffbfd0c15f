//! Signed assertions, with which a client proves to a token endpoint that it has a private key.

use aws_lc_rs::{
    rand::SystemRandom,
    signature::{RsaEncoding, RsaKeyPair},
};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use serde_json::Value;

use crate::{Secret, SourceError, http::HttpError};

/// Returns the value of the environment `variable` if it contains `marker`, and else the file that it names.
pub(crate) fn load_key_text(variable: &str, marker: &str) -> Result<Secret, SourceError> {
    let value = Secret::from_env(variable)?;
    if value.expose().contains(marker) {
        return Ok(value);
    }
    std::fs::read_to_string(value.expose()).map(Secret::new).map_err(|error| {
        SourceError::Configuration(format!(
            "cannot read the key that {variable} names: {error}; check its path"
        ))
    })
}

/// Decodes the first block of `pem` that has `label`.
pub(crate) fn decode_pem(pem: &str, label: &str) -> Option<Vec<u8>> {
    let (_, rest) = pem.split_once(&format!("-----BEGIN {label}-----"))?;
    STANDARD.decode(rest.split_once("-----")?.0.split_whitespace().collect::<String>()).ok()
}

pub(crate) fn parse_private_key(pem: &str) -> Option<RsaKeyPair> {
    match decode_pem(pem, "PRIVATE KEY") {
        Some(der) => RsaKeyPair::from_pkcs8(&der).ok(),
        None => RsaKeyPair::from_der(&decode_pem(pem, "RSA PRIVATE KEY")?).ok(),
    }
}

pub(crate) fn sign_jwt(
    key_pair: &RsaKeyPair,
    encoding: &'static dyn RsaEncoding,
    header: Value,
    claims: Value,
) -> Result<String, HttpError> {
    let message = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key_pair.public_modulus_len()];
    key_pair.sign(encoding, &SystemRandom::new(), message.as_bytes(), &mut signature).map_err(|_| {
        HttpError::Authentication("cannot sign with the private key; create a new one".to_owned())
    })?;
    Ok(format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature)))
}
