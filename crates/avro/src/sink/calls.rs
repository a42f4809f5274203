//! The handshake with any agent, and delivery to a Java one.

use super::{AvroSink, timeout_of};
use crate::hop::Greeting;
use crate::input::{self, Input, Output};
use crate::rpc::binary::Reader;
use crate::rpc::events::{self, Slice};
use crate::rpc::handshake::{Match, Request, Response};
use crate::rpc::pack::{self, Deflater};
use crate::rpc::protocol::{FLUME_1, Protocol};
use crate::rpc::{self, APPEND_BATCH, Answer, PING};
use crate::{HEAVY_BYTES, invalid, within, work};
use flumen_core::Env;
use flumen_core::budget::Budget;
use flumen_core::component::{Delivery, Describe, SetAside};
use flumen_core::env::Stream;
use flumen_core::id::BatchId;
use flumen_core::limits::MIB;
use flumen_core::retry::Backoff;
use flumen_core::stats::Stats;
use std::collections::BTreeMap;
use std::io;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::time::Instant;

const MAX_REPLY_BYTES: usize = MIB;
/// Batches that another sink finished never come back, so what is remembered of them must be dropped some time.
const MAX_REMEMBERED_BATCHES: usize = 100_000;

/// How many events of each unfinished batch a Java agent has acknowledged. It outlives the connection.
pub type Progress = BTreeMap<BatchId, usize>;

/// Makes one call at a time, since a Java source may run open calls out of order.
pub struct Caller {
    input: Input,
    output: Output,
    zlib: Option<Deflater>,
    serial: u32,
    /// The place of `OK` among the server's statuses.
    ok: i64,
    env: Env,
    stats: Stats,
}

impl Caller {
    pub fn new(stream: Box<dyn Stream>, zlib_level: Option<u32>, env: Env, stats: Stats) -> Self {
        // Each call has a deadline as a whole.
        let (mut input, output) = input::split(stream, Budget::default(), Duration::MAX);
        if zlib_level.is_some() {
            input.begin_zlib();
        }
        Self { input, output, zlib: zlib_level.map(Deflater::new), serial: 0, ok: 0, env, stats }
    }

    /// Returns whether the peer is a flumen agent.
    pub async fn shake_hands(&mut self, greeting: Greeting) -> io::Result<bool> {
        let mut server_hash = FLUME_1.hash;
        for client_text in [None, Some(FLUME_1.text.as_bytes())] {
            let ping = self.exchange(false, move |out| {
                Request { client_hash: FLUME_1.hash, client_text, server_hash, hop: Some(&greeting.to_bytes()) }
                    .put(out);
                rpc::put_call(out, PING);
            });
            let hint = "is it an avro source, with the same compression-type and without ssl?";
            let reply = ping.await.map_err(|error| io::Error::new(error.kind(), format!("{error} ({hint})")))?;
            let response = Response::read(&mut Reader::new(&reply, 0))?;
            if let Some(text) = response.server_text {
                self.ok = Protocol::resolve(text).ok.ok_or_else(|| invalid("its protocol is not Flume's"))?;
            }
            if response.matched != Match::None {
                return Ok(response.hop.and_then(Greeting::read).is_some());
            }
            server_hash = response.server_hash.unwrap_or(server_hash);
        }
        Err(invalid("it does not accept Flume's protocol"))
    }

    /// Ends the zlib stream in both directions, for the hop to go on in plain bytes.
    pub async fn leave(mut self) -> io::Result<(Input, Output)> {
        if let Some(zlib) = self.zlib {
            self.output.write_all(&zlib.finish()).await?;
        }
        self.input.end_zlib().await?;
        Ok((self.input, self.output))
    }

    /// Sends what `progress` does not cover, in calls that may span several batches.
    pub async fn write(
        &mut self,
        deliveries: Vec<Delivery>,
        aside: &mut SetAside,
        settings: &AvroSink,
        progress: &mut Progress,
    ) -> io::Result<()> {
        if progress.len() > MAX_REMEMBERED_BATCHES {
            progress.clear();
        }
        let _activity = self.stats.doing(format!("calling {}", settings.place()));
        let batch_size = usize::try_from(settings.batch_size.0.get()).unwrap_or(usize::MAX);
        let (mut call, mut reached, mut room) = (Vec::new(), Vec::new(), batch_size);
        for delivery in &deliveries {
            let (id, batch) = (delivery.stamp.id, delivery.unpack(&self.env, aside).await);
            let is_uniform = batch.header_runs().nth(1).is_none();
            let mut start = progress.get(&id).copied().unwrap_or(0);
            while start < batch.len() {
                let end = start + room.min(batch.len() - start);
                call.push(Slice { batch: batch.clone(), events: start..end, is_uniform });
                reached.push((id, end));
                (room, start) = (room - (end - start), end);
                if room == 0 {
                    self.append(&std::mem::take(&mut call), settings).await?;
                    progress.extend(reached.drain(..));
                    room = batch_size;
                }
            }
        }
        if !call.is_empty() {
            self.append(&call, settings).await?;
        }
        for delivery in &deliveries {
            progress.remove(&delivery.stamp.id);
        }
        Ok(())
    }

    /// Repeats a call that FAILED, until the time-out says to let the agent try another sink.
    async fn append(&mut self, call: &[Slice], settings: &AvroSink) -> io::Result<()> {
        let (timeout, began, mut backoff) = (timeout_of(settings.request_timeout), Instant::now(), Backoff::default());
        let bytes: usize = call.iter().map(|slice| slice.batch.body_bytes(slice.events.clone())).sum();
        loop {
            let slices = call.to_vec();
            let exchange = self.exchange(bytes > HEAVY_BYTES, move |out| {
                out.reserve(bytes + bytes / 2);
                rpc::put_call(out, APPEND_BATCH);
                events::encode(out, &slices);
            });
            let reply = within(timeout, exchange).await?;
            match Answer::read(&mut Reader::new(&reply, 0), self.ok)? {
                Answer::Ok => return Ok(()),
                Answer::Error(text) => return Err(io::Error::other(format!("it answered with an error: {text}"))),
                Answer::Failed if began.elapsed() < timeout => backoff.wait().await,
                Answer::Failed => {
                    let causes = "its channel is full, or batch-size is above its transactionCapacity";
                    return Err(io::Error::other(format!("it answers FAILED: {causes}")));
                }
            }
        }
    }

    /// Sends a request and returns its reply. The connection is of no more use if this is cancelled.
    async fn exchange(
        &mut self,
        is_heavy: bool,
        fill: impl FnOnce(&mut Vec<u8>) + Send + 'static,
    ) -> io::Result<Vec<u8>> {
        self.serial = self.serial.wrapping_add(1);
        let (serial, mut zlib) = (self.serial, self.zlib.take());
        let encode = move || {
            let request = pack::write(serial, fill);
            (zlib.as_mut().map(|zlib| zlib.wrap(&request)).unwrap_or(request), zlib)
        };
        let request;
        (request, self.zlib) = work(&self.env, is_heavy, encode).await;
        self.output.write_all(&request).await?;
        match pack::read(&mut self.input, MAX_REPLY_BYTES).await? {
            (answered, reply) if answered == serial => Ok(reply.bytes),
            _ => Err(invalid("it answered a call that was not made")),
        }
    }

    /// Waits for an idle connection to break. Safe to cancel.
    pub async fn ended(&mut self) -> io::Error {
        self.input.peek().await.err().unwrap_or_else(|| invalid("it answered a call that was not made"))
    }
}
