//! The way into the topic. Batches wait while the ones before them are sent, and then go together.
//!
//! Once the brokers have a batch, the ledger records its id and counts it as delivered.

use crate::sink::{ROLLBACKS, SEND_TIMER};
use flumen_core::batch::Codec;
use flumen_core::budget::Budget;
use flumen_core::component::{Channel, Context, DeadLetters, Offer, Receipt, Receipts};
use flumen_core::counts::{Counts, Figures, Hour, Page, Row};
use flumen_core::fair::{FairLine, Turn};
use flumen_core::limits::MIB;
use flumen_core::retry::Backoff;
use flumen_core::stats::{self, Stats};
use flumen_core::watch::Watch;
use flumen_core::{Batch, Env, Events, Result};
use flumen_kafka_client::{Producer, Refusal};
use std::sync::Arc;
use tokio::task::JoinSet;
use tokio::time::Instant;

/// Senders wait while this much waits to be sent.
const WAITING_BYTES: usize = 3 * MIB;

pub struct Inlet {
    queue: Watch<Queue>,
    line: FairLine,
    budget: Budget,
    ledger: Arc<dyn Channel>,
    stats: Stats,
}

#[derive(Default)]
struct Queue {
    /// Also those that are being sent, which come first.
    puts: Vec<Put>,
    /// Of the others.
    waiting_bytes: usize,
    /// How often puts have moved to the ledger.
    rounds: u64,
    is_closed: bool,
}

struct Put {
    offer: Offer,
    counts: Counts,
    receipts: Receipts,
}

impl Queue {
    fn has_room(&self, budget: &Budget) -> bool {
        self.is_closed || self.waiting_bytes < budget.scaled(WAITING_BYTES)
    }
}

impl Inlet {
    /// `ledger` is offered only ids and counts.
    pub fn new(producer: Producer, ledger: Arc<dyn Channel>, Context { env, stats, .. }: &Context) -> (Self, Writer) {
        stats.declare(&[SEND_TIMER, ROLLBACKS]);
        let (queue, env, budget) = (Watch::default(), env.clone(), env.budget.clone());
        let writer = Writer { queue: queue.clone(), producer, ledger: ledger.clone(), env, stats: stats.clone() };
        (Self { queue, line: FairLine::default(), budget, ledger, stats: stats.clone() }, writer)
    }

    pub async fn room(&self, bytes: usize) -> Turn {
        let turn = self.line.turn(bytes).await;
        self.queue.wait_for(|queue| queue.has_room(&self.budget)).await;
        turn
    }

    pub fn has_room(&self) -> bool {
        self.queue.lock().has_room(&self.budget)
    }

    pub fn events(&self) -> u64 {
        self.queue.lock().puts.iter().map(|put| put.offer.events.len() as u64).sum()
    }

    /// The counts that are `queued` wait for the brokers.
    pub fn put(&self, offer: Offer, counts: Counts) -> Receipt {
        self.queue.update(|queue| {
            if queue.is_closed {
                return Receipt::declined();
            }
            self.stats.add(stats::EVENT_PUT_ATTEMPT, offer.events.len() as u64);
            let id = offer.stamp.map(|stamp| stamp.id);
            let is_original = |put: &&mut Put| put.offer.stamp.map(|stamp| stamp.id) == id;
            if let Some(original) = id.and_then(|_| queue.puts.iter_mut().find(is_original)) {
                return original.receipts.issue();
            }
            if offer.events.is_empty() || id.is_some_and(|id| self.ledger.knows(id)) {
                return self.ledger.put_counted(offer, counts);
            }
            let mut receipts = Receipts::default();
            let receipt = receipts.issue();
            queue.waiting_bytes += offer.events.plain_bytes();
            queue.puts.push(Put { offer, counts, receipts });
            receipt
        })
    }

