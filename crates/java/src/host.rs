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
        // The resolver knows the kernel's name, and perhaps not the one that the agent was given.
        let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        match self {
            Self::Name => Ok(flumen_core::env::host_name()),
            Self::Address => Ok(address_of(&name)?.to_string()),
            Self::FullName => {
                let address = address_of(&name)?;
                Ok(dns_lookup::lookup_addr(&address).unwrap_or_else(|_| address.to_string()))
            }
        }
    }
}

/// As `InetAddress.getHostAddress`, which leaves out no group of an IPv6 address.
pub fn host_address(address: IpAddr) -> String {
    match address.to_canonical() {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => address.segments().map(|group| format!("{group:x}")).join(":"),
    }
}

/// Blocks. The address's name, or else the address itself. Whoever owns an address can give it any name, so a name
/// counts only if it leads back to the address.
pub fn host_name(address: IpAddr) -> String {
    let address = address.to_canonical();
    let leads_back =
        |name: &String| (&**name, 0).to_socket_addrs().is_ok_and(|mut all| all.any(|it| it.ip() == address));
    dns_lookup::lookup_addr(&address).ok().filter(leads_back).unwrap_or_else(|| host_address(address))
}

fn address_of(name: &str) -> Result<IpAddr> {
    let found = (name, 0).to_socket_addrs().doing(|| format!("cannot find the address of this machine, {name}"))?;
    let address = found.map(|address| address.ip()).min_by_key(IpAddr::is_ipv6);
    address.ok_or_else(|| Error::retry(format_args!("this machine, {name}, has no address")))
}
