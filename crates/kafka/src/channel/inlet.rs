//! The way into the topic. Batches wait while the ones before them are sent, and then go together.

use crate::sink::{ROLLBACKS, SEND_TIMER};
use flumen_core::batch::Codec;
use flumen_core::component::{Context, DeadLetters, Receipt, Receipts};
use flumen_core::fair::{FairLine, Turn};
use flumen_core::limits::MIB;
use flumen_core::retry::Backoff;
use flumen_core::stats::{self, Stats};
use flumen_core::watch::Watch;
use flumen_core::{Batch, Env, Events, Result};
use flumen_kafka_client::{Producer, Refusal};
use std::sync::Arc;
use tokio::time::Instant;

/// Senders wait while this much waits to be sent.
const WAITING_BYTES: usize = 3 * MIB;

pub struct Inlet {
    queue: Watch<Queue>,
    line: FairLine,
    stats: Stats,
}

#[derive(Default)]
struct Queue {
    waiting: Vec<(Events, Receipts)>,
    waiting_bytes: usize,
    /// Also those that are being sent.
    events: u64,
    is_closed: bool,
}

impl Queue {
    fn has_room(&self) -> bool {
        self.is_closed || self.waiting_bytes < WAITING_BYTES
    }
}

impl Inlet {
    pub fn new(producer: Producer, Context { env, stats, .. }: &Context) -> (Self, Writer) {
        stats.declare(&[SEND_TIMER, ROLLBACKS]);
        let queue = Watch::default();
        let writer = Writer { queue: queue.clone(), producer, env: env.clone(), stats: stats.clone() };
        (Self { queue, line: FairLine::default(), stats: stats.clone() }, writer)
    }

    pub async fn room(&self, bytes: usize) -> Turn {
        let turn = self.line.turn(bytes).await;
        self.queue.wait_for(Queue::has_room).await;
        turn
    }

    pub fn has_room(&self) -> bool {
        self.queue.lock().has_room()
    }

    pub fn events(&self) -> u64 {
        self.queue.lock().events
    }

    pub fn put(&self, events: Events) -> Receipt {
        let mut receipt = Receipt::declined();
        self.queue.update(|queue| {
            if !queue.is_closed {
                let mut receipts = Receipts::default();
                receipt = receipts.issue();
                self.stats.add(stats::EVENT_PUT_ATTEMPT, events.len() as u64);
                queue.events += events.len() as u64;
                queue.waiting_bytes += events.plain_bytes();
                queue.waiting.push((events, receipts));
            }
        });
        receipt
    }

    pub fn close(&self) {
        self.queue.set(Queue { is_closed: true, ..Queue::default() });
    }
}

pub struct Writer {
    queue: Watch<Queue>,
    producer: Producer,
    env: Env,
    stats: Stats,
}

impl Writer {
    pub async fn run(mut self, dead_letters: Arc<dyn DeadLetters>) {
        loop {
            self.queue.wait_for(|queue| !queue.waiting.is_empty()).await;
            let mut taken = Vec::new();
            self.queue.update(|queue| (taken, queue.waiting_bytes) = (std::mem::take(&mut queue.waiting), 0));
            let (events, receipts): (Vec<_>, Vec<_>) = taken.into_iter().unzip();
            let count: u64 = events.iter().map(|events| events.len() as u64).sum();
            let Ok(rejected) = self.write(events, &*dead_letters).await else { return };
            self.stats.add(stats::EVENT_PUT_SUCCESS, count.saturating_sub(rejected));
            self.queue.update(|queue| queue.events = queue.events.saturating_sub(count));
            receipts.into_iter().for_each(Receipts::confirm);
        }
    }

    /// Returns how many of the events became dead letters. Fails only when the agent stops.
    async fn write(&mut self, events: Vec<Events>, dead_letters: &dyn DeadLetters) -> Result<u64> {
        let (mut batches, mut rejected) = (Vec::new(), 0);
        for events in events {
            let unpacked = match events.clone() {
                Events::Plain(batch) => Ok(batch),
                packed => self.env.blocking(move |_| packed.unpack()).await,
            };
            match unpacked {
                Ok(batch) => batches.push(batch),
                Err(error) => {
                    rejected += events.len() as u64;
                    let bytes = events.pack(Codec::None).parts().concat();
                    dead_letters.keep(Batch::from_bodies([bytes]), &error.to_string()).await?;
                }
            }
        }
        let began = Instant::now();
        let refusals = self.send(&batches).await;
        self.stats.add(SEND_TIMER, began.elapsed().as_millis() as u64);
        for Refusal { batch, events, reason } in refusals {
            rejected += events.len() as u64;
            dead_letters.keep(batches[batch].select(events.iter().map(|&event| event as usize)), &reason).await?;
        }
        Ok(rejected)
    }

    /// Tries until the brokers have acknowledged or refused each event.
    async fn send(&mut self, batches: &[Batch]) -> Vec<Refusal> {
        let (mut backoff, mut is_queued, mut has_failed) = (Backoff::default(), false, false);
        loop {
            let tried = async {
                if !is_queued {
                    self.producer.queue(batches.to_vec()).await?;
                    is_queued = true;
                }
                self.producer.flush().await
            };
            match tried.await {
                Ok(refusals) => {
                    if has_failed {
                        self.stats.recovered();
                    }
                    return refusals;
                }
                Err(error) => self.stats.failing(error),
            }
            has_failed = true;
            backoff.wait().await;
        }
    }
}
