//! Keeps a link to one broker open.

use crate::Request;
use crate::link::Link;
use crate::settings::Address;
use flumen_core::{Doing, Env, Error, Result};
use kafka_protocol::protocol::StrBytes;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// What all connections of a client have in common.
pub struct Dialer {
    pub env: Env,
    pub client_id: StrBytes,
    pub connect_timeout: Duration,
    pub request_timeout: Duration,
    pub max_idle: Duration,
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
}

impl Connection {
    pub(crate) fn new(dialer: &Arc<Dialer>, address: Address) -> Self {
        Self(Arc::new(Inner { dialer: dialer.clone(), address, current: Mutex::new(None) }))
    }

    pub(crate) fn address(&self) -> &Address {
        &self.0.address
    }

    /// `build` is given the newest version that the broker speaks, up to `newest`.
    pub async fn call<R: Request>(&self, newest: i16, build: impl FnOnce(i16) -> R) -> Result<R::Response> {
        self.call_within(Duration::ZERO, newest, build).await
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
        self.link().await?.tell(self.0.dialer.request_timeout, newest, request).await.doing(|| self)
    }

    async fn link(&self) -> Result<Arc<Link>> {
        let mut slot = self.0.current.lock().await;
        let now = Instant::now();
        // A firewall may have forgotten an idle socket. Calls under way keep their link alive until they end.
        let is_usable = |current: &Current| current.link.is_open() && now < current.last_used + self.0.dialer.max_idle;
        let current = match slot.take().filter(is_usable) {
            Some(current) => current,
            None => self.connect().await.doing(|| format!("cannot connect to {self}"))?,
        };
        Ok(slot.insert(Current { last_used: now, ..current }).link.clone())
    }

    async fn connect(&self) -> Result<Current> {
        let (Inner { dialer, address, .. }, started) = (&*self.0, Instant::now());
        let stream = tokio::time::timeout(dialer.connect_timeout, dialer.env.net.connect(&address.host, address.port));
        let silent = |_| Error::retry(format_args!("no answer in {} ms", dialer.connect_timeout.as_millis()));
        let stream = stream.await.map_err(silent)??;
        let link = Link::open(stream, dialer.client_id.clone(), dialer.request_timeout).await?;
        Ok(Current { link: Arc::new(link), last_used: started })
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "broker {}", self.0.address)
    }
}
