//! The client's side of TLS.

use crate::reload::{Recipe, Reloading};
use crate::verifier::Verifier;
use crate::{Fault, Policy, Store, buffered};
use flumen_core::Env;
use flumen_core::env::Stream;
use rustls::client::ResolvesClientCert;
use rustls::pki_types::ServerName;
use rustls::sign::CertifiedKey;
use rustls::{AlertDescription as Alert, CertificateError, ClientConfig, SignatureScheme};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use tokio_rustls::TlsConnector;

/// What a client's settings come to.
pub struct Client {
    pub policy: Policy,
    pub trust: Trust,
    pub checks_name: bool,
    pub identity: Option<Store>,
    pub advice: &'static Advice,
}

/// Who may vouch for the server.
pub enum Trust {
    Store(Store),
    /// The machine's authorities. With the setting that would name others.
    System(&'static str),
    Anyone,
}

/// The likely cure for each usual failure, in the words of the client's own settings.
pub struct Advice {
    pub unknown_issuer: &'static str,
    pub wrong_name: &'static str,
    pub certificate_wanted: &'static str,
    pub not_tls: &'static str,
}

impl Advice {
    /// In TLS 1.3 a server refuses the client's certificate only at the first read, so that needs explaining too.
    pub fn explain(&self, error: io::Error) -> io::Error {
        use CertificateError::{NotValidForName, NotValidForNameContext, UnknownIssuer};
        use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage};
        let cure = match inner(&error) {
            Some(InvalidCertificate(UnknownIssuer)) => self.unknown_issuer,
            Some(InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) => self.wrong_name,
            Some(AlertReceived(
                Alert::BadCertificate | Alert::CertificateRequired | Alert::CertificateUnknown | Alert::UnknownCA,
            )) => self.certificate_wanted,
            Some(InvalidMessage(_)) => self.not_tls,
            _ => return error,
        };
        with_cure(&error, cure)
    }
}

/// An error that [`Advice::explain`] understands as well as the original.
pub fn copy_of(error: &io::Error) -> io::Error {
    match inner(error) {
        Some(inner) => io::Error::new(error.kind(), inner.clone()),
        None => io::Error::new(error.kind(), error.to_string()),
    }
}

pub(crate) fn inner(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

fn with_cure(error: &io::Error, cure: &str) -> io::Error {
    // The text may hold the names in a stranger's certificate.
    io::Error::new(error.kind(), format!("{}; {cure}", error.to_string().replace(char::is_control, " ")))
}

impl Recipe for Client {
    type Config = ClientConfig;

    fn files(&self) -> Vec<PathBuf> {
        let trusted = if let Trust::Store(store) = &self.trust { Some(store) } else { None };
        trusted.into_iter().chain(&self.identity).flat_map(Store::files).cloned().collect()
    }

    fn build(&self) -> Result<ClientConfig, Fault> {
        let provider = self.policy.provider();
        let verifier = match &self.trust {
            Trust::Store(store) => Verifier::of_store(store, provider)?,
            Trust::System(key) => Verifier::new(rustls_native_certs::load_native_certs().certs, provider)
                .ok_or((*key, "is required, since this machine has no certificate authorities".into()))?,
            Trust::Anyone => Verifier::trusting_anyone(provider),
        };
        let verifier = Arc::new(verifier.checking_name(self.checks_name));
        let builder = self.policy.apply(ClientConfig::builder_with_provider).dangerous();
        let identities = self.identity.as_ref().map(Store::identities).transpose()?.unwrap_or_default();
        Ok(builder.with_custom_certificate_verifier(verifier).with_client_cert_resolver(Arc::new(Own(identities))))
    }
}

/// The keys of a key store.
#[derive(Debug)]
pub(crate) struct Own(pub Vec<Arc<CertifiedKey>>);

impl Own {
    /// The first whose signatures the peer can check.
    pub fn fitting(&self, schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.0.iter().find(|identity| identity.key.choose_scheme(schemes).is_some()).cloned()
    }
}

impl ResolvesClientCert for Own {
    fn resolve(&self, _issuers: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.fitting(schemes)
    }

    fn has_certs(&self) -> bool {
        !self.0.is_empty()
    }
}

#[derive(Clone, Debug)]
pub struct Connector(Arc<Reloading<Client>>);

impl Connector {
    /// Blocks, to read the stores.
    pub fn new(client: Client) -> Result<Self, Fault> {
        Reloading::new(client).map(Self)
    }

    /// The caller sets the deadline, and must flush what it writes. `label` is the target of log lines.
    /// The error is `Unsupported` if the server hangs up, or answers with something other than TLS.
    pub async fn connect(
        &self,
        env: &Env,
        label: &str,
        host: &str,
        stream: Box<dyn Stream>,
    ) -> io::Result<Box<dyn Stream>> {
        let name = ServerName::try_from(host.to_string());
        let name = name.map_err(|_| io::Error::other("its name is not valid in TLS"))?;
        let connected = TlsConnector::from(self.0.current(env, label).await).connect(name, buffered(stream)).await;
        let advice = self.0.recipe.advice;
        let explain = |error: io::Error| match (error.kind(), inner(&error)) {
            (io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset, _)
            | (_, Some(rustls::Error::InvalidMessage(_))) => {
                io::Error::new(io::ErrorKind::Unsupported, with_cure(&error, advice.not_tls))
            }
            _ => advice.explain(error),
        };
        let failed = |error: io::Error| io::Error::new(error.kind(), format!("TLS failed: {error}"));
        Ok(Box::new(connected.map_err(explain).map_err(failed)?))
    }
}
