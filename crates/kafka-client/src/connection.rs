//! Keeps a link to one broker open.

use crate::Request;
use crate::link::Link;
use crate::security::Security;
use crate::settings::Address;
use flumen_core::retry::within;
use flumen_core::stats::{Peer, Stats, Wait};
use flumen_core::{Doing, Env, Result};
use futures_util::future::BoxFuture;
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::StrBytes;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// What all connections of a client have in common.
pub struct Dialer {
    pub env: Env,
    pub stats: Stats,
    pub security: Security,
    pub client_id: StrBytes,
    pub connect_timeout: Duration,
    pub request_timeout: Duration,
    pub max_idle: Duration,
    /// The shortest time that a call has taken, which is little more than the way there and back.
    pub round_trip: parking_lot::Mutex<Option<Duration>>,
}

impl Dialer {
    fn note_round_trip(&self, time: Duration) {
        let mut shortest = self.round_trip.lock();
        *shortest = Some(shortest.map_or(time, |before| before.min(time)));
    }
}

/// Connects at the first call, and again after a failure. Clones share the socket, and their calls overlap.
/// Calls are safe to cancel.
#[derive(Clone)]
pub struct Connection(Arc<Inner>);

struct Inner {
    dialer: Arc<Dialer>,
    address: Address,
    current: Mutex<Option<Current>>,
}

struct Current {
    link: Arc<Link>,
    last_used: Instant,
    /// The broker ends the SASL session soon after this, so a new link takes over.
    renew_at: Option<Instant>,
}

impl Connection {
    pub(crate) fn new(dialer: &Arc<Dialer>, address: Address) -> Self {
        Self(Arc::new(Inner { dialer: dialer.clone(), address, current: Mutex::new(None) }))
    }

    pub(crate) fn env(&self) -> &Env {
        &self.0.dialer.env
    }

    pub(crate) fn address(&self) -> &Address {
        &self.0.address
    }

    /// `build` is given the newest version that the broker speaks, up to `newest`.
    pub async fn call<R: Request>(&self, newest: i16, build: impl FnOnce(i16) -> R) -> Result<R::Response> {
        let (link, _wait) = (self.link().await?, self.waiting(step_of(R::KEY)));
        let began = Instant::now();
        let reply = link.call(self.0.dialer.request_timeout, newest, build).await.doing(|| self)?;
        self.0.dialer.note_round_trip(began.elapsed());
        Ok(reply)
    }

    /// For a request that the broker may hold for `extra` on purpose.
    pub async fn call_within<R: Request>(
        &self,
        extra: Duration,
        newest: i16,
        build: impl FnOnce(i16) -> R,
    ) -> Result<R::Response> {
        self.link().await?.call(self.0.dialer.request_timeout + extra, newest, build).await.doing(|| self)
    }

    pub(crate) async fn tell<R: Request>(&self, newest: i16, request: R) -> Result<()> {
        let (link, _wait) = (self.link().await?, self.waiting(step_of(R::KEY)));
        link.tell(self.0.dialer.request_timeout, newest, request).await.doing(|| self)
    }

    fn waiting(&self, step: &'static str) -> Wait {
        self.0.dialer.stats.waiting(Peer::Broker, step, &self.0.address.to_string())
    }

    /// Boxed, since each kind of request would otherwise get a copy of the code that logs in.
    fn link(&self) -> BoxFuture<'_, Result<Arc<Link>>> {
        Box::pin(self.usable_link())
    }

    async fn usable_link(&self) -> Result<Arc<Link>> {
        let mut slot = self.0.current.lock().await;
        let now = Instant::now();
        // A firewall may have forgotten an idle socket. Calls under way keep their link alive until they end.
        let is_usable = |current: &Current| {
            let idle_at = current.last_used + self.0.dialer.max_idle;
            current.link.is_open() && now < idle_at && current.renew_at.is_none_or(|at| now < at)
        };
        let current = match slot.take().filter(is_usable) {
            Some(current) => current,
            None => Box::pin(self.connect()).await.doing(|| format!("cannot connect to {self}"))?,
        };
        Ok(slot.insert(Current { last_used: now, ..current }).link.clone())
    }

    async fn connect(&self) -> Result<Current> {
        let (Inner { dialer, address: Address { host, port }, .. }, started) = (&*self.0, Instant::now());
        let _wait = self.waiting("a connection");
        let mut stream = within(dialer.connect_timeout, dialer.env.net.connect(host, *port)).await?;
        if let Some(tls) = &dialer.security.tls {
            stream =
                within(dialer.request_timeout, tls.connect(&dialer.env, dialer.stats.label(), host, stream)).await?;
        }
        let link = Link::open(stream, dialer.client_id.clone(), dialer.request_timeout).await?;
        let lifetime = match &dialer.security.sasl {
            Some(sasl) => sasl.log_in(&dialer.env, &link, host, dialer.request_timeout).await?,
            None => None,
        };
        let renew_at = lifetime.map(|lifetime| started + lifetime * 4 / 5);
        Ok(Current { link: Arc::new(link), last_used: started, renew_at })
    }
}

fn step_of(request: ApiKey) -> &'static str {
    match request {
        ApiKey::Produce => "produce",
        ApiKey::Metadata => "metadata",
        ApiKey::EndTxn => "a commit",
        _ => "an answer",
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "broker {}", self.0.address)
    }
}
