//! `sslmode` and `sslrootcert`, with the meanings that libpq gives them.

use std::{path::Path, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::ext::pkix::{NameConstraints, SubjectAltName};

use super::certificate::Certificate;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl SslMode {
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "disable" => Self::Disable,
            "allow" | "prefer" => Self::Prefer,
            "require" => Self::Require,
            "verify-ca" => Self::VerifyCa,
            "verify-full" => Self::VerifyFull,
            _ => return None,
        })
    }

    pub fn to_client_mode(self) -> postgres::config::SslMode {
        match self {
            Self::Disable => postgres::config::SslMode::Disable,
            Self::Prefer => postgres::config::SslMode::Prefer,
            _ => postgres::config::SslMode::Require,
        }
    }
}

pub(super) struct TlsSettings {
    pub connector: MakeRustlsConnect,
    /// Whether to connect without TLS if the attempt with it is refused. Unlike libpq, never with a root certificate.
    pub allows_fallback: bool,
}

pub(super) fn build_settings(mode: SslMode, root_certificates: Option<&Path>) -> Result<TlsSettings, String> {
    let default_path =
        std::env::home_dir().map(|home| home.join(".postgresql/root.crt")).filter(|path| path.exists());
    let trusted_roots =
        match root_certificates.or(default_path.as_deref()).filter(|path| *path != Path::new("system")) {
            _ if mode == SslMode::Disable => None,
            Some(path) => Some(read_certificates(path)?),
            None if mode == SslMode::VerifyFull => Some(rustls_native_certs::load_native_certs().certs),
            // Anyone can get a certificate from a public CA, so such a certificate needs host name verification.
            None if mode == SslMode::VerifyCa || root_certificates.is_some() => {
                return Err(
                    "set sslrootcert to the CA certificate file of the server, or use sslmode=verify-full"
                        .to_owned(),
                );
            }
            None => None,
        };
    let allows_fallback = mode == SslMode::Prefer && trusted_roots.is_none();
    let provider = crypto::aws_lc_rs::default_provider();
    let verifier = Verifier {
        trusted_roots,
        verifies_host_name: mode == SslMode::VerifyFull,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder =
        ClientConfig::builder_with_provider(Arc::new(provider)).with_safe_default_protocol_versions();
    let config = builder
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(TlsSettings { connector: MakeRustlsConnect::new(config.with_no_client_auth()), allows_fallback })
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        Ok(_) => Err(format!("sslrootcert {} contains no PEM certificate", path.display())),
        Err(error) => Err(format!("cannot read sslrootcert {}: {error}", path.display())),
    }
}

/// Verifies the server's certificate to the extent that `sslmode` requires.
#[derive(Debug)]
struct Verifier {
    trusted_roots: Option<Vec<CertificateDer<'static>>>,
    verifies_host_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// Whether `certificate` is signed by one of `roots` itself. A chain or name constraints would need rustls.
    fn is_issued_by_root(&self, certificate: &Certificate, roots: &[CertificateDer]) -> bool {
        let mut roots = roots.iter().filter_map(|root| Certificate::parse(root));
        roots.any(|root| {
            !root.has_extension::<NameConstraints>() && root.has_issued(certificate, self.algorithms.all)
        })
    }

    fn verify_chain(
        &self,
        end_entity: &CertificateDer,
        intermediates: &[CertificateDer],
        roots: &[CertificateDer<'static>],
        now: UnixTime,
    ) -> Result<(), Error> {
        match parse_version_1(end_entity) {
            Some(certificate) if !self.is_issued_by_root(&certificate, roots) => {
                Err(CertificateError::UnknownIssuer.into())
            }
            Some(certificate) if !certificate.is_valid_at(now) => Err(CertificateError::Expired.into()),
            Some(_) => Ok(()),
            None => {
                let mut root_store = RootCertStore::empty();
                root_store.add_parsable_certificates(roots.iter().cloned());
                let certificate = ParsedCertificate::try_from(end_entity)?;
                verify_server_cert_signed_by_trust_anchor(
                    &certificate,
                    &root_store,
                    intermediates,
                    now,
                    self.algorithms.all,
                )
            }
        }
    }

    fn verify_name(
        &self,
        end_entity: &CertificateDer,
        roots: &[CertificateDer],
        name: &ServerName,
    ) -> Result<(), Error> {
        let certificate = Certificate::parse(end_entity);
        let Some(certificate) =
            certificate.filter(|certificate| !certificate.has_extension::<SubjectAltName>())
        else {
            return verify_server_name(&ParsedCertificate::try_from(end_entity)?, name);
        };
        if !certificate.has_common_name(&name.to_str()) {
            let presented = vec!["its common name".to_owned()];
            return Err(
                CertificateError::NotValidForNameContext { expected: name.to_owned(), presented }.into()
            );
        }
        // The name constraints of a chain are not checked against a common name.
        if roots.contains(end_entity) || self.is_issued_by_root(&certificate, roots) {
            Ok(())
        } else {
            Err(CertificateError::UnknownIssuer.into())
        }
    }

    /// Verifies the handshake's signature, which rustls does only for a certificate of version 3.
    fn verify_version_1_signature(
        &self,
        message: &[u8],
        certificate: &Certificate,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signature.scheme);
        let mut algorithms = schemes.flat_map(|(_, algorithms)| *algorithms);
        if algorithms.any(|algorithm| certificate.has_signed(message, signature.signature(), *algorithm)) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }
}

fn parse_version_1(der: &[u8]) -> Option<Certificate> {
    Certificate::parse(der).filter(Certificate::is_version_1)
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trusted_roots) = &self.trusted_roots else { return Ok(ServerCertVerified::assertion()) };
        // A self-signed certificate that is itself the root has no chain to check.
        if !trusted_roots.iter().any(|root| root == end_entity) {
            self.verify_chain(end_entity, intermediates, trusted_roots, now)?;
        }
        if self.verifies_host_name {
            self.verify_name(end_entity, trusted_roots, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        end_entity: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match parse_version_1(end_entity) {
            Some(certificate) => self.verify_version_1_signature(message, &certificate, signature),
            None => crypto::verify_tls12_signature(message, end_entity, signature, &self.algorithms),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        end_entity: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match parse_version_1(end_entity) {
            Some(certificate) => self.verify_version_1_signature(message, &certificate, signature),
            None => crypto::verify_tls13_signature(message, end_entity, signature, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
