//! A ZooKeeper client that reads and watches nodes.
//!
//! It is our own because the others link Kerberos at build time, and log in only from the user's ticket cache.

mod session;

pub use session::Session;

use flumen_core::settings::{Section, Value};
use flumen_core::{Address, Env, Result};
use flumen_kerberos::Login;
use std::fmt;

/// A connect string: `host:port,host:port/path`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZooKeeper {
    servers: Vec<Address>,
    /// Empty, or begins with a slash.
    root: String,
}

/// What a session shows to a server that demands a login.
#[derive(Clone, Debug)]
pub struct Credentials {
    pub login: Login,
    /// The first part of the servers' principal, usually `zookeeper`.
    pub service: String,
}

impl Value for ZooKeeper {
    const EXPECTS: &'static str = "host:port pairs parted by commas, and perhaps a path";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        Self::parse(text, Self::PORT).ok_or_else(String::new)
    }
}

impl ZooKeeper {
    pub const PORT: u16 = 2181;

    /// `port` is for the hosts that name none.
    pub fn parse(text: &str, port: u16) -> Option<Self> {
        let (hosts, root) = text.split_at(text.find('/').unwrap_or(text.len()));
        let hosts = hosts.split(',').map(str::trim).filter(|host| !host.is_empty());
        let servers = hosts.map(|host| Address::parse_or_port(host, port));
        let servers = servers.collect::<Option<Vec<_>>>().filter(|servers| !servers.is_empty())?;
        Some(Self { servers, root: root.trim_end_matches('/').into() })
    }

    /// Never empty.
    pub fn servers(&self) -> &[Address] {
        &self.servers
    }

    /// Tries each server once. It begins at any of them, so that many agents spread out.
    pub async fn connect(&self, env: &Env, credentials: Option<&Credentials>) -> Result<Session> {
        let (later, sooner) = self.servers.split_at(env.machine.random() as usize % self.servers.len());
        let mut failure = None;
        for address in sooner.iter().chain(later) {
            match Session::open(env, address, &self.root, credentials).await {
                Ok(session) => return Ok(session),
                Err(error) => failure = Some(error),
            }
        }
        Err(failure.expect("there is at least one server"))
    }
}

impl fmt::Display for ZooKeeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", Address::list(&self.servers), self.root)
    }
}
