//! Where each of a queue's batches is, and their sums.

use super::{Entry, Origin};
use flumen_core::Events;
use flumen_core::component::{Backlog, Receipts, Ticket};
use flumen_core::counts::{Counts, Hour};
use flumen_core::id::BatchId;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tokio::time::Instant;

/// No sender makes so many calls while a sink rests, so the rest holds none back.
const ROOM_TO_GATHER: u64 = 128;

/// Each entry is either ready, waiting to be read again, in doubt with one sink, or lent.
#[derive(Default)]
pub struct State {
    entries: BTreeMap<Ticket, Entry>,
    by_id: BTreeMap<BatchId, Ticket>,
    ready: BTreeSet<Ticket>,
    /// Given back after their memory was freed. They count as ready, and later batches wait behind them.
    pub to_reread: BTreeSet<Ticket>,
    pub sinks: Vec<Borrower>,
    /// In the entries that sinks hold for their open files, and the most that the channel allows.
    pub on_hold: Load,
    pub most_held: Load,
    /// A file channel's disk is full or failing.
    pub needs_space: bool,
    pub capacity: u64,
    pub ready_events: u64,
    pub ready_bytes: u64,
    /// In any entry.
    held: Backlog,
    /// In a file channel's log, and not yet read into the queue.
    pub unread_events: u64,
    /// In Flume's files, and not yet copied to the log. `None` once those files are gone.
    pub left_by_flume: Option<u64>,
    /// A sink has asked for batches.
    pub is_lending: bool,
    pub closed: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Load {
    pub batches: usize,
    pub events: u64,
    /// Of memory.
    pub bytes: u64,
}

impl Load {
    /// Each batch has an entry in memory, wherever its events are.
    pub fn limit(events: u64, bytes: u64) -> Self {
        Self { batches: 100_000, events, bytes }
    }

    pub fn is_below(&self, limit: &Self) -> bool {
        self.batches < limit.batches && self.events < limit.events && self.bytes < limit.bytes
    }
}

pub struct Borrower {
    pub name: String,
    pub doubt_timeout: Duration,
    /// The batches that wait for this sink alone, and until when.
    pub in_doubt: BTreeSet<Ticket>,
    pub doubt_ends: Instant,
    pub wants_fresh: bool,
    /// Of the sinks that wait, the one with the lowest takes next.
    pub turn: u64,
    /// Until when it lets small batches gather.
    pub rests_until: Instant,
}

impl State {
    pub fn new(capacity: u64) -> Self {
        Self { capacity, most_held: Load::limit(capacity, u64::MAX), ..Self::default() }
    }

    pub fn insert(&mut self, ticket: Ticket, entry: Entry) {
        self.held.events += entry.len as u64;
        self.held.at_risk += entry.events_at_risk();
        self.by_id.insert(entry.stamp.id, ticket);
        self.entries.insert(ticket, entry);
        self.shelve(ticket);
    }

    /// Fails the receipts that are left.
    pub fn close(&mut self) {
        self.closed = true;
        self.entries.values_mut().for_each(|entry| entry.receipts = Receipts::default());
    }

    pub fn backlog(&self) -> Backlog {
        let events = self.held.events + self.unread_events;
        // Nobody may take the channel for empty while Flume would still find events in it.
        Backlog { events: self.left_by_flume.map_or(events, |left| (events + left).max(1)), ..self.held }
    }

    pub fn entry(&mut self, ticket: Ticket) -> &mut Entry {
        self.entries.get_mut(&ticket).expect("a ticket stands for an entry")
    }

    pub fn find(&mut self, id: BatchId) -> Option<&mut Entry> {
        self.entries.get_mut(self.by_id.get(&id)?)
    }

