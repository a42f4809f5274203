//! What the avro and thrift sources have in common.

use crate::hop::roster::Roster;
use crate::input::{self, Input, Output};
use crate::work;
use async_trait::async_trait;
use flumen_core::budget::Allowance;
use flumen_core::component::{Acknowledge, Context, Intake, Receipt, Source, Stop};
use flumen_core::env::{Stream, spawn};
use flumen_core::limits::LIGHT_BATCH_BYTES;
use flumen_core::stats::{self, Metric};
use flumen_core::{Batch, Result};
use flumen_ports::{Connection, Ports};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::time::{sleep, timeout};

/// How long a Java sender may be silent within a call, and any sender may leave its replies unread.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// How long a stopping source waits for a sender to read its last replies.
const GRACE: Duration = Duration::from_secs(3);

/// What a source says to each sender.
pub trait Dialect: Send + Sync + 'static {
    /// Whatever lies between TCP and the calls, unless the ports have seen to it. It may be cancelled.
    fn open(&self, _: &Server, stream: Box<dyn Stream>) -> impl Future<Output = io::Result<Box<dyn Stream>>> + Send {
        std::future::ready(Ok(stream))
    }

    fn converse(
        &self,
        server: &Server,
        input: &mut Input,
        output: &mut Output,
        peer: SocketAddr,
    ) -> impl Future<Output = io::Result<()>> + Send;
}

pub struct Listening<D> {
    pub ports: Ports,
    pub context: Context,
    pub acknowledge: Acknowledge,
    pub dialect: D,
}

/// What the connections of one source share.
pub struct Server {
    pub context: Context,
    pub intake: Arc<dyn Intake>,
    pub stop: Stop,
    pub roster: Roster,
    allowance: Allowance,
    acknowledge: Acknowledge,
}

#[async_trait]
impl<D: Dialect> Source for Listening<D> {
    async fn run(self: Box<Self>, intake: Arc<dyn Intake>, stop: Stop) -> Result<()> {
        let Self { ports, context, acknowledge, dialect } = *self;
        let roster = Roster::default();
        let _keeper = spawn(roster.clone().keep(context.clone(), stop.clone()));
        let allowance = Allowance::of_source(&context);
        let server = Server { context, intake, stop: stop.clone(), roster, allowance, acknowledge };
        let shared = Arc::new((server, dialect));
        let serve = move |connection| {
            let shared = shared.clone();
            async move { shared.0.serve(&shared.1, connection).await }
        };
        ports.serve(&stop, serve).await;
        Ok(())
    }
}

/// A call's events, on their way into the channels.
pub struct Offered {
    receipt: Receipt,
    /// The counter of such calls that were accepted.
    accepted: Metric,
}

impl Server {
    async fn serve(&self, dialect: &impl Dialect, Connection { stream, peer, .. }: Connection) -> io::Result<()> {
        let Some(stream) = self.until_stop(dialect.open(self, stream)).await? else { return Ok(()) };
        let (mut input, mut output) = input::split(stream, self.allowance.clone(), PATIENCE);
        flumen_ports::report(&self.context.stats, peer, dialect.converse(self, &mut input, &mut output, peer).await);
        // Closing a socket with unread bytes resets it, and the peer may then never see the last replies.
        let _ = timeout(GRACE, async { output.shutdown().await.and(input.discard().await) }).await;
        Ok(())
    }

    /// `None` once the source is stopping.
    pub async fn until_stop<T>(&self, work: impl Future<Output = io::Result<T>>) -> io::Result<Option<T>> {
        flumen_core::component::until(&self.stop, work).await.transpose()
    }

    /// Decodes a call of `append`, or of `appendBatch`, and offers its events.
    pub async fn offer(
        &self,
        is_batch: bool,
        request: input::Frame,
        decode: impl FnOnce(Vec<u8>) -> io::Result<Batch> + Send + 'static,
    ) -> io::Result<Offered> {
        let (received, accepted) = match is_batch {
            true => (stats::APPEND_BATCH_RECEIVED, stats::APPEND_BATCH_ACCEPTED),
            false => (stats::APPEND_RECEIVED, stats::APPEND_ACCEPTED),
        };
        self.context.stats.add(received, 1);
        let input::Frame { bytes, mut share, .. } = request;
        share.end_reading();
        let batch = work(&self.context.env, bytes.len() > LIGHT_BATCH_BYTES, move || decode(bytes)).await?;
        Ok(Offered { receipt: self.intake.offer_in_time(batch, self.acknowledge, &self.stop).await, accepted })
    }

    /// Waits until the channels answer for the events, or cannot.
    pub async fn is_safe(&self, Offered { receipt, accepted }: Offered) -> bool {
        let is_safe = receipt.await.is_ok();
        self.context.stats.add(if is_safe { accepted } else { stats::CHANNEL_WRITE_FAIL }, 1);
        is_safe
    }

    pub fn refused(&self, peer: SocketAddr, why: &str) {
        self.context.stats.add(stats::EVENT_READ_FAIL, 1);
        log::warn!(target: self.context.stats.label(), "refused a call from {}: {why}", peer.ip());
    }

    /// Writes replies, unless the peer does not read them.
    pub async fn send(&self, output: &mut Output, bytes: &[u8]) -> io::Result<()> {
        let given_up = async {
            let _ = timeout(PATIENCE, self.stop.cancelled()).await;
            sleep(GRACE).await;
        };
        tokio::select! {
            biased;
            result = input::send(output, bytes) => result,
            () = given_up => Err(io::Error::new(io::ErrorKind::TimedOut, "it does not read its replies")),
        }
    }
}
