//! What the avro and thrift sinks have in common: they choose a host, connect, and deliver by calls or by the hop.

mod calls;
mod hosts;
mod keys;

pub use calls::{Peer, Slice, put_events};
use flumen_core::retry::within;
pub use hosts::Choice;
pub use keys::{CommonKeys, timeout_of};

use crate::hop::sink::Hop;
use async_trait::async_trait;
use flumen_core::component::{Checkpoint, Context, Delivery, Pace, Progress, SetAside, Sink, Trial};
use flumen_core::stats::{self, CONNECTION_CLOSED, CONNECTION_CREATED, CONNECTION_FAILED};
use flumen_core::{Address, Doing, Error, ErrorKind, Result};
use flumen_tls::ClientTls;
use futures_util::future::select_all;
use hosts::Hosts;
use std::io;
use std::sync::Arc;
use tokio::time::Instant;

#[async_trait]
pub trait Dialer: Send + Sync + 'static {
    /// The caller sets the deadline. `tunnels` is whether this host last wanted zlib outside TLS.
    async fn dial(&self, context: &Context, address: &Address, tunnels: &mut bool) -> io::Result<Link>;
}

pub enum Link {
    Calls(Box<dyn Peer>),
    Hop(Hop),
}

pub struct Sender {
    keys: CommonKeys,
    dialer: Arc<dyn Dialer>,
    context: Context,
    hosts: Hosts,
    /// By host. Only a sink that balances has more than one link.
    slots: Vec<Slot>,
    current: usize,
    reset_at: Option<Instant>,
    progress: Progress,
}

#[derive(Default)]
struct Slot {
    link: Option<Link>,
    tunnels: bool,
}

pub fn sending(address: &Address) -> String {
    format!("cannot send to {address}")
}

/// Connects to each host and shakes hands, as `check --connect` wants.
pub fn trials(dialer: Arc<dyn Dialer>, addresses: &[Address], context: &Context) -> Vec<Trial> {
    let trial = |address: &Address| {
        let (dialer, address, context) = (dialer.clone(), address.clone(), context.clone());
        let what = format!("greet {address}");
        Trial::new(what, async move { Ok(dialer.dial(&context, &address, &mut false).await.map(drop)?) })
    };
    addresses.iter().map(trial).collect()
}

impl Sender {
    pub fn new(keys: &CommonKeys, choice: Choice, dialer: Arc<dyn Dialer>, context: Context) -> Self {
        let hosts = Hosts::new(keys.addresses(choice), choice);
        let slots = hosts.addresses.iter().map(|_| Slot::default()).collect();
        let (keys, progress) = (keys.clone(), Progress::default());
        Self { keys, dialer, context, hosts, slots, current: 0, reset_at: None, progress }
    }

    /// Makes the first host that answers the current one.
    async fn choose(&mut self) -> Result<()> {
        let mut failure = None;
        for host in self.hosts.candidates(self.context.env.machine.as_ref()) {
            if let Some(error) = failure.take() {
                log::warn!(target: self.context.stats.label(), "{error}; trying the next host");
            }
            match self.connect(host).await {
                Ok(()) => {
                    self.current = host;
                    self.hosts.chosen(host);
                    return Ok(());
                }
                Err(error) => {
                    self.hosts.failed(host);
                    failure = Some(error);
                }
            }
        }
        Err(failure.expect("there is a host"))
    }

    async fn connect(&mut self, host: usize) -> Result<()> {
        let (address, slot, stats) = (&self.hosts.addresses[host], &mut self.slots[host], &self.context.stats);
        if slot.link.is_none() {
            let _wait = stats.waiting(stats::Peer::NextAgent, "a connection", &address.to_string());
            let dialing = self.dialer.dial(&self.context, address, &mut slot.tunnels);
            let link = within(timeout_of(self.keys.connect_timeout), dialing).await;
            stats.add(if link.is_ok() { CONNECTION_CREATED } else { CONNECTION_FAILED }, 1);
            slot.link = Some(link.doing(|| format!("cannot connect to {address}"))?);
        }
        Ok(())
    }

