//! What Java says of this machine, for the host interceptor and for `%[localhost]`, `%[IP]` and `%[FQDN]`.

use flumen_core::{Doing, Error, Result};
use std::net::{IpAddr, ToSocketAddrs};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostFact {
    Name,
    Address,
    FullName,
}

impl HostFact {
    pub fn named(word: &str) -> Option<Self> {
        match word.to_ascii_lowercase().as_str() {
            "localhost" => Some(Self::Name),
            "ip" => Some(Self::Address),
            "fqdn" => Some(Self::FullName),
            _ => None,
        }
    }

    /// Blocks. Answers as Java's `InetAddress.getLocalHost()` does.
    pub fn look_up(self) -> Result<String> {
        let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        match self {
            Self::Name => Ok(name),
            Self::Address => Ok(address_of(&name)?.to_string()),
            Self::FullName => {
                let address = address_of(&name)?;
                Ok(dns_lookup::lookup_addr(&address).unwrap_or_else(|_| address.to_string()))
            }
        }
    }
}

fn address_of(name: &str) -> Result<IpAddr> {
    let found = (name, 0).to_socket_addrs().doing(|| format!("cannot find the address of this machine, {name}"))?;
    let address = found.map(|address| address.ip()).min_by_key(IpAddr::is_ipv6);
    address.ok_or_else(|| Error::retry(format_args!("this machine, {name}, has no address")))
}
