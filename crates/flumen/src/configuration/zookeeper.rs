//! A configuration in a ZooKeeper node, where Flume keeps it.

use flumen_core::retry::Backoff;
use flumen_core::{Env, Error, Result};
use flumen_zookeeper::ZooKeeper;
use std::convert::Infallible;
use std::fmt::{self, Display};
use std::time::Duration;

const DEFAULT_BASE: &str = "/flume";
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Node {
    servers: ZooKeeper,
    path: String,
}

impl Node {
    pub fn new(servers: &str, base: Option<&str>, agent: &str) -> Result<Self> {
        let wrong = || Error::retry("--zkConnString: must be host:port pairs parted by commas, and perhaps a path");
        let servers = ZooKeeper::parse(servers, ZooKeeper::PORT).ok_or_else(wrong)?;
        let steps = base.unwrap_or(DEFAULT_BASE).split('/').chain([agent]).filter(|step| !step.is_empty());
        Ok(Self { servers, path: steps.flat_map(|step| ["/", step]).collect() })
    }

    /// Leaves out the servers, which come and go while the agent must keep its state.
    pub fn identity(&self) -> String {
        let servers = self.servers.to_string();
        format!("zookeeper:{}{}", servers.find('/').map_or("", |root| &servers[root..]), self.path)
    }

    /// Blocks.
    pub fn read(&self) -> Result<Vec<u8>> {
        crate::runtime::block_on(async {
            let data = self.servers.connect(&Env::real(), None).await?.data(&self.path).await?;
            data.map(Vec::from).ok_or_else(|| Error::retry("there is no such node"))
        })
    }

    /// Calls back whenever the node may have changed, which includes each gain or loss of a server.
    pub async fn watch(self, on_change: impl Fn()) {
        let mut backoff = Backoff::up_to(LONGEST_PAUSE);
        loop {
            if let Ok(mut session) = self.servers.connect(&Env::real(), None).await {
                let follow = async {
                    loop {
                        session.watch(&self.path).await?;
                        backoff.reset();
                        on_change();
                        session.changed().await?;
                    }
                };
                let Err::<Infallible, Error>(error) = follow.await;
                log::warn!("{error}; will retry");
                on_change();
            }
            backoff.wait().await;
        }
    }
}

impl Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "zk://{}{}", self.servers, self.path)
    }
}
