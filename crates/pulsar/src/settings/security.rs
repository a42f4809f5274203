//! TLS, and logging in with a token or a certificate.

use super::names::has_tls;
use crate::wire::Credential;
use flumen_core::component::Context;
use flumen_core::env::Stream;
use flumen_core::limits::read_named_file;
use flumen_core::settings::{Check, Lenient, Secret, Section, Setting, Settings, Spec, Value};
use flumen_core::{Doing, Env, Error, Result, settings};
use flumen_tls::{Advice, Client, Connector, Fault, Origin, Policy, Store, Trust};
use std::io;
use std::path::PathBuf;

const PLUG_IN: &str = "authPluginClassName";
const PARAMETERS: &str = "authParamsString";
const TRUSTED: &str = "tlsTrustCertsFilePath";
const ADVICE: Advice = Advice {
    unknown_issuer: "tlsTrustCertsFilePath lacks the broker's authority",
    wrong_name: "use a name that the certificate has, or set enableTlsHostnameVerification = false",
    certificate_wanted: "the broker wants a client certificate that it trusts, from tlsCertFile and tlsKeyFile",
    not_tls: "check that this is the broker's TLS port, usually 6651",
};

settings! {
    /// The keys of TLS and of the login.
    struct Keys as "security" {
        /// `AuthenticationToken` or `AuthenticationTls`, in `org.apache.pulsar.client.impl.auth`.
        plug_in: Option<String> = "authPluginClassName",
        /// `token:TOKEN`, or `file:///PATH`, which is read at each login. Or `tlsCertFile:PATH,tlsKeyFile:PATH`.
        parameters: Option<Secret> = "authParamsString",
        /// Encrypts the connections.
        _uses_tls: bool = "useTLS" or "false",
        /// The certificates that may vouch for a broker. Otherwise the system's.
        trusted: Option<PathBuf> = "tlsTrustCertsFilePath",
        /// The client's certificate, as PEM. It is the login unless there is a token.
        certificate: Option<PathBuf> = "tlsCertFile",
        /// Its key, as PEM.
        key: Option<PathBuf> = "tlsKeyFile",
        /// Accepts any certificate, so that whoever is on the path can read the events and the token.
        trusts_all: bool = "allowTlsInsecureConnection" or "false",
        /// The broker's certificate must name its host.
        checks_name: Lenient<bool> = "enableTlsHostnameVerification" or "true",
    }
}

impl Check for Keys {}

#[derive(Clone, Debug)]
pub struct Security {
    tls: Option<Connector>,
    pub login: Login,
}

#[derive(Clone, Debug)]
pub enum Login {
    None,
    Certificate,
    Token(Secret),
    TokenFile(PathBuf),
}

impl Setting for Security {
    const EXPECTS: &'static str = "";
    const PART: Option<&'static Spec> = Some(Keys::SPEC);

    fn read(section: &mut Section, _: &str, _: Option<&str>) -> Option<Self> {
        let resolved = Keys::read(section)?.resolve(section);
        resolved.map_err(|(key, message)| section.error(key, message, "")).ok()
    }
}

impl Keys {
    fn resolve(mut self, section: &mut Section) -> Result<Security, Fault> {
        let token = self.read_plug_in(section)?;
        let pair = match (self.key, self.certificate) {
            (Some(key), Some(certificate)) => Some([key, certificate]),
            (None, None) => None,
            _ => return Err(("tlsCertFile", "goes together with tlsKeyFile".into())),
        };
        let login = token.unwrap_or(if pair.is_some() { Login::Certificate } else { Login::None });
        if !has_tls(section) {
            if pair.is_some() {
                return Err(("useTLS", "must be true with a client certificate".into()));
            } else if self.trusted.is_some() {
                section.warn(TRUSTED, "has no effect without TLS", "set useTLS = true");
            }
            return Ok(Security { tls: None, login });
        }
        let store = |pair| Store { key: "tlsCertFile", origin: Origin::Pair(pair), password: None, key_password: None };
        let client = Client {
            policy: Policy::new(("useTLS", &|_| true), ("useTLS", &|_| true))?,
            trust: match self.trusted {
                _ if self.trusts_all => Trust::Anyone,
                Some(path) => Trust::Store(Store::file(TRUSTED, path, None)),
                None => Trust::System(TRUSTED),
            },
            checks_name: self.checks_name.0 && !self.trusts_all,
            identity: pair.map(store),
            advice: &ADVICE,
        };
        Ok(Security { tls: Some(Connector::new(client)?), login })
    }

