//! The producer: `queue` encodes batches, and `flush` sends them until each record is acknowledged or refused.
//!
//! It sends in rounds, to all partitions at once. No retry, split or change of leader reorders a partition.

mod layout;
mod leaders;
mod outbox;
mod round;
mod settings;
mod topic;
mod transaction;

pub use layout::{Layout, Topics, check_topic_name};
pub use outbox::Refusal;
pub use settings::{Acks, ProducerSettings};

use crate::Client;
use flumen_core::limits::KIB;
use flumen_core::retry::Backoff;
use flumen_core::{Batch, Error, Result};
use kafka_protocol::ResponseError;
use outbox::Outbox;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use transaction::Session;

/// Above this, encoding is worth a change of threads.
const HEAVY_BYTES: usize = 64 * KIB;
const DISTANT: Duration = Duration::from_millis(20);

pub struct Producer {
    client: Client,
    settings: ProducerSettings,
    /// Shared only with the blocking thread that encodes.
    outbox: Arc<Mutex<Outbox>>,
    session: Session,
}

/// Why a round did not deliver all that it tried to.
enum Setback {
    /// It usually passes, as when a leader moves.
    Passing(Error),
    Lasting(Error),
}

impl Producer {
    pub fn new(client: Client, settings: &ProducerSettings, layout: Layout) -> Self {
        let outbox = Arc::new(Mutex::new(Outbox::new(layout, settings)));
        Self { client, settings: settings.clone(), outbox, session: Session::default() }
    }

    /// Checks that the cluster answers. With a transactional id, it shuts out the id's earlier producer and settles the
    /// transaction which that left open.
    pub async fn connect(&mut self) -> Result<()> {
        self.client.metadata(Some(&[]), false).await?;
        if self.settings.transactional_id.is_some() {
            self.discard();
            self.identify().await?;
        }
        Ok(())
    }

    /// Whether waiting for the brokers' answers takes much of its time, so that it should be given more at once.
    pub fn is_distant(&self) -> bool {
        self.client.round_trip().is_some_and(|time| time >= DISTANT)
    }

    /// Encodes the batches, in place of any that were not flushed. If it fails, nothing is queued.
    pub async fn queue(&mut self, batches: Vec<Batch>) -> Result<()> {
        if !self.outbox.lock().is_empty() {
            self.discard();
        }
        {
            let mut outbox = self.outbox.lock();
            outbox.clear();
            outbox.batches = batches;
        }
        let queued = self.encode().await;
        if queued.is_err() {
            self.outbox.lock().clear();
        }
        queued
    }

    async fn encode(&mut self) -> Result<()> {
        let is_quick = self.outbox.lock().is_quick_to_survey();
        let wanted = if is_quick { self.outbox.lock().survey() } else { self.work(Outbox::survey).await };
        self.look_up(&wanted).await?;
        let now_ms = self.client.env().now_ms();
        self.work(move |outbox| outbox.fill(now_ms)).await
    }

    /// Returns once each queued event is acknowledged, or is among those returned. After a failure, another call goes
    /// on where this one stopped, unless there are transactions: then [`Self::connect`] must come next.
    /// Not safe to cancel.
    pub async fn flush(&mut self) -> Result<Vec<Refusal>> {
        let (stats, mut backoff) = (self.client.stats().clone(), Backoff::default());
        let _activity = stats.doing("sending to Kafka");
        let (mut first_setback, mut is_failing) = (None, false);
        while !self.outbox.lock().is_empty() {
            let error = match self.round().await {
                Ok(()) => continue,
                Err(Setback::Lasting(error)) => return Err(error),
                Err(Setback::Passing(error)) => error,
            };
            let waited = first_setback.get_or_insert_with(Instant::now).elapsed();
            if waited >= self.settings.delivery_timeout.0 {
                return Err(error);
            }
            // A leader's move is over sooner, and is not worth a line.
            if waited >= leaders::PATIENCE {
                stats.failing(error);
                is_failing = true;
            }
            backoff.wait().await;
            self.refresh(waited).await;
        }
        if is_failing {
            stats.recovered();
        }
        Ok(self.outbox.lock().clear())
    }

    /// A batch in doubt has used up sequence numbers or has not, so what follows needs a new producer id.
    fn discard(&mut self) {
        let mut outbox = self.outbox.lock();
        outbox.clear();
        outbox.topics.clear();
        self.session = Session::default();
    }

    async fn work<T: Send + 'static>(&self, work: impl FnOnce(&mut Outbox) -> T + Send + 'static) -> T {
        let outbox = self.outbox.clone();
        if outbox.lock().batches.iter().map(Batch::held_bytes).sum::<usize>() < HEAVY_BYTES {
            return work(&mut outbox.lock());
        }
        self.client.env().blocking(move |_| work(&mut outbox.lock())).await
    }
}

/// The reason for refusing events because of the topic that they chose.
fn bad_topic(error: ResponseError) -> String {
    crate::refusal(error).doing("cannot write to the event's topic").to_string()
}