    /// Connects anew once nothing is in flight, so that the next peer gets nothing that this one has.
    async fn reset(&mut self) -> Result<()> {
        for (slot, address) in self.slots.iter_mut().zip(&self.hosts.addresses) {
            if let Some(Link::Hop(hop)) = &mut slot.link {
                let _activity = self.context.stats.doing(format!("waiting for {address} to confirm, to connect anew"));
                hop.settled().await?;
            }
        }
        let pace = self.pace();
        self.hosts.rewind();
        self.open().await?;
        if self.pace() != pace {
            let address = &self.hosts.addresses[self.current];
            return Err(Error::retry(format_args!("another kind of agent now answers at {address}")));
        }
        Ok(())
    }

    fn disconnect(&mut self) -> usize {
        let closed = self.slots.iter_mut().filter_map(|slot| slot.link.take()).count();
        self.context.stats.add(CONNECTION_CLOSED, closed as u64);
        closed
    }
}

impl Link {
    /// Waits for the connection to break. Safe to cancel.
    async fn ended(&mut self, address: &Address) -> Error {
        match self {
            Self::Hop(hop) => hop.ended().await,
            Self::Calls(peer) => {
                let error = peer.input().peek().await.err().unwrap_or_else(crate::stray_reply);
                Error::from(ClientTls::explain(error)).doing(sending(address))
            }
        }
    }
}

#[async_trait]
impl Sink for Sender {
    async fn open(&mut self) -> Result<()> {
        self.disconnect();
        self.choose().await?;
        self.reset_at = self.keys.reset_interval.unless_zero().map(|interval| Instant::now() + interval);
        Ok(())
    }

    fn pace(&self) -> Pace {
        // Of several hosts, none can tell a repeat.
        if matches!(self.slots[..], [Slot { link: Some(Link::Hop(_)), .. }]) { Pace::Hop } else { Pace::EachWrite }
    }

    async fn write(&mut self, deliveries: Vec<Delivery>, aside: &mut SetAside) -> Result<()> {
        let declined = |error| Error::new(ErrorKind::Declined, error);
        if self.reset_at.is_some_and(|due| Instant::now() >= due) {
            self.reset().await.map_err(declined)?;
        } else if self.hosts.balances() {
            self.choose().await.map_err(declined)?;
        }
        let address = &self.hosts.addresses[self.current];
        match self.slots[self.current].link.as_mut().expect("the sink is open") {
            Link::Hop(hop) => hop.write(deliveries),
            Link::Calls(peer) => {
                let sent = calls::write(
                    &mut **peer,
                    &deliveries,
                    aside,
                    &self.keys,
                    &mut self.progress,
                    &self.context,
                    address,
                );
                sent.await.map_err(ClientTls::explain).doing(|| sending(address))
            }
        }
    }

    async fn checkpoint(&mut self, _last: bool) -> Result<Checkpoint> {
        Ok(match &mut self.slots[self.current].link {
            Some(Link::Hop(hop)) => hop.checkpoint(),
            // Every call has been answered by the time that `write` returns.
            _ => Box::pin(async { Ok(Vec::new()) }),
        })
    }

    async fn attention(&mut self) -> Result<()> {
        let slots = self.slots.iter_mut().zip(&self.hosts.addresses).enumerate();
        let ends: Vec<_> = slots
            .filter_map(|(host, (slot, address))| Some((host, slot.link.as_mut()?, address)))
            .map(|(host, link, address)| Box::pin(async move { (host, link.ended(address).await) }))
            .collect();
        if ends.is_empty() {
            return std::future::pending().await;
        }
        let (host, error) = select_all(ends).await.0;
        self.current = host;
        Err(error)
    }

    fn abandon(&mut self) {
        if self.disconnect() > 0 {
            self.hosts.failed(self.current);
        }
    }

    async fn close(&mut self) {
        self.disconnect();
    }
}
