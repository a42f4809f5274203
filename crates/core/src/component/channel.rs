use super::{Context, DeadLetters, Delivery, Describe, NoteChange, Notebook, Stop};
use crate::cipher::Cipher;
use crate::counts::{Counts, Hour, Outcome, Page};
use crate::env::Disk;
use crate::fair::Turn;
use crate::id::{BatchId, Stamp};
use crate::{Env, Error, ErrorKind, Events, Result};
use async_trait::async_trait;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use tokio::sync::oneshot;

#[async_trait]
pub trait ChannelSettings: Describe + std::any::Any {
    /// Whether the events in it outlive the process.
    fn is_durable(&self) -> bool;
    /// Whether other agents may put and take events too. It then cannot tell a batch that it is offered twice.
    fn is_shared(&self) -> bool {
        false
    }
    fn keep_alive(&self) -> Duration;
    fn transaction_capacity(&self) -> u64;
    /// The bytes that each of its sinks may set aside before the flow waits.
    fn dead_letter_capacity(&self) -> u64 {
        1 << 30
    }
    /// What it encrypts events with, which then seals the dead letters of its sources and sinks too.
    /// Called on a blocking thread. It may read local files.
    fn cipher(&self, _: &Env) -> Result<Option<Arc<dyn Cipher>>> {
        Ok(None)
    }
    /// Whether [`Channel::begin`] needs dead letters.
    fn may_reject(&self) -> bool {
        false
    }
    /// The folder of its ledger and dead letters, given its [`Context::state_dir`].
    fn home(&self, disk: &dyn Disk, state_dir: &Path) -> PathBuf;
    /// Whether a reload may change this key while the channel is open. See [`Channel::adjust`].
    fn is_adjustable(&self, _key: &str) -> bool {
        false
    }

    /// Locks its folders and recovers what they hold. An error here stops the agent.
    async fn open(&self, context: Context) -> Result<Arc<dyn Channel>>;
}

/// A batch on its way into a channel.
#[derive(Clone, Debug)]
pub struct Offer {
    pub events: Events,
    /// `None` from a sender that cannot replay. A memory channel confirms such a batch on arrival, unless it is
    /// awaited: then it confirms once a sink has finished it.
    pub stamp: Option<Stamp>,
    /// The sender can do little more until it hears, so sinks should not put off their checkpoint.
    pub awaited: bool,
}

#[async_trait]
pub trait Channel: Send + Sync {
    /// Every component has started. `stop` fires when the agent begins to drain. A replayed letter is `put` again.
    /// `agent` is the [sender](crate::counts::Tag::sender) of what a shared channel reads.
    fn begin(&self, _agent: &str, _stop: Stop, _dead_letters: Option<Arc<dyn DeadLetters>>) {}

    /// Takes up settings of its own type that differ only in adjustable keys.
    fn adjust(&self, _settings: &dyn ChannelSettings) {}

    /// Waits for the sender's turn, and until the channel is below its capacity or closed. Safe to cancel.
    async fn room(&self, bytes: usize) -> Turn;
    fn has_room(&self) -> bool;
    /// Lets the sinks catch up for a moment, before a sender that loses nothing by waiting asks for room. Safe to cancel.
    async fn give_way(&self, _bytes: usize) {}
    /// Takes the whole batch, whatever its size. A repeat is dropped, and confirmed when its original is.
    fn put(&self, offer: Offer) -> Receipt;
    /// As `put`. A channel that records ids adds these counts in the same step, unless the batch is a repeat.
    fn put_counted(&self, offer: Offer, _counts: Counts) -> Receipt {
        self.put(offer)
    }
    /// What it has counted for one hour.
    async fn counts(&self, _hour: Hour) -> Result<Page> {
        Ok(Page::default())
    }
    /// Whether `put` would drop a batch with this id as a repeat.
    fn knows(&self, _id: BatchId) -> bool {
        false
    }
    /// Whether it records the id of a batch without events. Only then is it offered such batches.
    fn records_ids(&self) -> bool {
        false
    }

    /// Registers a sink. After a reload, one takes the place of the earlier sink of its name, which has no loans left.
    fn lender(&self, sink: &str, doubt_timeout: Duration) -> Arc<dyn Lender>;

    /// A number above those of all the batches that it has taken. `None` while it cannot tell.
    fn entered(&self) -> Option<u64> {
        None
    }
    /// Whether sinks have finished every batch below such a number.
    fn has_finished(&self, _below: u64) -> bool {
        false
    }

