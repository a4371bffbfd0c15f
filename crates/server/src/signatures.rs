//! Authenticates a webhook from its headers and raw body. All comparisons are constant-time.

use aws_lc_rs::{constant_time::verify_slices_are_equal, digest, hmac};
use percent_encoding::percent_decode_str;
use truesync::{
    WebhookConfig,
    sources::{
        Secret,
        webhook::{Parts, Proof, WebhookProtocol, decode_base64, get_header},
    },
};

pub struct Verifier {
    pub protocol: &'static WebhookProtocol,
    secret: Secret,
    key: hmac::Key,
}

impl Verifier {
    pub fn new(config: &WebhookConfig) -> Result<Self, String> {
        let secret = Secret::from_env(&config.secret_env).map_err(|error| error.to_string())?;
        let key = (config.protocol.decode_secret)(secret.expose())?;
        Ok(Self { protocol: config.protocol, key: hmac::Key::new(hmac::HMAC_SHA256, &key), secret })
    }

    /// Runs the checks that do not need the body. Returns `None` if `request` is rejected.
    pub fn check_headers(&self, request: &Parts) -> Option<Proof> {
        match (self.protocol.read_proof)(request)? {
            Proof::BearerToken if !self.has_valid_token(request) => None,
            proof => Some(proof),
        }
    }

    /// `proof` is the result of [`check_headers`](Self::check_headers).
    pub fn accepts_body(&self, proof: &Proof, body: &[u8]) -> bool {
        match proof {
            Proof::BearerToken => true,
            Proof::HmacSha256 { prefix, signatures } => {
                let mut signer = hmac::Context::with_key(&self.key);
                signer.update(prefix.as_bytes());
                signer.update(body);
                let expected = signer.sign();
                signatures
                    .iter()
                    .any(|signature| verify_slices_are_equal(signature, expected.as_ref()).is_ok())
            }
        }
    }

    fn has_valid_token(&self, request: &Parts) -> bool {
        let get_query_token = || {
            let value =
                request.uri.query()?.split('&').find_map(|pair| pair.strip_prefix("access_token="))?;
            Some(percent_decode_str(value).collect())
        };
        get_credential(request)
            .or_else(get_query_token)
            .is_some_and(|token| matches_secret(&token, &self.secret))
    }
}

/// Returns the bearer token or the basic authentication password of `request`.
pub fn get_credential(request: &Parts) -> Option<Vec<u8>> {
    let (scheme, value) = get_header(request, "authorization")?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(value.trim().into()),
        "basic" => Some(decode_base64(value.trim())?.splitn(2, |byte| *byte == b':').nth(1)?.to_vec()),
        _ => None,
    }
}

/// Compares the digests of `candidate` and `secret`, so that timing does not leak the secret's length.
pub fn matches_secret(candidate: &[u8], secret: &Secret) -> bool {
    let [candidate, secret] =
        [candidate, secret.expose().as_bytes()].map(|text| digest::digest(&digest::SHA256, text));
    verify_slices_are_equal(candidate.as_ref(), secret.as_ref()).is_ok()
}
