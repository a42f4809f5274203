//! `security.protocol`: TLS under the connection, and SASL at its start.

mod gssapi;
mod jaas;
mod sasl;
mod scram;
mod tls;

pub use sasl::{Sasl, SaslSettings};
pub use tls::{TlsSettings, explain};

use flumen_core::settings::{Secret, Section, Setting, Settings, Value};
use flumen_tls::Connector;

/// Ready to use: reading it has opened the key stores and the JAAS file, so that `check` finds their faults.
#[derive(Clone, Debug)]
pub struct Security {
    pub(crate) tls: Option<Connector>,
    pub(crate) sasl: Option<Sasl>,
}

impl Setting for Security {
    const EXPECTS: &'static str = <Protocol as Value>::EXPECTS;

    fn read(section: &mut Section, key: &str, default: Option<&str>) -> Option<Self> {
        let protocol = Protocol::read(section, key, default);
        let tls = layer(section, "ssl.*", protocol.map(|protocol| protocol.has_tls), TlsSettings::open);
        let sasl = layer(section, "sasl.*", protocol.map(|protocol| protocol.has_sasl), SaslSettings::open);
        Some(Self { tls: tls?, sasl: sasl? })
    }
}

/// `None` after an error, and `Some(None)` if the protocol lacks this layer.
fn layer<S: Settings, T>(
    section: &mut Section,
    keys: &str,
    is_used: Option<bool>,
    open: fn(S, &mut Section) -> Option<T>,
) -> Option<Option<T>> {
    if is_used == Some(true) {
        return open(S::read_checked(section)?, section).map(Some);
    }
    let idle = section.keys_matching(keys);
    idle.iter().for_each(|key| drop(section.take(key)));
    if let (Some(false), Some(first)) = (is_used, idle.first()) {
        let name = keys.trim_end_matches(".*").to_ascii_uppercase();
        section.warn(first, format_args!("has no effect, since security.protocol has no {name}"), "");
    }
    is_used.map(|_| None)
}

#[derive(Clone, Copy)]
struct Protocol {
    has_tls: bool,
    has_sasl: bool,
}

impl Value for Protocol {
    const EXPECTS: &'static str = "PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        let (has_sasl, has_tls) = match &*text.to_ascii_uppercase() {
            "PLAINTEXT" => (false, false),
            "SSL" => (false, true),
            "SASL_PLAINTEXT" => (true, false),
            "SASL_SSL" => (true, true),
            _ => return Err(String::new()),
        };
        Ok(Self { has_tls, has_sasl })
    }
}
