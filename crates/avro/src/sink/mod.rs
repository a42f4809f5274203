//! The avro sink: it connects, finds out who listens, and delivers by Flume's RPC or by the hop.

mod calls;
mod hop;

use crate::hop::Greeting;
use crate::within;
use async_trait::async_trait;
use calls::{Caller, Progress};
use flumen_core::batch::Codec;
use flumen_core::component::{
    Checkpoint, Context, Delivery, Describe, Notebook, Pace, SetAside, Sink, SinkPromise, SinkSettings,
};
use flumen_core::settings::{Check, Lenient, Millis, Seconds, Section};
use flumen_core::stats::{CONNECTION_CLOSED, CONNECTION_CREATED, CONNECTION_FAILED, Stats};
use flumen_core::{Doing, Env, Error, ErrorKind, Result, settings};
use hop::Hop;
use std::io;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// Flume puts its default in place of a shorter time-out.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(1);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);
const DEFAULT_LEVEL: u64 = 6;

settings! {
    /// Sends events to the avro source of the next agent, flumen or Flume.
    pub struct AvroSink as "avro" | "org.apache.flume.sink.AvroSink" {
        /// The next agent's host name or address. A name is looked up again at each connect.
        hostname: String = "hostname",
        /// The port of its avro source.
        port: u16 = "port",
        /// The most events in one call to a Java agent. It must fit that agent's `transactionCapacity`.
        batch_size: Lenient<NonZeroU64> = "batch-size" or "100",
        /// Milliseconds to wait for the connection and its handshake. At least 1000.
        connect_timeout: Lenient<Millis> = "connect-timeout" or "20000",
        /// Milliseconds to wait for a Java agent's reply, or for any sign of life from a flumen agent. At least 1000.
        request_timeout: Lenient<Millis> = "request-timeout" or "20000",
        /// Seconds after which to connect anew, so that a load balancer can choose again. 0 is never.
        reset_interval: Seconds = "reset-connection-interval" or "0",
        /// `deflate` or `none`. Toward a Java agent it must equal the source's. Toward a flumen agent, `deflate`
        /// stands for a faster codec.
        compression_type: String = "compression-type" or "none",
        /// The zlib level, from 0 to 9, or 6 if it is not set. Toward a flumen agent, setting a level above 1 chooses
        /// zstd in place of LZ4.
        compression_level: Option<u64> = "compression-level",
        /// Milliseconds for which batches wait for this sink when its flumen agent vanished without saying whether it
        /// has them. Then another sink of the channel may take them, and they may arrive twice.
        doubt_timeout: Millis = "in-doubt-timeout" or "300000",
    }
    unneeded {
        "maxIoWorkers" => "Flume ignores it too",
        "trust-all-certs" => "it is read only with ssl",
        "truststore" => "it is read only with ssl",
        "truststore-password" => "it is read only with ssl",
        "truststore-type" => "it is read only with ssl",
        "exclude-protocols" => "it is read only with ssl",
        "include-protocols" => "it is read only with ssl",
        "exclude-cipher-suites" => "it is read only with ssl",
        "include-cipher-suites" => "it is read only with ssl",
    }
    unsupported {
        "ssl" => "TLS",
        "hosts" => "several hosts for one sink; use a sink group",
        "hosts.*" => "several hosts for one sink; use a sink group",
        "client.type" => "a choice of RPC clients; for several hosts use a sink group",
        "max-attempts" => "several hosts for one sink; use a sink group",
        "host-selector" => "several hosts for one sink; use a sink group",
        "backoff" => "several hosts for one sink; use a sink group",
        "maxBackoff" => "several hosts for one sink; use a sink group",
    }
}

impl AvroSink {
    /// The codec toward a flumen agent.
    fn codec(&self) -> Codec {
        match self.compression_level {
            _ if !self.deflates() => Codec::None,
            Some(2..) => Codec::Zstd,
            _ => Codec::Lz4,
        }
    }

    /// The zlib level toward a Java agent, and of the handshake.
    fn zlib_level(&self) -> Option<u32> {
        self.deflates().then(|| self.compression_level.unwrap_or(DEFAULT_LEVEL) as u32)
    }

    fn deflates(&self) -> bool {
        self.compression_type.eq_ignore_ascii_case("deflate")
    }
}

fn timeout_of(Lenient(Millis(timeout)): Lenient<Millis>) -> Duration {
    if timeout < SHORTEST_TIMEOUT { DEFAULT_TIMEOUT } else { timeout }
}

impl Check for AvroSink {
    fn check(&self, section: &mut Section) {
        if !self.deflates() && !self.compression_type.eq_ignore_ascii_case("none") {
            section.warn("compression-type", "must be deflate or none; using none", "");
        }
        if self.deflates() && self.compression_level > Some(9) {
            section.error("compression-level", "must be from 0 to 9", "");
        }
        for (key, timeout) in [("connect-timeout", self.connect_timeout), ("request-timeout", self.request_timeout)] {
            if timeout.0.0 < SHORTEST_TIMEOUT {
                section.warn(key, "must be at least 1000; using 20000", "give it in milliseconds");
            }
        }
        if self.port == 0 {
            section.error("port", "must be the port that the next agent listens on", "");
        }
    }
}

