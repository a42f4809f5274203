//! TLS, configured as Kafka's Java client is.

use super::Secret;
use crate::link::CHECK_PROTOCOL;
use flumen_core::settings::{Check, Commas, Section};
use flumen_core::{Error, Result, settings};
use flumen_tls::{Advice, Client, Connector, Fault, Global, Origin, Policy, Store, Trust};
use std::io;
use std::path::PathBuf;

const ADVICE: Advice = Advice {
    unknown_issuer: "the trust store lacks the broker's authority",
    wrong_name: "use a name that the certificate has, or set ssl.disableTLSHostnameVerification = true",
    certificate_wanted: "the broker wants a client certificate that it trusts, from ssl.keystore.location",
    not_tls: CHECK_PROTOCOL,
};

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

impl TlsSettings {
    pub(super) fn open(self, section: &mut Section) -> Option<Connector> {
        let connector = self.client(&Global(&section.launch)).and_then(Connector::new);
        connector.map_err(|(key, message)| section.error(key, message, "")).ok()
    }

    fn client(self, global: &Global) -> Result<Client, Fault> {
        const TRUSTSTORE: &str = "ssl.truststore.location";
        let has = |names: &Commas<String>, name: &str| names.0.iter().any(|own| own == name);
        let has_version = |name: &str| has(&self.versions, name) && (name, &*self.newest) != ("TLSv1.3", "TLSv1.2");
        let has_suite = |name: &str| self.suites.as_ref().is_none_or(|suites| has(suites, name));
        let policy = Policy::new(("ssl.enabled.protocols", &has_version), ("ssl.cipher.suites", &has_suite))?;

        let pem = |key, text| Store { key, origin: Origin::Pem(Secret::new(text)), password: None, key_password: None };
        let trusted = match self.trusted_pem {
            Some(text) => Some(pem("ssl.truststore.certificates", text)),
            None => global.truststore(TRUSTSTORE, self.truststore, self.truststore_password),
        };
        let identity = match self.key_pem.zip(self.chain_pem) {
            Some((key, chain)) => Some(Store {
                password: self.keystore_password,
                ..pem("ssl.keystore.key", [key.text(), "\n", &chain].concat())
            }),
            None => global.keystore("ssl.keystore.location", self.keystore, self.keystore_password),
        };
        Ok(Client {
            policy,
            trust: trusted.map_or(Trust::System(TRUSTSTORE), Trust::Store),
            checks_name: !self.ignores_names,
            identity: identity.map(|store| Store { key_password: self.key_password, ..store }),
            advice: &ADVICE,
        })
    }
}

/// Adds the likely cure to a failure to read.
pub fn explain(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => Error::retry(format_args!("{error}; {CHECK_PROTOCOL}")),
        _ => ADVICE.explain(error).into(),
    }
}
