//! A server's host and port.

use crate::settings::{Section, Value};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// `host:port` or `[::1]:port`. A scheme in front, as in `SASL_SSL://host:9093`, is ignored.
    pub fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.split_once("://").map_or(text, |(_, rest)| rest).rsplit_once(':')?;
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        let is_host = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-%._:".contains(c));
        Some(Self { host: is_host.then(|| host.into())?, port: port.parse().ok()? })
    }

    /// As [`Self::parse`], for a host that may come without its port.
    pub fn parse_or_port(text: &str, port: u16) -> Option<Self> {
        let has_port = text.contains(':') && !text.ends_with(']');
        if has_port { Self::parse(text) } else { Self::parse(&format!("{text}:{port}")) }
    }

    /// Parted by commas.
    pub fn list(addresses: &[Self]) -> String {
        Vec::from_iter(addresses.iter().map(Self::to_string)).join(",")
    }
}

impl Value for Address {
    const EXPECTS: &'static str = "host:port";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        let (host, port) = text.rsplit_once(':').ok_or("")?;
        let address = Self::parse(&format!("{}:{}", host.trim(), port.trim()));
        address.filter(|address| address.port != 0).ok_or_else(String::new)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}
