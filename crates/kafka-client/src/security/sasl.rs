//! SASL: which mechanism with which credentials, and the exchange at the start of a connection.

use super::gssapi::Kerberos;
use super::jaas::{self, Module};
use super::{Secret, scram};
use crate::link::Link;
use crate::{refusal, text};
use bytes::Bytes;
use flumen_core::error::printable;
use flumen_core::limits::read_named_file;
use flumen_core::settings::{Check, Section, Value};
use flumen_core::{Env, Error, Result, settings};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use std::time::Duration;

const CONFIG: &str = "sasl.jaas.config";
const FILE_PROPERTY: &str = "java.security.auth.login.config";
const KERBEROS_MODULE: &str = "com.sun.security.auth.module.Krb5LoginModule";
/// Java takes either for either mechanism.
const PASSWORD_MODULES: &[&str] = &[
    "org.apache.kafka.common.security.plain.PlainLoginModule",
    "org.apache.kafka.common.security.scram.ScramLoginModule",
];

settings! {
    /// The keys that `SASL_PLAINTEXT` and `SASL_SSL` read.
    pub struct SaslSettings as "sasl" {
        /// How the client proves who it is.
        mechanism: Mechanism = "sasl.mechanism" or "GSSAPI",
        /// A login module. Otherwise the entry `KafkaClient` of the file in `-Djava.security.auth.login.config`.
        config: Option<Secret> = "sasl.jaas.config",
        /// The first part of the brokers' principals.
        service: Option<String> = "sasl.kerberos.service.name",
    }
    unneeded {
        "sasl.kerberos.kinit.cmd" => "the Kerberos library gets tickets from the keytab",
        "sasl.kerberos.min.time.before.relogin" => "the Kerberos library gets tickets from the keytab",
        "sasl.kerberos.ticket.renew.*" => "the Kerberos library gets tickets from the keytab",
        "sasl.login.refresh.*" => "only OAUTHBEARER uses it",
    }
    unsupported {
        "sasl.client.callback.handler.class" => "Java classes, so no callback handlers",
        "sasl.login.callback.handler.class" => "Java classes, so no callback handlers",
        "sasl.login.class" => "Java classes, so no login classes",
    }
}

impl Check for SaslSettings {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mechanism {
    Plain,
    Scram(scram::Hash),
    Gssapi,
}

const MECHANISMS: [(&str, Mechanism); 4] = [
    ("PLAIN", Mechanism::Plain),
    ("SCRAM-SHA-256", Mechanism::Scram(scram::Hash::Sha256)),
    ("SCRAM-SHA-512", Mechanism::Scram(scram::Hash::Sha512)),
    ("GSSAPI", Mechanism::Gssapi),
];

impl Value for Mechanism {
    const EXPECTS: &'static str = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or GSSAPI";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        MECHANISMS.iter().find(|known| known.0.eq_ignore_ascii_case(text)).map(|known| known.1).ok_or_else(String::new)
    }
}

impl SaslSettings {
    pub(super) fn open(self, section: &mut Section) -> Option<Sasl> {
        let name = MECHANISMS.iter().find(|known| known.1 == self.mechanism).expect("each has a name").0;
        let login = self.modules(section).and_then(|modules| self.login(name, &modules));
        Some(Sasl { name, login: login.map_err(|why| section.error(CONFIG, why, "")).ok()? })
    }

    fn modules(&self, section: &Section) -> Result<Vec<Module>, String> {
        if let Some(config) = &self.config {
            return jaas::parse_property(config.text()).map_err(|why| format!("is not valid: {why}"));
        }
        let properties = &section.launch.properties;
        let path =
            properties.get(FILE_PROPERTY).ok_or(format!("is required, unless -D{FILE_PROPERTY} names a file"))?;
        let path = path.trim_start_matches('=').trim_start_matches("file:");
        let bytes = read_named_file(path.as_ref()).map_err(|error| error.to_string());
        let modules = bytes.and_then(|bytes| Ok(jaas::parse_file(&String::from_utf8_lossy(&bytes), properties)?));
        modules.map_err(|why| format!("is not set, and {path} cannot stand in: {why}"))
    }

