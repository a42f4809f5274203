//! A source of datagrams. Their senders cannot be made to wait, so they are queued, and counted when they are dropped.

use crate::pump::{BLOCK_BYTES, Block, Feed, Pace, Pump};
use async_trait::async_trait;
use flumen_core::batch::Span;
use flumen_core::budget::Budget;
use flumen_core::component::{Context, Intake, Source, Stop};
use flumen_core::env::{DatagramSocket, Datagrams, spawn};
use flumen_core::limits::MIB;
use flumen_core::stats::{CHANNEL_WRITE_FAIL, EVENT_RECEIVED, Metric, Stats};
use flumen_core::{Batch, Doing, Error, Result};
use futures_util::FutureExt;
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::{Instant, interval, sleep, sleep_until};

const KERNEL_DROPPED: Metric = Metric("KernelDroppedCount");
const QUEUE_BYTES: usize = 16 * MIB;
/// A kernel's buffer of this size outlasts a [`Pace`]'s rest at any rate.
const ROOMY_BYTES: usize = 4 * MIB;
/// Nobody waits for a reply, so a block that is not full may grow this long after the one before it.
const BLOCK_GAP: Duration = Duration::from_millis(10);
/// For what the kernel holds when the agent stops.
const AFTER_STOP: Duration = Duration::from_millis(100);

pub trait Unpack: Send + 'static {
    fn events(&mut self, datagrams: Datagrams) -> Batch;

    /// Whether unpacking so much must be kept off the async workers.
    fn is_heavy(&self, _bytes: usize) -> bool {
        false
    }
}

pub struct UdpSource<U> {
    socket: Box<dyn DatagramSocket>,
    unpack: U,
    context: Context,
}

impl<U: Unpack> UdpSource<U> {
    pub async fn start(context: Context, host: &Option<String>, port: u16, unpack: U) -> Result<Box<dyn Source>> {
        let net = &context.env.net;
        let open = |host: String| async move {
            net.listen_udp(&host, port).await.doing(|| format!("cannot listen on UDP {host}:{port}"))
        };
        let socket = crate::listen(host, open).await?;
        log::info!(target: context.stats.label(), "listening on UDP {}", socket.address()?);
        Ok(Box::new(Self { socket, unpack, context }))
    }
}

#[async_trait]
impl<U: Unpack> Source for UdpSource<U> {
    async fn run(self: Box<Self>, intake: Arc<dyn Intake>, stop: Stop) -> Result<()> {
        let (Self { socket, unpack, context }, (sender, blocks)) = (*self, mpsc::channel(1));
        let pump = Pump::new(&context, intake);
        let receiver = Receiver {
            socket,
            stats: context.stats,
            budget: context.env.budget,
            queue: VecDeque::new(),
            kernel_dropped: 0,
        };
        let receiving = spawn(receiver.run(sender, stop));
        pump.run(&mut Unpacker { blocks, unpack: Some(unpack), pump: &pump, next_at: None }, None).await;
        receiving.await.map_err(Error::retry)?.doing(|| "cannot receive datagrams")
    }
}

struct Unpacker<'a, U> {
    blocks: mpsc::Receiver<Datagrams>,
    unpack: Option<U>,
    pump: &'a Pump,
    next_at: Option<Instant>,
}

impl<U: Unpack> Feed for Unpacker<'_, U> {
    async fn next(&mut self) -> Option<Block> {
        if let Some(at) = self.next_at {
            sleep_until(at).await;
        }
        let (block, mut unpack) = (self.blocks.recv().await?, self.unpack.take()?);
        self.next_at = (weight(&block) < BLOCK_BYTES).then(|| Instant::now() + BLOCK_GAP);
        let is_heavy = unpack.is_heavy(weight(&block));
        let (events, unpack) = self.pump.work(is_heavy, move || (unpack.events(block), unpack)).await;
        self.unpack = Some(unpack);
        Some(events.into())
    }
}

/// Keeps the kernel's buffer empty, whatever the channels do.
struct Receiver {
    socket: Box<dyn DatagramSocket>,
    stats: Stats,
    budget: Budget,
    queue: VecDeque<Datagrams>,
    kernel_dropped: u32,
}

impl Receiver {
    async fn run(mut self, blocks: mpsc::Sender<Datagrams>, stop: Stop) -> io::Result<()> {
        let (buffer_bytes, mut pace) = (self.socket.buffer_bytes()?, Pace::default());
        let mut each_second = interval(Duration::from_secs(1));
        let mut stopped = std::pin::pin!(stop.cancelled().then(|()| sleep(AFTER_STOP)));
        let result = loop {
            let has_block = self.queue.front().is_some_and(|block| !block.spans.is_empty());
            tokio::select! {
                biased;
                () = &mut stopped => break Ok(()),
                _ = each_second.tick() => self.count_kernel_drops(buffer_bytes),
                Ok(place) = blocks.reserve(), if has_block => place.send(self.queue.pop_front().unwrap_or_default()),
                received = self.receive(&pace) => match received {
                    Ok(has_more) if buffer_bytes >= ROOMY_BYTES => pace.took(if has_more { BLOCK_BYTES } else { 0 }),
                    Ok(_) => {}
                    Err(error) => break Err(error),
                },
            }
            self.drop_surplus();
            // A flood would never let another task run.
            if self.queue.len() > 1 || self.queue.back().is_some_and(|block| weight(block) >= BLOCK_BYTES) {
                tokio::task::yield_now().await;
            }
        };
        self.count_kernel_drops(buffer_bytes);
        drop(self.socket);
        for block in self.queue {
            drop(blocks.send(block).await);
        }
        result
    }

    /// Adds what is there to the last block, and returns whether more is waiting. Safe to cancel.
    async fn receive(&mut self, pace: &Pace) -> io::Result<bool> {
        pace.rest().await;
        if self.queue.back().is_none_or(|block| weight(block) >= BLOCK_BYTES) {
            self.queue.push_back(Datagrams::default());
        }
        let block = self.queue.back_mut().expect("there is a block");
        let mut has_more = self.socket.receive(block).await?;
        while has_more && weight(block) < BLOCK_BYTES {
            has_more = self.socket.receive(block).now_or_never().transpose()? == Some(true);
        }
        Ok(has_more)
    }

    fn drop_surplus(&mut self) {
        if self.queue.iter().map(weight).sum::<usize>() > self.budget.scaled(QUEUE_BYTES) {
            let count = self.queue.pop_back().map_or(0, |block| block.spans.len() as u64);
            // As Flume counts what a channel refuses.
            self.stats.add(EVENT_RECEIVED, count);
            self.stats.add(CHANNEL_WRITE_FAIL, count);
            log::warn!(target: self.stats.label(), "datagrams are dropped, as they come faster than the channels take them");
        }
    }

    fn count_kernel_drops(&mut self, buffer_bytes: usize) {
        // Linux tells since 4.12.
        let Ok(total) = self.socket.dropped() else { return };
        let count = total.wrapping_sub(std::mem::replace(&mut self.kernel_dropped, total));
        self.stats.add(KERNEL_DROPPED, count.into());
        if count > 0 {
            let fix = if buffer_bytes < ROOMY_BYTES { "; raise net.core.rmem_max to 8388608" } else { "" };
            log::warn!(target: self.stats.label(), "the kernel dropped datagrams from its buffer of {buffer_bytes} bytes{fix}");
        }
    }
}

fn weight(block: &Datagrams) -> usize {
    block.bytes.len() + block.spans.len() * size_of::<(Span, SocketAddr)>()
}
