//! The brokers that are asked first.

use flumen_core::settings::{Section, Value};
use std::fmt;

/// Never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Servers(pub(crate) Vec<Address>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Servers {
    /// Whether both lists name a broker in the same way, and so the same cluster.
    pub fn overlap(&self, other: &Self) -> bool {
        self.0.iter().any(|address| other.0.contains(address))
    }
}

impl Value for Servers {
    const EXPECTS: &'static str = "host:port pairs parted by commas";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let addresses: Option<Vec<_>> = entries.map(Address::parse).collect();
        addresses.filter(|addresses| !addresses.is_empty()).map(Self).ok_or_else(String::new)
    }
}

impl Address {
    /// Java ignores a listener's name in front, as in `SASL_SSL://host:9093`.
    fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.split_once("://").map_or(text, |(_, rest)| rest).rsplit_once(':')?;
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        let is_host = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-%._:".contains(c));
        Some(Self { host: is_host.then(|| host.into())?, port: port.parse().ok()? })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl fmt::Display for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Address::to_string).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_what_java_takes() {
        let parse = |text| Servers::parse(text, &Section::default()).map(|servers| servers.to_string()).ok();
        assert_eq!(parse("a:1, SASL_SSL://b.c:2,[::1]:3,").as_deref(), Some("a:1,b.c:2,[::1]:3"));
        for wrong in ["a", "a:", ":1", "a:1 b:2", "a:70000", ","] {
            assert_eq!(parse(wrong), None, "{wrong}");
        }
    }
}
