//! The names of brokers and topics.

use flumen_core::Address;
use flumen_core::settings::{Section, Value};
use std::fmt;

const TLS_SCHEME: &str = "pulsar+ssl://";

#[derive(Clone, Debug)]
pub struct Service {
    /// At least one.
    pub hosts: Vec<Address>,
}

/// Either key turns TLS on.
pub fn has_tls(section: &Section) -> bool {
    let value = |key: &str| section.properties.get(key).map_or("", |property| &property.value);
    value("serviceUrl").starts_with(TLS_SCHEME) || value("useTLS").eq_ignore_ascii_case("true")
}

impl Value for Service {
    const EXPECTS: &'static str = "host:port pairs parted by commas";

    fn parse(text: &str, section: &Section) -> Result<Self, String> {
        let hosts = text.strip_prefix("pulsar://").or(text.strip_prefix(TLS_SCHEME)).unwrap_or(text);
        if hosts.contains("://") {
            return Err("only pulsar:// or pulsar+ssl:// may stand in front, once".into());
        }
        let usual_port = if has_tls(section) { 6651 } else { 6650 };
        let address = |host| Address::parse_or_port(host, usual_port);
        let hosts = hosts.trim_end_matches('/').split([',', ';']).map(str::trim).map(address);
        hosts.collect::<Option<_>>().map(|hosts| Self { hosts }).ok_or_else(String::new)
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Address::list(&self.hosts))
    }
}

/// In full: `persistent://tenant/namespace/topic`.
#[derive(Clone, Debug)]
pub struct Topic(pub String);

impl Value for Topic {
    const EXPECTS: &'static str = "a topic, tenant/namespace/topic, or that after persistent://";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        let (domain, path) = match text.split_once("://") {
            Some((domain, path)) => (domain, path.into()),
            None if text.contains('/') => ("persistent", text.into()),
            None => ("persistent", format!("public/default/{text}")),
        };
        let is_path = path.split('/').count() >= 3 && !path.split('/').any(str::is_empty);
        let is_right = is_path && matches!(domain, "persistent" | "non-persistent") && !path.contains(char::is_control);
        is_right.then(|| Self(format!("{domain}://{path}"))).ok_or_else(String::new)
    }
}