    /// The ledger's counts, with those that it has yet to get.
    pub async fn counts(&self, hour: Hour) -> Result<Page> {
        loop {
            let mut unsent = Counts::default();
            let rounds = {
                let queue = self.queue.lock();
                queue.puts.iter().for_each(|put| unsent += &put.counts.of_hour(hour));
                queue.rounds
            };
            let mut page = self.ledger.counts(hour).await?;
            // Otherwise the page may have them already.
            if unsent.is_empty() || self.queue.lock().rounds == rounds {
                for row in &mut page.rows {
                    let figures = unsent.rows.remove(&row.tag).unwrap_or_default();
                    row.figures += figures;
                    row.waiting += figures.queued;
                }
                let row = |(tag, figures): (_, Figures)| Row { tag, figures, waiting: figures.queued };
                page.rows.extend(unsent.rows.into_iter().map(row));
                return Ok(page);
            }
        }
    }

    pub fn close(&self) {
        self.queue.set(Queue { is_closed: true, ..Queue::default() });
    }
}

pub struct Writer {
    queue: Watch<Queue>,
    producer: Producer,
    ledger: Arc<dyn Channel>,
    env: Env,
    stats: Stats,
}

impl Writer {
    pub async fn run(mut self, dead_letters: Arc<dyn DeadLetters>) {
        let mut confirming = JoinSet::new();
        loop {
            self.queue.wait_for(|queue| !queue.puts.is_empty()).await;
            let events = self.queue.update(|queue| {
                queue.waiting_bytes = 0;
                queue.puts.iter().map(|put| put.offer.events.clone()).collect()
            });
            let Ok(refused) = self.write(events, &*dead_letters).await else { return };
            self.queue.update(|queue| {
                queue.rounds += 1;
                // Closing empties the queue.
                for (put, refused) in queue.puts.drain(..refused.len().min(queue.puts.len())).zip(refused) {
                    confirming.spawn(self.record(put, refused));
                }
            });
            while confirming.try_join_next().is_some() {}
        }
    }

    /// Tells the ledger now, and returns the wait that ends in the batch's confirmation.
    fn record(&self, Put { offer, mut counts, receipts }: Put, refused: u64) -> impl Future<Output = ()> + use<> {
        self.stats.add(stats::EVENT_PUT_SUCCESS, offer.events.len() as u64 - refused);
        counts.rows.values_mut().for_each(|figures| figures.taken = figures.queued);
        counts.add(offer.events.tag(), |it| it.refused = refused);
        let recorded = self.ledger.put_counted(Offer { events: Batch::default().into(), ..offer }, counts);
        async move {
            if recorded.await.is_ok() {
                receipts.confirm();
            }
        }
    }

    /// Returns how many events of each batch became dead letters. Fails only when the agent stops.
    async fn write(&mut self, events: Vec<Events>, dead_letters: &dyn DeadLetters) -> Result<Vec<u64>> {
        let (mut batches, mut refused) = (Vec::new(), Vec::new());
        for events in events {
            let unpacked = match events.clone() {
                Events::Plain(batch) => Ok(batch),
                packed => self.env.blocking(move |_| packed.unpack()).await,
            };
            if let Err(error) = &unpacked {
                let bytes = events.pack(Codec::None).parts().concat();
                dead_letters.keep(Batch::from_bodies([bytes]), &error.to_string()).await?;
            }
            refused.push(if unpacked.is_ok() { 0 } else { events.len() as u64 });
            batches.push(unpacked.unwrap_or_default());
        }
        let began = Instant::now();
        let refusals = self.send(&batches).await;
        self.stats.add(SEND_TIMER, began.elapsed().as_millis() as u64);
        for Refusal { batch, events, reason } in refusals {
            refused[batch] += events.len() as u64;
            let events = batches[batch].select(events.iter().map(|&event| event as usize));
            dead_letters.keep(events.with_tag(batches[batch].tag().cloned()), &reason).await?;
        }
        Ok(refused)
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