impl Describe for AvroSink {
    fn place(&self) -> String {
        format!("{}:{}", self.hostname, self.port)
    }

    fn batch_size(&self) -> Option<(&'static str, u64)> {
        Some(("batch-size", self.batch_size.0.get()))
    }
}

#[async_trait]
impl SinkSettings for AvroSink {
    fn promise(&self) -> SinkPromise {
        SinkPromise::AsItsReceiver
    }

    fn doubt_timeout(&self) -> Duration {
        self.doubt_timeout.0
    }

    async fn start(&self, Context { env, stats, .. }: Context, _: Arc<dyn Notebook>) -> Result<Box<dyn Sink>> {
        let (settings, progress) = (self.clone(), Progress::default());
        Ok(Box::new(Sender { settings, env, stats, link: None, reset_at: None, progress }))
    }
}

struct Sender {
    settings: AvroSink,
    env: Env,
    stats: Stats,
    link: Option<Link>,
    reset_at: Option<Instant>,
    progress: Progress,
}

enum Link {
    Java(Box<Caller>),
    Hop(Hop),
}

impl Sender {
    async fn connect(&mut self) -> io::Result<Link> {
        let Self { settings, env, stats, .. } = &*self;
        let greeting = Greeting { patience: timeout_of(settings.request_timeout) };
        let stream = env.net.connect(&settings.hostname, settings.port).await?;
        let mut caller = Caller::new(stream, settings.zlib_level(), env.clone(), stats.clone());
        if !caller.shake_hands(greeting).await? {
            return Ok(Link::Java(Box::new(caller)));
        }
        let (input, output) = caller.leave().await?;
        Ok(Link::Hop(Hop::start(input, output, greeting, settings.codec(), env.clone(), self.sending())))
    }

    /// Connects anew once nothing is in flight, so that the next peer gets nothing that this one has.
    async fn reset(&mut self) -> Result<()> {
        if let Some(Link::Hop(hop)) = &self.link {
            let _activity =
                self.stats.doing(format!("waiting for {} to confirm, to connect anew", self.settings.place()));
            hop.settled().await?;
        }
        let pace = self.pace();
        self.open().await?;
        if self.pace() != pace {
            return Err(Error::retry(format_args!("another kind of agent now answers at {}", self.settings.place())));
        }
        Ok(())
    }

    fn sending(&self) -> String {
        format!("cannot send to {}", self.settings.place())
    }
}

#[async_trait]
impl Sink for Sender {
    async fn open(&mut self) -> Result<()> {
        self.abandon();
        let place = self.settings.place();
        let _activity = self.stats.doing(format!("connecting to {place}"));
        let link = within(timeout_of(self.settings.connect_timeout), self.connect()).await;
        self.stats.add(if link.is_ok() { CONNECTION_CREATED } else { CONNECTION_FAILED }, 1);
        self.link = Some(link.doing(|| format!("cannot connect to {place}"))?);
        self.reset_at = self.settings.reset_interval.unless_zero().map(|interval| Instant::now() + interval);
        Ok(())
    }

    fn pace(&self) -> Pace {
        if matches!(self.link, Some(Link::Hop(_))) { Pace::Hop } else { Pace::EachWrite }
    }

    async fn write(&mut self, deliveries: Vec<Delivery>, aside: &mut SetAside) -> Result<()> {
        if self.reset_at.is_some_and(|due| Instant::now() >= due) {
            self.reset().await.map_err(|error| Error::new(ErrorKind::Declined, error))?;
        }
        match self.link.as_mut().expect("the sink is open") {
            Link::Hop(hop) => hop.write(deliveries),
            Link::Java(caller) => {
                let result = caller.write(deliveries, aside, &self.settings, &mut self.progress).await;
                result.doing(|| self.sending())
            }
        }
    }

    async fn checkpoint(&mut self, _last: bool) -> Result<Checkpoint> {
        Ok(match &mut self.link {
            Some(Link::Hop(hop)) => hop.checkpoint(),
            // A Java agent has answered every call by the time that `write` returns.
            _ => Box::pin(async { Ok(Vec::new()) }),
        })
    }

    async fn attention(&mut self) -> Result<()> {
        match &mut self.link {
            Some(Link::Hop(hop)) => Err(hop.ended().await),
            Some(Link::Java(caller)) => Err(caller.ended().await).doing(|| self.sending()),
            None => std::future::pending().await,
        }
    }

    fn abandon(&mut self) {
        if self.link.take().is_some() {
            self.stats.add(CONNECTION_CLOSED, 1);
        }
    }

    async fn close(&mut self) {
        self.abandon();
    }
}
