//! Finds the DataNode that holds up a pipeline, and keeps it out of new ones until it is back.

use super::handshake::{self, Pass};
use super::key::TransferKey;
use super::link::{Incoming, Outgoing};
use crate::messages::{EncryptionKey, LocatedBlock, Node};
use crate::namenode::NameService;
use crate::settings::Settings;
use flumen_core::Error;
use flumen_core::stats::{Peer, SIGN_OF_LIFE, Stats};
use futures_util::future::join_all;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::fmt::Display;
use std::io;
use std::pin::pin;
use std::sync::{Arc, Once, Weak};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

/// How long a pipeline may be silent before its nodes are checked, and how long each then has to show life.
const SILENCE: Duration = Duration::from_secs(2);
const KNOCK: Duration = Duration::from_secs(8);
/// How long a pipeline may be silent although all its nodes are alive, as when a disk is busy.
const STALL: Duration = Duration::from_secs(60);
/// A suspect is checked this often, and this many times. By then the NameNode has given up on it too.
const RECHECK: Duration = Duration::from_secs(30);
const RECHECKS: usize = 30;

pub struct DataNodes {
    pub key: TransferKey,
    settings: Arc<Settings>,
    stats: Stats,
    /// By address.
    suspects: Mutex<HashMap<String, Suspect>>,
    /// The latest check of each address. A thousand files on one node share it.
    checks: Mutex<HashMap<String, Arc<Check>>>,
    short_of_nodes: Once,
}

type Check = tokio::sync::Mutex<Option<(Instant, Life)>>;

struct Suspect {
    node: Node,
    /// When the NameNode will no longer rely on it to recover a block.
    noticed_at: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Alive,
    Gone,
    Frozen,
}

pub struct Fault {
    pub node: Node,
    pub error: Error,
}

impl DataNodes {
    pub fn new(settings: Arc<Settings>, names: Arc<NameService>, stats: Stats) -> Self {
        Self {
            key: TransferKey::new(names),
            settings,
            stats,
            suspects: Mutex::default(),
            checks: Mutex::default(),
            short_of_nodes: Once::new(),
        }
    }

    pub fn suspects(&self) -> Vec<Node> {
        self.suspects.lock().values().map(|suspect| suspect.node.clone()).collect()
    }

    /// Recovering a block too soon costs a minute or more. The NameNode hands the job to the node that it heard from
    /// last, which may be the dead one; and that node waits for each other one that does not yet count as stale.
    pub fn good_time_to_recover(&self, nodes: &[Node]) -> Instant {
        let suspects = self.suspects.lock();
        let times: Vec<_> =
            nodes.iter().filter_map(|node| Some(suspects.get(&self.address(node))?.noticed_at)).collect();
        let others_remain = times.len() < nodes.len();
        times.into_iter().max().filter(|_| others_remain).unwrap_or_else(Instant::now)
    }

    pub(super) async fn connect(
        &self,
        key: Option<&EncryptionKey>,
        block: &LocatedBlock,
        node: &Node,
    ) -> io::Result<(Incoming, Outgoing)> {
        handshake::begin(self.dial(node).await?, Pass::new(&self.settings.security, key, block, node)).await
    }

    async fn dial(&self, node: &Node) -> io::Result<TcpStream> {
        let socket = TcpStream::connect(self.address(node)).await?;
        socket.set_nodelay(true)?;
        Ok(socket)
    }

    pub(super) fn took_a_block(&self, nodes: &[Node]) {
        nodes.iter().for_each(|node| drop(self.suspects.lock().remove(&self.address(node))));
    }

    pub fn warn_if_short(&self, got: usize, wanted: usize, of: &str) {
        if got < wanted {
            self.short_of_nodes.call_once(|| {
                let target = self.stats.label();
                log::warn!(target: target, "HDFS has DataNodes for only {got} of {wanted} {of}; writing goes on");
            });
        }
    }

