//! Listens for a source: accepts, limits, filters and secures its connections.

mod filter;

pub use filter::IpFilter;

use flumen_core::component::{Context, Stop, until};
use flumen_core::env::{Listener, Stream};
use flumen_core::limits::MAX_CONNECTIONS;
use flumen_core::retry::Backoff;
use flumen_core::stats::{EVENT_READ_FAIL, GENERIC_PROCESSING_FAIL, Metric, OPEN_CONNECTIONS, Stats};
use flumen_core::{Doing, Result};
use flumen_tls::ServerTls;
use futures_util::future::select_all;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinSet;

/// These need no place in the budget, so that the senders of a stalled source cannot shut out those of another.
const OWN_CONNECTIONS: usize = 8;
/// By `ipFilter`, or because too many are open.
const CONNECTION_REFUSED: Metric = Metric("ConnectionRefusedCount");

pub struct Ports {
    listeners: Vec<(Box<dyn Listener>, u16)>,
    gate: Gate,
}

struct Gate {
    context: Context,
    filter: IpFilter,
    tls: ServerTls,
}

pub struct Connection {
    /// With TLS, what is written must be flushed, and a peer that just closes reads as `UnexpectedEof`.
    pub stream: Box<dyn Stream>,
    pub peer: SocketAddr,
    /// The port that it came in on.
    pub port: u16,
}

impl Ports {
    /// There must be at least one port.
    pub async fn open(context: &Context, host: &str, ports: &[u16]) -> Result<Self> {
        let mut listeners = Vec::new();
        for &port in ports {
            let listener =
                context.env.net.listen(host, port).await.doing(|| format!("cannot listen on {host}:{port}"))?;
            let address = listener.address()?;
            log::info!(target: context.stats.label(), "listening on {address}");
            listeners.push((listener, address.port()));
        }
        let gate = Gate { context: context.clone(), filter: IpFilter::default(), tls: ServerTls::default() };
        Ok(Self { listeners, gate })
    }

    pub fn filtered(mut self, filter: &IpFilter) -> Self {
        self.gate.filter = filter.clone();
        self
    }

    pub fn secured(mut self, tls: &ServerTls) -> Self {
        self.gate.tls = tls.clone();
        self
    }

    /// Gives each connection a task. At `stop` it closes the ports, and waits for the tasks to end.
    /// A task's result goes to [`report`].
    pub async fn serve<F, Served>(self, stop: &Stop, serve: F)
    where
        F: Fn(Connection) -> Served + Send + Sync + 'static,
        Served: Future<Output = io::Result<()>> + Send + 'static,
    {
        let Self { mut listeners, gate } = self;
        let (stats, shared) = (gate.context.stats.clone(), Arc::new((gate, stop.clone(), serve)));
        let (mut connections, mut backoff) = (JoinSet::new(), Backoff::default());
        loop {
            // Each port comes first in turn, so that a busy one does not starve the others.
            listeners.rotate_left(1);
            let accepting = listeners.iter_mut().map(|(listener, _)| listener.accept());
            let accepting = async {
                let (accepted, index, _) = select_all(accepting).await;
                (accepted, index)
            };
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(ended) = connections.join_next() => stats.add(GENERIC_PROCESSING_FAIL, ended.is_err().into()),
                (accepted, index) = accepting => match accepted {
                    Ok((_, peer)) if connections.len() >= MAX_CONNECTIONS => {
                        shared.0.refuse(peer, &format!("{MAX_CONNECTIONS} connections are open"));
                    }
                    Ok((stream, peer)) => {
                        backoff.reset();
                        let place = shared.0.place(&mut connections, stop).await;
                        stats.recovered();
                        let (shared, connection) = (shared.clone(), Connection { stream, peer, port: listeners[index].1 });
                        connections.spawn(async move {
                            shared.0.pass(connection, &shared.1, &shared.2).await;
                            drop(place);
                        });
                    }
                    // With no descriptor left, the listener stays ready and would spin.
                    Err(error) => {
                        stats.failing(format_args!("cannot accept a connection: {error}"));
                        until(stop, backoff.wait()).await;
                    }
                },
            }
            stats.set(OPEN_CONNECTIONS, connections.len() as u64);
        }
        drop(listeners);
        while connections.join_next().await.is_some() {}
        stats.set(OPEN_CONNECTIONS, 0);
    }
}

impl Gate {
    /// Waits until the agent can afford one more connection. Later ones wait in the kernel meanwhile.
    async fn place(&self, connections: &mut JoinSet<()>, stop: &Stop) -> Option<OwnedSemaphorePermit> {
        let Context { env, stats, .. } = &self.context;
        let mut place = pin!(env.budget.connection(|why| stats.failing(why)));
        while connections.len() >= OWN_CONNECTIONS {
            tokio::select! {
                biased;
                place = &mut place => return Some(place),
                () = stop.cancelled() => break,
                Some(ended) = connections.join_next() => stats.add(GENERIC_PROCESSING_FAIL, ended.is_err().into()),
            }
        }
        None
    }

    async fn pass<Served>(&self, connection: Connection, stop: &Stop, serve: &impl Fn(Connection) -> Served)
    where
        Served: Future<Output = io::Result<()>>,
    {
        let (Context { env, stats, .. }, Connection { stream, peer, port }) = (&self.context, connection);
        match at_once_or_until(stop, self.filter.admits(env, peer.ip())).await {
            Some(true) => {}
            Some(false) => return self.refuse(peer, "ipFilterRules do not allow it"),
            None => return,
        }
        let result = match at_once_or_until(stop, self.tls.accept(&self.context, stream)).await {
            Some(Ok(stream)) => serve(Connection { stream, peer, port }).await,
            Some(Err(error)) => Err(error),
            None => return,
        };
        report(stats, peer, result);
    }

    fn refuse(&self, peer: SocketAddr, why: &str) {
        self.context.stats.add(CONNECTION_REFUSED, 1);
        log::warn!(target: self.context.stats.label(), "refused {}: {why}", peer.ip());
    }
}

/// As [`until`], but work that need not wait is done: a connection that came just before the stop may hold events.
async fn at_once_or_until<T>(stop: &Stop, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        result = work => Some(result),
        () = stop.cancelled() => None,
    }
}

/// An error of the kind `InvalidData` or `TimedOut` is the peer's fault: it is counted, and draws a warning.
pub fn report(stats: &Stats, peer: SocketAddr, end: io::Result<()>) {
    match end {
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::TimedOut) => {
            stats.add(EVENT_READ_FAIL, 1);
            log::warn!(target: stats.label(), "closed the connection from {}: {error}", peer.ip());
        }
        Err(error) => log::debug!(target: stats.label(), "lost the connection from {}: {error}", peer.ip()),
        Ok(()) => {}
    }
}
