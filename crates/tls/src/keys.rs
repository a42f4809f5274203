//! The TLS keys of sources and sinks.

use crate::global::{Global, Names};
use crate::reload::Reloading;
use crate::server::{self, Server};
use crate::{Advice, Client, Connector, Fault, Origin, Policy, Store, Trust};
use flumen_core::component::{Context, Launch};
use flumen_core::env::Stream;
use flumen_core::settings::{Check, Secret, Section, Setting, Settings, Spec, Value};
use flumen_core::{Error, Result, settings};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

const ADVICE: Advice = Advice {
    unknown_issuer: "the truststore lacks the server's authority",
    wrong_name: "use a name that the certificate has, or set verify-hostname = false",
    certificate_wanted: "the server wants a client certificate that it trusts, from keystore",
    not_tls: "check that the server has TLS on this port, and that its ipFilter admits this host",
};

settings! {
    /// The keys of both ends.
    struct CommonKeys as "ssl" {
        /// With TLS: this end's key and certificate, in a JKS, PKCS12 or PEM file. Otherwise `javax.net.ssl.keyStore`.
        keystore: Option<PathBuf> = "keystore",
        /// Opens the store and its key. Otherwise `javax.net.ssl.keyStorePassword`.
        keystore_password: Option<Secret> = "keystore-password",
        /// A PEM file of the certificates, when `keystore` is a PEM file of the key alone.
        certificate: Option<PathBuf> = "keystore-certificate",
        /// With TLS: the certificates that may vouch for the other end. Otherwise `javax.net.ssl.trustStore`.
        truststore: Option<PathBuf> = "truststore",
        /// A JKS file opens without it. Otherwise `javax.net.ssl.trustStorePassword`.
        truststore_password: Option<Secret> = "truststore-password",
        /// Only these of `TLSv1.2` and `TLSv1.3`. Otherwise `flume.ssl.include.protocols`.
        include_protocols: Option<Names> = "include-protocols",
        /// Never these. Otherwise `flume.ssl.exclude.protocols`.
        exclude_protocols: Option<Names> = "exclude-protocols",
        /// Only these, by Java's names. Otherwise `flume.ssl.include.cipherSuites`.
        include_suites: Option<Names> = "include-cipher-suites",
        /// Never these. Otherwise `flume.ssl.exclude.cipherSuites`.
        exclude_suites: Option<Names> = "exclude-cipher-suites",
    }
    unneeded {
        "keystore-type" => "a store's contents tell its format",
        "truststore-type" => "a store's contents tell its format",
    }
}

settings! {
    /// The keys of a source with TLS.
    struct ServerKeys as "ssl" {
        /// With TLS: whether senders show a certificate that `truststore` vouches for.
        client_auth: ClientAuth = "client-auth" or "none",
        common: Common = "",
    }
}

settings! {
    /// The keys of a sink with TLS.
    struct ClientKeys as "ssl" {
        /// With TLS: accepts any certificate, so that whoever is on the path can read the events.
        trusts_all: bool = "trust-all-certs" or "false",
        /// With TLS: the server's certificate must name the host.
        verify_hostname: Safeguard = "verify-hostname" or "true",
        common: Common = "",
    }
}

impl Check for CommonKeys {}
impl Check for ClientKeys {}

impl Check for ServerKeys {
    fn check(&self, section: &mut Section) {
        if self.client_auth == ClientAuth::None && section.is_set("truststore") {
            section.warn("truststore", "has no effect without client-auth", "set client-auth = required");
        }
    }
}

/// What the keys of both ends come to.
#[derive(Clone, Debug)]
struct Common {
    policy: Policy,
    keystore: Option<Store>,
    truststore: Option<Store>,
}

impl Setting for Common {
    const EXPECTS: &'static str = "";
    const PART: Option<&'static Spec> = Some(CommonKeys::SPEC);

    fn read(section: &mut Section, _: &str, _: Option<&str>) -> Option<Self> {
        let common = CommonKeys::read_checked(section)?.resolve(&Global(&section.launch));
        report(section, common)
    }
}

impl CommonKeys {
    fn resolve(self, global: &Global) -> Result<Common, Fault> {
        let choice = |keys: [&'static str; 2], [only, never]: [Option<Names>; 2], what: &str| {
            let only = global.names(keys[0], only, &format!("include.{what}"))?;
            let never = global.names(keys[1], never, &format!("exclude.{what}"))?;
            let blamed = keys[usize::from(only.is_empty())];
            Ok::<_, Fault>((blamed, move |name: &str| (only.is_empty() || only.has(name)) && !never.has(name)))
        };
        let lists = [self.include_protocols, self.exclude_protocols];
        let versions = choice(["include-protocols", "exclude-protocols"], lists, "protocols")?;
        let lists = [self.include_suites, self.exclude_suites];
        let suites = choice(["include-cipher-suites", "exclude-cipher-suites"], lists, "cipherSuites")?;

        let mut keystore = global.keystore("keystore", self.keystore, self.keystore_password);
        if let Some(certificate) = self.certificate {
            let store = keystore.as_mut().ok_or(("keystore", "is required with keystore-certificate".into()))?;
            store.origin = Origin::Pair([store.files()[0].clone(), certificate]);
        }
        Ok(Common {
            policy: Policy::new((versions.0, &versions.1), (suites.0, &suites.1))?,
            keystore,
            truststore: global.truststore("truststore", self.truststore, self.truststore_password),
        })
    }
}