    fn backlog(&self) -> Backlog;
    /// Whether a lent batch is among [`Backlog::at_risk`].
    fn is_at_risk(&self, _ticket: Ticket) -> bool {
        false
    }
    /// Fails the offers and receipts that are left, and syncs the ledger.
    async fn close(&self);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    /// Events that no sink has finished.
    pub events: u64,
    /// Those of them that exist nowhere but in this process.
    pub at_risk: u64,
}

/// One sink's side of a channel. A batch stays in the channel until it is finished.
#[async_trait]
pub trait Lender: Notebook {
    /// Waits for batches, oldest first, and returns those that are there, up to about `bytes` unpacked.
    /// Without `fresh`, only batches that this sink has claimed are lent. Safe to cancel.
    async fn take(&self, fresh: bool, bytes: usize) -> Vec<Loan>;

    /// Records that these batches are about to go to this sink's far end. Should their fate become unknown, they wait
    /// for this sink, whose far end alone can tell a repeat.
    async fn claim(&self, tickets: &[Ticket]);

    /// Records the batches as finished and changes the sink's notes, in one step, then confirms the batches.
    async fn finish(&self, tickets: Vec<Ticket>, notes: Vec<NoteChange>, part: Option<Part>, outcome: Outcome);

    /// Records what `finish` would, to take effect when it is decided. Until then the batches are in doubt with this
    /// sink, which must not take them again.
    async fn prepare(&self, tickets: Vec<Ticket>, notes: Vec<NoteChange>, part: Option<Part>, outcome: Outcome);

    /// The notes of the checkpoint that is prepared, by this process or an earlier one.
    fn prepared(&self) -> Option<Vec<NoteChange>>;

    /// Makes that checkpoint, or drops it once its batches are given back.
    async fn decide(&self, is_made: bool);

    /// Says that these batches may stay lent for long, so that a channel with a copy on disk frees their memory.
    /// Returns whether it can hold more.
    fn hold(&self, tickets: &[Ticket]) -> bool;

    /// Resolves while senders wait for disk space, which only finished batches free. Safe to cancel.
    async fn needs_space(&self);

    /// Returns batches to the channel. `declined` says that this try certainly left nothing at the far end.
    fn give_back(&self, tickets: &[Ticket], declined: bool);
}

/// Names a lent batch within its channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

/// A batch that is finished but for its last events. It stays lent, and whoever takes it again gets only those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub ticket: Ticket,
    pub events_left: usize,
}

#[derive(Clone, Debug)]
pub struct Loan {
    pub ticket: Ticket,
    pub delivery: Delivery,
    /// See [`Offer::awaited`].
    pub awaited: bool,
    /// Its sender sends nothing more until it hears, so there is nothing to gain by waiting for other batches.
    pub is_urgent: bool,
}

/// Resolves once every required channel answers for the batch, so that its sender may forget it.
/// It fails only if the agent stops first: with [`ErrorKind::Declined`] if no channel took the batch.
#[derive(Debug, Default)]
pub struct Receipt {
    waiting: Vec<oneshot::Receiver<()>>,
    declined: bool,
}

impl Receipt {
    pub fn confirmed() -> Self {
        Self::default()
    }

    pub fn declined() -> Self {
        Self { waiting: Vec::new(), declined: true }
    }

    /// Resolves when both have.
    pub fn and(mut self, other: Self) -> Self {
        self.waiting.extend(other.waiting);
        if self.declined != other.declined {
            // One channel has the batch and another has not, so it is neither safe nor declined.
            return Receipts::default().issue();
        }
        self
    }
}

impl Future for Receipt {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut std::task::Context<'_>) -> Poll<Result<()>> {
        if self.declined {
            return Poll::Ready(Err(Error::new(ErrorKind::Declined, "the agent is stopping")));
        }
        while let Some(last) = self.waiting.last_mut() {
            std::task::ready!(Pin::new(last).poll(context)).map_err(|_| Error::retry("the agent is stopping"))?;
            self.waiting.pop();
        }
        Poll::Ready(Ok(()))
    }
}

/// The channel's end of the receipts for one batch. Dropping it fails them.
#[derive(Debug, Default)]
pub struct Receipts(Vec<oneshot::Sender<()>>);

impl Receipts {
    pub fn issue(&mut self) -> Receipt {
        // A sender that times out again and again must not pile up.
        self.0.retain(|sender| !sender.is_closed());
        let (sender, receiver) = oneshot::channel();
        self.0.push(sender);
        Receipt { waiting: vec![receiver], declined: false }
    }

    pub fn confirm(self) {
        self.0.into_iter().for_each(|sender| sender.send(()).unwrap_or_default());
    }
}
