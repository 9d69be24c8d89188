//! Checking the server's certificate, as far as `sslmode` asks.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::{Certificate, der::Decode, ext::pkix::SubjectAltName};

use crate::{StoreError, StoreErrorKind, store::StoreResult};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verification {
    None,
    AuthorityOnly,
    Full,
}

pub struct Trust {
    pub verification: Verification,
    /// A PEM file that replaces the system's authorities, for this store's connections alone.
    pub authority_file: Option<PathBuf>,
}

pub fn connector(trust: Trust) -> StoreResult<MakeRustlsConnect> {
    let trusted = match (trust.verification, &trust.authority_file) {
        (Verification::None, _) => Vec::new(),
        (_, Some(file)) => read_certificates(file)?,
        (_, None) => rustls_native_certs::load_native_certs().certs,
    };
    let mut authorities = RootCertStore::empty();
    authorities.add_parsable_certificates(trusted.iter().cloned());

    let provider = Arc::new(aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let verifier = Arc::new(Verifier { verification: trust.verification, trusted, authorities, algorithms });
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| StoreError::new(StoreErrorKind::Other, error))?;
    let config = builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
    Ok(MakeRustlsConnect::new(config))
}

fn read_certificates(file: &Path) -> StoreResult<Vec<CertificateDer<'static>>> {
    let read: Result<Vec<_>, _> = CertificateDer::pem_file_iter(file).and_then(|certificates| certificates.collect());
    let cause = match read {
        Ok(certificates) if !certificates.is_empty() => return Ok(certificates),
        Ok(_) => "it holds no PEM certificate".into(),
        Err(error) => error.to_string(),
    };
    Err(StoreError::new(StoreErrorKind::Other, format!("sslrootcert={} cannot be used: {cause}", file.display())))
}

#[derive(Debug)]
struct Verifier {
    verification: Verification,
    trusted: Vec<CertificateDer<'static>>,
    authorities: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.verification == Verification::None {
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(presented)?;
        let fields = Certificate::from_der(presented).ok();

        // `openssl req -x509` marks a self-signed certificate as an authority, which rustls refuses as a server's own.
        // So a certificate that is itself trusted has only its dates checked.
        if let Some(fields) = &fields
            && self.trusted.contains(presented)
        {
            check_dates(fields, now)?;
        } else {
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.authorities, intermediates, now, algorithms)?;
        }

        if self.verification == Verification::Full {
            let subject_names_host = fields.is_some_and(|fields| is_named_by_subject(&fields, host));
            if !subject_names_host {
                verify_server_name(&parsed, host)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn check_dates(certificate: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let validity = certificate.tbs_certificate.validity;
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet)
    } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}

/// As in libpq, the common name counts if there are no alternative names. PostgreSQL's manual makes such certificates.
fn is_named_by_subject(certificate: &Certificate, host: &ServerName<'_>) -> bool {
    let fields = &certificate.tbs_certificate;
    let wanted = format!("CN={}", host.to_str());
    matches!(fields.get::<SubjectAltName>(), Ok(None))
        && fields.subject.0.iter().any(|part| part.to_string().eq_ignore_ascii_case(&wanted))
}
