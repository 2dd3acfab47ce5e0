//! Verifies a server's certificate against a root file, by libpq's rules.

use std::path::Path;

use anyhow::{Result, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::{Certificate, TbsCertificate, Version};

use crate::crypto;

#[derive(Debug)]
pub struct RootFileVerifier {
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    checks_host_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl RootFileVerifier {
    pub fn load(path: &Path, checks_host_name: bool) -> Result<Self> {
        let certificates = CertificateDer::pem_file_iter(path)?.collect::<Result<Vec<_>, _>>()?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        ensure!(!roots.is_empty(), "it holds no certificate in PEM format");
        let algorithms = crypto::provider().signature_verification_algorithms;
        Ok(Self { certificates, roots, checks_host_name, algorithms })
    }
}

impl ServerCertVerifier for RootFileVerifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let decoded =
            Certificate::from_der(end_entity).map_err(|_| CertificateError::BadEncoding)?;
        let fields = decoded.tbs_certificate();
        if fields.version() != Version::V3 {
            let message = "the server's certificate is not X.509 version 3; reissue it with a \
                           subjectAltName";
            return Err(Error::General(message.into()));
        }
        let certificate = ParsedCertificate::try_from(end_entity)?;
        // `openssl req -x509` marks a self-signed certificate as a CA, which fails path validation.
        if self.certificates.iter().any(|root| root == end_entity) {
            check_validity_period(fields, now)?;
        } else {
            let (roots, algorithms) = (&self.roots, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(
                &certificate,
                roots,
                intermediates,
                now,
                algorithms,
            )?;
        }
        if self.checks_host_name && !matches_common_name(fields, server_name) {
            verify_server_name(&certificate, server_name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn check_validity_period(
    certificate: &TbsCertificate,
    now: UnixTime,
) -> Result<(), CertificateError> {
    let (validity, now) = (certificate.validity(), now.as_secs());
    if now < validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet)
    } else if now > validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}

/// The common name counts only if no subjectAltName has the type of `server_name`.
fn matches_common_name(certificate: &TbsCertificate, server_name: &ServerName<'_>) -> bool {
    let Ok(extension) = certificate.get_extension::<SubjectAltName>() else { return false };
    let has_same_type = |name: &GeneralName| match server_name {
        ServerName::IpAddress(_) => matches!(name, GeneralName::IpAddress(_)),
        _ => matches!(name, GeneralName::DnsName(_)),
    };
    if extension.is_some_and(|(_, names)| names.0.iter().any(has_same_type)) {
        return false;
    }
    let Ok(Some(common_name)) = certificate.subject().common_name() else { return false };
    let (pattern, host) = (common_name.value(), server_name.to_str());
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(expected_domain), Some((_, domain))) => domain.eq_ignore_ascii_case(expected_domain),
        _ => host.eq_ignore_ascii_case(&pattern),
    }
}