    /// Adds what the ledger has yet to hear of one hour, and to `held` what no sink has finished.
    pub fn count_entries(&self, hour: Hour, counts: &mut Counts, held: &mut Counts) {
        let uncounted = self.entries.values().filter(|entry| entry.origin != Origin::Log && !entry.is_counted);
        for entry in uncounted.filter(|entry| entry.tag.as_ref().is_some_and(|tag| tag.hour == hour)) {
            *counts += &entry.counts;
            held.add(entry.tag.as_ref(), |it| it.queued = (entry.len - entry.done) as u64);
        }
    }

    pub fn ticket(&self, id: BatchId) -> Option<Ticket> {
        self.by_id.get(&id).copied()
    }

    /// The lowest ticket that is not finished.
    pub fn floor(&self) -> u64 {
        self.entries.first_key_value().map_or(0, |(ticket, _)| ticket.0)
    }

    pub fn has_none_below(&self, ticket: u64) -> bool {
        self.entries.range(..Ticket(ticket)).next().is_none()
    }

    pub fn has_ready(&self) -> bool {
        self.ready.first().is_some_and(|first| self.to_reread.first().is_none_or(|missing| first < missing))
    }

    /// Whether the ready batches could wait for more: they are few, nobody waits for them, and there is room for a flood.
    pub fn may_gather(&self, below_bytes: usize) -> bool {
        self.ready_bytes < below_bytes as u64
            && (1..=self.capacity / ROOM_TO_GATHER).contains(&self.ready_events)
            && self.ready.iter().all(|ticket| !self.entries[ticket].awaited)
    }

    pub fn hold(&mut self, ticket: Ticket) {
        let entry = self.entries.get_mut(&ticket).expect("a ticket stands for an entry");
        if !std::mem::replace(&mut entry.is_on_hold, true) {
            entry.events.take_if(|_| entry.origin == Origin::Log && entry.claim.is_none());
            self.on_hold.batches += 1;
            self.on_hold.events += entry.len as u64;
            self.on_hold.bytes += entry.bytes();
        }
    }

    fn end_hold(&mut self, ticket: Ticket) {
        let entry = self.entries.get_mut(&ticket).expect("a ticket stands for an entry");
        if std::mem::take(&mut entry.is_on_hold) {
            self.on_hold.batches -= 1;
            self.on_hold.events -= entry.len as u64;
            self.on_hold.bytes -= entry.bytes();
        }
    }

    /// Takes what the log has of an entry in `to_reread`. Without events, the entry is removed and returned.
    pub fn reread(&mut self, ticket: Ticket, events: Option<Events>) -> Option<Entry> {
        self.to_reread.remove(&ticket);
        self.ready_events -= self.entries[&ticket].len as u64;
        if events.is_none() {
            return Some(self.remove(ticket));
        }
        self.entry(ticket).events = events;
        self.shelve(ticket);
        None
    }

    /// Puts an entry where it waits: with the sink that claimed it, or among the ready ones.
    pub fn shelve(&mut self, ticket: Ticket) {
        self.end_hold(ticket);
        let entry = &self.entries[&ticket];
        if let Some(claim) = entry.claim {
            self.sinks[claim.sink].in_doubt.insert(ticket);
        } else {
            self.ready_events += entry.len as u64;
            self.ready_bytes += entry.bytes();
            if entry.events.is_some() { &mut self.ready } else { &mut self.to_reread }.insert(ticket);
        }
    }

    pub fn pop_ready(&mut self) -> Option<Ticket> {
        let ticket = self.has_ready().then(|| self.ready.pop_first())??;
        let entry = &self.entries[&ticket];
        self.ready_events -= entry.len as u64;
        self.ready_bytes -= entry.bytes();
        Some(ticket)
    }

    /// Removes a lent entry.
    pub fn remove(&mut self, ticket: Ticket) -> Entry {
        self.end_hold(ticket);
        let entry = self.entries.remove(&ticket).expect("a ticket stands for an entry");
        self.by_id.remove(&entry.stamp.id);
        self.held.events -= entry.len as u64;
        self.held.at_risk -= entry.events_at_risk();
        entry
    }
}
