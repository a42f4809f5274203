//! What the writer, the reader and the reclaimer share, and how a batch enters it.

use super::FileChannel;
use super::segment::Segments;
use crate::ledger::LogEnd;
use crate::queue::{Queue, State};
use flumen_core::component::{Offer, Receipt, Receipts};
use flumen_core::counts::Counts;
use flumen_core::id::{BatchId, Stamp};
use flumen_core::limits::MIB;
use flumen_core::{Events, stats};
use flumen_crypto::RingCipher;
use parking_lot::Mutex;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Batches that wait for the disk. Enough for the next sync to be worth its while.
const UNSYNCED_BYTES: usize = 8 * MIB;

/// They all wait on the queue.
pub struct Log {
    pub queue: Arc<Queue>,
    /// As they were when it opened.
    pub settings: FileChannel,
    pub minimum_space: AtomicU64,
    pub cipher: Option<Arc<RingCipher>>,
    /// Locked after the queue's state and before the ledger.
    pub state: Mutex<LogState>,
}

pub struct LogState {
    pub segments: Segments,
    /// How far the log is synced.
    pub end: LogEnd,
    pub unsynced: VecDeque<Unsynced>,
    /// Of the unsynced batches.
    pub ids: BTreeSet<BatchId>,
    pub bytes: usize,
    /// The disk is full or failing.
    pub is_stuck: bool,
}

pub struct Unsynced {
    pub sender: Option<Stamp>,
    pub events: Events,
    pub counts: Counts,
    pub receipts: Receipts,
}

impl Log {
    pub fn admits(&self, queue: &State) -> bool {
        let below_capacity = queue.unread_events + queue.ready_events < queue.capacity;
        queue.closed || (below_capacity && queue.left_by_flume.is_none() && self.can_write())
    }

    pub fn can_write(&self) -> bool {
        let state = self.state.lock();
        state.bytes < self.queue.env.budget.scaled(UNSYNCED_BYTES) && !state.is_stuck
    }

    /// What must stay free. A takeover goes further, since Flume stops at that mark and its files go only afterwards.
    pub fn required_space(&self) -> u64 {
        let is_taking_over = self.queue.quietly(|queue| queue.left_by_flume.is_some());
        self.minimum_space.load(Ordering::Relaxed) / if is_taking_over { 4 } else { 1 }
    }

    pub fn put(&self, Offer { events, stamp, awaited }: Offer, mut counts: Counts) -> Receipt {
        let (stats, count) = (&self.queue.stats, events.len() as u64);
        self.queue.update(|queue| {
            if queue.closed {
                return Receipt::declined();
            }
            stats.add(stats::EVENT_PUT_ATTEMPT, count);
            let mut log = self.state.lock();
            if let Some(receipt) = stamp.and_then(|stamp| self.as_repeat(&mut log, stamp.id, &events)) {
                return receipt;
            }
            if count == 0 {
                return self.queue.record_empty(stamp, counts, awaited);
            }
            counts.add(events.tag(), |it| it.queued = count);
            let mut receipts = Receipts::default();
            let receipt = receipts.issue();
            queue.unread_events += count;
            log.bytes += events.held_bytes();
            log.ids.extend(stamp.map(|stamp| stamp.id));
            log.unsynced.push_back(Unsynced { sender: stamp, events, counts, receipts });
            receipt
        })
    }

    /// The receipt for a batch that has entered before.
    fn as_repeat(&self, log: &mut LogState, id: BatchId, events: &Events) -> Option<Receipt> {
        let is_original = |batch: &&mut Unsynced| batch.sender.is_some_and(|stamp| stamp.id == id);
        let original = log.ids.contains(&id).then(|| log.unsynced.iter_mut().find(is_original)).flatten();
        let is_repeat = original.is_some() || self.queue.ledger.state().has_seen(id);
        is_repeat.then(|| self.queue.record_repeat(events, original.map(|original| original.receipts.issue())))
    }
}
