//! The versions and cipher suites that a connection may use.

use crate::Fault;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::version::{TLS12, TLS13};
use rustls::{ConfigBuilder, ConfigSide, SupportedProtocolVersion, WantsVerifier, WantsVersions};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Policy {
    provider: Arc<CryptoProvider>,
    versions: Vec<&'static SupportedProtocolVersion>,
}

/// The setting to blame, and whether it allows a thing, given Java's name for that.
type Choice<'a> = (&'static str, &'a dyn Fn(&str) -> bool);

impl Policy {
    pub fn new((versions_key, has_version): Choice, (suites_key, has_suite): Choice) -> Result<Self, Fault> {
        let all = [("TLSv1.2", &TLS12), ("TLSv1.3", &TLS13)];
        let versions: Vec<_> = all.iter().filter(|(name, _)| has_version(name)).map(|&(_, version)| version).collect();
        if versions.is_empty() {
            return Err((versions_key, "must allow TLSv1.2 or TLSv1.3".into()));
        }
        let mut provider = aws_lc_rs::default_provider();
        provider.cipher_suites.retain(|suite| {
            let name = suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_");
            versions.contains(&suite.version()) && has_suite(&name)
        });
        if provider.cipher_suites.is_empty() {
            return Err((suites_key, "leaves no suite with AES-GCM or ChaCha20 and forward secrecy".into()));
        }
        Ok(Self { provider: Arc::new(provider), versions })
    }

    pub(crate) fn provider(&self) -> &Arc<CryptoProvider> {
        &self.provider
    }

    pub(crate) fn apply<S: ConfigSide>(
        &self,
        begin: fn(Arc<CryptoProvider>) -> ConfigBuilder<S, WantsVersions>,
    ) -> ConfigBuilder<S, WantsVerifier> {
        begin(self.provider.clone()).with_protocol_versions(&self.versions).expect("`new` found a suite")
    }
}
