//! TLS, configured as Kafka's Java client is.

use super::Secret;
use super::verifier::Verifier;
use flumen_core::env::Stream;
use flumen_core::settings::{Check, Commas, Section};
use flumen_core::{Error, Result, settings};
use flumen_keystore::Store;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{AlertDescription, CertificateError, ClientConfig, SupportedProtocolVersion};
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};
use tokio_rustls::TlsConnector;

settings! {
    /// The keys that `SSL` and `SASL_SSL` read.
    pub struct TlsSettings as "ssl" {
        /// The certificates that may vouch for a broker. Otherwise the system's.
        truststore: Option<PathBuf> = "ssl.truststore.location",
        /// A JKS file opens without it.
        truststore_password: Option<Secret> = "ssl.truststore.password",
        /// PEM text, in place of a trust store.
        trusted_pem: Option<String> = "ssl.truststore.certificates",
        /// The client's key and certificate.
        keystore: Option<PathBuf> = "ssl.keystore.location",
        /// Opens the key store.
        keystore_password: Option<Secret> = "ssl.keystore.password",
        /// Opens the key, if it has a password of its own.
        key_password: Option<Secret> = "ssl.key.password",
        /// PEM text, in place of a key store.
        key_pem: Option<Secret> = "ssl.keystore.key",
        /// PEM text that goes with it.
        chain_pem: Option<String> = "ssl.keystore.certificate.chain",
        /// Only `https`.
        identification: String = "ssl.endpoint.identification.algorithm" or "https",
        /// Accepts a trusted certificate that names another host.
        ignores_names: bool = "ssl.disableTLSHostnameVerification" or "false",
        /// `TLSv1.2` rules out TLS 1.3.
        newest: String = "ssl.protocol" or "TLSv1.3",
        /// Versions before TLS 1.2 are never used.
        versions: Commas<String> = "ssl.enabled.protocols" or "TLSv1.2,TLSv1.3",
        /// By their standard names.
        suites: Option<Commas<String>> = "ssl.cipher.suites",
    }
    unneeded {
        "ssl.truststore.type" => "the contents tell",
        "ssl.keystore.type" => "the contents tell",
        "ssl.keymanager.algorithm" => "there is one",
        "ssl.trustmanager.algorithm" => "there is one",
        "ssl.secure.random.implementation" => "there is one",
        "ssl.provider" => "there is one",
    }
    unsupported { "ssl.engine.factory.class" => "Java classes, so no SSL engine factories" }
}

impl Check for TlsSettings {
    fn check(&self, section: &mut Section) {
        if !self.identification.eq_ignore_ascii_case("https") {
            let fix = "to accept any host name, set ssl.disableTLSHostnameVerification = true";
            section.error("ssl.endpoint.identification.algorithm", "must be https", fix);
        }
        if self.key_pem.is_some() != self.chain_pem.is_some() {
            section.error("ssl.keystore.key", "goes together with ssl.keystore.certificate.chain", "set both");
        }
    }
}

