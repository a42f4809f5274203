//! TCP between hosts, and the faults that strike its connections.

mod stream;

use super::World;
use super::host::{Crash, Host, Process};
use async_trait::async_trait;
use flumen_core::env::{Listener, Net, Stream};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;
use stream::Connection;
use tokio::sync::mpsc;

const FIRST_FREE_PORT: u16 = 32768;
/// How often a host that is off is asked again for a connection.
const SYN_RETRY: Duration = Duration::from_secs(1);

type Arrivals = mpsc::UnboundedSender<Box<dyn Stream>>;

#[derive(Default)]
pub struct Network {
    off: BTreeSet<String>,
    listeners: BTreeMap<(String, u16), (Arc<Process>, Arrivals)>,
    connections: Vec<Weak<Connection>>,
    /// A fault, and how many more writes come before it.
    armed: Option<(u32, NetFault)>,
    faults: u64,
}

/// It strikes one connection, before, within or after the bytes of a write, in one direction or both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NetFault {
    /// Both ends see a reset.
    Cut,
    /// Nothing arrives for so long. Then everything does, even if its sender has given up.
    Delay(Duration),
    /// Nothing arrives ever again, and nobody is told.
    Silence,
}

impl World {
    /// Lets so many writes to any socket pass, and strikes the connection of the next. `None` calls it off.
    pub fn arm_net_fault(&self, after_writes: Option<(u32, NetFault)>) {
        self.0.network.lock().armed = after_writes;
    }

    /// How many faults have struck.
    pub fn net_faults(&self) -> u64 {
        self.0.network.lock().faults
    }

    /// Counts a write, and returns the fault that is due at it.
    fn due_net_fault(&self) -> Option<NetFault> {
        let mut network = self.0.network.lock();
        let (left, fault) = network.armed.take()?;
        network.armed = left.checked_sub(1).map(|left| (left, fault));
        network.faults += u64::from(left == 0);
        (left == 0).then_some(fault)
    }

    pub(super) fn set_powered(&self, host: &str, powered: bool) {
        let off = &mut self.0.network.lock().off;
        if powered {
            off.remove(host)
        } else {
            off.insert(host.into())
        };
    }

    /// Ends the sockets of a process that died.
    pub(super) fn hang_up(&self, process: &Arc<Process>, crash: Crash) {
        let mut network = self.0.network.lock();
        network.connections.retain(|connection| {
            connection.upgrade().inspect(|connection| connection.hang_up(process, crash)).is_some()
        });
        network.listeners.retain(|_, (owner, _)| !Arc::ptr_eq(owner, process));
    }
}

/// The network, as one process sees it.
pub struct SimNet {
    host: Host,
    process: Arc<Process>,
}

impl SimNet {
    pub(super) fn new(host: &Host, process: &Arc<Process>) -> Self {
        Self { host: host.clone(), process: process.clone() }
    }
}

#[async_trait]
impl Net for SimNet {
    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        let world = self.host.world();
        let host = if matches!(host, "localhost" | "127.0.0.1") { self.host.name() } else { host };
        let round_trip = Duration::from_millis(world.rng().u64(1..5));
        tokio::time::sleep(round_trip).await;
        while world.0.network.lock().off.contains(host) {
            tokio::time::sleep(SYN_RETRY).await;
        }
        self.process.go_on().await;
        world.record(("connect", host, port));
        let mut network = world.0.network.lock();
        let listener = network.listeners.get(&(host.into(), port)).filter(|(_, backlog)| !backlog.is_closed());
        let (server, backlog) = listener.ok_or(ErrorKind::ConnectionRefused)?;
        let connection = Connection::new(world, [(self.host.name(), &self.process), (host, server)]);
        let [near, far] = connection.ends();
        backlog.send(far).map_err(|_| ErrorKind::ConnectionRefused)?;
        network.connections.push(Arc::downgrade(&connection));
        Ok(near)
    }

    /// Listens on all of the host's addresses, whichever is named.
    async fn listen(&self, _host: &str, port: u16) -> io::Result<Box<dyn Listener>> {
        self.process.go_on().await;
        let listeners = &mut self.host.world().0.network.lock().listeners;
        listeners.retain(|_, (_, backlog)| !backlog.is_closed());
        let wanted = if port == 0 { FIRST_FREE_PORT..=u16::MAX } else { port..=port };
        let mut places = wanted.map(|port| (self.host.name().to_string(), port));
        let place = places.find(|place| !listeners.contains_key(place)).ok_or(ErrorKind::AddrInUse)?;
        let ((sender, backlog), port) = (mpsc::unbounded_channel(), place.1);
        listeners.insert(place, (self.process.clone(), sender));
        Ok(Box::new(SimListener { backlog, port, accepted: 0 }))
    }
}

struct SimListener {
    backlog: mpsc::UnboundedReceiver<Box<dyn Stream>>,
    port: u16,
    accepted: u16,
}

#[async_trait]
impl Listener for SimListener {
    async fn accept(&mut self) -> io::Result<(Box<dyn Stream>, SocketAddr)> {
        let Some(stream) = self.backlog.recv().await else { return std::future::pending().await };
        self.accepted = self.accepted.wrapping_add(1);
        // An address from the range that is kept for documentation.
        Ok((stream, (Ipv4Addr::new(192, 0, 2, 1), FIRST_FREE_PORT | self.accepted).into()))
    }

    fn address(&self) -> io::Result<SocketAddr> {
        Ok((Ipv4Addr::UNSPECIFIED, self.port).into())
    }
}
