//! The brokers that are asked first.

use crate::ZooKeeper;
use flumen_core::settings::{Section, Value};
use flumen_core::{Address, Env};
use std::fmt;

/// Never empty. With a listener's name, they are the servers of a ZooKeeper that lists the brokers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Servers(pub(crate) Vec<Address>, Option<(ZooKeeper, String)>);

impl Servers {
    pub fn in_zookeeper(zookeeper: &ZooKeeper, listener: &str) -> Self {
        Self(zookeeper.servers().into(), Some((zookeeper.clone(), listener.into())))
    }

    pub(crate) async fn brokers(&self, env: &Env) -> flumen_core::Result<Vec<Address>> {
        match &self.1 {
            Some((zookeeper, listener)) => crate::zookeeper::brokers(zookeeper, env, listener).await,
            None => Ok(self.0.clone()),
        }
    }

    /// Whether both lists name a broker in the same way, and so the same cluster. A ZooKeeper stands for its hosts.
    pub fn overlap(&self, other: &Self) -> bool {
        let has_ports = self.1.is_none() && other.1.is_none();
        self.0.iter().any(|one| other.0.iter().any(|two| one.host == two.host && (one.port == two.port || !has_ports)))
    }
}

impl Value for Servers {
    const EXPECTS: &'static str = "host:port pairs parted by commas";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let addresses: Option<Vec<_>> = entries.map(Address::parse).collect();
        addresses
            .filter(|addresses| !addresses.is_empty())
            .map(|addresses| Self(addresses, None))
            .ok_or_else(String::new)
    }
}

impl fmt::Display for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Address::list(&self.0))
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