    /// Returns the token that the parameters name, or takes their certificate and key.
    fn read_plug_in(&mut self, section: &mut Section) -> Result<Option<Login>, Fault> {
        let class =
            self.plug_in.as_deref().map(|class| class.trim_start_matches("org.apache.pulsar.client.impl.auth."));
        match (class, self.parameters.as_ref().map(Secret::text)) {
            (None | Some("AuthenticationDisabled"), parameters) => {
                if parameters.is_some() {
                    section.warn(PARAMETERS, "has no effect", format_args!("set {PLUG_IN} = AuthenticationToken"));
                }
                Ok(None)
            }
            (Some("AuthenticationTls"), _) if self.certificate.is_some() => Ok(None),
            (Some("AuthenticationToken" | "AuthenticationTls"), None) => {
                Err((PARAMETERS, format!("is required with {PLUG_IN}")))
            }
            (Some("AuthenticationToken"), Some(text)) => Login::token(text).map(Some),
            (Some("AuthenticationTls"), Some(text)) => {
                let path = |name| {
                    let path = parameter(text, name).ok_or((PARAMETERS, format!("must name {name}")))?;
                    PathBuf::parse(&path, section).map(Some).map_err(|why| (PARAMETERS, why))
                };
                (self.certificate, self.key) = (path("tlsCertFile")?, path("tlsKeyFile")?);
                Ok(None)
            }
            _ => Err((PLUG_IN, "must be AuthenticationToken or AuthenticationTls: flumen has no other login".into())),
        }
    }
}

/// From a JSON object, or from `name:value` pairs parted by commas.
fn parameter(text: &str, name: &str) -> Option<String> {
    match serde_json::from_str::<serde_json::Value>(text) {
        Ok(object) => object[name].as_str().map(String::from),
        Err(_) => {
            text.split(',').find_map(|pair| Some(pair.trim().strip_prefix(name)?.strip_prefix(':')?.trim().into()))
        }
    }
}

impl Login {
    fn token(text: &str) -> Result<Self, Fault> {
        if let Some(url) = text.strip_prefix("file:") {
            let path = percent_encoding::percent_decode_str(url.strip_prefix("//").unwrap_or(url)).decode_utf8_lossy();
            let relative = (PARAMETERS, "must name an absolute path, as in file:///etc/pulsar/token".into());
            return path.starts_with('/').then(|| Self::TokenFile(PathBuf::from(&*path))).ok_or(relative);
        }
        let token = if text.starts_with('{') {
            parameter(text, "token")
        } else {
            Some(text.trim_start_matches("token:").into())
        };
        let token = token.filter(|token| !token.trim().is_empty()).ok_or((PARAMETERS, "holds no token".into()))?;
        Ok(Self::Token(Secret::new(token.trim())))
    }

    pub async fn credential(&self, env: &Env) -> Result<Credential> {
        let (method, credential) = match self {
            Self::None => ("none", String::new()),
            Self::Certificate => ("tls", String::new()),
            Self::Token(token) => ("token", token.text().into()),
            Self::TokenFile(path) => {
                let own = path.clone();
                let bytes = env.blocking(move |_| read_named_file(&own)).await;
                let bytes = bytes.doing(|| format!("cannot read the token in {}", path.display()))?;
                ("token", String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim().into())
            }
        };
        Ok(Credential { method: Some(method.into()), credential: Some(credential) })
    }
}

impl Security {
    pub fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Shakes hands, if TLS is on.
    pub async fn wrap(&self, context: &Context, host: &str, stream: Box<dyn Stream>) -> io::Result<Box<dyn Stream>> {
        let Some(tls) = &self.tls else { return Ok(stream) };
        tls.connect(&context.env, context.stats.label(), host, stream).await
    }

    pub fn explain(error: io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Error::retry("it closed the connection"),
            _ => ADVICE.explain(error).into(),
        }
    }

    /// Adds the likely cause to the failure of a connection's first command.
    pub fn explain_greeting(&self, error: io::Error) -> Error {
        let hint =
            if self.has_tls() { "" } else { "; check that this is Pulsar's binary port, and whether it needs useTLS" };
        Error::retry(format_args!("{}{hint}", Self::explain(error)))
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::read;
    use super::*;

    const TOKEN: &str = "authPluginClassName=org.apache.pulsar.client.impl.auth.AuthenticationToken";

    #[test]
    fn a_token_may_be_written_in_each_of_javas_ways_and_is_never_shown() {
        for text in ["a.secret", "token:a.secret", r#"{"token":"a.secret"}"#] {
            let settings = read(&format!("{TOKEN} authParamsString={text}")).0.unwrap();
            assert!(matches!(&settings.security.login, Login::Token(token) if token.text() == "a.secret"));
            assert!(!format!("{settings:?}").contains("secret"));
        }
        let login = read(&format!("{TOKEN} authParamsString=file:///a%20b")).0.unwrap().security.login;
        assert!(matches!(login, Login::TokenFile(path) if path == *"/a b"));
    }

    #[test]
    fn a_login_that_cannot_work_is_an_error() {
        for (pairs, words) in [
            (TOKEN, "authParamsString is required"),
            (&format!("{TOKEN} authParamsString={{secret"), "holds no token"),
            (&format!("{TOKEN} authParamsString=file://token"), "absolute path"),
            ("authPluginClassName=com.example.Athenz authParamsString=secret", "no other login"),
            ("authPluginClassName=AuthenticationTls authParamsString=tlsCertFile:/c", "must name tlsKeyFile"),
            ("tlsCertFile=/c", "goes together"),
            ("tlsCertFile=/c tlsKeyFile=/k", "useTLS must be true"),
        ] {
            let (settings, problems) = read(pairs);
            assert!(settings.is_none() && problems.contains(words) && !problems.contains("secret"), "{problems}");
        }
    }
}
