//! The memory channel.

use crate::ledger::Change;
use crate::queue::{Entry, Origin, Queue, QueueLender, State};
use async_trait::async_trait;
use flumen_core::component::{Backlog, Channel, ChannelSettings, Context, Describe, Lender, Offer, Receipt, Ticket};
use flumen_core::counts::{Counts, Hour, Page};
use flumen_core::env::{Disk, Lock, Task, spawn};
use flumen_core::fair::{FairLine, Turn};
use flumen_core::id::{BatchId, Run, Stamp};
use flumen_core::settings::{Check, Lenient, Seconds, Section};
use flumen_core::{Events, Result, settings, stats};
use std::any::Any;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// With this much waiting, the sinks gain nothing from more, and fresh memory costs as much CPU as the events do.
const FAR_AHEAD_BYTES: u64 = 16 << 20;
/// If the sinks cannot catch up, the channel still fills, at about this rate.
const BYTES_A_SECOND_FAR_AHEAD: f64 = 250e6;
/// A timer's step. Small batches would be held for far longer than is meant.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);

settings! {
    /// Keeps events in memory. A batch from a source that can replay is confirmed only once a sink has it, so a crash
    /// loses none of those. Only the channel's ledger is written, in the state folder.
    pub struct MemoryChannel as "memory" | "org.apache.flume.channel.MemoryChannel" {
        /// Senders wait while this many events wait for a sink. Below it, a batch of any size is taken whole.
        capacity: Lenient<NonZeroU64> = "capacity" or "100",
        /// Only compared with batch sizes by `check`.
        transaction_capacity: Lenient<NonZeroU64> = "transactionCapacity" or "100",
        /// How long a Java sender waits for room before it is told to try again, and a source for an optional channel.
        keep_alive: Lenient<Seconds> = "keep-alive" or "3",
        /// Senders also wait while the waiting events take this much memory, headers included. The most that is used,
        /// and what 0 means, is its even share of a quarter of the agent's memory limit.
        byte_capacity: Lenient<u64> = "byteCapacity" or "0",
        /// The bytes of dead letters and postponed events that each sink may store before the flow waits.
        dead_letter_capacity: NonZeroU64 = "deadLetterCapacity" or "1073741824",
    }
    unneeded { "byteCapacityBufferPercentage" => "headers count towards byteCapacity" }
}

impl Check for MemoryChannel {
    fn check(&self, section: &mut Section) {
        crate::check_transaction_capacity(section, self.transaction_capacity(), self.capacity.0.get());
    }
}

impl Describe for MemoryChannel {}

#[async_trait]
impl ChannelSettings for MemoryChannel {
    fn is_durable(&self) -> bool {
        false
    }

    fn keep_alive(&self) -> Duration {
        self.keep_alive.0.0
    }

    fn transaction_capacity(&self) -> u64 {
        self.transaction_capacity.0.get()
    }

    fn dead_letter_capacity(&self) -> u64 {
        self.dead_letter_capacity.get()
    }

    fn home(&self, _: &dyn Disk, state_dir: &Path) -> PathBuf {
        state_dir.into()
    }

    fn is_adjustable(&self, _key: &str) -> bool {
        true
    }

    async fn open(&self, context: Context) -> Result<Arc<dyn Channel>> {
        let (home, capacity) = (context.state_dir.clone(), self.capacity.0.get());
        let lock = context.env.blocking(move |disk| disk.lock_folder(&home)).await?;
        let queue = Arc::new(Queue::open(&context, &context.state_dir, capacity).await?);
        let memory = Memory {
            _filer: spawn(crate::counts::file_hours(queue.clone())),
            queue,
            line: FairLine::default(),
            byte_capacity: AtomicU64::new(0),
            run: context.env.new_run(),
            tickets: AtomicU64::new(0),
            _lock: lock,
        };
        memory.adjust(self);
        Ok(Arc::new(memory))
    }
}

struct Memory {
    queue: Arc<Queue>,
    line: FairLine,
    byte_capacity: AtomicU64,
    /// For batches that come without an id.
    run: Run,
    tickets: AtomicU64,
    _filer: Task,
    _lock: Lock,
}

impl Memory {
    fn admits(&self, state: &State) -> bool {
        let byte_capacity = self.byte_capacity.load(Ordering::Relaxed);
        state.closed || (state.ready_events < state.capacity && state.ready_bytes < byte_capacity)
    }

    fn own_id(&self, id: BatchId) -> BatchId {
        BatchId { run: id.run.through(self.queue.stats.name()), ..id }
    }

