//! The private key with which the client signs its token requests.

use std::sync::LazyLock;

use aws_lc_rs::{
    encoding::AsDer,
    rsa::{KeyPair, KeySize},
    signature::{KeyPair as _, UnparsedPublicKey, VerificationAlgorithm},
};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use serde_json::Value;

static KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).unwrap());

pub fn format_pem(label: &str, bytes: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", STANDARD.encode(bytes))
}

pub fn format_private_key() -> String {
    format_pem("PRIVATE KEY", KEY.as_der().unwrap().as_ref())
}

/// Returns the header and the claims of the assertion that ends `form`, if its signature is valid.
pub fn verify_assertion(form: &str, algorithm: &'static dyn VerificationAlgorithm) -> Option<[Value; 2]> {
    let (message, signature) = form.split_once("assertion=")?.1.rsplit_once('.')?;
    let decode = |part| URL_SAFE_NO_PAD.decode(part).unwrap();
    UnparsedPublicKey::new(algorithm, KEY.public_key())
        .verify(message.as_bytes(), &decode(signature))
        .ok()?;
    Some(<[_; 2]>::from(message.split_once('.')?).map(|part| serde_json::from_slice(&decode(part)).unwrap()))
}
