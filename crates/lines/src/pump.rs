//! Offers one batch after another, without waiting for each to be confirmed.

use crate::replies::{Replies, Run};
use flumen_core::component::{Context, Intake, Offer, Receipt};
use flumen_core::limits::KIB;
use flumen_core::stats::{CHANNEL_WRITE_FAIL, Stats};
use flumen_core::{Batch, Env};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{Instant, sleep_until};

/// What is read at once from a sender that has a backlog.
pub const BLOCK_BYTES: usize = 256 * KIB;
/// Below this, handing a block on costs more than the work on it.
pub const SMALL_BYTES: usize = 32 * KIB;
/// The blocks that all connections of a source may hold while its channels are full, on a roomy machine.
const TURNS: usize = 32;
/// For each feed. So many batches can share one sync of a file channel.
const OPEN_RECEIPTS: usize = 16;

pub trait Feed: Send {
    /// `None` at the end.
    fn next(&mut self) -> impl Future<Output = Option<Block>> + Send;
}

#[derive(Default)]
pub struct Block {
    pub events: Batch,
    /// Due once the events are confirmed.
    pub replies: Vec<Run>,
    /// Held until a channel has the events.
    pub turn: Option<OwnedSemaphorePermit>,
}

impl From<Batch> for Block {
    fn from(events: Batch) -> Self {
        Self { events, ..Self::default() }
    }
}

/// What the feeds of one source share.
#[derive(Clone)]
pub struct Pump {
    pub env: Env,
    pub stats: Stats,
    /// See [`Offer::awaited`].
    pub awaited: bool,
    intake: Arc<dyn Intake>,
    turns: Arc<Semaphore>,
}

impl Pump {
    pub fn new(Context { env, stats, .. }: &Context, intake: Arc<dyn Intake>) -> Self {
        Self { env: env.clone(), stats: stats.clone(), awaited: false, intake, turns: Semaphore::new(TURNS).into() }
    }

    /// Returns when the feed has ended, and each of its batches is confirmed or counted as lost.
    pub async fn run(&self, feed: &mut impl Feed, replies: Option<&Replies>) {
        let (open, mut opened) = mpsc::channel::<(Receipt, usize, Vec<Run>)>(OPEN_RECEIPTS);
        let offering = async move {
            // The place comes first: what a sender writes meanwhile makes the next batch larger.
            while let Ok(place) = open.reserve().await
                && let Some(Block { events, replies, turn }) = feed.next().await
            {
                let count = events.len();
                let receipt =
                    self.intake.offer(Offer { events: events.into(), stamp: None, awaited: self.awaited }).await;
                drop(turn);
                place.send((receipt, count, replies));
            }
        };
        let confirming = async {
            while let Some((receipt, count, runs)) = opened.recv().await {
                let is_confirmed = receipt.await.is_ok();
                if !is_confirmed {
                    self.stats.add(CHANNEL_WRITE_FAIL, count as u64);
                    log::error!(target: self.stats.label(), "the agent stopped before a channel had {count} events");
                }
                if let Some(replies) = replies {
                    replies.add(runs, is_confirmed).await;
                }
            }
        };
        tokio::join!(biased; offering, confirming);
    }

    /// Waits until the source may hold one more block.
    pub async fn turn(&self) -> OwnedSemaphorePermit {
        self.turns
            .clone()
            .acquire_many_owned(self.env.budget.divisor().min(TURNS) as u32)
            .await
            .expect("the turns are never closed")
    }

    pub async fn work<T: Send + 'static>(&self, is_heavy: bool, work: impl FnOnce() -> T + Send + 'static) -> T {
        if is_heavy { self.env.blocking(|_| work()).await } else { work() }
    }
}

/// Lets a sender that writes line by line, and quickly, get ahead. A lone line never waits, nor does a backlog.
#[derive(Default)]
pub struct Pace {
    last: Option<Instant>,
    rests_until: Option<Instant>,
}

impl Pace {
    const REST: Duration = Duration::from_millis(1);
    /// More than a rest really takes.
    const QUICK: Duration = Duration::from_millis(4);

    pub fn took(&mut self, bytes: usize) {
        let now = Instant::now();
        let is_quick = self.last.replace(now).is_some_and(|last| now - last < Self::QUICK);
        self.rests_until = (is_quick && bytes < SMALL_BYTES).then(|| now + Self::REST);
    }

    pub async fn rest(&self) {
        if let Some(end) = self.rests_until {
            sleep_until(end).await;
        }
    }
}
