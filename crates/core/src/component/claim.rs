//! What no two components may share.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// A resource, and the key that names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    Path { key: &'static str, path: PathBuf },
    Port { key: &'static str, host: String, port: u16 },
    UdpPort { key: &'static str, host: String, port: u16 },
    Name { key: &'static str, name: String },
}

impl Claim {
    pub fn collides_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Path { path, .. }, Self::Path { path: other, .. }) => path == other,
            (Self::Port { host, port, .. }, Self::Port { host: other_host, port: other_port, .. })
            | (Self::UdpPort { host, port, .. }, Self::UdpPort { host: other_host, port: other_port, .. }) => {
                let hosts = [host, other_host].map(|host| host.to_ascii_lowercase().replace("localhost", "127.0.0.1"));
                let overlap = hosts[0] == hosts[1] || hosts.iter().any(|host| matches!(&**host, "0.0.0.0" | "::"));
                // Port 0 asks for any free one.
                port == other_port && *port != 0 && overlap
            }
            (Self::Name { .. }, Self::Name { .. }) => self == other,
            _ => false,
        }
    }
}

/// Claims with their owners, in which a collision is found without going through all.
pub struct Claims<T>(BTreeMap<Resource, Vec<(Claim, T)>>);

/// What two claims that collide have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Resource {
    Path(PathBuf),
    Port(u16),
    Name(String),
}

impl Resource {
    fn of(claim: &Claim) -> Option<Self> {
        match claim {
            Claim::Path { path, .. } => Some(Self::Path(path.clone())),
            Claim::Port { port, .. } | Claim::UdpPort { port, .. } => (*port != 0).then_some(Self::Port(*port)),
            Claim::Name { name, .. } => Some(Self::Name(name.clone())),
        }
    }
}

impl<T> Claims<T> {
    /// In the order in which they were added.
    pub fn colliding_with<'a>(&'a self, claim: &'a Claim) -> impl Iterator<Item = &'a (Claim, T)> {
        let alike = Resource::of(claim).and_then(|resource| self.0.get(&resource));
        alike.into_iter().flatten().filter(|(held, _)| held.collides_with(claim))
    }
}

impl<T> Default for Claims<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Extend<(Claim, T)> for Claims<T> {
    fn extend<I: IntoIterator<Item = (Claim, T)>>(&mut self, claims: I) {
        for (claim, owner) in claims {
            if let Some(resource) = Resource::of(&claim) {
                self.0.entry(resource).or_default().push((claim, owner));
            }
        }
    }
}