    fn login(&self, name: &str, modules: &[Module]) -> Result<Login, String> {
        let classes = if self.mechanism == Mechanism::Gssapi { &[KERBEROS_MODULE] } else { PASSWORD_MODULES };
        let module = modules.iter().find(|module| classes.contains(&&*module.class)).ok_or_else(|| {
            let found = modules.first().map_or("none".into(), |module| printable(&module.class));
            format!("has the login module {found}, and sasl.mechanism {name} takes {}", classes.join(" or "))
        })?;
        let option = |name: &str| module.options.get(name).map(Secret::text);
        let is_on = |name| option(name).is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let required = |name| option(name).map(Secret::new).ok_or(format!("lacks the option {name}"));
        Ok(match self.mechanism {
            Mechanism::Plain => Login::Plain { user: required("username")?, password: required("password")? },
            Mechanism::Scram(hash) => Login::Scram(scram::Scram {
                hash,
                user: required("username")?,
                password: required("password")?,
                is_token: is_on("tokenauth"),
            }),
            Mechanism::Gssapi => {
                let service = self.service.as_deref().or(option("serviceName"));
                let service =
                    service.ok_or("lacks the option serviceName, and sasl.kerberos.service.name is not set")?;
                let keytab = option("keyTab").filter(|_| is_on("useKeyTab"));
                if keytab.is_none() && !is_on("useTicketCache") {
                    return Err("needs useKeyTab=true with a keyTab, or useTicketCache=true".into());
                }
                Login::Kerberos(Kerberos::new(service, option("principal"), keytab, option("ticketCache"))?)
            }
        })
    }
}

#[derive(Clone, Debug)]
pub struct Sasl {
    name: &'static str,
    login: Login,
}

#[derive(Clone, Debug)]
enum Login {
    Plain { user: Secret, password: Secret },
    Scram(scram::Scram),
    Kerberos(Kerberos),
}

impl Sasl {
    /// Returns how long the broker lets the session last, if it sets a limit.
    pub async fn log_in(&self, env: &Env, link: &Link, host: &str, limit: Duration) -> Result<Option<Duration>> {
        let mut exchange = Exchange { link, limit, lifetime: None };
        let logged_in = async {
            exchange.choose(self.name).await?;
            match &self.login {
                Login::Plain { user, password } => {
                    exchange.step(["", user.text(), password.text()].join("\0").into()).await.map(drop)
                }
                Login::Scram(scram) => scram.log_in(env, &mut exchange).await,
                Login::Kerberos(kerberos) => kerberos.log_in(env, &mut exchange, host).await,
            }
        };
        logged_in.await.map_err(|error| error.doing(format_args!("cannot log in with {}", self.name)))?;
        Ok(exchange.lifetime)
    }
}

pub(super) struct Exchange<'a> {
    link: &'a Link,
    limit: Duration,
    lifetime: Option<Duration>,
}

impl Exchange<'_> {
    async fn choose(&self, name: &str) -> Result<()> {
        let reply =
            self.link.call(self.limit, 1, |_| SaslHandshakeRequest::default().with_mechanism(text(name))).await?;
        match ResponseError::try_from_code(reply.error_code) {
            None => Ok(()),
            Some(ResponseError::UnsupportedSaslMechanism) => {
                let offered = reply.mechanisms.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(", ");
                Err(Error::retry(format_args!("the broker takes only {}", printable(&offered))))
            }
            Some(ResponseError::IllegalSaslState) => {
                Err(Error::retry("this port has no SASL; check security.protocol"))
            }
            Some(error) => Err(refusal(error)),
        }
    }

    pub async fn step(&mut self, message: Vec<u8>) -> Result<Bytes> {
        let request = |_| SaslAuthenticateRequest::default().with_auth_bytes(message.into());
        let reply = self.link.call(self.limit, 2, request).await?;
        if let Some(error) = ResponseError::try_from_code(reply.error_code) {
            return Err(reply
                .error_message
                .map_or_else(|| refusal(error), |why| Error::retry(printable(why.as_str()))));
        }
        let lifetime = reply.session_lifetime_ms.clamp(0, u32::MAX.into()) as u64;
        self.lifetime = (lifetime > 0).then(|| Duration::from_millis(lifetime));
        Ok(reply.auth_bytes)
    }
}