/// A key, and what is wrong with it.
type Fault = (&'static str, String);

impl TlsSettings {
    pub(super) fn open(mut self, section: &mut Section) -> Option<Tls> {
        let global = |property: &str, variable: &str| {
            let property = section.launch.properties.get(&format!("javax.net.ssl.{property}"));
            property.or(section.launch.variables.get(&format!("FLUME_SSL_{variable}"))).filter(|text| !text.is_empty())
        };
        let (path, secret) = (|text: &String| PathBuf::from(text), |text: &String| Secret::new(text));
        self.truststore = self.truststore.or(global("trustStore", "TRUSTSTORE_PATH").map(path));
        self.truststore_password =
            self.truststore_password.or(global("trustStorePassword", "TRUSTSTORE_PASSWORD").map(secret));
        self.keystore = self.keystore.or(global("keyStore", "KEYSTORE_PATH").map(path));
        self.keystore_password = self.keystore_password.or(global("keyStorePassword", "KEYSTORE_PASSWORD").map(secret));
        self.configure().map_err(|(key, message)| section.error(key, message, "")).ok()
    }

    fn configure(&self) -> Result<Tls, Fault> {
        let provider = Arc::new(self.provider());
        let (key, trusted) = self.trusted()?;
        let verifier = Verifier::new(trusted, provider.signature_verification_algorithms, !self.ignores_names);
        let verifier = verifier.ok_or((key, "gives no certificate that could vouch for a broker".into()))?;
        let identity = self.identity(&provider)?;
        let builder = ClientConfig::builder_with_provider(provider).with_protocol_versions(&self.versions()?);
        let no_suite = |_| ("ssl.cipher.suites", "has no suite with AES-GCM or ChaCha20 and forward secrecy".into());
        let builder = builder.map_err(no_suite)?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        Ok(Tls(Arc::new(match identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
            None => builder.with_no_client_auth(),
        })))
    }

    fn provider(&self) -> CryptoProvider {
        let mut provider = aws_lc_rs::default_provider();
        if let Some(Commas(names)) = &self.suites {
            let standard = |name: &str| name.replace("TLS13_", "TLS_");
            provider
                .cipher_suites
                .retain(|suite| suite.suite().as_str().is_some_and(|ours| names.contains(&standard(ours))));
        }
        provider
    }

    fn versions(&self) -> Result<Vec<&'static SupportedProtocolVersion>, Fault> {
        let is_enabled = |name: &str| self.versions.0.iter().any(|enabled| enabled == name);
        let allowed = [(is_enabled("TLSv1.2"), &TLS12), (is_enabled("TLSv1.3") && self.newest != "TLSv1.2", &TLS13)];
        let versions: Vec<_> = allowed.into_iter().filter_map(|(is_on, version)| is_on.then_some(version)).collect();
        if versions.is_empty() {
            return Err(("ssl.enabled.protocols", "must allow TLSv1.2 or TLSv1.3".into()));
        }
        Ok(versions)
    }

    /// With the key that they come from.
    fn trusted(&self) -> Result<(&'static str, Vec<CertificateDer<'static>>), Fault> {
        const LOCATION: &str = "ssl.truststore.location";
        let (key, source, store) = match (&self.trusted_pem, &self.truststore) {
            (Some(pem), _) => ("ssl.truststore.certificates", "it".into(), Store::parse(pem.as_bytes(), None)),
            (None, Some(path)) => {
                let password = self.truststore_password.as_ref().map(Secret::text);
                (LOCATION, path.display().to_string(), Store::read(path, password))
            }
            (None, None) => return Ok((LOCATION, rustls_native_certs::load_native_certs().certs)),
        };
        let certificates = store.and_then(|store| store.trusted_certificates());
        Ok((key, certificates.map_err(|error| (key, format!("cannot use {source}: {error}")))?))
    }

    fn identity(&self, provider: &CryptoProvider) -> Result<Option<CertifiedKey>, Fault> {
        let [of_store, of_key] =
            [&self.keystore_password, &self.key_password].map(|text| text.as_ref().map(Secret::text));
        let (key, source, store) = match (self.key_pem.as_ref().zip(self.chain_pem.as_ref()), &self.keystore) {
            (Some((key, chain)), _) => {
                let pem = Secret([key.text(), "\n", chain].concat().into());
                ("ssl.keystore.key", "it".into(), Store::parse(pem.text().as_bytes(), of_key))
            }
            (None, Some(path)) => ("ssl.keystore.location", path.display().to_string(), Store::read(path, of_store)),
            (None, None) => return Ok(None),
        };
        let fault = |error: &dyn fmt::Display| (key, format!("cannot use {source}: {error}"));
        let mut identities = store.and_then(|store| store.identities(of_key.or(of_store))).map_err(|e| fault(&e))?;
        let identity = identities.swap_remove(0);
        // Not `CertifiedKey::from_der`, which refuses a certificate of version 1.
        let signer = provider.key_provider.load_private_key(identity.key).map_err(|error| fault(&error))?;
        Ok(Some(CertifiedKey::new(identity.chain, signer)))
    }
}

#[derive(Clone, Debug)]
pub struct Tls(Arc<ClientConfig>);

impl Tls {
    pub async fn wrap(&self, host: &str, stream: Box<dyn Stream>) -> Result<Box<dyn Stream>> {
        let name = ServerName::try_from(host.to_string()).map_err(|_| Error::retry("its name is not valid in TLS"))?;
        let connected = TlsConnector::from(self.0.clone()).connect(name, stream).await;
        Ok(Box::new(connected.map_err(|error| explain(error).doing("TLS failed"))?))
    }
}

/// Adds the likely cure to a failure of TLS. In TLS 1.3 a broker refuses the client's certificate only at the first read.
pub fn explain(error: io::Error) -> Error {
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage};
    let cure = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(InvalidCertificate(CertificateError::UnknownIssuer)) => "the trust store lacks the broker's authority",
        Some(InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        )) => "use a name that the certificate has, or set ssl.disableTLSHostnameVerification = true",
        Some(AlertReceived(
            AlertDescription::BadCertificate
            | AlertDescription::CertificateRequired
            | AlertDescription::CertificateUnknown,
        )) => "the broker wants a client certificate that it trusts, from ssl.keystore.location",
        Some(InvalidMessage(_)) => crate::link::CHECK_PROTOCOL,
        None if error.kind() == io::ErrorKind::UnexpectedEof => crate::link::CHECK_PROTOCOL,
        _ => return error.into(),
    };
    Error::retry(format_args!("{}; {cure}", crate::printable(&error.to_string())))
}
