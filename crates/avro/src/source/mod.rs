//! The avro source: it listens, and serves each connection as Flume's RPC or as the hop.

mod calls;
mod hop;

use crate::input::{self, Input, Output};
use crate::invalid;
use crate::rpc::pack;
use async_trait::async_trait;
use flumen_core::budget::Budget;
use flumen_core::component::{
    Acknowledge, Claim, Context, Describe, Intake, Source, SourcePromise, SourceSettings, Stop, until,
};
use flumen_core::env::{Listener, Stream};
use flumen_core::retry::Backoff;
use flumen_core::settings::Check;
use flumen_core::stats::{EVENT_READ_FAIL, GENERIC_PROCESSING_FAIL, OPEN_CONNECTIONS, Stats};
use flumen_core::{Doing, Env, Result, settings};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const MAX_CONNECTIONS: usize = 10_000;
/// How long a Java sender may be silent within a call, and any sender may leave its replies unread.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long a stopping source waits for a sender to read its last replies.
const GRACE: Duration = Duration::from_secs(3);
const TLS_FIRST_BYTE: u8 = 0x16;

settings! {
    /// Receives events from avro sinks, of flumen or of Flume, and from clients of Flume's SDK.
    pub struct AvroSource as "avro" | "org.apache.flume.source.AvroSource" {
        /// The host name or address to listen on. `0.0.0.0` is every IPv4 address.
        bind: String = "bind",
        /// The port to listen on.
        port: u16 = "port",
        /// When a Java sender hears that a memory channel has its events. `delivered` holds each reply until the sinks
        /// have them, so that a crash loses nothing. A file channel answers once it has synced, either way.
        acknowledge: Acknowledge = "acknowledge" or "received",
    }
    unneeded {
        "threads" => "connections need no threads of their own",
        "compression-type" => "the source recognises deflate on each connection",
        "ipFilterRules" => "it is read only with ipFilter",
        "keystore" => "it is read only with ssl",
        "keystore-password" => "it is read only with ssl",
        "keystore-type" => "it is read only with ssl",
        "exclude-protocols" => "it is read only with ssl",
        "include-protocols" => "it is read only with ssl",
        "exclude-cipher-suites" => "it is read only with ssl",
        "include-cipher-suites" => "it is read only with ssl",
    }
    unsupported {
        "ssl" => "TLS",
        "ipFilter" => "filtering by address",
    }
}

impl Check for AvroSource {}

impl Describe for AvroSource {
    fn place(&self) -> String {
        format!("{}:{}", self.bind, self.port)
    }

    fn claims(&self) -> Vec<Claim> {
        vec![Claim::Port { key: "port", host: self.bind.clone(), port: self.port }]
    }
}

#[async_trait]
impl SourceSettings for AvroSource {
    fn promise(&self) -> SourcePromise {
        SourcePromise::AsItsSender
    }

    fn waits_for_sinks(&self) -> bool {
        self.acknowledge == Acknowledge::Delivered
    }

    async fn start(&self, Context { env, stats, .. }: Context) -> Result<Box<dyn Source>> {
        let listener =
            env.net.listen(&self.bind, self.port).await.doing(|| format!("cannot listen on {}", self.place()))?;
        log::info!(target: stats.label(), "listening on {}", listener.address()?);
        Ok(Box::new(Listening { listener, env, stats, waits_for_sinks: self.waits_for_sinks() }))
    }
}

struct Listening {
    listener: Box<dyn Listener>,
    env: Env,
    stats: Stats,
    waits_for_sinks: bool,
}

/// What the connections of one source share.
struct Server {
    env: Env,
    stats: Stats,
    intake: Arc<dyn Intake>,
    stop: Stop,
    budget: Budget,
    waits_for_sinks: bool,
}

#[async_trait]
impl Source for Listening {
    async fn run(self: Box<Self>, intake: Arc<dyn Intake>, stop: Stop) -> Result<()> {
        let Self { mut listener, env, stats, waits_for_sinks } = *self;
        let server = Arc::new(Server {
            env,
            stats: stats.clone(),
            intake,
            stop: stop.clone(),
            budget: Budget::default(),
            waits_for_sinks,
        });
        let (mut connections, mut backoff) = (JoinSet::new(), Backoff::default());
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(ended) = connections.join_next() => stats.add(GENERIC_PROCESSING_FAIL, ended.is_err().into()),
                accepted = listener.accept() => match accepted {
                    Ok((_, peer)) if connections.len() >= MAX_CONNECTIONS => {
                        log::warn!(target: stats.label(), "refused {}: {MAX_CONNECTIONS} connections are open", peer.ip());
                    }
                    Ok((stream, peer)) => {
                        backoff.reset();
                        stats.recovered();
                        connections.spawn(server.clone().serve(stream, peer));
                    }
                    // With no descriptor left, the listener stays ready and would spin.
                    Err(error) => {
                        stats.failing(format_args!("cannot accept a connection: {error}"));
                        until(&stop, backoff.wait()).await;
                    }
                },
            }
            stats.set(OPEN_CONNECTIONS, connections.len() as u64);
        }
        drop(listener);
        while connections.join_next().await.is_some() {}
        stats.set(OPEN_CONNECTIONS, 0);
        Ok(())
    }
}

impl Server {
    async fn serve(self: Arc<Self>, stream: Box<dyn Stream>, peer: SocketAddr) {
        let (mut input, mut output) = input::split(stream, self.budget.clone(), PATIENCE);
        let result = self.converse(&mut input, &mut output, peer).await;
        if let Err(error) = &result {
            if !matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::TimedOut) {
                return log::debug!(target: self.stats.label(), "lost the connection from {}: {error}", peer.ip());
            }
            self.stats.add(EVENT_READ_FAIL, 1);
            log::warn!(target: self.stats.label(), "closed the connection from {}: {error}", peer.ip());
        }
        // Closing a socket with unread bytes resets it, and the peer may then never see the last replies.
        let _ = timeout(GRACE, async { output.shutdown().await.and(input.discard().await) }).await;
    }

    async fn converse(&self, input: &mut Input, output: &mut Output, peer: SocketAddr) -> io::Result<()> {
        let first = async {
            match input.peek().await?[0] {
                pack::ZLIB_FIRST_BYTE => input.begin_zlib(),
                TLS_FIRST_BYTE => return Err(invalid("it speaks TLS, and this source does not")),
                _ => {}
            }
            calls::read(input).await
        };
        let Some((serial, request)) = until(&self.stop, first).await.transpose()? else { return Ok(()) };
        match hop::greeting(&request.bytes) {
            Some(greeting) => {
                drop(request);
                hop::serve(self, input, output, serial, greeting).await
            }
            None => calls::serve(self, input, output, (serial, request), peer).await,
        }
    }

    /// Writes replies, unless the peer does not read them.
    async fn send(&self, output: &mut Output, bytes: &[u8]) -> io::Result<()> {
        let given_up = async {
            let _ = timeout(PATIENCE, self.stop.cancelled()).await;
            sleep(GRACE).await;
        };
        tokio::select! {
            biased;
            result = output.write_all(bytes) => result,
            () = given_up => Err(io::Error::new(io::ErrorKind::TimedOut, "it does not read its replies")),
        }
    }
}