fn report<T>(section: &mut Section, result: Result<T, Fault>) -> Option<T> {
    result.map_err(|(key, message)| section.error(key, message, "")).ok()
}

/// A source's `ssl` key, with those that it turns on.
#[derive(Clone, Debug, Default)]
pub struct ServerTls(Option<Arc<Reloading<Server>>>);

impl Setting for ServerTls {
    const EXPECTS: &'static str = <bool as Value>::EXPECTS;
    const PART: Option<&'static Spec> = Some(ServerKeys::SPEC);

    fn read(section: &mut Section, key: &str, default: Option<&str>) -> Option<Self> {
        if !bool::read(section, key, default)? {
            if section.take("client-auth").is_some_and(|text| !text.eq_ignore_ascii_case("none")) {
                section.error("client-auth", "needs TLS", format_args!("set {key} = true"));
            }
            section.pass_over(ServerKeys::SPEC);
            return Some(Self(None));
        }
        let server = ServerKeys::read_checked(section)?.resolve().and_then(Reloading::new);
        report(section, server).map(|server| Self(Some(server)))
    }
}

impl ServerKeys {
    fn resolve(self) -> Result<Server, Fault> {
        let Common { policy, keystore, truststore } = self.common;
        let identity = keystore.ok_or(("keystore", "is required with ssl".into()))?;
        let clients = match (self.client_auth, truststore) {
            (ClientAuth::None, _) => None,
            // The machine's authorities would vouch for anyone who owns a domain.
            (_, None) => return Err(("truststore", "is required to check the certificates of senders".into())),
            (auth, Some(store)) => Some((store, auth == ClientAuth::Required)),
        };
        Ok(Server { policy, identity, clients })
    }
}

impl ServerTls {
    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Shakes hands within a deadline, if TLS is on. The caller must flush what it writes.
    pub async fn accept(&self, context: &Context, stream: Box<dyn Stream>) -> io::Result<Box<dyn Stream>> {
        match &self.0 {
            Some(server) => server::accept(server, &context.env, context.stats.label(), stream).await,
            None => Ok(stream),
        }
    }
}

/// A sink's `ssl` key, with those that it turns on.
#[derive(Clone, Debug, Default)]
pub struct ClientTls(Option<Connector>);

impl Setting for ClientTls {
    const EXPECTS: &'static str = <bool as Value>::EXPECTS;
    const PART: Option<&'static Spec> = Some(ClientKeys::SPEC);

    fn read(section: &mut Section, key: &str, default: Option<&str>) -> Option<Self> {
        let is_on = bool::read(section, key, default)?;
        Self::read_if(is_on, section)
    }
}

impl ClientTls {
    /// For a sink that turns TLS on in another way.
    pub fn read_if(is_on: bool, section: &mut Section) -> Option<Self> {
        if !is_on {
            section.pass_over(ClientKeys::SPEC);
            return Some(Self(None));
        }
        let ClientKeys { trusts_all, verify_hostname, common } = ClientKeys::read_checked(section)?;
        let trust = match common.truststore {
            _ if trusts_all => Trust::Anyone,
            Some(store) => Trust::Store(store),
            None => Trust::System("truststore"),
        };
        let checks_name = verify_hostname.0 && !trusts_all;
        let client = Client { policy: common.policy, trust, checks_name, identity: common.keystore, advice: &ADVICE };
        report(section, Connector::new(client)).map(|connector| Self(Some(connector)))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Shakes hands, if TLS is on. The caller sets the deadline, and must flush what it writes.
    pub async fn connect(&self, context: &Context, host: &str, stream: Box<dyn Stream>) -> io::Result<Box<dyn Stream>> {
        match &self.0 {
            Some(connector) => connector.connect(&context.env, context.stats.label(), host, stream).await,
            None => Ok(stream),
        }
    }

    /// Adds the likely cure, if this is a failure of TLS.
    pub fn explain(error: io::Error) -> io::Error {
        ADVICE.explain(error)
    }
}

impl Connector {
    /// For a client with no keys of its own. Blocks, to read the stores.
    pub fn global(launch: &Arc<Launch>) -> Result<Self> {
        let mut section = Section { launch: launch.clone(), ..Section::default() };
        let connector = ClientTls::read_if(true, &mut section).and_then(|tls| tls.0);
        let problems = || Vec::from_iter(section.problems.iter().map(|it| format!("{}: {}", it.key, it.message)));
        connector.ok_or_else(|| Error::retry(problems().join("; ")))
    }
}

/// Unlike Flume's switches, it does not go off when it is misspelt.
#[derive(Clone, Copy, Debug)]
struct Safeguard(bool);

impl Value for Safeguard {
    const EXPECTS: &'static str = <bool as Value>::EXPECTS;

    fn parse(text: &str, section: &Section) -> Result<Self, String> {
        bool::parse(text, section).map(Self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ClientAuth {
    None,
    Optional,
    Required,
}

impl Value for ClientAuth {
    const EXPECTS: &'static str = "none, optional or required";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match &*text.to_ascii_lowercase() {
            "none" => Ok(Self::None),
            "optional" => Ok(Self::Optional),
            "required" => Ok(Self::Required),
            _ => Err(String::new()),
        }
    }
}