    /// The receipt for a batch that the channel holds or has finished.
    fn as_repeat(&self, state: &mut State, id: BatchId, events: &Events) -> Option<Receipt> {
        let held = state.find(id).map(|original| original.receipts.issue());
        let is_repeat = held.is_some() || self.queue.ledger.state().has_seen(id);
        is_repeat.then(|| self.queue.record_repeat(events, held))
    }
}

#[async_trait]
impl Channel for Memory {
    fn adjust(&self, settings: &dyn ChannelSettings) {
        let settings: &MemoryChannel = (settings as &dyn Any).downcast_ref().expect("settings of its own type");
        let most_bytes = self.queue.env.budget.channel_bytes() as u64;
        let bytes = NonZeroU64::new(settings.byte_capacity.0).map_or(most_bytes, |set| set.get().min(most_bytes));
        self.byte_capacity.store(bytes, Ordering::Relaxed);
        self.queue.stats.set(stats::CHANNEL_BYTE_CAPACITY, bytes);
        self.queue.quietly(|state| state.most_held.bytes = bytes.min(most_bytes / 4));
        self.queue.resize(settings.capacity.0.get());
    }

    async fn room(&self, bytes: usize) -> Turn {
        let turn = self.line.turn(bytes).await;
        self.queue.wait_until(|state| self.admits(state)).await;
        turn
    }

    fn has_room(&self) -> bool {
        self.queue.quietly(|state| self.admits(state))
    }

    async fn give_way(&self, bytes: usize) {
        let pause = Duration::from_secs_f64(bytes as f64 / BYTES_A_SECOND_FAR_AHEAD);
        if pause >= SHORTEST_PAUSE {
            let caught_up = self.queue.wait_until(|state| state.closed || state.ready_bytes < FAR_AHEAD_BYTES);
            let _ = tokio::time::timeout(pause, caught_up).await;
        }
    }

    fn put(&self, offer: Offer) -> Receipt {
        self.put_counted(offer, Counts::default())
    }

    async fn counts(&self, hour: Hour) -> Result<Page> {
        self.queue.counts(hour).await
    }

    fn put_counted(&self, Offer { events, stamp, awaited }: Offer, mut counts: Counts) -> Receipt {
        let (queue, count) = (&self.queue, events.len() as u64);
        let stamp = stamp.map(|stamp| Stamp { id: self.own_id(stamp.id), ..stamp });
        queue.update(|state| {
            if state.closed {
                return Receipt::declined();
            }
            queue.stats.add(stats::EVENT_PUT_ATTEMPT, count);
            if let Some(receipt) = stamp.and_then(|stamp| self.as_repeat(state, stamp.id, &events)) {
                return receipt;
            }
            if count == 0 {
                return queue.record_empty(stamp, counts, awaited);
            }
            queue.stats.add(stats::EVENT_PUT_SUCCESS, count);
            let number = self.tickets.fetch_add(1, Ordering::Relaxed);
            let (stamp, origin) = match stamp {
                Some(stamp) => (stamp, Origin::Replayable),
                None => {
                    let stamp = Stamp { id: BatchId { run: self.run, number }, floor: 0 };
                    (stamp, if awaited { Origin::Awaited } else { Origin::Unsaved })
                }
            };
            counts.add(events.tag(), |it| it.queued = count);
            // Nobody offers it again, so after a crash the counts show it as lost.
            if origin == Origin::Unsaved && !counts.is_empty() {
                queue.record(Change::seen(Vec::new(), std::mem::take(&mut counts)));
            }
            let mut entry = Entry { awaited, counts, ..Entry::new(stamp, events, origin) };
            let receipt = if origin == Origin::Unsaved { Receipt::confirmed() } else { entry.receipts.issue() };
            queue.push(state, Ticket(number), entry);
            receipt
        })
    }

    fn knows(&self, id: BatchId) -> bool {
        let id = self.own_id(id);
        self.queue.quietly(|state| state.find(id).is_some() || self.queue.ledger.state().has_seen(id))
    }

    fn records_ids(&self) -> bool {
        true
    }

    fn lender(&self, sink: &str, doubt_timeout: Duration) -> Arc<dyn Lender> {
        QueueLender::register(&self.queue, sink, doubt_timeout)
    }

    fn entered(&self) -> Option<u64> {
        Some(self.tickets.load(Ordering::Relaxed))
    }

    fn has_finished(&self, below: u64) -> bool {
        self.queue.quietly(|state| state.has_none_below(below))
    }

    fn backlog(&self) -> Backlog {
        self.queue.quietly(|state| state.backlog())
    }

    fn is_at_risk(&self, ticket: Ticket) -> bool {
        self.queue.quietly(|state| state.entry(ticket).events_at_risk() > 0)
    }

    async fn close(&self) {
        self.queue.close().await;
    }
}
