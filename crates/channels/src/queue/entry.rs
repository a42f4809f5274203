//! One batch in a queue.

use flumen_core::Events;
use flumen_core::component::Receipts;
use flumen_core::counts::{Counts, Tag};
use flumen_core::id::Stamp;
use std::sync::Arc;

pub struct Entry {
    /// As the next tier will see it.
    pub stamp: Stamp,
    /// `None` while they are only in the log.
    pub events: Option<Events>,
    pub len: usize,
    /// How many of the first events a sink has finished.
    pub done: usize,
    pub is_on_hold: bool,
    pub origin: Origin,
    pub awaited: bool,
    pub receipts: Receipts,
    pub claim: Option<Claim>,
    pub tag: Option<Arc<Tag>>,
    /// Of its entering. They wait for a sink's checkpoint, since after a crash before that it enters again.
    pub counts: Counts,
    /// The ledger has it as taken.
    pub is_counted: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// Its sender keeps it until we confirm, and gave it its id.
    Replayable,
    /// It exists only here. Its number is its ticket.
    Unsaved,
    /// As `Unsaved`, but its sender keeps it until we confirm.
    Awaited,
    /// It is a record of the channel's log. Its number is its ticket.
    Log,
}

#[derive(Clone, Copy)]
pub struct Claim {
    pub sink: usize,
    /// An earlier try ended with nobody knowing whether the batch arrived.
    pub in_doubt: bool,
}

impl Entry {
    pub fn new(stamp: Stamp, events: Events, origin: Origin) -> Self {
        let (done, is_on_hold, awaited, receipts, claim) = Default::default();
        let (tag, counts, is_counted) = (events.tag().cloned(), Counts::default(), false);
        Self {
            stamp,
            len: events.len(),
            events: Some(events),
            done,
            is_on_hold,
            origin,
            awaited,
            receipts,
            claim,
            tag,
            counts,
            is_counted,
        }
    }

    /// The ledger has just recorded all but so many of its events as finished.
    pub fn finish_but(&mut self, left: usize) {
        (self.done, self.counts, self.is_counted) = (self.len - left, Counts::default(), left == 0);
    }

    /// The events that no sink has finished.
    pub fn rest(&self) -> Events {
        let events = self.events.as_ref().expect("only what is in memory is lent");
        let whole = (self.done > 0).then(|| events.unpack().ok()).flatten();
        whole.map_or_else(|| events.clone(), |batch| batch.select(self.done..self.len).into())
    }

    pub fn bytes(&self) -> u64 {
        self.events.as_ref().map_or(0, Events::held_bytes) as u64
    }

    pub fn events_at_risk(&self) -> u64 {
        if self.origin == Origin::Unsaved { self.len as u64 } else { 0 }
    }
}
