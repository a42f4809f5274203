//! Checks the other end's certificate as Java does.
//!
//! rustls alone refuses three things that `keytool` and `openssl` recipes long produced, and Java accepts: a certificate that
//! is itself in the trust store, one of X.509 version 1, and a host name that stands only in the common name.

use crate::{Fault, Store};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme};
use std::sync::Arc;
use x509_cert::Certificate;
use x509_cert::der::asn1::AnyRef;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

type Signed = Result<HandshakeSignatureValid, Error>;

#[derive(Debug)]
pub struct Verifier {
    /// `None` trusts anyone.
    anchors: Option<Anchors>,
    algorithms: WebPkiSupportedAlgorithms,
    /// Of a server.
    checks_name: bool,
    /// Of a client.
    requires_certificate: bool,
}

#[derive(Debug)]
struct Anchors {
    trusted: Vec<CertificateDer<'static>>,
    roots: Arc<RootCertStore>,
    of_clients: Arc<dyn ClientCertVerifier>,
}

impl Verifier {
    /// `None` if it could trust nobody.
    pub fn new(trusted: Vec<CertificateDer<'static>>, provider: &Arc<CryptoProvider>) -> Option<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let roots = Arc::new(roots);
        let of_clients = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone()).build().ok()?;
        Some(Self { anchors: Some(Anchors { trusted, roots, of_clients }), ..Self::trusting_anyone(provider) })
    }

    pub fn of_store(store: &Store, provider: &Arc<CryptoProvider>) -> Result<Self, Fault> {
        Self::new(store.certificates()?, provider).ok_or_else(|| store.fault("it holds no usable certificate"))
    }

    pub fn trusting_anyone(provider: &CryptoProvider) -> Self {
        let algorithms = provider.signature_verification_algorithms;
        Self { anchors: None, algorithms, checks_name: true, requires_certificate: true }
    }

    pub fn checking_name(self, checks_name: bool) -> Self {
        Self { checks_name, ..self }
    }

    pub fn requiring_certificate(self, requires_certificate: bool) -> Self {
        Self { requires_certificate, ..self }
    }

    /// `check_modern` decides on a certificate that rustls can read.
    fn check_chain(
        &self,
        der: &CertificateDer<'_>,
        now: UnixTime,
        check_modern: impl FnOnce(&Anchors, &ParsedCertificate) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Some(anchors) = self.anchors.as_ref().filter(|anchors| anchors.trusted.iter().all(|own| own != der)) else {
            return Ok(());
        };
        match (ParsedCertificate::try_from(der), parse(der)?) {
            (Ok(modern), _) => check_modern(anchors, &modern),
            (_, old) if old.tbs_certificate().extensions().is_none() => self.check_first_version(anchors, &old, now),
            (Err(error), _) => Err(error),
        }
    }

    /// Version 1 has no extensions to obey. Its issuer must be in the trust store itself.
    fn check_first_version(&self, anchors: &Anchors, certificate: &Certificate, now: UnixTime) -> Result<(), Error> {
        let signed = certificate.tbs_certificate();
        let (message, named) = (signed.to_der().map_err(malformed)?, contents(certificate.signature_algorithm())?);
        let algorithms = || self.algorithms.all.iter().filter(|algorithm| *algorithm.signature_alg_id() == *named);
        let has_signed = |issuer: Certificate| {
            issuer.tbs_certificate().subject() == signed.issuer()
                && verify(algorithms(), &issuer, &message, certificate.signature().raw_bytes()).is_ok()
        };
        if !anchors.trusted.iter().filter_map(|issuer| parse(issuer).ok()).any(has_signed) {
            return Err(CertificateError::UnknownIssuer.into());
        }
        let validity = signed.validity();
        match now.as_secs() {
            now if now < validity.not_before.to_unix_duration().as_secs() => Err(CertificateError::NotValidYet.into()),
            now if now > validity.not_after.to_unix_duration().as_secs() => Err(CertificateError::Expired.into()),
            _ => Ok(()),
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check_chain(der, now, |anchors, modern| {
            verify_server_cert_signed_by_trust_anchor(modern, &anchors.roots, intermediates, now, self.algorithms.all)
        })?;
        if self.checks_name && !has_common_name(&parse(der)?, name) {
            verify_server_name(
                &ParsedCertificate::try_from(der).map_err(|_| CertificateError::NotValidForName)?,
                name,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        verify(of_scheme.flat_map(|(_, algorithms)| *algorithms), &parse(der)?, message, signed.signature())?;
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        let key = parse(der)?.tbs_certificate().subject_public_key_info().to_der().map_err(malformed)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl ClientCertVerifier for Verifier {
    fn client_auth_mandatory(&self) -> bool {
        self.requires_certificate
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.anchors.as_ref().map_or(&[], |anchors| anchors.of_clients.root_hint_subjects())
    }

    fn verify_client_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check_chain(der, now, |anchors, _| {
            anchors.of_clients.verify_client_cert(der, intermediates, now).map(drop)
        })?;
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        ServerCertVerifier::verify_tls12_signature(self, message, der, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        ServerCertVerifier::verify_tls13_signature(self, message, der, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Tries those of the algorithms that fit the signer's key.
fn verify<'a>(
    algorithms: impl Iterator<Item = &'a &'static dyn SignatureVerificationAlgorithm>,
    signer: &Certificate,
    message: &[u8],
    signature: &[u8],
) -> Result<(), Error> {
    let key = signer.tbs_certificate().subject_public_key_info();
    let (kind, bits) = (contents(&key.algorithm)?, key.subject_public_key.raw_bytes());
    let mut fitting = algorithms.filter(|algorithm| *algorithm.public_key_alg_id() == *kind);
    let is_valid = fitting.any(|algorithm| algorithm.verify_signature(bits, message, signature).is_ok());
    if is_valid { Ok(()) } else { Err(CertificateError::BadSignature.into()) }
}

/// The common name counts only for a host's name, and only in a certificate that lists no other.
fn has_common_name(certificate: &Certificate, name: &ServerName<'_>) -> bool {
    let (ServerName::DnsName(host), signed) = (name, certificate.tbs_certificate()) else { return false };
    let lists_hosts = signed.get_extension::<SubjectAltName>().map_or(true, |found| {
        found.is_some_and(|(_, names)| names.0.iter().any(|name| matches!(name, GeneralName::DnsName(_))))
    });
    let common = signed.subject().common_name().ok().flatten().filter(|_| !lists_hosts);
    common.is_some_and(|common| match (common.value().strip_prefix("*."), host.as_ref().split_once('.')) {
        (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest),
        _ => common.value().eq_ignore_ascii_case(host.as_ref()),
    })
}

/// A value's encoding without its tag and length, which is how rustls names algorithms.
fn contents(value: &impl Encode) -> Result<Vec<u8>, Error> {
    Ok(AnyRef::from_der(&value.to_der().map_err(malformed)?).map_err(malformed)?.value().to_vec())
}

fn parse(der: &[u8]) -> Result<Certificate, Error> {
    Certificate::from_der(der).map_err(malformed)
}

fn malformed(_: x509_cert::der::Error) -> Error {
    CertificateError::BadEncoding.into()
}