    /// Waits for a pipeline's answer. Its first node would take over a minute to report a frozen one behind it, so
    /// we check them all ourselves.
    pub(super) async fn watch<T>(
        self: &Arc<Self>,
        nodes: &[Node],
        step: &'static str,
        answer: impl Future<Output = io::Result<T>>,
    ) -> Result<T, Fault> {
        let _wait = self.stats.waiting(Peer::DataNode, step, &self.address(&nodes[0]));
        let mut answer = pin!(answer);
        let answer = match timeout(SILENCE, &mut answer).await {
            Ok(answer) => answer,
            Err(_) => tokio::select! {
                biased;
                answer = answer => answer,
                fault = Box::pin(self.find_stall(nodes)) => return Err(fault),
            },
        };
        let reason = match answer {
            Ok(answer) => return Ok(answer),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => "hung up".into(),
            Err(error) => format!("failed: {error}"),
        };
        Err(Box::pin(self.find_dead(nodes)).await.unwrap_or_else(|| self.blame(&nodes[0], reason)))
    }

    pub(super) fn blame(self: &Arc<Self>, node: &Node, reason: impl Display) -> Fault {
        self.suspect(node, reason, self.settings.heartbeat)
    }

    async fn find_stall(self: &Arc<Self>, nodes: &[Node]) -> Fault {
        let addresses: Vec<_> = nodes.iter().map(|node| self.address(node)).collect();
        let _activity = self.stats.doing(format!("waiting for DataNodes {}", addresses.join(", ")));
        let limit = STALL.max(self.settings.call_timeout);
        let began = Instant::now();
        while began.elapsed() < limit {
            if let Some(fault) = self.find_dead(nodes).await {
                return fault;
            }
            sleep(SILENCE).await;
        }
        self.blame(&nodes[0], format_args!("has acknowledged nothing for {} s", limit.as_secs()))
    }

    async fn find_dead(self: &Arc<Self>, nodes: &[Node]) -> Option<Fault> {
        let lives = join_all(nodes.iter().map(|node| self.check(node))).await;
        let faults = nodes.iter().zip(lives).filter_map(|(node, life)| match life {
            Life::Alive => None,
            Life::Gone => Some(self.blame(node, "is down")),
            Life::Frozen => {
                Some(self.suspect(node, "does not answer", self.settings.stale_after.saturating_sub(SILENCE + KNOCK)))
            }
        });
        faults.reduce(|first, _| first)
    }

    /// The kernel accepts a connection even for a frozen process. Only a running one hangs up when we do.
    async fn check(&self, node: &Node) -> Life {
        let check = self.checks.lock().entry(self.address(node)).or_default().clone();
        let asked = Instant::now();
        let mut latest = check.lock().await;
        if let Some((_, life)) = latest.filter(|&(ended, _)| ended >= asked) {
            return life;
        }
        let knock = async {
            let mut socket = self.dial(node).await?;
            let _ = socket.shutdown().await;
            let _ = socket.read_u8().await;
            io::Result::Ok(())
        };
        let _wait = self.stats.waiting(Peer::DataNode, SIGN_OF_LIFE, &self.address(node));
        let life = match timeout(KNOCK, knock).await {
            Ok(Ok(())) => Life::Alive,
            Ok(Err(_)) => Life::Gone,
            Err(_) => Life::Frozen,
        };
        *latest = Some((Instant::now(), life));
        life
    }

    fn suspect(self: &Arc<Self>, node: &Node, reason: impl Display, until_noticed: Duration) -> Fault {
        let address = self.address(node);
        let error = Error::retry(format_args!("DataNode {address} {reason}"));
        self.suspects.lock().entry(address).or_insert_with(|| {
            tokio::spawn(forgive(Arc::downgrade(self), node.clone()));
            Suspect { node: node.clone(), noticed_at: Instant::now() + until_noticed + Duration::from_secs(1) }
        });
        Fault { node: node.clone(), error }
    }

    fn address(&self, node: &Node) -> String {
        let host = if self.settings.use_host_names { &node.id.host } else { &node.id.ip };
        format!("{host}:{}", node.id.transfer_port)
    }
}

async fn forgive(health: Weak<DataNodes>, node: Node) {
    for round in 1..=RECHECKS {
        sleep(RECHECK).await;
        let Some(health) = health.upgrade() else { return };
        if round == RECHECKS || health.check(&node).await == Life::Alive {
            health.suspects.lock().remove(&health.address(&node));
            return;
        }
    }
}
